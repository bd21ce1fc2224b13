"""What "auto" means. Each rule follows from the shape of the data, or from a pilot's scores."""

import math
from dataclasses import replace
from typing import Any

from skforest._boosting.losses import Loss
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Summary

USUAL_RATE = 0.1
# The most rounds that early stopping may take, at the usual rate.
MOST_ROUNDS = 1000
# Its patience, as a *distance*: rounds times the learning rate.
PATIENCE = 3.0
# A pilot takes long steps, since it only has to find the distance at which learning ends.
PILOT_RATE = 0.2
PILOT_ROUNDS = 250
# The model goes further than its pilot, as it has more rows and going too far costs little.
STRETCH = 1.2
# It takes steps this short, unless that would need more rounds than these.
FINEST_RATE = 0.04
FINAL_ROUNDS = 700
# Thresholds drawn for a column. Trees that cut in different places add up to a smoother model.
N_DRAWN_CUTS = 2
# With longer steps than this, too few trees share the work for their chances to even out.
LONGEST_DRAWN_RATE = 0.3
# Clearing and scanning a histogram outweighs counting it where rows are few and columns many.
# So bins times outputs are held to this, unless each bin has so many rows.
CHEAP_BINS = 25_500
ROWS_PER_BIN = 200
FEWEST_BINS, MOST_BINS = 31, 255


def resolve(settings: Settings, loss: Loss, summary: Summary) -> Settings:
    """The settings with a value for each "auto", but for `early_stopping`."""
    n_rows = summary.n_rows
    unit = summary.weight / n_rows  # a row's Hessian, in order of magnitude
    if loss.kind == "poisson":
        unit *= float(summary.means.mean())
    strategy = settings.multiclass_strategy
    if strategy == "auto":
        is_vector = loss.n_outputs > 1 and not settings.is_monotonic
        strategy = "diagonal_hessian" if is_vector else "tree_per_class"
    n_sums = summary.n_columns * (1 if strategy == "tree_per_class" else loss.n_outputs)
    n_bins = max(CHEAP_BINS // n_sums, n_rows // ROWS_PER_BIN)
    rate = USUAL_RATE if settings.learning_rate == "auto" else settings.learning_rate
    l2 = min(4.0, math.sqrt(n_rows) / 10)
    rules: dict[str, Any] = {
        "n_estimators": most_rounds(settings),
        "learning_rate": rate,
        "max_depth": None if settings.max_leaf_nodes else _depth(n_rows, loss),
        "min_samples_leaf": min(max(2, n_rows // 4000), 20),
        "max_features": 0.5 if summary.n_columns > 2 else 1.0,
        "max_bins": min(max(FEWEST_BINS, n_bins), MOST_BINS),
        "subsample": 1.0,
        "l2_regularization": unit * (l2 / 4 if loss.n_classes > 2 else l2),
        "min_child_weight": 1e-3 * unit,
        "multiclass_strategy": strategy,
        "n_iter_no_change": _patience(rate),
    }
    chosen = {name: value for name, value in rules.items() if getattr(settings, name) == "auto"}
    if settings.max_features == settings.max_bins == "auto" and rate <= LONGEST_DRAWN_RATE:
        chosen["n_drawn_cuts"] = N_DRAWN_CUTS
    return replace(settings, **chosen)


def most_rounds(given: Settings) -> int:
    if given.n_estimators != "auto":
        return given.n_estimators
    rate = USUAL_RATE if given.learning_rate == "auto" else given.learning_rate
    return math.ceil(MOST_ROUNDS * min(max(USUAL_RATE / rate, 1), 10))


def for_pilot(given: Settings, resolved: Settings) -> Settings:
    """The settings of a pilot. It chooses the rate only together with the number of rounds."""
    if not given.learning_rate == given.n_estimators == "auto":
        return resolved
    patience = _patience(PILOT_RATE) if given.n_iter_no_change == "auto" else given.n_iter_no_change
    return replace(
        resolved, learning_rate=PILOT_RATE, n_estimators=PILOT_ROUNDS, n_iter_no_change=patience
    )


def after_pilot(given: Settings, pilot: Settings, best_round: int) -> Settings:
    """The settings that go as far as the pilot should have."""
    distance = STRETCH * (best_round + 1) * pilot.learning_rate
    rate = pilot.learning_rate
    if given.learning_rate == given.n_estimators == "auto":
        rate = max(FINEST_RATE, distance / FINAL_ROUNDS)
    n_rounds = min(round(distance / rate), most_rounds(given))
    return replace(pilot, learning_rate=rate, n_estimators=n_rounds)


def _depth(n_rows: int, loss: Loss) -> int:
    """A tree for many classes spends its first layers on telling them apart."""
    return min(max(3, round(math.log2(n_rows) / 2)), 9) + (loss.n_classes > 2)


def _patience(rate: float) -> int:
    return min(max(10, round(PATIENCE / rate)), 100)
