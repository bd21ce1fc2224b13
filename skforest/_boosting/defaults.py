"""What "auto" means. Each rule follows from the shape of the data, or from a pilot's scores."""

import math
from dataclasses import replace
from typing import Any

from skforest._boosting.settings import Settings
from skforest._boosting.shard import Summary
from skforest._boosting.sums import N_PROJECTIONS, n_searched
from skforest._losses.base import Loss

USUAL_RATE = 0.1
# The most rounds that early stopping may take, at the usual rate.
MOST_ROUNDS = 1000
# Its patience, as a *distance*: rounds times the learning rate.
PATIENCE = 3.0
# Below this many held-out rows, the pilot takes more folds, but seldom more than so many. More
# choose more surely, and slower.
ENOUGH_HELD_OUT, USUAL_FOLDS = 600, 3
# Thresholds drawn for a column. Trees that cut in different places add up to a smoother model.
N_DRAWN_CUTS = 2
# It takes about so many trees for their chances to even out. Fewer trees draw more thresholds,
# and past a point that is no different from trying them all.
EVEN_ROUNDS = 400
MOST_DRAWN_CUTS = 31
# Clearing and scanning a histogram outweighs counting it where rows are few and columns many.
# So bins times outputs are held to this, unless each bin has so many rows.
CHEAP_BINS = 25_500
ROWS_PER_BIN = 200
FEWEST_BINS, MOST_BINS = 31, 255
# A leaf that takes the median of its rows needs a few, or one wild target becomes its value.
QUANTILE_LEAF_ROWS = 5
# Among k classes, Newton's first step in a pure leaf is k, and far more for a rare class. Such
# steps make a model sure of its first trees' mistakes, which hundreds of rounds do not undo.
CLASSES_MAX_STEP = 0.6
# Wild targets that pull the mean by this many deviations spoil every leaf that they share. So each
# tree is then free to give them leaves of their own.
HARMFUL_PULL = 0.25
ISOLATING = {
    "min_samples_leaf": 1,
    "max_features": 1.0,
    "n_candidates": None,
    "l2_regularization": 0.0,
}


