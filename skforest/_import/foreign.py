"""What a reader tells of another library's model, and what the readers share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import OrdinalEncoder

from skforest._data.classification import Classes, Labels
from skforest._data.sources import open_source
from skforest._data.tasks import Regression, Task
from skforest._import.trees import Parsed, refuse
from skforest._links import IDENTITY, LOG, LOGIT, LOGIT_EACH, SOFTMAX, Link


@dataclass
class Levels:
    """A column's categories as the user gives them, and the numbers that the trees see for them."""

    values: list[Any]
    numbers: Sequence[float]

    @classmethod
    def by_position(cls, values: list[Any]) -> "Levels":
        return cls(values, range(len(values)))

    @classmethod
    def as_given(cls, numbers: Sequence[float]) -> "Levels":
        return cls(list(numbers), numbers)


@dataclass
class Foreign:
    library: str
    parsed: Parsed
    task: Task
    link: Link
    # The source's own means or probabilities, for a matrix of the numbers that its trees see.
    predict: Callable[[np.ndarray], np.ndarray]
    names: list[str] | None
    levels: dict[int, Levels]
    parameters: dict[str, Any]  # of our estimator, so that it goes on learning the same thing
    n_rows: float  # that it learnt, as far as can be told
    rounds_to_float32: bool
    is_forest: bool = False
    takes_nan: bool = True
    impurities: list[float] = field(default_factory=list)  # of a forest's trees


class Sample:
    """Rows that the source learnt, which tell what it has not kept of its columns."""

    def __init__(self, X: Any) -> None:
        source = open_source(X)
        self.labels, self.n_rows, self.n_columns = source.labels, source.n_rows, source.n_columns
        self.category_columns = sorted(source.categories)
        self._X = X

    def check_width(self, n_columns: int) -> None:
        if self.n_columns != n_columns:
            raise ValueError(f"X has {self.n_columns} columns, but the model has {n_columns}.")

    def categories(self, column: int) -> list[Any]:
        """Of a column's categorical dtype, in order."""
        return self._frame()[:, column].cat.get_categories().to_list()

    def distinct(self, column: int) -> list[Any]:
        """A column's values but NaN, in the order in which scikit-learn gives them codes."""
        if self.labels is None:
            cells = np.asarray(self._X)[:, [column]]
        else:
            cells = self._frame()[:, [column]].to_native()
        values = OrdinalEncoder().fit(cells).categories_[0].tolist()
        return [value for value in values if value == value]

    def _frame(self) -> Any:
        return nw.from_native(self._X, eager_only=True)


def task_and_link(model: Any, loss: str, n_outputs: int, is_softmax: bool) -> tuple[Task, Link]:
    """For boosted trees with this loss of ours. A bare booster's classes are 0, 1, ..."""
    if isinstance(model, BaseEstimator) and is_classifier(model) != (loss == "log_loss"):
        kind = "probabilities" if is_classifier(model) else "a regression's"
        refuse(f"the outputs of its objective are not {kind}. Pass its bare booster")
    if loss != "log_loss":
        return Regression(n_outputs), LOG if loss in ("poisson", "gamma", "tweedie") else IDENTITY
    if n_outputs > 1 and not is_softmax:
        return Labels(n_outputs), LOGIT_EACH
    classes = np.asarray(getattr(model, "classes_", range(max(2, n_outputs))))
    if len(classes) != max(2, n_outputs):
        refuse(f"it has {len(classes)} class(es), but predicts {max(2, n_outputs)}")
    return Classes.learn(classes), SOFTMAX if is_softmax else LOGIT


def class_weight(task: Task, positive_weight: float) -> dict[Any, float] | None:
    """Our form of `scale_pos_weight`, which acts on the second of two classes."""
    if positive_weight == 1 or not isinstance(task, Classes) or task.n_values != 2:
        return None
    return dict(zip(task.classes.tolist(), (1.0, positive_weight), strict=True))


def directions(given: Any, names: list[str] | None) -> list[int] | None:
    """Monotonic constraints, from a list by column or a dict by name; None if there are none."""
    if isinstance(given, Mapping):
        given = [given.get(name, 0) for name in names or ()]
    return [int(direction) for direction in given] if given is not None and any(given) else None
