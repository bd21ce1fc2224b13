"""The boosting loop."""

import math
from dataclasses import dataclass

import numpy as np

from skforest._boosting import defaults
from skforest._boosting.grower import Grower
from skforest._boosting.settings import Settings, refuse_combinations
from skforest._boosting.shard import Shard, Summary
from skforest._boosting.stopping import History, Scorer, loss_scorer
from skforest._data.bins import Bins
from skforest._data.extent import Extent
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress


@dataclass(frozen=True)
class Boosted:
    model: Ensemble
    settings: Settings  # as they were used, with no "auto"
    train_scores: np.ndarray
    validation_scores: np.ndarray


def round_starts(model: Ensemble) -> list[int]:
    """Each round begins with a tree for the first output."""
    return [i for i, tree in enumerate(model.trees) if tree.first_output == 0]


def count_rounds(model: Ensemble) -> int:
    return len(round_starts(model))


def first_rounds(model: Ensemble, n_rounds: int) -> Ensemble:
    """A model that shares the trees of these rounds."""
    starts = round_starts(model)
    end = starts[n_rounds] if n_rounds < len(starts) else None
    return Ensemble(model.baseline, model.link, model.trees[:end])


def fit(
    shard: Shard,
    given: Settings,
    seed: int,
    warm: Ensemble | None = None,
    scorer: Scorer | None = None,
) -> Boosted:
    """Fit a model to the shard's rows, or add rounds to `warm` until it has `n_estimators`."""
    refuse_combinations(given, shard.loss.n_classes, shard.loss.n_outputs)
    summary = shard.summary()
    settings = defaults.resolve(given, shard.loss, summary)
    bins, extent = bin_rows(shard, settings)
    scorer = scorer or loss_scorer(shard)
    is_auto = given.early_stopping == "auto"
    stops = summary.n_held_out > 0 if is_auto else given.early_stopping
    pilot_scores: list[float] = []
    if stops and not summary.n_held_out:
        summary = _hold_out(shard, summary, settings, seed)
    elif is_auto and not stops and given.n_estimators == "auto":
        settings, pilot_scores = run_pilot(shard, bins, summary, given, seed, scorer)
    patience = settings.n_iter_no_change if stops else math.inf
    is_scored = bool(stops or settings.verbose or pilot_scores)
    history = History(scorer, is_scored, summary.n_held_out > 0, patience, settings.tol)
    grower = start(shard, bins, summary, settings, warm)
    boost(grower, seed, history)
    grower.model.extent = extent.joined(grower.model.extent)
    scores = np.array(history.train), np.array(history.validation or pilot_scores)
    return Boosted(grower.model, settings, *scores)


def run_pilot(
    shard: Shard, bins: Bins, summary: Summary, given: Settings, seed: int, scorer: Scorer
) -> tuple[Settings, list[float]]:
    """Stop a trial model early. Return the settings for all the rows, and its held-out scores."""
    settings = defaults.for_pilot(given, defaults.resolve(given, shard.loss, summary))
    summary = _hold_out(shard, summary, settings, seed)
    is_held = summary.n_held_out > 0
    history = History(scorer, not is_held, is_held, settings.n_iter_no_change, settings.tol)
    boost(start(shard, bins, summary, settings), seed, history, "pilot")
    shard.hold_out(0, 0)
    return defaults.after_pilot(given, settings, history.best_round), history.validation


def bin_rows(shard: Shard, settings: Settings) -> tuple[Bins, Extent]:
    sketch = shard.sketch(settings.max_bins)
    bins = Bins.of(sketch, settings.max_bins, settings.min_samples_leaf)
    shard.bin(bins)
    return bins, Extent.of(sketch, min(settings.min_samples_leaf, sketch.n_rows))


def start(
    shard: Shard, bins: Bins, summary: Summary, settings: Settings, model: Ensemble | None = None
) -> Grower:
    """A grower for `model`, or for a new one that is the best constant."""
    loss = shard.loss
    if model is not None:
        return Grower(shard, bins, summary, settings, model)
    if not loss.has_quantile_leaves:
        model = Ensemble(loss.best_constant(summary.means, summary.n_rows), loss.link)
        return Grower(shard, bins, summary, settings, model)
    grower = Grower(shard, bins, summary, settings, Ensemble(np.zeros(loss.n_outputs), loss.link))
    grower.set_quantile_baseline()
    return grower


def _hold_out(shard: Shard, summary: Summary, settings: Settings, seed: int) -> Summary:
    size = settings.validation_fraction or 0.0
    share = size / summary.n_rows if isinstance(size, int) else size
    shard.hold_out(share, seed)
    return shard.summary()


def boost(
    grower: Grower, seed: int, history: History | None = None, label: str = "boosting"
) -> None:
    """Add rounds up to `n_estimators`, unless `history` is exhausted first."""
    settings, history = grower.settings, history or History(loss_scorer(grower.shard), False, False)
    rounds = range(count_rounds(grower.model), settings.n_estimators)
    history.record(grower.model)
    with Progress(settings.verbose, len(rounds), label, "round") as progress:
        for number in rounds:
            grower.add_round(seed, number)
            progress.advance(1, **history.record(grower.model))
            if history.exhausted:
                break
