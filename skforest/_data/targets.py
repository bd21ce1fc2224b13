"""Targets and weights: checked, and turned into the float64 arrays of a Rows."""

from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from skforest import _limits, _parameters
from skforest._data.cells import FEW_ROWS, Kind, factorize, of_array
from skforest._data.levels import odd_one_out


class NumberTargets:
    """The targets of a regressor."""

    n_classes = 0

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    @classmethod
    def learn(cls, y: Any) -> Self:
        values = _as_array(y)
        n_outputs = values.shape[1] if values.ndim == 2 else 1
        if not 1 <= n_outputs <= _limits.MAX_OUTPUTS:
            raise ValueError(
                f"y has {n_outputs:,} columns; it needs 1, and the limit is "
                f"{_limits.MAX_OUTPUTS:,}."
            )
        return cls(n_outputs)

    def encode(self, y: Any) -> np.ndarray:
        values = _as_array(y)
        if (values.shape[1:] or (1,)) != (self.n_outputs,):
            raise ValueError(
                f"y has the shape {values.shape}, but the model has {self.n_outputs} output(s)."
            )
        return _real_numbers(values, _name_of(y)).reshape(len(values), self.n_outputs)

    def state(self) -> dict[str, Any]:
        return {"n_outputs": self.n_outputs}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(_parameters.integer("n_outputs", state["n_outputs"], 1, _limits.MAX_OUTPUTS))


class ClassTargets:
    """The labels of a classifier. A class's code is its place in the sorted `classes`."""

    n_outputs = 1

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = classes
        self.n_classes = len(classes)
        self._labels = classes.tolist()
        self._codes = {label: float(code) for code, label in enumerate(self._labels)}

    @classmethod
    def learn(cls, y: Any, name: str | None = None) -> Self:
        """From all the labels, or from the `classes` of partial_fit."""
        labels, name = _as_labels(y), name or _name_of(y)
        if labels.dtype.kind == "O":
            _check_labels(labels, name)
            classes = np.array(sorted(set(labels.tolist())), object)
            if len(classes) and not isinstance(classes[0], str):
                classes = np.array(classes.tolist())
        else:
            distinct, indices = _factorized(labels)
            classes = np.unique(distinct[np.bincount(indices) > 0]).astype(labels.dtype)
            _check_labels(classes, name)
        if not len(classes):
            raise ValueError(f"{name} is empty.")
        continuous = classes.dtype.kind == "f" and (classes != np.floor(classes)).any()
        if continuous or len(classes) > _limits.MAX_CLASSES:
            raise ValueError(
                f"{'Unknown label type: continuous. ' if continuous else ''}{name} has "
                f"{len(classes):,} distinct values. Classes are whole numbers, booleans or text, "
                f"and the limit is {_limits.MAX_CLASSES:,} classes. Else use a regressor."
            )
        if not set(map(type, classes.tolist())) <= _LABEL_TYPES:
            raise ValueError(f"Unknown label type: {name} must hold numbers, booleans or text.")
        return cls(classes)

    def check_same(self, classes: Any) -> None:
        """Refuse `classes` unless they are these."""
        listed = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
        if listed != self._labels and self.learn(listed, "classes")._labels != self._labels:
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit or fit, "
                f"was: {self.classes!r}"
            )

    def encode(self, y: Any) -> np.ndarray:
        labels = _as_labels(y)
        if len(labels) <= FEW_ROWS or labels.dtype.kind == "O":
            return self._looked_up(labels, y)[:, None]
        distinct, indices = _factorized(labels)
        used = np.bincount(indices) > 0
        codes = np.zeros(len(distinct))
        codes[used] = self._looked_up(distinct[used], y)
        return codes[indices][:, None]

    def class_weights(self, class_weight: Any) -> tuple[float, ...] | str | None:
        """The parameter, with a dict turned into a weight for each code."""
        if not isinstance(class_weight, Mapping):
            if class_weight is None or (
                isinstance(class_weight, str) and class_weight == "balanced"
            ):
                return class_weight
            _parameters.refuse("class_weight", class_weight, "a dict, 'balanced' or None")
        unknown = [label for label in class_weight if label not in self._codes]
        if unknown and not all(label in class_weight for label in self._labels):
            _parameters.refuse("class_weight", class_weight, f"keyed by the classes {self._labels}")
        weights = [class_weight.get(label, 1.0) for label in self._labels]
        high = _limits.MAX_MAGNITUDE
        if not (all(_parameters.is_real(w) and 0 <= w <= high for w in weights) and any(weights)):
            _parameters.refuse("class_weight", class_weight, f"weights in [0, {high}], not all 0")
        return tuple(map(float, weights))

    def state(self) -> dict[str, Any]:
        return {"classes": list(self._labels), "dtype": self.classes.dtype.str[1:]}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        labels, dtype = state["classes"], np.dtype(state["dtype"])
        if dtype.kind not in "fiubOUST" or cls.learn(np.array(labels, object))._labels != labels:
            raise ValueError("The classes are not valid.")
        return cls(np.array(labels, dtype))

    def _looked_up(self, labels: np.ndarray, y: Any) -> np.ndarray:
        try:
            return np.array([self._codes[label] for label in labels.tolist()], np.float64)
        except (KeyError, TypeError):
            pass
        _check_labels(labels, _name_of(y))
        unknown = next(label for label in labels.tolist() if label not in self._codes)
        raise ValueError(
            f"{_name_of(y)} has the label {unknown!r}, which is not among the model's classes, "
            f"{self.classes!r}. Declare every class in `classes` on the first call to partial_fit."
        )


