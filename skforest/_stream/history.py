"""The loss on rows before they were learnt: a bounded history, and the points at which it rose."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skforest._data.regions import Region, region_state, restored_region
from skforest._saved import checked, checked_array, checked_int, require, saved_array

MOST_POINTS = 512


@dataclass(frozen=True)
class LossHistory:
    """Each point covers at least `span` rows. When there are too many, pairs are merged."""

    points: tuple[tuple[float, ...], ...] = ()  # rows seen at its end, losses, and their weight
    span: int = 1
    drift_points: tuple[int, ...] = ()
    drift_regions: tuple[Region, ...] = ()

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
        return replace(self, points=(*points, point), span=span)

    def with_drift(self, n_rows: int, region: Region) -> Self:
        points, regions = (*self.drift_points, n_rows), (*self.drift_regions, region)
        return replace(
            self, drift_points=points[-MOST_POINTS:], drift_regions=regions[-MOST_POINTS:]
        )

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
            "drift_regions": list(map(region_state, self.drift_regions)),
        }

    @classmethod
    def restore(cls, state: Any, n_levels: np.ndarray) -> Self:
        points = checked_array(state, "points", float, (None, 3))[:MOST_POINTS]
        require(np.isfinite(points[:, 0]).all() and (points[:, 2] > 0).all(), "a loss has no rows")
        regions = tuple(restored_region(r, n_levels) for r in checked(state, "drift_regions", list))
        drift_points = checked_array(state, "drift_points", np.int64, (len(regions),), 0).tolist()
        span = checked_int(state, "span")
        return cls(tuple(map(tuple, points.tolist())), span, tuple(drift_points), regions)
