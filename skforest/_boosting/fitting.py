"""The boosting loop. It is a generator of rounds, so that a caller can watch, pause or end it."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skforest._boosting import defaults, levels, pilot, rates
from skforest._boosting.baseline import best_baseline
from skforest._boosting.settings import Settings, refuse_combinations
from skforest._boosting.shapes import Growers
from skforest._boosting.shard import Shard, Summary
from skforest._boosting.stopping import History, Round, Scorer, loss_scorer
from skforest._data.bins import Bins
from skforest._data.extent import Extent
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress


@dataclass(frozen=True)
class Boosted:
    model: Ensemble
    settings: Settings  # given again, they make the same model; what played no part stays "auto"
    train_scores: np.ndarray
    validation_scores: np.ndarray


def fit(
    shard: Shard,
    given: Settings,
    seed: int,
    warm: Ensemble | None = None,
    scorer: Scorer | None = None,
    on_round: Callable[[Round], object] | None = None,
) -> Boosted:
    """All of `fit_in_rounds`. If `on_round` returns True, that round is the last of its model."""
    rounds = fit_in_rounds(shard, given, seed, warm, scorer)
    while True:
        try:
            latest = next(rounds)
        except StopIteration as end:
            return end.value
        latest.is_last = bool(on_round and on_round(latest))


def fit_in_rounds(
    shard: Shard,
    given: Settings,
    seed: int,
    warm: Ensemble | None = None,
    scorer: Scorer | None = None,
    least_distance: float = 0.0,
    wants_scores: bool = True,
) -> Generator[Round, None, Boosted]:
    """Fit a model to the shard's rows, or add rounds to `warm` until it has `n_estimators`.

    `warm` is not changed: the new model shares its trees. "auto" rounds come on top of its own.
    Whatever a pilot finds, the rates of the new rounds add up to `least_distance`. Unless it
    `wants_scores`, the model that follows a pilot is not scored on its own rows.
    """
    refuse_combinations(given, shard.loss)
    summary, scorer = shard.summary(), scorer or loss_scorer(shard)
    settings = defaults.resolve(given, shard.loss, summary)
    stops, n_warm = settings.early_stopping, warm.n_rounds if warm else 0
    wild_distance = 0.0 if warm else defaults.wild_distance(summary)
    is_piloted = not stops and pilot.is_needed(given, warm is not None)
    holds_out = pilot.has_rounds(given) if is_piloted else stops and not summary.n_held_out
    if holds_out and (plan := defaults.hold_out(given, summary, is_piloted)):
        # A pilot's rows do not go by the seed, or a model with nothing random would depend on it.
        shard.make_folds(*plan, given.cv, 0 if is_piloted else seed)
    bins, extent = bin_rows(shard, settings)

    chosen = None
    if is_piloted:
        attempt = partial(
            _attempt, shard, bins, seed, scorer, warm, given.n_iter_no_change == "auto"
        )
        chosen = yield from pilot.run(given, shard.loss, shard.summary(), attempt, warm is not None)
        distance = max(least_distance, chosen.distance + wild_distance)
        most_rounds = pilot.most_rounds(given, shard.loss, summary)
        settings = rates.covering(distance, given, chosen.settings, most_rounds)
    if given.n_estimators == "auto":
        settings = replace(settings, n_estimators=max(1, n_warm + settings.n_estimators))
    if holds_out:
        shard.hold_out(0 if stops else None, is_pilot=False)
        summary = shard.summary()

    is_sized = chosen is not None and given.n_estimators == "auto"
    patience = settings.n_iter_no_change if stops else math.inf
    is_scored = bool(stops or settings.verbose or (wants_scores and is_sized))
    n_rising = math.ceil(settings.warmup_fraction * settings.n_estimators) - n_warm
    n_wild = math.ceil(wild_distance / settings.learning_rate)
    is_held, n_waived = summary.n_held_out > 0, max(n_rising, n_wild)
    history = History(scorer, is_scored, is_held, patience, settings.tol, n_waived=n_waived)
    grower = start(shard, bins, summary, settings, warm)
    model = grower.model
    yield from add_rounds(grower, seed, history)
    if stops:
        model = model.first_rounds(
            n_warm + history.cut_at_best(fewest=0 if n_warm else max(1, n_wild))
        )
    elif given.n_iter_no_change == "auto":  # so that they can be given again with rows to stop on
        settings = replace(settings, early_stopping=given.early_stopping, n_iter_no_change="auto")
    model.extent = extent.joined(warm.extent if warm else None)

    validation = chosen.scores if chosen else history.validation
    return Boosted(model, settings, np.array(history.train), np.array(validation))


def _attempt(
    shard: Shard,
    bins: Bins,
    seed: int,
    scorer: Scorer,
    warm: Ensemble | None,
    is_smoothed: bool,
    settings: Settings,
    fold: int,
    n_later: int,
) -> Generator[Round, None, list[float]]:
    """A `pilot.Attempter`. Without held-out rows a model is scored on those it learns."""
    if warm:
        settings = replace(settings, n_estimators=warm.n_rounds + settings.n_estimators)
    shard.hold_out(fold, is_pilot=True)
    summary = shard.summary()
    is_held = summary.n_held_out > 0
    patience, tol = settings.n_iter_no_change, settings.tol
    history = History(scorer, not is_held, is_held, patience, tol, is_smoothed)
    grower = start(shard, bins, summary, settings, warm)
    yield from add_rounds(grower, seed, history, n_later)
    return history.watched


def bin_rows(shard: Shard, settings: Settings) -> tuple[Bins, Extent]:
    sketch = shard.sketch(settings.max_bins)
    prior_rows = levels.prior_rows(shard, sketch, settings.max_bins)
    bins = Bins.of(sketch, settings.max_bins, settings.min_samples_leaf, prior_rows)
    shard.bin(bins)
    return bins, Extent.of(sketch, min(settings.min_samples_leaf, sketch.n_rows))


def start(
    shard: Shard, bins: Bins, summary: Summary, settings: Settings, model: Ensemble | None = None
) -> Growers:
    """A grower for `model`, or for a new one that is the best constant."""
    loss = shard.loss
    if model is not None:
        return Growers(shard, bins, summary, settings, model.with_trees(model.trees))
    model = Ensemble(best_baseline(shard, summary), loss.link)
    grower = Growers(shard, bins, summary, settings, model)
    if loss.leaf_quantiles is not None:
        grower.set_quantile_baseline()
    return grower


def add_rounds(
    grower: Growers, seed: int, history: History | None = None, n_later: int = 0
) -> Generator[Round, None, None]:
    """Add rounds up to `n_estimators`, unless `history` is exhausted or the caller ends it.

    `n_later` estimates the rounds of the models that follow, so it is 0 unless this is a pilot's.
    """
    settings, model = grower.settings, grower.model
    history = history or History(loss_scorer(grower.shard), False, False)
    numbers = range(model.n_rounds, settings.n_estimators)
    history.record(model)
    label = "pilot" if n_later else "boosting"
    with Progress(settings.verbose, len(numbers), label, "round") as progress:
        for number in numbers:
            grower.add_round(seed, number)
            n_left, losses = numbers.stop - number - 1 + n_later, history.record(model)
            latest = Round(n_later > 0, number + 1, n_left, model, losses, history)
            progress.advance(1, **losses)
            yield latest
            if latest.is_last or history.exhausted:
                break
