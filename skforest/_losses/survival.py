"""The loss for times to an event. Its formula is in `_kernels/boosting/losses.pyx`."""

import numpy as np

from skforest._data.rows import Rows
from skforest._data.survival import Survival
from skforest._kernels.boosting import losses as formulas
from skforest._losses.base import Loss

# An interval's own log ratio moves this many times more slowly than the one that all share. More
# keeps hazards nearer to proportional, which suits few events; less lets them cross sooner.
STIFFNESS = 2.0
# Events added to those seen and expected in an interval, as a share of all, for one that has none.
PRIOR_EVENTS = 1e-3


class Hazard(Loss):
    """The raw scores are the log hazard ratio over all time, and what each interval adds to it."""

    task: Survival
    max_step = 2.0
    may_project = False
    # Chance in the shared ratio gains 1 there and 1 / STIFFNESS in the intervals, while the mean
    # g² / h of all the outputs is 2 / (1 + STIFFNESS).
    shared_noise = (1 + STIFFNESS) ** 2 / (2 * STIFFNESS)
    extra_layers = -4  # a time is mostly chance, even where its hazard is known

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        events, expected = np.split(means, 2)
        if not expected.any():
            return np.zeros(self.n_outputs)
        ratio = (events.sum() or min(0.1 / n_rows, expected.sum())) / expected.sum()
        prior = PRIOR_EVENTS * ratio * expected.sum()
        return np.log(np.append(ratio, (events + prior) / (ratio * expected + prior)))

    def least_ridge(self, rows: Rows) -> float:
        return 1.0

    def confined(self, values: list[np.ndarray], rows: Rows) -> list[np.ndarray]:
        """An interval in which these rows were seldom at risk does not follow the shared ratio."""
        expected = np.split(self.task.totals(rows.y, rows.weight), 2)[1]
        events = self.task.clock.events
        covered = np.divide(expected, events, np.zeros(len(events)), where=events > 0)
        if not covered.any() or any(own.shape[1] == 1 for own in values):  # a tree for each output
            return values
        shares = np.minimum(1, covered / np.median(covered[covered > 0]))
        return [np.hstack([v[:, :1], shares * (v[:, :1] + v[:, 1:]) - v[:, :1]]) for v in values]

    def objective(self, rows: Rows, raw: np.ndarray) -> formulas.Hazard:
        (_, time, entry), clock = rows.y.T, self.task.clock
        lines = np.array([*clock.span(entry, time), self.task.strata(rows.y) - 1.0])
        return formulas.Hazard(lines, raw, clock.edges, STIFFNESS)

    @staticmethod
    def by_interval(raw: np.ndarray) -> np.ndarray:
        """The hazard ratios that raw scores stand for."""
        return np.exp(np.minimum(raw[:, :1] + raw[:, 1:], 600))


SURVIVAL_LOSSES = {"hazard": Hazard}
