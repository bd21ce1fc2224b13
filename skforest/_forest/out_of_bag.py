"""Which rows each tree of `fit` has learnt, and the predictions of the trees that have not."""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._forest.grower import tree_seeds
from skforest._forest.settings import ForestSettings
from skforest._kernels.forest.sample import bagged_rows
from skforest._limits import MAX_DRAWS, MAX_ROWS
from skforest._model.ensemble import Ensemble
from skforest._saved import checked, checked_array, checked_float, checked_int, saved_array
from skforest._threads import thread_count


class Bagging(NamedTuple):
    """How one call of `fit` drew the rows of its trees. A warm start may draw in another way."""

    first_tree: int
    end_tree: int
    seed: int
    keep_rate: float
    bootstrap: bool
    n_rows: int  # that it drew from
    skipped: np.ndarray  # the caller's other rows, which had no weight
    checksum: int | None  # of the table; None if every tree has learnt every row

    @classmethod
    def of(
        cls,
        trees: range,
        seed: int,
        settings: ForestSettings,
        table: Table,
        kept: np.ndarray | None,
    ) -> Self:
        """`kept` marks the table's rows among the caller's."""
        n_rows = table.n_rows
        keep_rate, bootstrap = settings.keep_rate(n_rows), settings.bootstraps(n_rows)
        skipped = saved_array(np.flatnonzero([] if kept is None else ~kept), np.int64)
        checksum = _checksum(table) if bootstrap or keep_rate < 1 else None
        return cls(trees.start, trees.stop, seed, keep_rate, bootstrap, n_rows, skipped, checksum)

    @classmethod
    def restore(cls, state: Any, n_trees: int) -> Self:
        """The inverse of `_asdict`, for a forest of so many trees."""
        first_tree, n_rows = (
            checked_int(state, "first_tree"),
            checked_int(state, "n_rows", 1, MAX_ROWS),
        )
        n_skipped = checked(state, "skipped", np.ndarray).size
        return cls(
            first_tree,
            checked_int(state, "end_tree", first_tree, n_trees),
            checked_int(state, "seed"),
            checked_float(state, "keep_rate", 0, MAX_DRAWS),
            checked(state, "bootstrap", bool),
            n_rows,
            checked_array(state, "skipped", np.int64, (n_skipped,), 0, n_rows + n_skipped - 1),
            checked(state, "checksum", (int, type(None))),
        )

    def draws(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each tree: its number, the table's rows that it learnt, and how often each."""
        seeds, ones = tree_seeds(self.seed, self.end_tree), np.ones(self.n_rows)
        for i in range(self.first_tree, self.end_tree):
            rows, times = bagged_rows(seeds[i], self.keep_rate, self.bootstrap, ones)
            yield i, rows, times.astype(np.intp)

    def samples(self) -> list[np.ndarray]:
        """For each tree, the caller's rows that it drew, with repeats."""
        numbers = np.delete(
            np.arange(self.n_rows + len(self.skipped), dtype=np.int32), self.skipped
        )
        return [numbers[rows].repeat(times) for _, rows, times in self.draws()]


def out_of_bag(
    model: Ensemble, baggings: list[Bagging], rows: Rows, n_jobs: int | None
) -> np.ndarray:
    """Each row's mean prediction by the trees known not to have learnt it; NaN if there are none.

    A tree that was drawn from another table may have learnt any of these rows, and has no say.
    """
    sums, shares = np.zeros((len(rows), model.n_outputs)), np.zeros((len(rows), 1))
    checksum = _checksum(rows.table)
    for bagging in (bagging for bagging in baggings if bagging.checksum == checksum):
        for i, learnt, _ in bagging.draws():
            left_out = np.ones(len(rows), bool)
            left_out[learnt] = False
            table = rows.table.take(left_out)
            n_threads = thread_count(n_jobs, 4 * table.n_rows)
            sums[left_out] += model.raw(table, n_threads, slice(i, i + 1))
            shares[left_out] += model.trees[i].weight
    return np.divide(sums, shares, np.full_like(sums, np.nan), where=shares > 0)


def _checksum(table: Table) -> int:
    checksum = table.n_rows
    for array in (table.values, table.indices, table.indptr):
        checksum = checksum if array is None else zlib.crc32(array.data, checksum)
    return checksum
