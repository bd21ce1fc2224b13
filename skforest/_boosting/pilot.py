"""The pilot: quick models, scored on held-out rows, that choose the settings of the real one."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skforest._boosting import defaults
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Summary
from skforest._boosting.stopping import Round
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble

# A pilot takes long steps, since it only has to find the distance at which learning ends.
PILOT_RATE = 0.2
PILOT_ROUNDS = 250
# The model goes further than its pilot, as it has more rows and going too far costs little.
STRETCH = 1.2
# It takes steps this short, unless that would need more rounds than these.
FINEST_RATE = 0.04
FINAL_ROUNDS = 700


class Attempt(NamedTuple):
    """A model of one fold's learnt rows, and its scores before the first round and after each."""

    model: Ensemble
    scores: list[float]


class Choice(NamedTuple):
    settings: Settings  # for all the rows
    scores: list[float]  # the mean over the folds, by the pilot's round
    best_round: int
    models: list[Ensemble]  # by fold


# Grows a model with these settings on this fold. The last argument is `add_rounds`'s `n_later`.
Attempter = Callable[[Settings, int, int], Generator[Round, None, Attempt]]


def is_needed(given: Settings) -> bool:
    return given.early_stopping == given.n_estimators == "auto"


def run(
    given: Settings, resolved: Settings, loss: Loss, summary: Summary, attempt: Attempter
) -> Generator[Round, None, Choice]:
    """`resolved` is what `given` would mean without a pilot."""
    tried = _hurried(given, resolved)
    attempts = []
    n_folds = max(1, summary.n_folds)
    for fold in range(n_folds):
        n_later = (n_folds - 1 - fold) * tried.n_estimators + FINAL_ROUNDS
        attempts.append((yield from attempt(tried, fold, n_later)))
    scores = _mean_scores(attempts)
    best_round = int(scores.argmax())
    settings = _sized(given, resolved, tried, best_round) if is_needed(given) else resolved
    models = [model for model, _ in attempts[: summary.n_folds]]
    return Choice(settings, scores.tolist() if models else [], best_round, models)


def _hurried(given: Settings, resolved: Settings) -> Settings:
    """The settings of a pilot. It chooses the rate only together with the number of rounds."""
    if not (is_needed(given) and given.learning_rate == "auto"):
        return resolved
    tried = replace(resolved, learning_rate=PILOT_RATE, n_estimators=PILOT_ROUNDS)
    if given.n_iter_no_change == "auto":
        return replace(tried, n_iter_no_change=defaults.patience(PILOT_RATE))
    return tried


def _mean_scores(attempts: list[Attempt]) -> np.ndarray:
    """A fold that has stopped keeps its last score."""
    length = max(len(scores) for _, scores in attempts)
    return np.mean([np.pad(s, (0, length - len(s)), "edge") for _, s in attempts], axis=0)


def _sized(given: Settings, resolved: Settings, tried: Settings, best_round: int) -> Settings:
    """The settings that go as far as the pilot should have."""
    distance = STRETCH * (best_round + (best_round > 0)) * tried.learning_rate
    rate = tried.learning_rate
    if given.learning_rate == "auto":
        rate = max(FINEST_RATE, distance / FINAL_ROUNDS)
    n_rounds = min(round(distance / rate), defaults.most_rounds(given))
    return replace(resolved, learning_rate=rate, n_estimators=n_rounds)
