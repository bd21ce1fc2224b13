"""A user's function as the loss: `function(y, raw) -> (gradient, hessian)`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.boosting.losses import Tabulated
from skforest._limits import MAX_MAGNITUDE
from skforest._links import IDENTITY
from skforest._losses.base import Loss, by_output

# The function gives no value, so the value is the integral of the gradient, by Gauss's rule on
# these points. More are more exact, and each costs a call.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class FunctionLoss(Loss):
    """It has the outputs and the link of `usual`, the loss that the task has by default."""

    has_closed_form = False

    def __init__(self, usual: Loss, function: Callable[[np.ndarray, np.ndarray], Any]) -> None:
        super().__init__(usual.task)
        self.n_outputs, self.link, self.function = usual.n_outputs, usual.link, function

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        """Only the function knows the scale of the raw scores, so the search starts from 0."""
        return np.zeros(self.n_outputs)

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
        if derivatives[0].any() and not derivatives[1].any():
            raise ValueError(
                "The loss function returned a hessian that is 0 in every row, so no step can be "
                "sized. For a loss without curvature, return ones."
            )
        return derivatives

    def origins(self, y: np.ndarray) -> np.ndarray:
        """The raw scores that a row's loss is measured from. They depend on its target alone.

        That is the target, if the loss is least there: then no kink lies inside the integral.
        Otherwise the raw scores are on some other scale, such as logs, and it is 0.
        """
        if self.link != IDENTITY:
            return np.zeros((len(y), self.n_outputs))
        step = 1e-6 * np.abs(y) + 1e-12
        with np.errstate(all="ignore"):
            below, above = self.call(y, y - step)[0], self.call(y, y + step)[0]
        return np.where((below <= 0) & (above >= 0), y, 0)


class _FunctionObjective(Tabulated):
    def __init__(self, loss: FunctionLoss, y: np.ndarray, raw: np.ndarray) -> None:
        super().__init__(by_output(y), raw)
        self._loss, self._y, self._raw = loss, y, raw.T

    def renew(self, n_threads: int) -> None:
        derivatives = self._loss.checked_call(self._y, self._raw)
        np.asarray(self.gradients).T[:], np.asarray(self.hessians).T[:] = derivatives

    def losses(self, rows: np.ndarray, n_threads: int) -> np.ndarray:
        y = self._y[rows]
        origins = self._loss.origins(y)
        way = self._raw[rows] - origins
        slope = sum(
            weight / 2 * self._loss.checked_call(y, origins + (1 + point) / 2 * way)[0]
            for point, weight in zip(_POINTS, _WEIGHTS, strict=True)
        )
        return np.sum(slope * way, axis=1)
