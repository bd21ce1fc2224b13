"""A bounded history of the loss on rows before they were learnt."""

import math
from typing import Any, Self

import numpy as np

from skforest._saved import checked_array, checked_int, require, saved_array

MOST_POINTS = 512


class LossHistory:
    """Each point covers at least `span` rows. When there are too many, pairs are merged."""

    def __init__(self) -> None:
        self.points: list[list[float]] = []  # rows seen at its end, sum of losses, sum of weights
        self.span = 1

    def add(self, n_rows: int, loss: float, weight: float) -> None:
        """`loss` is a weighted sum over the rows that took the stream to `n_rows`."""
        points = self.points
        if len(points) == MOST_POINTS:
            pairs = zip(points[::2], points[1::2], strict=True)
            points[:] = [[b[0], a[1] + b[1], a[2] + b[2]] for a, b in pairs]
            self.span = int(points[-1][0] - points[0][0]) // len(points)
        if len(points) < 2 or points[-1][0] - points[-2][0] >= self.span:
            points.append([n_rows, loss, weight])
        else:
            points[-1] = [n_rows, points[-1][1] + loss, points[-1][2] + weight]

    @property
    def latest(self) -> float:
        return self.points[-1][1] / self.points[-1][2] if self.points else math.nan

    def array(self) -> np.ndarray:
        """(n, 2): rows seen, and the mean loss since the point before."""
        n_rows, loss, weight = np.reshape(self.points, (-1, 3)).T
        return np.column_stack([n_rows, loss / weight])

    def state(self) -> dict[str, Any]:
        return {"points": saved_array(np.reshape(self.points, (-1, 3)), float), "span": self.span}

    @classmethod
    def restore(cls, state: Any) -> Self:
        history = cls()
        points = checked_array(state, "points", float, (None, 3))
        require(np.isfinite(points[:, 0]).all() and (points[:, 2] > 0).all(), "a loss has no rows")
        history.points, history.span = points[:MOST_POINTS].tolist(), checked_int(state, "span")
        return history
