"""What explanations, plots and exporters may read of an estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest._data.schema import Schema
from skforest._data.tasks import Regression, Task
from skforest._kernels.common.tree import Tree
from skforest._model.editing import rebuilt
from skforest._model.ensemble import Ensemble


@dataclass(frozen=True)
class View:
    model: Ensemble
    schema: Schema
    task: Task

    def values(self, tree: Tree) -> np.ndarray:
        """For each node: what a forest's tree predicts alone, or what a boosted tree adds."""
        values = tree.array("value")
        return values + self.model.baseline if self.model.is_averaged else tree.weight * values

    def goes_left(self, tree: Tree, node: int, column: int) -> np.ndarray:
        """For a split on a column of levels, whether each known code goes left."""
        codes = np.arange(self.schema.vocabularies[column].size)
        if column in self.schema.ranked:
            return codes <= tree.array("threshold")[node]
        return np.isin(codes, tree.level_set(node), kind="table")

    def sides(self, tree: Tree, node: int, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The codes that such a split sends left, and right."""
        goes_left = self.goes_left(tree, node, column)
        return np.flatnonzero(goes_left), np.flatnonzero(~goes_left)


@contextmanager
def viewing(estimator: Any) -> Iterator[View]:
    """One whole model, which no update changes until the block ends."""
    if not hasattr(type(estimator), "_require_fitted"):
        raise TypeError(
            f"Expected one of skforest's estimators, but got {type(estimator).__name__}. Of a "
            "Pipeline pass the last step, and of a search its best_estimator_."
        )
    fitted = estimator._require_fitted()
    with fitted.model.lock:
        if fitted.task.predicts_first_output:
            yield View(_first_output(fitted.model), fitted.schema, Regression(1))
        else:
            yield View(fitted.model, fitted.schema, fitted.task)


def _first_output(model: Ensemble) -> Ensemble:
    firsts = (tree for tree in model.trees if tree.first_output == 0)
    trees = (rebuilt(tree, value=tree.array("value")[:, :1].copy()) for tree in firsts)
    return Ensemble(model.baseline[:1], model.link, trees, model.is_averaged, model.extent)
