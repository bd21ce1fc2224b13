"""The scores of each round, and when to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skforest._boosting.shard import Shard
from skforest._model.ensemble import Ensemble

# A model's score on the held-out rows (True) or on the others; higher is better.
Scorer = Callable[[Ensemble, bool], float]
# A smoothed score is the mean over the latest rounds: this share of all so far.
WINDOW = 0.2


@dataclass(slots=True)
class Round:
    """What a fit yields after each round."""

    is_pilot: bool  # whether `model` is one of the pilot's, and not the one that will be kept
    number: int  # of the rounds that `model` now has
    n_left: int  # a rough upper estimate of the rounds that the whole fit has yet to grow
    model: Ensemble
    losses: dict[str, float]  # "loss" on the learnt rows and "validation", where they are scored
    history: "History"  # the scores of all its rounds so far
    is_last: bool = False  # the caller may set this, to give `model` no more rounds


def loss_scorer(shard: Shard) -> Scorer:
    """The negative mean loss, from the raw scores that the shard has cached."""

    def score(model: Ensemble, held_out: bool) -> float:
        loss, weight = shard.losses(model.stamp, held_out)
        return -loss / weight

    return score


def smoothed(scores: np.ndarray) -> np.ndarray:
    """Scores by round, without the lucky peaks that a small hold-out or a metric of ranks has."""
    return np.array([_latest_mean(scores[:end]) for end in range(1, len(scores) + 1)])


def _latest_mean(scores: np.ndarray | list[float]) -> float:
    latest = scores[-max(1, int(WINDOW * len(scores))) :]
    return math.fsum(latest) / len(latest)


class History:
    """Scores before the first round and after each; it is `exhausted` by rounds that do no good.

    If it `is_smoothed`, what counts is the `smoothed` score. Patience does not run during the
    first `n_waived` rounds.
    """

    def __init__(
        self,
        scorer: Scorer,
        train: bool,
        validation: bool,
        patience: float = math.inf,
        tol: float = 0.0,
        is_smoothed: bool = False,
        n_waived: int = 0,
    ) -> None:
        self.train: list[float] = []
        self.validation: list[float] = []
        self._scorer, self._patience, self._tol = scorer, patience, tol
        self._is_smoothed, self._n_waived = is_smoothed, n_waived
        self._kinds = {"loss": self.train} if train else {}
        if validation:
            self._kinds["validation"] = self.validation
        self._best, self.best_round, self._n_rounds = -math.inf, 0, -1

    def record(self, model: Ensemble) -> dict[str, float]:
        """Score the model; return the figures, as losses, for a progress bar."""
        self._n_rounds += 1
        for scores in self._kinds.values():
            scores.append(self._scorer(model, scores is self.validation))
        if scores := self.watched:
            score = _latest_mean(scores) if self._is_smoothed else scores[-1]
            if score > self._best + self._tol:
                self._best, self.best_round = score, self._n_rounds
        return {name: -scores[-1] for name, scores in self._kinds.items()}

    @property
    def watched(self) -> list[float]:
        """The scores that decide when to stop."""
        return self.validation or self.train

    def cut_at_best(self, fewest: int) -> int:
        """Forget the rounds after the best, but keep `fewest`. Return how many are kept."""
        scores = self.watched
        n_kept = max(range(min(fewest, len(scores) - 1), len(scores)), key=scores.__getitem__)
        del self.train[n_kept + 1 :], self.validation[n_kept + 1 :]
        return n_kept

    @property
    def exhausted(self) -> bool:
        return self._n_rounds - max(self.best_round, self._n_waived) >= self._patience
