"""What the targets are. A task encodes them, decodes a model's outputs, and nothing else asks."""

from collections.abc import Mapping, Set
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import column_or_1d

from skforest import _limits, _parameters
from skforest._data.cells import FEW_ROWS, Kind, factorize, of_array
from skforest._data.metadata import real_numbers, refuse_missing, target_array, target_name
from skforest._data.retiming import Retiming
from skforest._data.rows import Rows
from skforest._kernels.common.few_rows import looked_up, squared_errors
from skforest._warnings import warn

# No target is magnified more than this, lest its square overflow.
MOST_MAGNIFIED = 1e40
# Rows that the outputs' scales are read from.
SCALE_ROWS = 20_000
GOLDEN_RATIO = (1 + 5**0.5) / 2


class Task:
    """Its methods suit targets that are numbers, one for each output, unless overridden."""

    name: ClassVar[str]  # in a saved model
    # Whether the encoded y is one code, which stands for a one-hot vector of `n_values`.
    is_one_hot: ClassVar[bool] = False
    # Whether a target has a meaning only beside those of its group, which must then stay whole.
    whole_groups: ClassVar[bool] = False
    # Whether `predict` gives the first output alone, which is then all that is shown or exported.
    predicts_first_output: ClassVar[bool] = False
    counts_rows: ClassVar[bool] = False  # whether `after` gives another task
    scored_metadata: ClassVar[tuple[str, ...]] = ("sample_weight",)  # what a scorer can be given
    classes: np.ndarray | None = None  # of a classifier: the names of its outputs

    def __init__(self, n_values: int) -> None:
        self.n_values = n_values  # predicted for a row
        self.n_targets = 1 if self.is_one_hot else n_values  # columns of the encoded y

    @classmethod
    def learn(cls, y: Any) -> Self:
        values = target_array(y)
        n_outputs = values.shape[1] if values.ndim == 2 else 1
        if not 1 <= n_outputs <= _limits.MAX_OUTPUTS:
            raise ValueError(
                f"y has {n_outputs:,} columns; it needs 1, and the limit is "
                f"{_limits.MAX_OUTPUTS:,}."
            )
        return cls(n_outputs)

    @classmethod
    def for_targets(cls, y: Any) -> "Task":
        """The task of a fit, for an estimator whose usual task this is."""
        return cls.learn(y)

    @classmethod
    def for_stream(cls, y: Any, classes: Any) -> "Task":
        """The same for the first call of `partial_fit`, which may declare `classes`."""
        return cls.for_targets(y)

    def extended(self, classes: Any) -> "Task":
        """The task after a later call has declared these `classes`."""
        return self

    def after(self, rows: Rows) -> "Task":
        """The task once it has counted these rows, if it keeps any count."""
        return self

    def merged(self, other: "Task") -> "Task":
        """With the counts of both, which were one task before they met their rows."""
        return self

    def for_fit(self) -> "Task":
        """The task of a new model, from the counts of all its rows."""
        return self

    def renewed(self) -> "Task":
        """The task of a stream, which is another if the counts call for other outputs."""
        return self

    def retiming(self, before: "Task") -> Retiming | None:
        """How a model for `before` comes to suit this renewed task; None if it knows nothing."""
        return None

    @property
    def for_forest(self) -> "Task":
        """What a forest learns, whose leaves hold weighted means."""
        return self

    def forest_rows(self, rows: Rows) -> Rows:
        """The rows with the targets and weights of `for_forest`."""
        return rows

    def forest_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The loss of a forest's outputs on each row."""
        return squared_errors(outputs, y, self.is_one_hot)

    def forest_errors(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """By row and output, how steeply that loss falls as the output rises."""
        return self.dense(y) - outputs

    def least_variance(self, errors: np.ndarray) -> np.ndarray:
        """By output, what such errors must vary by, though a rare outcome is absent from them."""
        return np.zeros(errors.shape[1])

    def output_scales(self, y: np.ndarray) -> np.ndarray | None:
        """Factors that give every output the spread of the widest, so that splits serve all."""
        if self.n_values == 1:
            return None
        y = y[:: 1 + len(y) // SCALE_ROWS]
        return magnifications((y - y[0]).std(axis=0))  # exactly 0 for a constant

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        """What the estimator's `score` gives, for the caller's y and the result of `decode`."""
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def out_of_bag_attributes(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"oob_prediction_": flat(outputs)}

    def encode(self, y: Any) -> np.ndarray:
        """The caller's y, checked, as C-ordered float64 of shape (n_rows, n_targets)."""
        values = target_array(y)
        if (values.shape[1:] or (1,)) != (self.n_targets,):
            raise ValueError(
                f"y has the shape {values.shape}, but the model has {self.n_targets} output(s)."
            )
        return real_numbers(values, target_name(y)).reshape(len(values), self.n_targets)

    def encode_with(self, y: Any, metadata: Mapping[str, Any]) -> np.ndarray:
        """The same, with any argument beside y that belongs to the targets."""
        return self.encode(y)

    def original(self, y: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        return flat(y)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """What `predict` gives for a model's outputs."""
        return flat(outputs)

    def bounded(self, outputs: np.ndarray) -> np.ndarray:
        """A model's outputs, held to the range that they have a meaning in."""
        return outputs

    def dense(self, y: np.ndarray) -> np.ndarray:
        """The outputs of a perfect model, (n_rows, n_values)."""
        return y

    def totals(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The weighted sum of `dense(y)`."""
        return (np.ascontiguousarray(y.T) * weight).sum(axis=1)

    def deviations(self, y: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Columns of numbers whose means differ between kinds of rows, if their targets do."""
        return y - means

    def strata(self, y: np.ndarray) -> np.ndarray | None:
        """A small whole number for each row, if a sample should keep the share of each."""
        return None

    def come_by_outcome(self, y: np.ndarray) -> bool:
        """Whether these targets, in their order, show that a row's outcome decided when it came."""
        return False

    def class_weights(self, class_weight: Any) -> tuple[float, ...] | str | None:
        """The parameter, checked, with a dict turned into a weight for each code."""
        if class_weight is not None:
            _parameters.refuse("class_weight", class_weight, "None unless a row has just one class")
        return None

    def explained_outputs(self, n_outputs: int) -> range:
        """Those of a model's raw scores that get contributions."""
        return range(1 if self.predicts_first_output else n_outputs)

    def output_names(self, n_outputs: int) -> list[Any]:
        """What tells a model's raw scores apart, where there are several."""
        return list(range(n_outputs) if self.classes is None else self.classes)

    def to_onnx(self, graph: Any, outputs: str, n_outputs: int) -> None:
        """Add `decode`, and declare the results, in an `_export.onnx_graph.Graph`."""
        if n_outputs == 1:
            outputs = graph.apply("Squeeze", outputs, graph.constant([1], np.int64))
            graph.output("prediction", outputs)
        else:
            graph.output("prediction", outputs, n_outputs)

    def attributes(self) -> dict[str, Any]:
        """Those that scikit-learn reads of a fitted estimator."""
        return {"n_outputs_": self.n_targets}

    def state(self) -> dict[str, Any]:
        return {"task": self.name, "n_outputs": self.n_values}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(_parameters.integer("n_outputs", state["n_outputs"], 1, _limits.MAX_OUTPUTS))


class Regression(Task):
    name = "regression"


class Ranks(Task):
    """A grade of relevance for each row. Only the order of the outputs within a group counts."""

    name = "ranks"
    whole_groups = True
    scored_metadata = ("sample_weight", "groups")

    @classmethod
    def learn(cls, y: Any) -> Self:
        return cls(1)

    def encode(self, y: Any) -> np.ndarray:
        grades = super().encode(y)
        if (least := grades.min(initial=0)) < 0:
            raise ValueError(f"Grades of relevance must be at least 0, but y holds {least:g}.")
        return grades


class Classification(Task):
    """What classes and labels share."""

    classes: np.ndarray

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

    def least_variance(self, errors: np.ndarray) -> np.ndarray:
        """p (1 - p), whichever way the row went."""
        return (np.abs(errors) * (1 - np.abs(errors))).mean(axis=0)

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
        return y * GOLDEN_RATIO % 1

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


_LABEL_TYPES = {str, bytes, int, float, bool}


def _has_columns(y: Any) -> bool:
    values = target_array(y)
    return values.ndim == 2 and values.shape[1] > 1


def flat(outputs: np.ndarray) -> np.ndarray:
    """A single output as a vector, as scikit-learn gives it."""
    return outputs.ravel() if outputs.shape[1] == 1 else outputs


def balanced_weights(totals: np.ndarray) -> np.ndarray:
    """The weights that give each class that has any rows the same total."""
    present = totals > 0
    each = totals.sum() / max(1, present.sum())
    return np.divide(each, totals, np.ones(len(totals)), where=present)


def magnifications(scales: np.ndarray) -> np.ndarray:
    """The factors that bring targets of these scales to the largest. A scale of 0 gets 1."""
    largest = scales.max() or 1.0
    return largest / np.where(scales > 0, scales, largest).clip(largest / MOST_MAGNIFIED)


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
