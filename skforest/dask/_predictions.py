"""Lazy predictions, and scores that gather only a few sums of each partition."""

import warnings
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.base import is_classifier

from skforest._data.metadata import read_weights
from skforest.dask._partitions import Part, aligned, partitions


def lazily(model: Any, method: str, X: Any) -> da.Array:
    """What the method of a plain estimator gives for X, with a chunk for each partition."""
    with warnings.catch_warnings(action="ignore"):  # the row has no feature names
        empty = getattr(model, method)(np.full((1, model.n_features_in_), np.nan))[:0]
    parts, shared = partitions(X, "X"), delayed(model, traverse=False)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    chunks = [
        da.from_delayed(
            delayed(_predicted)(shared, method, part, empty), (size, *empty.shape[1:]), meta=empty
        )
        for part, size in zip(parts, sizes, strict=True)
    ]
    return da.concatenate(chunks, allow_unknown_chunksizes=True)


def _predicted(model: Any, method: str, X: Any, empty: np.ndarray) -> np.ndarray:
    return getattr(model, method)(X) if X.shape[0] else empty


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Accuracy, or R² averaged over the outputs."""
    shared = delayed(model, traverse=False)
    found = dask.compute(*[delayed(_sums)(shared, part) for part in aligned(X, y, sample_weight)])
    if not any(found):
        raise ValueError("There is nothing to score: X has no rows, or all weights are zero.")
    weight, errors, means, variances = map(np.array, zip(*filter(None, found), strict=True))
    error = np.average(errors, 0, weight)
    if is_classifier(model):
        return float(1 - error)
    variance = np.average(variances + np.square(means - np.average(means, 0, weight)), 0, weight)
    # scikit-learn's rule for a constant target.
    return float(np.mean(1 - np.divide(error, variance, 1.0 * (error > 0), where=variance > 0)))


def _sums(model: Any, part: Part) -> tuple[Any, ...] | None:
    """A partition's weight, its mean error, and its targets' mean and variance."""
    X, y, sample_weight = part
    if not len(y) or (sample_weight is not None and not np.asarray(sample_weight).any()):
        return None
    weight, predicted = read_weights(sample_weight, len(y)), model.predict(X)
    if is_classifier(model):
        return weight.sum(), np.average(predicted != np.ravel(y), 0, weight), 0, 0
    true = model._task.encode(y)
    mean = np.average(true, 0, weight)
    squares = np.square(predicted.reshape(true.shape) - true), np.square(true - mean)
    error, variance = (np.average(values, 0, weight) for values in squares)
    return weight.sum(), error, mean, variance
