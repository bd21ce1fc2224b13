"""The losses for numbers. Their formulas are in `_kernels/boosting/losses.pyx`."""

import copy
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._kernels.boosting import losses as formulas
from skforest._losses.base import Loss, log_means

# Rows that the scale of the targets is read from.
SCALE_ROWS = 100_000


class SquaredError(Loss):
    formula = formulas.SquaredError


class Huber(Loss):
    formula = formulas.Huber
    has_closed_form = False

    def __init__(self, task: Task, given: Any) -> None:
        super().__init__(task)
        self.is_automatic = given.huber_delta == "auto"
        if np.size(given.huber_delta) not in (1, self.n_outputs):
            raise ValueError(
                f"huber_delta needs one value, or one for each of {self.n_outputs} targets."
            )
        self.deltas = np.full(self.n_outputs, 1.0 if self.is_automatic else given.huber_delta)

    def resolved(self, rows: Rows) -> Self:
        """δ is the typical distance of a target from the median, which outliers do not sway."""
        if not self.is_automatic:
            return self
        y = rows.y if rows.offset is None else rows.y - rows.offset
        y = y[:: 1 + len(y) // SCALE_ROWS]
        distances = np.abs(y - np.median(y, axis=0)).T
        loss = copy.copy(self)
        loss.deltas = np.array([np.median(d[d > 0]) if d.any() else 1.0 for d in distances])
        return loss

    def automatic_values(self) -> dict[str, Any]:
        deltas = self.deltas.tolist()
        return {"huber_delta": deltas if deltas[1:] else deltas[0]} if self.is_automatic else {}

    def _formula_arguments(self) -> tuple[Any, ...]:
        return (self.deltas,)


class _Pinball(Loss):
    formula = formulas.Pinball
    leaf_quantiles: np.ndarray
    factor = 1.0

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        """Means say nothing of quantiles. The grower moves the start to them, as it does a leaf."""
        return np.zeros(self.n_outputs)

    def curvature(self, mean_loss: float) -> float:
        """The residuals' density at 0, if they are Laplace."""
        q = self.leaf_quantiles
        return self.factor**2 * float(np.mean(q * (1 - q))) / max(mean_loss, 1e-150)

    def _formula_arguments(self) -> tuple[Any, ...]:
        return self.leaf_quantiles, self.factor


class AbsoluteError(_Pinball):
    factor = 2.0  # times the pinball loss of the median

    def __init__(self, task: Task, given: Any = None) -> None:
        super().__init__(task)
        self.leaf_quantiles = np.full(self.n_outputs, 0.5)


class Quantile(_Pinball):
    """One quantile of each target, or several of one. Sorting those keeps them from crossing."""

    def __init__(self, task: Task, given: Any) -> None:
        super().__init__(task)
        if np.size(given.quantile) > 1:
            if task.n_values > 1:
                raise ValueError(
                    f"A list as quantile needs a single target, but y has {task.n_values} columns."
                )
            self.n_outputs, self.link = len(given.quantile), "sorted"
        self.leaf_quantiles = np.full(self.n_outputs, given.quantile)


class _LogLink(Loss):
    """For counts and amounts, whose mean is exp(raw)."""

    link = "log"
    takes_zeros = True

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        return log_means(means, n_rows)

    def check_rows(self, rows: Rows) -> None:
        super().check_rows(rows)
        least = rows.y.min()
        if least < 0 or (least == 0 and not self.takes_zeros):
            name, needed = type(self).__name__.lower(), "y >= 0" if self.takes_zeros else "y > 0"
            raise ValueError(f"loss={name!r} requires {needed}, but y holds {least:g}.")


class Poisson(_LogLink):
    formula = formulas.Poisson

    def typical_hessian(self, means: np.ndarray) -> float:
        return float(means.mean())


class Gamma(_LogLink):
    formula = formulas.Gamma
    takes_zeros = False


class Tweedie(_LogLink):
    formula = formulas.Tweedie

    def __init__(self, task: Task, given: Any) -> None:
        super().__init__(task)
        self.power = given.tweedie_power

    def typical_hessian(self, means: np.ndarray) -> float:
        return float(means.mean() ** (2 - self.power))

    def _formula_arguments(self) -> tuple[Any, ...]:
        return (self.power,)


REGRESSION_LOSSES: dict[str, type[Loss]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Quantile,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}
