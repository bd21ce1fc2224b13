"""The pilot: quick models, scored on held-out rows, that choose the settings of the real one.

It tries each of `defaults.candidates` with long steps. The winner gives the shape of the trees,
and the distance (see `rates`) at which learning ends. The real model goes further in shorter steps,
which average out more noise.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skforest import _holdout
from skforest._boosting import defaults, rates
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Summary
from skforest._boosting.stopping import Round, smoothed
from skforest._losses.base import Loss

# A pilot's rate rises between these over at most so many rounds, and over at most this share of
# the real model's. It ends after so many without a gain.
PILOT_RATES, PILOT_ROUNDS, PILOT_SHARE, PILOT_PATIENCE = (0.2, 0.6), 80, 1 / 6, 10
# Learning has ended once later rounds gain less than this share of the loss that is left, and of
# the loss that was removed. They would not pay for themselves.
NEAR_ENOUGH = 0.0015
# The real model goes so many times as far as that: from the first for a noisy target, of which the
# pilot removes a small share of the loss, to the second for a clean one, which is hard to overfit.
STRETCHES, REMOVED_SHARES = (1.5, 2.6), (0.5, 0.85)
# If its rounds are given, going further costs nothing. So it does where the pilot ran out.
UNFINISHED_STRETCH = 3.0
# The most rounds that a pilot gives a model.
FINAL_ROUNDS = 1200
# Trees for many classes cost more. From so many rows on they are deep enough to need fewer rounds.
LARGE_ROWS, CLASSES_ROUNDS, FEWEST_LARGE_ROUNDS = 25_000, 550, 300
# Rows too few to tell two settings apart get a plain model that goes this far, and so do rounds too
# few to pay for a pilot.
PLAIN_DISTANCE, SHORT_DISTANCE = 10.0, 5.0
# A later candidate must lower the loss by this share, and by `CHANCE` / √(held-out rows) more. Long
# steps flatter the greedier trees, so a smaller lead says nothing about the real model.
LEAST_LEAD, CHANCE = 0.03, 3.0
# After this many rounds it is given up as soon as it lacks that lead.
GRACE_ROUNDS = 15

# Grows a model with these settings on this fold, and returns its scores before the first round and
# after each. The last argument is `add_rounds`'s `n_later`.
Attempter = Callable[[Settings, int, int], Generator[Round, None, list[float]]]


class Choice(NamedTuple):
    settings: Settings  # for all the rows, once `rates.covering` has set their rounds and rates
    distance: float
    scores: list[float]  # the winner's, by round, as the mean over the folds


def is_needed(given: Settings, is_warm: bool) -> bool:
    """It chooses the rounds or, unless they come on top of a model, the rate for given ones."""
    chooses_rate = given.learning_rate == "auto" and not is_warm
    return given.early_stopping == "auto" and (given.n_estimators == "auto" or chooses_rate)


def has_rounds(given: Settings) -> bool:
    """Whether the model is large enough for a pilot that is a share of it to tell anything."""
    return given.n_estimators == "auto" or PILOT_SHARE * given.n_estimators >= PILOT_PATIENCE


def most_rounds(given: Settings, loss: Loss, summary: Summary) -> int:
    if given.n_estimators != "auto":
        return given.n_estimators
    if not loss.has_cross_terms:
        return FINAL_ROUNDS
    size = max(1.0, summary.n_observations / LARGE_ROWS)
    return round(max(FEWEST_LARGE_ROUNDS, CLASSES_ROUNDS / math.sqrt(size)))


def run(
    given: Settings, loss: Loss, summary: Summary, attempt: Attempter, is_warm: bool
) -> Generator[Round, None, Choice]:
    """Rounds on top of a warm model, or without held-out rows, take the first candidate."""
    if not has_rounds(given):
        return Choice(defaults.plain(given, loss, summary), SHORT_DISTANCE, [])
    if summary.n_observations < _holdout.FEWEST_ROWS and isinstance(given.cv, str) and not is_warm:
        plain = defaults.plain(given, loss, summary)
        return Choice(plain, min(PLAIN_DISTANCE, plain.n_estimators * plain.learning_rate), [])
    candidates = defaults.candidates(given, loss, summary)
    if is_warm or not summary.n_folds:
        del candidates[1:]
    n_folds, margin = max(1, summary.n_folds), _margin(given, summary)
    budget = most_rounds(given, loss, summary)
    winner, best = candidates[0], list[list[float]]()
    for candidate in candidates:
        tried, by_fold = _hurried(given, candidate, budget), []
        for fold in range(n_folds):
            n_later = (n_folds - 1 - fold) * tried.n_estimators // 2 + FINAL_ROUNDS
            rounds = attempt(tried, fold, n_later)
            by_fold.append((yield from _raced(rounds, best[fold], margin) if best else rounds))
            if best and not _leads(_peak(by_fold), _peak(best[: fold + 1]), margin):
                break
        else:
            winner, best = candidate, by_fold
    scores = _mean_scores(best)
    distance = _distance(given, _hurried(given, winner, budget), smoothed(scores))
    return Choice(winner, distance, scores.tolist() if summary.n_folds else [])


def _margin(given: Settings, summary: Summary) -> float:
    share, _ = defaults.hold_out(given, summary, True) or (0.0, 0)
    share = share * summary.n_folds if isinstance(given.cv, str) else 1.0
    return LEAST_LEAD + CHANCE / math.sqrt(max(1.0, share * summary.n_observations))


def _leads(score: float, rival: float, margin: float) -> bool:
    return score - rival > margin * min(abs(score), abs(rival))


def _raced(
    rounds: Generator[Round, None, list[float]], rival: list[float], margin: float
) -> Generator[Round, None, list[float]]:
    """The rounds, for as long as they lead those of the `rival`."""
    to_beat = np.maximum.accumulate(rival)
    own = -math.inf
    while True:
        try:
            latest = next(rounds)
        except StopIteration as end:
            return end.value
        yield latest
        own = max(own, -latest.losses["validation"])
        if latest.number >= GRACE_ROUNDS:
            latest.is_last |= not _leads(own, to_beat[: latest.number + 1][-1], margin)


def _hurried(given: Settings, candidate: Settings, budget: int) -> Settings:
    """The settings of a pilot."""
    steady = replace(candidate, warmup_fraction=0.0, learning_rate_growth=1.0)
    if given.learning_rate != "auto":
        return steady
    patience = PILOT_PATIENCE if given.n_iter_no_change == "auto" else given.n_iter_no_change
    return replace(
        steady,
        n_estimators=min(PILOT_ROUNDS, int(PILOT_SHARE * budget)),
        learning_rate=PILOT_RATES[0],
        learning_rate_growth=PILOT_RATES[1] / PILOT_RATES[0],
        n_iter_no_change=patience,
    )


def _mean_scores(by_fold: list[list[float]]) -> np.ndarray:
    """Up to the round at which half the folds have stopped. Those keep their last score."""
    length = sorted(map(len, by_fold))[len(by_fold) // 2]
    return np.mean([np.pad(s, (0, length), "edge")[:length] for s in by_fold], axis=0)


def _peak(by_fold: list[list[float]]) -> float:
    return float(smoothed(_mean_scores(by_fold)).max())


def _distance(given: Settings, tried: Settings, scores: np.ndarray) -> float:
    """How far the real model should go. At a rate that is given, as far as its pilot did best."""
    if given.learning_rate != "auto":
        return rates.distance_of(tried, int(scores.argmax()))
    best, gained = scores.max(), scores.max() - scores[0]
    n_rounds = int(np.argmax(scores >= best - NEAR_ENOUGH * np.fmin(abs(best), gained)))
    removed = gained / abs(scores[0]) if 0 < abs(scores[0]) < math.inf else 1
    stretch = float(np.interp(removed, REMOVED_SHARES, STRETCHES))
    if given.n_estimators != "auto" and n_rounds >= tried.n_estimators:
        stretch = UNFINISHED_STRETCH
    return stretch * rates.distance_of(tried, n_rounds + (n_rounds > 0))
