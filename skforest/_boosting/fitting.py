"""The boosting loop."""

from dataclasses import dataclass, replace

import numpy as np

from skforest._boosting import defaults
from skforest._boosting.grower import Grower
from skforest._boosting.settings import Settings, refuse_combinations
from skforest._boosting.shard import Shard, Summary
from skforest._boosting.stopping import History, Scorer, loss_scorer
from skforest._data.bins import Bins
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress


@dataclass(frozen=True)
class Boosted:
    model: Ensemble
    settings: Settings  # as they were used, with no "auto"
    train_scores: np.ndarray
    validation_scores: np.ndarray


def count_rounds(model: Ensemble) -> int:
    """Each round begins with a tree for the first output."""
    return sum(tree.first_output == 0 for tree in model.trees)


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
    bins = bin_rows(shard, settings)
    scorer = scorer or loss_scorer(shard)
    stops = given.early_stopping is True or (given.early_stopping == "auto" and summary.n_held_out)
    validation_scores = []
    if stops and not summary.n_held_out:
        summary = _hold_out(shard, summary, settings, seed)
    elif not stops and given.early_stopping == "auto" and given.n_estimators == "auto":
        held = _hold_out(shard, summary, settings, seed)
        pilot = History(
            scorer,
            not held.n_held_out,
            bool(held.n_held_out),
            settings.n_iter_no_change,
            settings.tol,
        )
        _boost(start(shard, bins, held, settings), seed, pilot, "pilot")
        validation_scores = pilot.validation
        settings = replace(
            settings, n_estimators=max(1, int(1.1 * np.argmax(pilot.validation or pilot.train)))
        )
        shard.hold_out(0, 0)
    patience = settings.n_iter_no_change if stops else np.inf
    scored = bool(stops or settings.verbose or validation_scores)
    history = History(scorer, scored, summary.n_held_out > 0, patience, settings.tol)
    grower = start(shard, bins, summary, settings, warm)
    _boost(grower, seed, history, "boosting")
    scores = np.array(history.train), np.array(history.validation or validation_scores)
    return Boosted(grower.model, settings, *scores)


def bin_rows(shard: Shard, settings: Settings) -> Bins:
    bins = Bins.of(shard.sketch(settings.max_bins), settings.max_bins, settings.min_samples_leaf)
    shard.bin(bins)
    return bins


def start(
    shard: Shard, bins: Bins, summary: Summary, settings: Settings, model: Ensemble | None = None
) -> Grower:
    """A grower for `model`, or for a new one that is the best constant."""
    loss = shard.loss
    if model is not None:
        return Grower(shard, bins, summary, settings, model)
    if not loss.has_quantile_leaves:
        model = Ensemble(loss.best_constant(summary.means), loss.link)
        return Grower(shard, bins, summary, settings, model)
    grower = Grower(shard, bins, summary, settings, Ensemble(np.zeros(loss.n_outputs), loss.link))
    grower.set_quantile_baseline()
    return grower


def _hold_out(shard: Shard, summary: Summary, settings: Settings, seed: int) -> Summary:
    size = settings.validation_fraction or 0.0
    share = size / summary.n_rows if isinstance(size, int) else size
    shard.hold_out(share, seed)
    return shard.summary()


def _boost(grower: Grower, seed: int, history: History, label: str) -> None:
    settings = grower.settings
    rounds = range(count_rounds(grower.model), settings.n_estimators)
    history.record(grower.model)
    with Progress(settings.verbose, len(rounds), label, "round") as progress:
        for number in rounds:
            grower.add_round(seed, number)
            progress.advance(1, **history.record(grower.model))
            if history.exhausted:
                break
