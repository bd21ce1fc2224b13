"""Each column's part in a raw score: its Shapley value, by TreeSHAP."""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import roots_sh_legendre

from skforest._data.table import Table
from skforest._kernels.common.tree import Tree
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
        columns = _used_columns(model.trees) if table.is_sparse else np.arange(table.n_columns)
        places = np.zeros(table.n_columns, np.int32)
        places[columns] = np.arange(len(columns))
        out = np.zeros((table.n_rows, len(outputs), len(columns) + 1))
        base = model.baseline[outputs.start : outputs.stop].copy()
        shap.add_contributions(
            model.trees[:], table, places, outputs.start, _quadrature, out, base, n_threads
        )
    out[:, :, -1] = base
    if not table.is_sparse:
        return out[:, 0] if len(outputs) == 1 else out
    columns = np.append(columns, table.n_columns)
    matrices = [_widened(out[:, k], columns) for k in range(len(outputs))]
    return matrices[0] if len(outputs) == 1 else matrices


@cache
def _quadrature(n_factors: int) -> np.ndarray:
    """Points and weights that integrate a product of so many linear factors over (0, 1).

    Half as many points as factors are exact. Factors that keep their sign, as these do, have a
    product whose k-th Chebyshev coefficient is below exp(-k² / n_factors), so on long paths fewer
    points leave an error below float64's rounding.
    """
    n_points = min((n_factors + 1) // 2, math.ceil(3.2 * math.sqrt(n_factors)))
    return np.array(roots_sh_legendre(max(n_points, 1)))


def _used_columns(trees: list[Tree]) -> np.ndarray:
    used = [np.unique(tree.array("feature")[tree.array("left") != 0]) for tree in trees]
    return np.unique(np.concatenate([np.empty(0, np.int32), *used]))


def _widened(values: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    narrow = sparse.csr_array(values)
    shape = len(values), columns[-1] + 1
    return sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape)
