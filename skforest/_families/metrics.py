"""The usual metrics of early stopping, without the checks of input that scikit-learn's make.

Those checks take longer than a round does. On 2,000 rows, a fit that stops on scikit-learn's own
`roc_auc` takes 13 times as long as on this one, and on its `accuracy` 6 times.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skforest._data.tasks import Task

# From the targets or class codes, the model's outputs, and the weights.
Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], Any]


def _roc_auc(y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with a tie counting half."""
    order = outputs[:, 1].argsort()
    starts = np.flatnonzero(np.diff(outputs[order, 1], prepend=-1))
    positive = np.add.reduceat((weight * y)[order], starts)
    negative = np.add.reduceat((weight * (1 - y))[order], starts)
    pairs = positive.sum() * negative.sum()
    return (positive * (negative.cumsum() - negative / 2)).sum() / pairs if pairs else np.nan


def _log_likelihood(y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    own = outputs[np.arange(len(y)), y.astype(np.intp)]
    return np.average(np.log(np.maximum(own, np.finfo(float).eps)), weights=weight)


def _mean_error(power: int, y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    return np.average(np.abs(outputs[:, 0] - y) ** power, weights=weight)


def _r2(y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
    variance = np.average(np.square(y - np.average(y, weights=weight)), weights=weight)
    error = _mean_error(2, y, outputs, weight)
    return 1 - error / variance if variance else float(not error)


def quick_metric(scoring: Any, task: Task, n_outputs: int) -> Metric | None:
    metrics: dict[Any, Metric] = {}
    if task.is_one_hot:
        metrics["accuracy"] = lambda y, p, weight: np.average(p.argmax(axis=1) == y, weights=weight)
        metrics["neg_log_loss"] = _log_likelihood
        if task.n_values == 2:
            metrics["roc_auc"] = _roc_auc
    elif n_outputs == 1:
        metrics["r2"] = _r2
        metrics["neg_mean_absolute_error"] = lambda *rows: -_mean_error(1, *rows)
        metrics["neg_mean_squared_error"] = lambda *rows: -_mean_error(2, *rows)
        metrics["neg_root_mean_squared_error"] = lambda *rows: -(_mean_error(2, *rows) ** 0.5)
    return metrics.get(scoring) if isinstance(scoring, str) else None
