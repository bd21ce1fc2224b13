"""The log loss, in its three forms. Their formulas are in `_kernels/boosting/losses.pyx`."""

from typing import Any

import numpy as np

from skforest._data.tasks import Task
from skforest._kernels.boosting import losses as formulas
from skforest._links import LOGIT, LOGIT_EACH, SOFTMAX
from skforest._losses.base import Loss, log_means


class Binomial(Loss):
    """Two classes, with one raw score: the log odds of the second."""

    formula = formulas.Binomial
    link = LOGIT

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.n_outputs = 1

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        return np.diff(log_means(means, n_rows))


class Multinomial(Loss):
    formula = formulas.Multinomial
    link = SOFTMAX

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.has_cross_terms = self.n_outputs > 1
        self.extra_layers = int(self.has_cross_terms)  # the first only tell the classes apart

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        logs = log_means(means, n_rows)
        return logs - logs.mean()


class Multilabel(Loss):
    """A binomial loss for each label."""

    formula = formulas.Binomial
    link = LOGIT_EACH

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        return log_means(means, n_rows) - log_means(1 - means, n_rows)


def log_loss(task: Task, given: Any = None) -> Loss:
    if not task.is_one_hot:
        return Multilabel(task)
    return Binomial(task) if task.n_values == 2 else Multinomial(task)


CLASSIFICATION_LOSSES = {"log_loss": log_loss}
