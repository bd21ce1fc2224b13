"""The tasks of a classifier: one class for each row, or any number of labels."""

from collections.abc import Mapping, Set
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import column_or_1d

from skforest import _limits, _parameters
from skforest._data.cells import FEW_ROWS, Kind, factorize, of_array
from skforest._data.metadata import refuse_missing, target_array, target_name
from skforest._data.tasks import Task
from skforest._kernels.common.few_rows import looked_up
from skforest._warnings import warn

GOLDEN_RATIO = (1 + 5**0.5) / 2
_LABEL_TYPES = {str, bytes, int, float, bool}


class Classification(Task):
    """What classes and labels share."""

    classes: np.ndarray
    least_variance = 1, 0, -1  # p (1 - p), whichever way the row went

    @classmethod
    def for_targets(cls, y: Any) -> Task:
        return Labels.learn(y) if _has_columns(y) else Classes.learn(y)

    @classmethod
    def for_stream(cls, y: Any, classes: Any) -> Task:
        if classes is not None and not _has_columns(y):
            return Classes.learn(classes, "classes")
        if (task := cls.for_targets(y)).is_one_hot:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return task

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def out_of_bag_attributes(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"oob_decision_function_": outputs}

    def output_scales(self, y: np.ndarray) -> None:
        """Probabilities share a unit."""

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"classes_": self.classes, "n_classes_": self.n_values}


class Labels(Classification):
    """Multi-label classification: a column of 0 and 1 for each label."""

    name = "labels"

    def __init__(self, n_values: int) -> None:
        super().__init__(n_values)
        self.classes = np.arange(n_values)

    def encode(self, y: Any) -> np.ndarray:
        marks = super().encode(y)
        if len(others := marks[(marks != 0) & (marks != 1)]):
            raise ValueError(
                f"A y of several columns is multi-label, and must hold 0 and 1, but it holds "
                f"{others[0]:g}. For several columns of classes, use MultiOutputClassifier."
            )
        return marks

    def original(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.int64)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0.5).astype(np.int64)

    def bounded(self, outputs: np.ndarray) -> np.ndarray:
        """A forest learns labels as numbers, and a streamed one's means may overshoot a little."""
        return np.clip(outputs, 0, 1)

    def to_onnx(self, graph: Any, outputs: str, n_outputs: int) -> None:
        marks = graph.cast(graph.apply("Greater", outputs, graph.constant(0.5)), np.int64)
        graph.output("label", marks, n_outputs, dtype=np.int64)
        bounded = graph.apply("Clip", outputs, graph.constant(0), graph.constant(1))
        graph.output("probabilities", bounded, n_outputs)

    def attributes(self) -> dict[str, Any]:
        """scikit-learn's scorers would take `classes_` of [0, 1] for one target of two classes.

        So two labels list each one's own classes, as scikit-learn's forests do.
        """
        each = {"classes_": np.tile(self.classes, (2, 1))} if self.n_values == 2 else {}
        return super().attributes() | each


