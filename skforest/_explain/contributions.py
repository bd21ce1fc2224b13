"""Each column's part in a raw score: its Shapley value or interaction values, by TreeSHAP."""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import roots_sh_legendre

from skforest._data.table import Table
from skforest._kernels.predict import shap
from skforest._model.ensemble import Ensemble


def work(model: Ensemble, table: Table) -> int:
    """The cost of explaining `table`, for `thread_count`."""
    return table.n_rows * sum(tree.n_nodes for tree in model.trees)


def contributions(model: Ensemble, table: Table, outputs: range, n_threads: int) -> Any:
    """(n_rows, n_outputs, n_columns + 1), with the base value last, and no axis for one output.

    Sparse rows give a CSR array, or a list of them, with entries for the columns that trees use.
    """
    with model.lock:
        n_columns = table.n_columns
        columns = np.arange(n_columns)
        if table.is_sparse:
            columns = shap.split_columns(model.trees, n_columns)
        out = np.zeros((table.n_rows, len(outputs), len(columns) + 1))
        base = _explain(model, table, outputs, columns, out, n_threads)
    out[:, :, -1] = base
    if not table.is_sparse:
        return out[:, 0] if len(outputs) == 1 else out
    columns = np.append(columns, table.n_columns)
    matrices = [_widened(out[:, k], columns) for k in range(len(outputs))]
    return matrices[0] if len(outputs) == 1 else matrices


def interactions(model: Ensemble, table: Table, outputs: range, n_threads: int) -> np.ndarray:
    """`contributions`, always dense, with each column's part split along one more axis."""
    n_columns = table.n_columns
    out = np.zeros((table.n_rows, len(outputs), n_columns + 1, n_columns + 1))
    with model.lock:
        base = _explain(model, table, outputs, np.arange(n_columns), out, n_threads)
    out[:, :, -1, -1] = base
    return out[:, 0] if len(outputs) == 1 else out


def _explain(
    model: Ensemble,
    table: Table,
    outputs: range,
    columns: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """Add the parts of `columns` to `out`, in that order, and return the base values."""
    places = np.zeros(table.n_columns, np.int32)
    places[columns] = np.arange(len(columns))
    base = model.baseline[outputs.start : outputs.stop].copy()
    shap.add_contributions(
        model.trees[:], table, places, outputs.start, _quadrature, out, base, n_threads
    )
    return base


@cache
def _quadrature(most_factors: int) -> tuple[np.ndarray, np.ndarray]:
    """The passes that a product of 0, 1, ... linear factors takes, and the rules of 1, 2, ..."""
    n_passes = [math.ceil(_n_points(n) / shap.LANES) for n in range(most_factors + 1)]
    rules = [roots_sh_legendre(n * shap.LANES) for n in range(1, n_passes[-1] + 1)]
    by_pass = np.hstack(rules).reshape(2, -1, shap.LANES).swapaxes(0, 1)
    return np.array(n_passes, np.int32), by_pass.ravel()


def _n_points(n_factors: int) -> int:
    """Of a rule that integrates a product of so many linear factors over (0, 1).

    Half as many points as factors are exact. Factors that keep their sign, as these do, have a
    product whose k-th Chebyshev coefficient is below exp(-k² / n_factors), so on long paths fewer
    points leave an error below float64's rounding.
    """
    return min((n_factors + 1) // 2, math.ceil(3.2 * math.sqrt(n_factors)))


def _widened(values: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    narrow = sparse.csr_array(values)
    shape = len(values), columns[-1] + 1
    return sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape)
