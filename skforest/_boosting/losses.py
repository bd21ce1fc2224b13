"""What boosting minimises. The formulas are in the kernel, `_kernels/boosting/gradients.pyx`."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skforest._kernels.boosting.gradients import Objective

REGRESSION_LOSSES = ("squared_error", "absolute_error", "quantile", "poisson", "gamma")
LINKS = {"poisson": "log", "gamma": "log", "binomial": "logit", "multinomial": "softmax"}
# The most that one tree moves a raw score. Newton's step has no bound where the Hessian vanishes,
# and an overshoot through an exponential takes many rounds to undo.
MAX_STEPS = {"identity": math.inf, "log": 2.0, "logit": 10.0, "softmax": 10.0}


@dataclass(frozen=True)
class Loss:
    """Arrays here are (n_rows, n_outputs), as in a Rows; a classifier's `y` is its codes."""

    kind: str  # one of the kernel's KINDS
    n_outputs: int  # raw scores a row
    quantile: float = 0.5
    factor: float = 1.0  # 2 makes the median's pinball loss the absolute error

    @classmethod
    def named(cls, name: str, quantile: float | None, n_classes: int, n_targets: int) -> Self:
        """The loss that an estimator's parameters mean. `n_classes` is 0 for regression."""
        if n_classes:
            return cls("binomial", 1) if n_classes == 2 else cls("multinomial", n_classes)
        if name == "absolute_error":
            return cls("pinball", n_targets, factor=2.0)
        if name == "quantile" and quantile is not None:
            return cls("pinball", n_targets, quantile)
        return cls(name, n_targets)

    @property
    def link(self) -> str:
        return LINKS.get(self.kind, "identity")

    @property
    def n_classes(self) -> int:
        return {"binomial": 2, "multinomial": self.n_outputs}.get(self.kind, 0)

    @property
    def max_step(self) -> float:
        return MAX_STEPS[self.link]

    @property
    def has_quantile_leaves(self) -> bool:
        """Whether gradients only choose the splits, and a leaf is a quantile of its residuals."""
        return self.kind == "pinball"

    def objective(self, y: np.ndarray, raw: np.ndarray) -> Objective:
        """The kernel, on arrays that are transposed and C-ordered."""
        return Objective(self.kind, self.quantile, self.factor, y, raw)

    def values(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Each row's loss, unweighted."""
        return self._on(y, raw).losses(np.arange(len(y), dtype=np.int32), 1)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unweighted gradients and the Hessians' diagonals."""
        gradients, hessians = self._on(y, raw).derivatives()
        return gradients.T, hessians.T

    def curvature(self, mean_loss: float) -> float:
        """The pinball's mean Hessian, which is the residuals' density at 0, if they are Laplace."""
        return self.factor**2 * self.quantile * (1 - self.quantile) / max(mean_loss, 1e-150)

    def _on(self, y: np.ndarray, raw: np.ndarray) -> Objective:
        return self.objective(np.ascontiguousarray(y.T, float), np.ascontiguousarray(raw.T, float))

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        """The raw scores for the targets' means or the classes' shares; not for quantiles.

        A class that has no rows, or a count that is all 0, starts from a tenth of a row.
        """
        if self.link == "identity":
            return means
        logs = np.log(np.where(means > 0, means, 0.1 / n_rows))
        if self.link == "log":
            return logs
        return logs[1:] - logs[0] if self.link == "logit" else logs - logs.mean()

    def check_targets(self, y: np.ndarray) -> None:
        if self.link != "log":
            return
        least = y.min()
        if least < 0 or (least == 0 and self.kind == "gamma"):
            needed = "y > 0" if self.kind == "gamma" else "y >= 0"
            raise ValueError(f"loss={self.kind!r} requires {needed}, but y holds {least:g}.")
