"""The pilot: quick models, scored on held-out rows, that choose the settings of the real one.

It tries each of `defaults.candidates` with long steps. The winner gives the shape of the trees,
and the *distance* (rounds times the learning rate) at which learning ends. The real
model goes a little further in shorter steps, which average out more noise.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skforest import _holdout
from skforest._boosting import defaults
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Summary
from skforest._boosting.stopping import Round, smoothed
from skforest._losses.base import Loss

PILOT_RATE = 0.2
PILOT_ROUNDS = 300
# A target is noisy if the pilot removes at most the first share of the loss, and clean from the
# second on. The next two constants go evenly from their value for one to that for the other.
NOISY_TO_CLEAN = (0.35, 0.75)
# A random tree adds noise in proportion to the rate and to the signal that it fits, so short steps
# pay only on a clean target. Below the last rate, the first hundred rounds would be a poor model.
RATES = (0.04, 0.0225)
# The model goes so many times as far as its pilot. A clean target is harder to overfit.
STRETCHES = (1.4, 1.8)
# It goes so many times as far if the pilot was still learning in its last round.
UNFINISHED_STRETCH = 2.0
# The most rounds of a model with one output. More and shorter steps give a slightly better model,
# and a slower one. Rounds for k outputs cost more, so there are k^⅔ times fewer, down to a limit.
FINAL_ROUNDS, FEWEST_FINAL_ROUNDS = 2400, 550
# From so many rows, trees for many classes are deep enough to need fewer still, down to this limit.
LARGE_ROWS, FEWEST_LARGE_ROUNDS = 25_000, 300
# The rate is at least what goes this far in the most rounds.
FULL_DISTANCE = 40.0
# Rows too few to tell two settings apart get a plain model, which goes this far.
PLAIN_DISTANCE = 10.0
# A later candidate must lower the loss by this share, and by `CHANCE` / √(held-out rows) more. Long
# steps flatter the greedier trees, so a smaller lead says nothing about the real model.
LEAST_LEAD, CHANCE = 0.03, 3.0
# After this many rounds it is given up as soon as it lacks that lead.
GRACE_ROUNDS = 25

# Grows a model with these settings on this fold, and returns its scores before the first round and
# after each. The last argument is `add_rounds`'s `n_later`.
Attempter = Callable[[Settings, int, int], Generator[Round, None, list[float]]]


class Choice(NamedTuple):
    settings: Settings  # for all the rows
    scores: list[float]  # the winner's, by round, as the mean over the folds


def is_needed(given: Settings) -> bool:
    return given.early_stopping == given.n_estimators == "auto"


def run(
    given: Settings,
    loss: Loss,
    summary: Summary,
    attempt: Attempter,
    is_warm: bool,
    most_rounds: int,
) -> Generator[Round, None, Choice]:
    """Rounds on top of a warm model, or without held-out rows, take the first candidate."""
    if summary.n_observations < _holdout.FEWEST_ROWS and isinstance(given.cv, str) and not is_warm:
        rate = defaults.resolve(given, loss, summary).learning_rate
        n_rounds = min(math.ceil(PLAIN_DISTANCE / rate), defaults.most_rounds(given))
        return Choice(defaults.resolve(replace(given, n_estimators=n_rounds), loss, summary), [])
    candidates = defaults.candidates(given, loss, summary)
    if is_warm or not summary.n_folds:
        del candidates[1:]
    n_folds, margin = max(1, summary.n_folds), _margin(given, summary)
    budget = min(most_rounds, _budget(loss, summary))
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
    settings = _sized(given, winner, smoothed(scores), budget)
    return Choice(settings, scores.tolist() if summary.n_folds else [])


def _budget(loss: Loss, summary: Summary) -> int:
    size = max(1.0, summary.n_observations / LARGE_ROWS) if loss.has_cross_terms else 1.0
    fewest = max(FEWEST_LARGE_ROUNDS, FEWEST_FINAL_ROUNDS / math.sqrt(size))
    return round(max(fewest, FINAL_ROUNDS / (1 + (loss.n_outputs - 1) * size) ** (2 / 3)))


def _pilot_rounds(budget: int) -> int:
    return min(PILOT_ROUNDS, budget // 4)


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
    steady = replace(candidate, warmup_fraction=0.0)
    if given.learning_rate != "auto":
        return steady
    tried = replace(steady, learning_rate=PILOT_RATE, n_estimators=_pilot_rounds(budget))
    if given.n_iter_no_change == "auto":
        return replace(tried, n_iter_no_change=defaults.patience(PILOT_RATE))
    return tried


def _mean_scores(by_fold: list[list[float]]) -> np.ndarray:
    """Up to the round at which half the folds have stopped. Those keep their last score."""
    length = sorted(map(len, by_fold))[len(by_fold) // 2]
    return np.mean([np.pad(s, (0, length), "edge")[:length] for s in by_fold], axis=0)


def _peak(by_fold: list[list[float]]) -> float:
    return float(smoothed(_mean_scores(by_fold)).max())


def _sized(given: Settings, winner: Settings, scores: np.ndarray, budget: int) -> Settings:
    """The settings that go as far as the pilot should have."""
    best_round = int(scores.argmax())
    mean_share = 1 - winner.warmup_fraction / 2  # of the rate, over the rounds
    if given.learning_rate != "auto":
        return replace(winner, n_estimators=round(best_round / mean_share))
    removed = (
        (scores[best_round] - scores[0]) / abs(scores[0]) if 0 < abs(scores[0]) < math.inf else 1
    )
    rate, stretch = (float(np.interp(removed, NOISY_TO_CLEAN, ends)) for ends in (RATES, STRETCHES))
    if best_round >= _pilot_rounds(budget):
        stretch = UNFINISHED_STRETCH
    distance = stretch * (best_round + (best_round > 0)) * PILOT_RATE
    rate = max(rate, max(distance, FULL_DISTANCE) / budget)
    return replace(winner, learning_rate=rate / mean_share, n_estimators=round(distance / rate))
