"""Lazy predictions, and scores that gather only a few sums of each partition."""

import warnings
from collections.abc import Callable
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from scipy import sparse
from sklearn.base import is_regressor

from skforest._data.inputs import Metadata
from skforest._data.metadata import read_groups, read_weights
from skforest.dask._partitions import Part, aligned, require_whole_queries


def lazily(model: Any, method: Callable[..., Any], X: Any, metadata: Metadata) -> Any:
    """What the method of a plain estimator gives for X, with a chunk for each partition.

    That is a Dask array or, where the method gives a list of sparse matrices, a list of them.
    """
    row = np.full((1, model.n_features_in_), np.nan)
    is_sparse = isinstance(X, da.Array) and sparse.issparse(da.utils.meta_from_array(X))
    with warnings.catch_warnings(action="ignore"):  # the row has no feature names
        keywords = dict.fromkeys(metadata)  # so that the method refuses one that it does not take
        example = method(model, sparse.csr_array(row) if is_sparse else row, **keywords)
    empty = [matrix[:0] for matrix in example] if isinstance(example, list) else example[:0]
    shared = delayed(model, traverse=False)
    found = [delayed(_predicted)(shared, method, p, empty) for p in aligned(X, None, metadata)]
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(found)
    if isinstance(empty, list):
        by_output = [[delayed(getitem)(both, k) for both in found] for k in range(len(empty))]
        return [_joined(chunks, sizes, empty[0]) for chunks in by_output]
    return _joined(found, sizes, empty)


def _joined(chunks: list[Delayed], sizes: Any, empty: Any) -> da.Array:
    pairs = zip(chunks, sizes, strict=True)
    arrays = [da.from_delayed(chunk, (n, *empty.shape[1:]), meta=empty) for chunk, n in pairs]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _predicted(model: Any, method: Callable[..., Any], part: Part, empty: Any) -> Any:
    found = method(model, part.X, **part.metadata) if part.X.shape[0] else empty
    if isinstance(found, np.ndarray) or not isinstance(empty, np.ndarray):
        return found
    # The partition is sparse, though its collection does not say so.
    return np.stack([m.toarray() for m in found], 1) if isinstance(found, list) else found.toarray()


def score(model: Any, X: Any, y: Any, metadata: Metadata) -> float:
    """Accuracy, NDCG, or R² averaged over the outputs."""
    shared, summed = delayed(model, traverse=False), _errors if is_regressor(model) else _mean_score
    found = dask.compute(*[delayed(summed)(shared, part) for part in aligned(X, y, metadata)])
    if not any(found):
        raise ValueError("There is nothing to score: X has no rows, or all weights are zero.")
    weight, *columns = zip(*filter(None, found), strict=True)
    if not is_regressor(model):
        require_whole_queries(columns[1])
        return float(np.average(columns[0], weights=weight))
    errors, means, variances = map(np.array, columns)
    error = np.average(errors, 0, weight)
    variance = np.average(variances + np.square(means - np.average(means, 0, weight)), 0, weight)
    # scikit-learn's rule for a constant target.
    return float(np.mean(1 - np.divide(error, variance, 1.0 * (error > 0), where=variance > 0)))


def _mean_score(model: Any, part: Part) -> tuple[float, float, np.ndarray] | None:
    """A partition's weight, its score, and its queries. A query weighs the mean of its rows."""
    if part.is_void:
        return None
    n_rows, queries = len(part.y), np.empty(0, np.int64)
    weight = read_weights(part.metadata.get("sample_weight"), n_rows)
    if model._task.whole_groups:
        group = read_groups(part.metadata.get("groups", np.zeros(n_rows, int)), n_rows)
        queries, query, sizes = np.unique(group, return_inverse=True, return_counts=True)
        weight = weight / sizes[query]
    return weight.sum(), model.score(part.X, part.y, **part.metadata), queries


def _errors(model: Any, part: Part) -> tuple[Any, ...] | None:
    """A partition's weight, its mean squared error, and its targets' mean and variance."""
    if part.is_void:
        return None
    others, true = dict(part.metadata), model._task.encode(part.y)
    weight = read_weights(others.pop("sample_weight", None), len(true))
    mean, predicted = np.average(true, 0, weight), model.predict(part.X, **others)
    squares = np.square(predicted.reshape(true.shape) - true), np.square(true - mean)
    error, variance = (np.average(values, 0, weight) for values in squares)
    return weight.sum(), error, mean, variance
