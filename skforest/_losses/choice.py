"""The loss that an estimator's parameters mean."""

from collections.abc import Callable, Mapping
from typing import Any

from skforest._data.classification import Classes, Labels
from skforest._data.survival import Survival
from skforest._data.tasks import Ranks, Regression, Task
from skforest._losses.base import Loss
from skforest._losses.classification import CLASSIFICATION_LOSSES
from skforest._losses.function import FunctionLoss
from skforest._losses.ranking import RANKING_LOSSES
from skforest._losses.regression import REGRESSION_LOSSES
from skforest._losses.survival import SURVIVAL_LOSSES

# By name, for each task. The first is its usual loss.
LOSSES: dict[type[Task], Mapping[str, Callable[[Task, Any], Loss]]] = {
    Regression: REGRESSION_LOSSES,
    Classes: CLASSIFICATION_LOSSES,
    Labels: CLASSIFICATION_LOSSES,
    Ranks: RANKING_LOSSES,
    Survival: SURVIVAL_LOSSES,
}


def loss_for(task: Task, given: Any) -> Loss:
    """`given` has the checked parameters: a boosted estimator's `Settings`."""
    offered = LOSSES[type(task)]
    if callable(given.loss):
        return FunctionLoss(next(iter(offered.values()))(task, given), given.loss)
    loss = offered[given.loss](task, given)
    # These are amounts of gradient or of loss, so they need the targets in the user's own units.
    loss.may_balance = not (given.l1_regularization or given.min_split_gain or given.tol)
    return loss