def resolve(settings: Settings, loss: Loss, summary: Summary) -> Settings:
    """The settings with a value for each "auto" but `cv`, as they are without a pilot."""
    n_rows = summary.n_observations
    unit = summary.weight / n_rows * loss.typical_hessian(summary.means)
    strategy = settings.multiclass_strategy
    if strategy == "auto":
        is_vector = loss.n_outputs > 1 and not settings.is_monotonic
        strategy = "diagonal_hessian" if is_vector else "tree_per_class"
        if is_vector and loss.may_project and loss.n_outputs > N_PROJECTIONS:
            strategy = "projected"
    n_sums = summary.n_columns * n_searched(strategy, loss.n_outputs)
    n_bins = max(CHEAP_BINS // n_sums, summary.n_rows // ROWS_PER_BIN)
    rate = USUAL_RATE if settings.learning_rate == "auto" else settings.learning_rate
    l2 = min(4.0, math.sqrt(n_rows) / 10)
    rules: dict[str, Any] = {
        "n_estimators": most_rounds(settings),
        "learning_rate": rate,
        "learning_rate_growth": 1.0,
        "warmup_fraction": 0.0,
        "max_depth": None if settings.max_leaf_nodes else _depth(n_rows, loss),
        "min_samples_leaf": math.ceil(_leaf_rows(summary, loss) * summary.n_rows / n_rows),
        "max_features": 0.5 if summary.n_columns > 2 else 1.0,
        "n_candidates": _n_candidates(most_rounds(settings), rate),
        "max_bins": min(max(FEWEST_BINS, n_bins), MOST_BINS),
        "subsample": 1.0,
        "l2_regularization": unit * (l2 / 4 if loss.has_cross_terms else l2),
        "min_child_weight": 1e-3 * unit,
        "max_step": loss.max_step if loss.max_step < math.inf else None,
        "multiclass_strategy": strategy,
        "tree_shape": "regular",
        "early_stopping": summary.n_held_out > 0 or stops_early(settings),
        "n_iter_no_change": patience(rate),
    }
    if wild_distance(summary):
        rules |= ISOLATING | {"max_depth": rules["max_depth"] and rules["max_depth"] + 2}
    return _filled(settings, rules)


def plain(given: Settings, loss: Loss, summary: Summary) -> Settings:
    """As `resolve`, for a model whose rounds and rate are planned to go all the way."""
    changes = {"max_step": CLASSES_MAX_STEP} if loss.has_cross_terms else {}
    return resolve(_filled(given, changes), loss, summary)


def candidates(given: Settings, loss: Loss, summary: Summary) -> list[Settings]:
    """What a pilot chooses among, the likeliest first. They differ only in what is "auto"."""
    usual = resolve(given, loss, summary)
    if wild_distance(summary):
        return [usual]
    depth, l2 = _depth(summary.n_observations, loss), usual.l2_regularization
    # Many weak and varied trees, for a smooth target under noise.
    mixed = {"tree_shape": "mixed", "max_depth": depth + 1, "l2_regularization": l2 * 0.2}
    # For a target with fine detail, or with interactions of many columns.
    deep = {"max_depth": depth + 2, "max_features": 0.35 if summary.n_columns > 2 else 1.0}
    # For sharp rules, and for a few columns that outweigh all the others.
    greedy = {"max_depth": max(2, depth - 2), "max_features": 1.0, "n_candidates": None}
    found: list[Settings] = []
    for changes in (mixed, deep, greedy):
        if given.max_leaf_nodes:
            del changes["max_depth"]
        candidate = plain(_filled(given, changes), loss, summary)
        if candidate not in found:
            found.append(candidate)
    return found


def wild_distance(summary: Summary) -> float:
    """The rounds times their rate that it takes to fit harmful wild targets; 0 if there are none.

    Until then the trees are busy with them, and held-out losses say nothing.
    """
    pull = summary.wild_pull
    return math.log(pull * summary.n_rows) if HARMFUL_PULL < pull < math.inf else 0.0


def _filled(settings: Settings, values: dict[str, Any]) -> Settings:
    return replace(settings, **{k: v for k, v in values.items() if getattr(settings, k) == "auto"})


def stops_early(given: Settings) -> bool:
    """Without rows to validate on. A patience that is given needs rounds to cut, or a pilot."""
    if given.early_stopping != "auto":
        return given.early_stopping
    return "auto" not in (given.n_iter_no_change, given.n_estimators)


def most_rounds(given: Settings) -> int:
    if given.n_estimators != "auto":
        return given.n_estimators
    rate = USUAL_RATE if given.learning_rate == "auto" else given.learning_rate
    return math.ceil(MOST_ROUNDS * min(max(USUAL_RATE / rate, 1), 10))


def hold_out(given: Settings, summary: Summary, is_pilot: bool) -> tuple[float, int] | None:
    """The share of the rows in a fold, and how many all the folds should have; or None."""
    size = given.validation_fraction
    if size is None and isinstance(given.cv, str):
        return None
    share = size / summary.n_observations if isinstance(size, int) else size or 0.0
    if share >= 1 and not is_pilot and isinstance(given.cv, str):
        raise ValueError(
            f"validation_fraction is {size} rows, which leaves none of the "
            f"{summary.n_observations:g} to learn from. Lower it, or give a share."
        )
    return min(share, 1.0), ENOUGH_HELD_OUT if is_pilot else 0


def _n_candidates(n_rounds: int, rate: float) -> int | None:
    """Long steps count as few rounds, since the first trees then do most of the work."""
    shortfall = max(1.0, EVEN_ROUNDS / n_rounds, rate / (2 * USUAL_RATE))
    n_drawn = round(N_DRAWN_CUTS * min(shortfall, MOST_DRAWN_CUTS) ** 2)
    return n_drawn if n_drawn <= MOST_DRAWN_CUTS else None


def _leaf_rows(summary: Summary, loss: Loss) -> float:
    """Among thousands of columns, some part a few rows by chance, and the rare ones cost time."""
    n_rows = summary.n_observations
    fewest = 1 if loss.leaf_quantiles is None else min(QUANTILE_LEAF_ROWS, 1 + n_rows // 20)
    return min(max(fewest, n_rows // 5000, min(summary.n_columns // 1000, n_rows // 500)), 20)


def _depth(n_rows: float, loss: Loss) -> int:
    return max(2, min(max(3, round(math.log2(n_rows) / 2)), 9) + loss.extra_layers)


def patience(rate: float) -> int:
    return min(max(10, round(PATIENCE / rate)), 100)