class Classes(Classification):
    """One class for each row. Its code is its place in the sorted `classes`."""

    name = "classes"
    is_one_hot = True

    def __init__(self, classes: np.ndarray) -> None:
        super().__init__(len(classes))
        self.classes = classes
        self._labels = classes.tolist()
        self._codes = {label: float(code) for code, label in enumerate(self._labels)}

    @classmethod
    def learn(cls, y: Any, name: str | None = None) -> Self:
        """From all the labels, or from the `classes` of partial_fit."""
        y = list(y) if name == "classes" and isinstance(y, Set) else y
        labels, name = _as_labels(y), name or target_name(y)
        if labels.dtype.kind == "O":
            _check_labels(labels, name)
            classes = np.array(sorted(set(labels)), object)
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

    def extended(self, classes: Any) -> "Classes":
        """The task with these `classes`, which must include all the present ones."""
        listed = np.asarray(classes).tolist()
        if (
            listed == self._labels
            or (wider := self.learn(listed, "classes"))._labels == self._labels
        ):
            return self
        if not wider._codes.keys() >= self._codes.keys():
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit or fit, "
                f"was: {self.classes!r}. Classes can be added, but not taken away."
            )
        return wider

    def encode(self, y: Any) -> np.ndarray:
        labels = _as_labels(y)
        if len(labels) <= FEW_ROWS or labels.dtype.kind == "O":
            return self._looked_up(labels, y)
        distinct, indices = _factorized(labels)
        used = np.bincount(indices) > 0
        codes = np.zeros((len(distinct), 1))
        codes[used] = self._looked_up(distinct[used], y)
        return codes.take(indices, axis=0)

    def original(self, y: np.ndarray) -> np.ndarray:
        return self.classes.take(self.strata(y))

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes.take(outputs.argmax(axis=1))

    def to_onnx(self, graph: Any, outputs: str, n_outputs: int) -> None:
        labels = self.classes
        labels = labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
        codes = graph.apply("ArgMax", outputs, axis=1, keepdims=0)
        chosen = graph.apply("Gather", graph.constant(labels, labels.dtype), codes)
        graph.output("label", chosen, dtype=labels.dtype)
        graph.output("probabilities", outputs, self.n_values)

    def dense(self, y: np.ndarray) -> np.ndarray:
        return (y == np.arange(self.n_values)).astype(np.float64)

    def totals(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.bincount(self.strata(y), weight, self.n_values)

    def deviations(self, y: np.ndarray, means: np.ndarray) -> np.ndarray:
        """One column stands for all the classes, with a scattered value for each."""
        return (np.arange(self.n_values) * GOLDEN_RATIO % 1).take(self.strata(y))[:, None]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y[:, 0].astype(np.intp)

    def explained_outputs(self, n_outputs: int) -> range:
        """Of two classes, the second says all."""
        return range(n_outputs - 1 if self.n_values == 2 else 0, n_outputs)

    def class_weights(self, class_weight: Any) -> tuple[float, ...] | str | None:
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
        return {
            "task": self.name,
            "classes": list(self._labels),
            "dtype": self.classes.dtype.str[1:],
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        labels, dtype = state["classes"], np.dtype(state["dtype"])
        if dtype.kind not in "fiubOUST" or cls.learn(np.array(labels, object))._labels != labels:
            raise ValueError("The classes are not valid.")
        return cls(np.array(labels, dtype))

    def _looked_up(self, labels: np.ndarray, y: Any) -> np.ndarray:
        try:
            return looked_up(labels.tolist(), self._codes)
        except (KeyError, TypeError):
            pass
        _check_labels(labels, target_name(y))
        unknown = next(label for label in labels.tolist() if label not in self._codes)
        raise ValueError(
            f"{target_name(y)} has the label {unknown!r}, which is not among the model's classes, "
            f"{self.classes!r}. Declare it, with the others, in partial_fit's `classes`."
        )


def _has_columns(y: Any) -> bool:
    values = target_array(y)
    return values.ndim == 2 and values.shape[1] > 1


def _as_labels(y: Any) -> np.ndarray:
    labels = target_array(y)
    if labels.dtype.kind == "T":
        return labels.astype(object)
    if labels.ndim == 1:
        return labels
    labels = column_or_1d(labels)
    message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
    warn(message, DataConversionWarning)
    return labels


def _factorized(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind in "fiub":
        return factorize(labels)
    return np.unique(labels, return_inverse=True)


def _check_labels(labels: np.ndarray, name: str) -> None:
    """Refuse missing and infinite labels, and labels of mixed or unusable types."""
    cells = of_array(labels, name).coded()
    if None in (cells.levels or ()):
        refuse_missing(name)
    if cells.kind not in (Kind.NUMBER, Kind.TEXT):
        raise ValueError(f"Unknown label type: {name} holds {cells.kind.noun}.")
    if cells.kind == Kind.NUMBER and np.isinf(cells.numbers()).any():
        raise ValueError(f"Input {name} contains infinity.")
