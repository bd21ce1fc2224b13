"""The rows that kernels read, once the schema has turned every cell into a number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse


@dataclass(slots=True)
class Table:
    """Dense or sparse rows of float32 or float64. NaN is missing and a level is its code.

    Dense: `values` is C-ordered, (n_rows, n_columns), and `indptr` is None.
    Sparse: CSR with sorted, unique int32 `indices` and int64 `indptr`; an absent entry is 0.
    `n_levels` (int32) is 0 for a numeric column; a categorical one holds codes below it.
    The arrays may be the caller's own, so they are never written to, and copied to be kept.
    """

    values: np.ndarray
    n_levels: np.ndarray
    indices: np.ndarray | None = None
    indptr: np.ndarray | None = None

    @classmethod
    def from_csr(cls, matrix: Any, n_levels: np.ndarray) -> Self:
        """Wrap a canonical SciPy CSR matrix of floats."""
        indices = np.ascontiguousarray(matrix.indices, np.int32)
        indptr = np.ascontiguousarray(matrix.indptr, np.int64)
        return cls(np.ascontiguousarray(matrix.data), n_levels, indices, indptr)

    @property
    def n_rows(self) -> int:
        return len(self.values) if self.indptr is None else len(self.indptr) - 1

    @property
    def n_columns(self) -> int:
        return len(self.n_levels)

    @property
    def is_sparse(self) -> bool:
        return self.indptr is not None

    def to_csr(self) -> sparse.csr_array:
        if self.indptr is None:
            return sparse.csr_array(self.values)
        # SciPy widens both index arrays if one is wide.
        indptr = self.indptr.astype(np.int32) if len(self.values) < 2**31 else self.indptr
        return sparse.csr_array((self.values, self.indices, indptr), (self.n_rows, self.n_columns))

    def take(self, rows: np.ndarray | slice) -> "Table":
        """Some rows, by index, mask or slice. A slice of a dense table is a view."""
        if self.indptr is None:
            return Table(np.ascontiguousarray(self.values[rows]), self.n_levels)
        return Table.from_csr(self.to_csr()[rows], self.n_levels)

    @staticmethod
    def concatenate(tables: Sequence["Table"]) -> "Table":
        """A copy of all the rows, sparse if any are. The last table knows the most levels."""
        n_levels = tables[-1].n_levels
        if any(table.indptr is not None for table in tables):
            return Table.from_csr(sparse.vstack([t.to_csr() for t in tables], "csr"), n_levels)
        return Table(np.concatenate([table.values for table in tables]), n_levels)
