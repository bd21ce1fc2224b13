"""A tree's splits and values in words, for text and for plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skforest import _parameters
from skforest._data.cells import Kind
from skforest._kernels.common.tree import MISSING_LEFT
from skforest._kernels.predict import shap
from skforest._links import SORTED
from skforest._model.view import View

MAX_LISTED = 4  # outputs shown for a node: more tell more, and crowd the picture
YEAR_9999 = 253_402_300_799  # in seconds since 1970


def plain(text: Any) -> str:
    """On one line: characters that do not print are written as Python escapes them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class Wording:
    """Describes the nodes of one tree."""

    def __init__(
        self, view: View, tree: int, feature_names: Sequence[str] | None, precision: int
    ) -> None:
        trees, n_columns = view.model.trees, view.schema.n_columns
        if not trees:
            raise ValueError("This model has no trees yet.")
        if feature_names is not None and len(feature_names) != n_columns:
            raise ValueError(
                f"feature_names has {len(feature_names)} names, for {n_columns} columns."
            )
        self._view = view
        self._tree = trees[_parameters.integer("tree", tree, -len(trees), len(trees) - 1)]
        self._precision = _parameters.integer("precision", precision, 1, 17)
        self._names = view.schema.names if feature_names is None else list(feature_names)
        self._levels = view.schema.levels
        self._nodes = self._tree.arrays()
        self._values = view.values(self._tree)
        self._covers = shap.covers(self._tree)

    def children(self, node: int) -> tuple[int, ...]:
        left = int(self._nodes["left"][node])
        return (left, left + 1) if left else ()

    def share(self, node: int) -> float:
        """Of the tree's training weight."""
        return self._covers[node] / self._covers[0] if self._covers[0] else 1.0

    def name(self, node: int) -> str:
        column = self._nodes["feature"][node]
        return f"x[{column}]" if self._names is None else plain(self._names[column])

    def conditions(self, node: int, max_levels: int | None) -> tuple[str, str]:
        """What holds of the split's column on the left, and on the right."""
        column, flags = int(self._nodes["feature"][node]), self._nodes["flags"][node]
        threshold = self._nodes["threshold"][node]
        if column in self._levels:
            left, right = self._view.sides(self._tree, node, column)
            listed = self.level_set(column, min(left, right, key=len), max_levels)
            sides = [f"in {listed}", f"not in {listed}"][:: 1 if len(left) <= len(right) else -1]
        elif threshold == np.inf and not flags & MISSING_LEFT:
            return "is not missing", "is missing"
        else:
            sides = [f"{sign} {self._quantity(column, threshold)}" for sign in ("<=", ">")]
        sides[0 if flags & MISSING_LEFT else 1] += " or missing"
        return sides[0], sides[1]

    def values(self, node: int) -> np.ndarray:
        """What the tree predicts: a forest's tree alone, and a boosted tree as a further term."""
        return self._values[node]

    @property
    def names_classes(self) -> bool:
        """Whether a node's values compete, so that the largest names its class."""
        return self._view.task.is_one_hot

    @property
    def gives_probabilities(self) -> bool:
        return self.names_classes and self._view.model.is_averaged

    def outcome(self, node: int) -> list[str]:
        """The node's values, each with the name of its class or output, the largest first."""
        values, model = self.values(node), self._view.model
        if model.n_outputs == 1:
            return [f"value {self._number(values[0])}"]
        names = [plain(name) for name in self._view.task.output_names(model.n_outputs)]
        names, shown = names[self._tree.first_output :], np.argsort(-values, kind="stable")
        if not self.names_classes:
            stem = "quantile" if model.link == SORTED else "y"
            names, shown = [f"{stem}[{name}]" for name in names], np.arange(len(values))
        if self.gives_probabilities:
            return [f"{names[k]}: {values[k]:.1%}" for k in shown[:MAX_LISTED] if values[k] >= 5e-4]
        listed = [f"{names[k]}: {self._number(values[k])}" for k in shown[:MAX_LISTED]]
        return listed + ["..."] * (len(values) > MAX_LISTED)

    def weight(self, node: int) -> str:
        return f"weight {self._number(self._covers[node])}"

    def level_set(self, column: int, codes: Any, max_levels: int | None) -> str:
        words = []
        for code in codes[:max_levels]:
            level = self._levels[column][code]
            is_time = self._view.schema.kinds[column] > Kind.TEXT
            words.append(self._quantity(column, float(level)) if is_time else repr(level))
        if len(words) < len(codes):
            words.append(f"and {len(codes) - len(words)} more")
        return "{" + ", ".join(words) + "}"

    def _quantity(self, column: int, value: float) -> str:
        kind = self._view.schema.kinds[column]
        if kind == Kind.DATETIME and abs(value) <= YEAR_9999:
            moment = np.datetime64(round(value * 1e6), "us")
            return str(np.datetime_as_string(moment, "auto")).replace("T", " ")
        return self._number(value) + (" s" if kind == Kind.DURATION else "")

    def _number(self, value: float) -> str:
        """To `precision` digits, but never short of the whole part: ids must stay apart."""
        if 10 ** (self._precision - 1) <= abs(value) < 1e16:
            return f"{value:.1f}".removesuffix(".0")
        return f"{value:.{self._precision}g}"
