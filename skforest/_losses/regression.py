"""The losses for numbers. Their formulas are in `_kernels/boosting/losses.pyx`."""

import copy
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.tasks import Task, magnifications
from skforest._kernels.boosting import losses as formulas
from skforest._links import IDENTITY, LOG, SORTED
from skforest._losses.base import SCALE_ROWS, Loss, by_output, log_means, typical_errors

# The share of the positive counts that are "small". Regularisation must not drown those.
SMALL_SHARE = 0.1


class _ForNumbers(Loss):
    """Several targets are learnt as if each were magnified to the scale of the largest."""

    # The powers of that magnification by which a gradient, a Hessian and the loss grow.
    degrees: tuple[float, float, float] = (1, 0, 2)

    def resolved(self, rows: Rows) -> Self:
        loss = copy.copy(self)
        sample = slice(None, None, 1 + len(rows) // SCALE_ROWS)
        y = rows.y[sample]
        if rows.offset is not None and self.link == IDENTITY:
            y = y - rows.offset[sample]
        loss._measure(y)
        return loss

    def _measure(self, y: np.ndarray) -> None:
        """Set what depends on the targets, from a sample of them."""
        if y.shape[1] > 1 and self.may_balance:
            self.balance = self._magnifications(y)[:, None] ** np.array(self.degrees)

    def _magnifications(self, y: np.ndarray) -> np.ndarray:
        return magnifications(self._scales(y)) if self.may_balance else np.ones(y.shape[1])

    def _scales(self, y: np.ndarray) -> np.ndarray:
        return (y - y[0]).std(axis=0)  # exactly 0 for a constant


class SquaredError(_ForNumbers):
    formula = formulas.SquaredError


class Huber(_ForNumbers):
    has_closed_form = False

    def __init__(self, task: Task, given: Any) -> None:
        super().__init__(task)
        self.is_automatic = given.huber_delta == "auto"
        if np.size(given.huber_delta) not in (1, self.n_outputs):
            raise ValueError(
                f"huber_delta needs one value, or one for each of {self.n_outputs} targets."
            )
        self.deltas = np.full(self.n_outputs, 1.0 if self.is_automatic else given.huber_delta)

    def _measure(self, y: np.ndarray) -> None:
        """δ is the typical distance of a target from the median, which outliers do not sway."""
        self._medians = np.median(y, axis=0)
        distances = np.abs(y - self._medians).T
        self._spreads = np.array([np.median(d[d > 0]) if d.any() else 1.0 for d in distances])
        if self.is_automatic:
            self.deltas = self._spreads
        super()._measure(y)

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        return self._medians

    def typical_hessian(self, means: np.ndarray) -> float:
        return float(np.min(self.deltas / self._spreads, initial=1))

    def _scales(self, y: np.ndarray) -> np.ndarray:
        """The root of a typical loss, which is δ times the error where errors pass δ."""
        beyond = np.maximum(1, self._spreads / self.deltas)
        return np.minimum(super()._scales(y), self.deltas) * np.sqrt(beyond)

    def automatic_values(self) -> dict[str, Any]:
        deltas = self.deltas.tolist()
        return {"huber_delta": deltas if deltas[1:] else deltas[0]} if self.is_automatic else {}

    def objective(self, rows: Rows, raw: np.ndarray) -> formulas.Huber:
        return _HuberObjective(by_output(rows.y), raw, self.deltas)


class _HuberObjective(formulas.Huber):
    def __init__(self, y: np.ndarray, raw: np.ndarray, deltas: np.ndarray) -> None:
        self._y, self._raw, self._deltas, self._floors = y, raw, deltas, deltas.copy()
        super().__init__(y, raw, deltas, self._floors)

    def renew(self, n_threads: int) -> None:
        np.maximum(self._deltas, typical_errors(self._y, self._raw), out=self._floors)


class _Pinball(_ForNumbers):
    formula = formulas.Pinball
    degrees = (0, 0, 1)
    leaf_quantiles: np.ndarray
    factor = 1.0

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        """Means say nothing of quantiles. The grower moves the start to them, as it does a leaf."""
        return np.zeros(self.n_outputs)

    def _scales(self, y: np.ndarray) -> np.ndarray:
        return np.abs(y - np.median(y, axis=0)).mean(axis=0)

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
            self.n_outputs, self.link = len(given.quantile), SORTED
        self.leaf_quantiles = np.full(self.n_outputs, given.quantile)


class _LogLink(_ForNumbers):
    """For counts and amounts, whose mean is exp(raw)."""

    link = LOG
    takes_zeros = True
    power: float  # the variance grows as the mean to this power
    _small = np.inf

    def _measure(self, y: np.ndarray) -> None:
        self.degrees = (2 - self.power,) * 3
        super()._measure(y)
        if len(positive := (y * self._magnifications(y))[y > 0]):
            self._small = float(np.quantile(positive, SMALL_SHARE))

    def _scales(self, y: np.ndarray) -> np.ndarray:
        return y.mean(axis=0)

    def typical_hessian(self, means: np.ndarray) -> float:
        """That of the small counts. The large ones have Hessians enough to need no damping."""
        return float(min(means.max(), self._small) ** (2 - self.power))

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
    power = 1.0


class Gamma(_LogLink):
    formula = formulas.Gamma
    power = 2.0
    takes_zeros = False


class Tweedie(_LogLink):
    formula = formulas.Tweedie

    def __init__(self, task: Task, given: Any) -> None:
        super().__init__(task)
        self.power = given.tweedie_power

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
