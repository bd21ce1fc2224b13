"""What the targets are. A task encodes them, and decodes a model's outputs."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import r2_score

from skforest import _limits, _parameters
from skforest._data.metadata import real_numbers, target_array, target_name
from skforest._data.retiming import Retiming
from skforest._data.rows import Rows
from skforest._kernels.common.few_rows import squared_errors

# No target is magnified more than this, lest its square overflow.
MOST_MAGNIFIED = 1e40
# Rows that the outputs' scales are read from.
SCALE_ROWS = 20_000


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
    # What errors e must vary by, though a rare outcome is absent from them: the factors of the
    # means of |e|, e and e².
    least_variance: ClassVar[tuple[float, float, float]] = 0, 0, 0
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

    def for_trees(self, rows: Rows) -> Rows:
        """Streamed rows that it has just counted, as the trees are to learn them."""
        return rows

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
