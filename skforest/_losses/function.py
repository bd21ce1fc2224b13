"""A user's function as the loss: `function(y, raw) -> (gradient, hessian)`."""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.boosting.losses import Tabulated
from skforest._limits import MAX_MAGNITUDE
from skforest._links import IDENTITY
from skforest._losses.base import ERROR_ROWS, SCALE_ROWS, Loss, by_output, typical_errors
from skforest._losses.constant import zero_of_gradient

# The function gives no value, so the value is the integral of the gradient, by Gauss's rule on
# these points. More are more exact, and each costs a call.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(4)
# At half the error, a square has half the gradient and an absolute error all of it. A loss whose
# typical row keeps more than this share is nearer to a straight line than its Hessian can tell.
STRAIGHT_SHARE = 0.55


class FunctionLoss(Loss):
    """It has the outputs and the link of `usual`, the loss that the task has by default."""

    has_closed_form = False
    # Once it is `resolved`: a constant to start from, and the size of its Hessians there.
    _start: np.ndarray
    _unit: float

    def __init__(self, usual: Loss, function: Callable[[np.ndarray, np.ndarray], Any]) -> None:
        super().__init__(usual.task)
        self.n_outputs, self.link, self.function = usual.n_outputs, usual.link, function
        self._usual = usual

    def resolved(self, rows: Rows) -> Self:
        """Its Hessians are compared with the usual loss's, at a constant on the right scale."""
        loss, rows = copy.copy(self), rows.take(slice(None, None, 1 + len(rows) // SCALE_ROWS))
        loss._start = self._constant(rows) if self.link == IDENTITY else np.zeros(self.n_outputs)
        raw = np.tile(loss._start, (len(rows), 1))
        own, usual = self.derivatives(rows, raw)[1], self._usual.derivatives(rows, raw)[1]
        is_curved = (own > 0) & (usual > 0)
        loss._unit = float(np.median(own[is_curved] / usual[is_curved])) if is_curved.any() else 1.0
        return loss

    def _constant(self, rows: Rows) -> np.ndarray:
        """The median target or, if the raw scores are on another scale, the best constant."""
        if self.is_least_at(rows.y).all():
            return np.median(rows.y if rows.offset is None else rows.y - rows.offset, axis=0)
        return zero_of_gradient(partial(self._derivative_sums, rows), np.zeros(self.n_outputs))

    def _derivative_sums(self, rows: Rows, constant: np.ndarray) -> np.ndarray:
        derivatives = self.derivatives(rows, np.tile(constant, (len(rows), 1)))
        return np.sum(np.multiply(derivatives, rows.weight[:, None]), axis=1)

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        return self._start if self.link == IDENTITY else self._usual.best_constant(means, n_rows)

    def typical_hessian(self, means: np.ndarray) -> float:
        return self._unit

    def least_ridge(self, rows: Rows) -> float:
        usual = self._usual.least_ridge(rows)
        return usual and usual * self.resolved(rows)._unit

    def objective(self, rows: Rows, raw: np.ndarray) -> Tabulated:
        return _FunctionObjective(self, rows.y, raw)

    def call(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Gradients and Hessians, (2, n_rows, n_outputs). The function gets copies."""
        given = [a[:, 0].copy() if a.shape[1] == 1 else a.copy() for a in (y, raw)]
        if self.task.is_one_hot:
            given[0] = given[0].astype(np.intp)
        try:
            returned = self.function(*given)
        except Exception as error:
            error.add_note("This was raised by the function that was given as loss.")
            raise
        try:
            gradient, hessian = (np.asarray(part, np.float64) for part in returned)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "The loss function must return two arrays of numbers, (gradient, hessian). "
                f"It returned {returned!r:.100}."
            ) from error
        if not gradient.shape == hessian.shape == given[1].shape:
            raise ValueError(
                f"The loss function must return a gradient and a hessian in the shape of raw, "
                f"{given[1].shape}. Their shapes are {gradient.shape} and {hessian.shape}."
            )
        return np.reshape([gradient, hessian], (2, *raw.shape))

    def checked_call(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        derivatives = self.call(y, raw)
        for name, values in zip(("gradient", "hessian"), derivatives, strict=True):
            if not (is_usable := np.abs(values) <= MAX_MAGNITUDE).all():
                row = np.argmin(is_usable.all(axis=1))
                raise ValueError(
                    f"The loss function returned a {name} that is NaN, infinite or above "
                    f"{MAX_MAGNITUDE}: {values[row]}, for y={y[row]} and raw={raw[row]}."
                )
        # A loss such as the focal one is concave in places, where Newton's step would go uphill.
        derivatives[1] = np.abs(derivatives[1])
        return derivatives

    def is_least_at(self, y: np.ndarray) -> np.ndarray:
        """Where a raw score is best that equals the target, as it is not on a scale of logs."""
        if self.link != IDENTITY:
            return np.zeros((len(y), self.n_outputs), bool)
        step = 1e-6 * np.abs(y) + 1e-12
        with np.errstate(all="ignore"):
            below, above = self.call(y, y - step)[0], self.call(y, y + step)[0]
        return (below <= 0) & (above >= 0)


class _FunctionObjective(Tabulated):
    def __init__(self, loss: FunctionLoss, y: np.ndarray, raw: np.ndarray) -> None:
        super().__init__(by_output(y), raw)
        self._loss, self._y, self._raw = loss, y, raw.T

    @cached_property
    def _is_straight(self) -> bool:
        """Whether the loss grows like an absolute error, over the errors that it starts from."""
        some = slice(None, None, 1 + len(self._y) // ERROR_ROWS)
        y, raw = self._y[some], self._raw[some]
        if not self._loss.is_least_at(y).all():
            return False
        near, far = (np.abs(self._loss.call(y, at)[0]) for at in ((y + raw) / 2, raw))
        return 2 * np.sum(near > STRAIGHT_SHARE * far) > np.count_nonzero(far)

    def renew(self, n_threads: int) -> None:
        gradients, hessians = self._loss.checked_call(self._y, self._raw)
        if self._is_straight:
            floors = typical_errors(self._y.T, self._raw.T)
            hessians = np.abs(gradients) / np.maximum(np.abs(self._raw - self._y), floors)
        elif gradients.any() and not hessians.any():
            raise ValueError(
                "The loss function returned a hessian that is 0 in every row, so no step can be "
                "sized. For a loss without curvature, return ones."
            )
        np.asarray(self.gradients).T[:], np.asarray(self.hessians).T[:] = gradients, hessians

    def losses(self, rows: np.ndarray, n_threads: int) -> np.ndarray:
        """From the target if the loss is least there, so that no kink is on the way, or from 0."""
        y = self._y[rows]
        origins = np.where(self._loss.is_least_at(y), y, 0)
        way = self._raw[rows] - origins
        slope = sum(
            weight / 2 * self._loss.checked_call(y, origins + (1 + point) / 2 * way)[0]
            for point, weight in zip(_POINTS, _WEIGHTS, strict=True)
        )
        return np.sum(slope * way, axis=1)
