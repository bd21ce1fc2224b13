"""The loss on rows before they were learnt: a bounded history, and the points at which it rose."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from skforest._saved import checked, checked_array, checked_float, checked_int, require, saved_array

MOST_POINTS = 512
# Drift is looked for in the mean loss of batches of so many scored rows.
BATCH_ROWS = 50
# The usual loss, and how it varies, are means over about so many batches; at first over fewer.
USUAL_BATCHES, FEWEST_BATCHES = 100, 20
# A cumulative sum (Page's CUSUM) adds how many standard deviations a batch lies above the usual,
# at most LARGEST_RISE, less the ALLOWANCE. A higher threshold gives later and fewer alarms.
LARGEST_RISE, ALLOWANCE, THRESHOLD = 4.0, 1.0, 8.0


@dataclass(frozen=True)
class DriftDetector:
    n_batches: int = 0  # since the last alarm
    mean: float = 0.0
    deviation: float = 0.0  # the mean distance of a batch from the one before it
    previous: float = 0.0
    excess: float = 0.0  # the cumulative sum
    n_open: int = 0  # the rows of the batch that is being filled, and their sums
    open_loss: float = 0.0
    open_weight: float = 0.0

    def after(self, losses: np.ndarray, weights: np.ndarray) -> tuple["DriftDetector", list[int]]:
        """Also how many of these rows had come at each alarm. `losses` are weighted."""
        detector, alarms = self, []
        ends = range(BATCH_ROWS - self.n_open, len(losses) + 1, BATCH_ROWS)
        # With a last row of zeros, so that the batch that is left open has a sum too.
        rows = np.zeros((2, len(losses) + 1))
        rows[:, :-1] = losses, weights
        sums = np.add.reduceat(rows, [0, *ends], axis=1)
        sums[:, 0] += self.open_loss, self.open_weight
        *full, (loss, weight) = sums.T.tolist()
        for end, (full_loss, full_weight) in zip(ends, full, strict=True):
            if (detector := detector._after_batch(full_loss / full_weight)).excess > THRESHOLD:
                detector = DriftDetector()
                alarms.append(end)
        n_open = (self.n_open + len(losses)) % BATCH_ROWS
        return replace(detector, n_open=n_open, open_loss=loss, open_weight=weight), alarms

    def _after_batch(self, loss: float) -> "DriftDetector":
        """A batch that is in doubt does not change what counts as usual."""
        n, mean, deviation, excess = self.n_batches, self.mean, self.deviation, 0.0
        if not math.isfinite(loss):
            loss = mean
        if n >= FEWEST_BATCHES:
            rise = (loss - mean) / deviation if deviation else LARGEST_RISE * (loss > mean)
            excess = max(0.0, self.excess + min(rise, LARGEST_RISE) - ALLOWANCE)
        if excess <= LARGEST_RISE - ALLOWANCE:
            mean += (loss - mean) / min(n + 1, USUAL_BATCHES)
            if n:
                deviation += (abs(loss - self.previous) - deviation) / min(n, USUAL_BATCHES)
        return DriftDetector(n + 1, mean, deviation, loss, excess)


@dataclass(frozen=True)
class LossHistory:
    """Each point covers at least `span` rows. When there are too many, pairs are merged."""

    points: tuple[tuple[float, ...], ...] = ()  # rows seen at its end, losses, and their weight
    span: int = 1
    drift_points: tuple[int, ...] = ()
    detector: DriftDetector = DriftDetector()

    def after(self, n_before: int, n_rows: int, losses: np.ndarray, weights: np.ndarray) -> Self:
        """The rows scored are evenly spread among `n_rows` that came after `n_before`."""
        losses, stands_for = losses * weights, n_rows / len(losses)
        point = n_before + n_rows, losses.sum() * stands_for, weights.sum() * stands_for
        points, span = self.points, self.span
        if len(points) == MOST_POINTS:
            pairs = zip(points[::2], points[1::2], strict=True)
            points = tuple((b[0], a[1] + b[1], a[2] + b[2]) for a, b in pairs)
            span = int(points[-1][0] - points[0][0]) // len(points)
        if len(points) > 1 and points[-1][0] - points[-2][0] < span:
            point = point[0], points[-1][1] + point[1], points[-1][2] + point[2]
            points = points[:-1]
        detector, alarms = self.detector.after(losses, weights)
        found = (*self.drift_points, *(n_before + round(n * stands_for) for n in alarms))
        return type(self)((*points, point), span, found[-MOST_POINTS:], detector)

    @property
    def latest(self) -> float:
        return self.points[-1][1] / self.points[-1][2] if self.points else math.nan

    def array(self) -> np.ndarray:
        """(n, 2): rows seen, and the mean loss since the point before."""
        n_rows, loss, weight = np.reshape(self.points, (-1, 3)).T
        return np.column_stack([n_rows, loss / weight])

    def state(self) -> dict[str, Any]:
        return {
            "points": saved_array(np.reshape(self.points, (-1, 3)), float),
            "span": self.span,
            "drift_points": saved_array(self.drift_points, np.int64),
            "detector": asdict(self.detector),
        }

    @classmethod
    def restore(cls, state: Any) -> Self:
        points = checked_array(state, "points", float, (None, 3))[:MOST_POINTS]
        require(np.isfinite(points[:, 0]).all() and (points[:, 2] > 0).all(), "a loss has no rows")
        drift_points = checked_array(state, "drift_points", np.int64, (None,), 0).tolist()
        saved = checked(state, "detector", dict)
        values: dict[str, Any] = {
            name: checked_float(saved, name) if type(zero) is float else checked_int(saved, name)
            for name, zero in asdict(DriftDetector()).items()
        }
        detector = DriftDetector(**values)
        require(detector.n_open < BATCH_ROWS, "a batch of losses is too long")
        span = checked_int(state, "span")
        return cls(tuple(map(tuple, points.tolist())), span, tuple(drift_points), detector)