Targets = NumberTargets | ClassTargets
_LABEL_TYPES = {str, bytes, int, float, bool}


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """A new array of weights: finite, none negative and not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    values = np.asarray(sample_weight)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {values.shape}, expected {(n_rows,)}!")
    weights = _real_numbers(values, name)
    if (lowest := weights.min()) < 0:
        raise ValueError(f"Negative values in data passed to `{name}`: a weight is {lowest}.")
    if lowest == 0 and not weights.any():
        raise ValueError(f"All weights are zero: {name} must contain at least one non-zero number.")
    return weights


def balanced_weights(totals: np.ndarray) -> np.ndarray:
    """The weights that give each class that has any rows the same total."""
    present = totals > 0
    return np.divide(totals.sum() / present.sum(), totals, np.ones(len(totals)), where=present)


def _name_of(y: Any) -> str:
    name = None if type(y) is np.ndarray else getattr(y, "name", None)
    return f"y (column {name!r})" if isinstance(name, str) and name else "y"


def _as_array(y: Any) -> np.ndarray:
    if type(y) is np.ndarray and y.ndim == 1:
        return y
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise TypeError("A sparse y is not supported. Convert it with y.toarray().")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError("Input y contains NaN: some of its values are masked.")
    values = np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        objects = np.array(y, object)  # NumPy has made text of any NaN or number among the text
        values = values if all(isinstance(cell, str) for cell in objects.flat) else objects
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have one or two dimensions, but its shape is {values.shape}.")
    return values


def _as_labels(y: Any) -> np.ndarray:
    labels = _as_array(y)
    if labels.dtype.kind == "T":
        return labels.astype(object)
    return labels if labels.ndim == 1 else column_or_1d(labels, warn=True)


def _factorized(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind in "fiub":
        return factorize(labels)
    return np.unique(labels, return_inverse=True)


def _check_labels(labels: np.ndarray, name: str) -> None:
    """Refuse missing and infinite labels, and labels of mixed or unusable types."""
    cells = of_array(labels, name).coded()
    if None in (cells.levels or ()):
        _refuse_missing(name)
    if cells.kind not in (Kind.NUMBER, Kind.TEXT):
        raise ValueError(f"Unknown label type: {name} holds {cells.kind.noun}.")
    if cells.kind == Kind.NUMBER and np.isinf(cells.numbers()).any():
        raise ValueError(f"Input {name} contains infinity.")


def _refuse_missing(name: str) -> NoReturn:
    raise ValueError(f"Input {name} contains NaN or another missing value. Drop those rows.")


def _real_numbers(values: np.ndarray, name: str) -> np.ndarray:
    """A C-ordered float64 copy, of finite numbers that can be squared and summed."""
    if values.dtype.kind not in "fiub":
        cells = of_array(values.ravel(), name)
        if cells.kind == Kind.TEXT:
            example = odd_one_out(cells.present())
            raise ValueError(f"{name} must hold numbers, but it holds text ({example!r}).")
        if cells.kind > Kind.TEXT:
            raise ValueError(f"{name} must hold numbers, but it holds {cells.kind.noun}.")
        values = cells.numbers()
    numbers = np.array(values, np.float64, order="C")
    largest = abs(numbers.item()) if numbers.size == 1 else np.abs(numbers).max(initial=0)
    if largest != largest:
        _refuse_missing(name)
    if largest > _limits.MAX_MAGNITUDE:
        found = "infinity" if largest == np.inf else f"a value of size {largest}"
        raise ValueError(f"Input {name} contains {found}; the limit is {_limits.MAX_MAGNITUDE}.")
    return numbers
