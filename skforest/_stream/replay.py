"""The replay store: all the rows of a stream while they fit, and a weighted sample after that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._limits import MAX_MAGNITUDE
from skforest._saved import checked, checked_array, require, saved_array

# Rows older than this many half-lives are forgotten: they hold under 1% of the weight.
REACH = 7
# A full array is made this much longer, which trades spare memory against copying.
HEADROOM = 1.25
# A class that is rarer than this is over-kept, as if it were this common.
RARE_SHARE = 0.02
# How much a row's error raises its chance. More keeps the hard rows, and their noise with them.
ERROR_POWER = 0.25

Errors = Callable[[Rows], np.ndarray]  # the model's squared error on each row


@dataclass(slots=True)
class Kept:
    """Stored rows. A weight includes those of the dropped rows that the row stands for."""

    batch: Rows
    arrival: np.ndarray  # int64, rising: the rows that came before each

    def take(self, rows: np.ndarray | slice) -> "Kept":
        return Kept(self.batch.take(rows), self.arrival[rows])


class ReplayStore:
    """Rows are appended to arrays with room to spare, and never overwritten."""

    def __init__(self, n_classes: int, seed: int) -> None:
        self.n_classes = n_classes
        self.seed = seed
        self.n_rows = 0
        self._arrays: dict[str, np.ndarray] = {}
        self._n_levels = np.zeros(0, np.int32)

    def add(self, block: Rows, first: int) -> None:
        """Keep a copy of a block, whose first row had `first` rows before it."""
        table, n = block.table, self.n_rows
        if self._has_room(table):
            arrays, rows = self._arrays, slice(n, n + len(block.y))
            arrays["values"][rows], arrays["y"][rows] = table.values, block.y
            arrays["weight"][rows] = block.weight
            arrays["arrival"][rows] = np.arange(first, first + len(block.y))
            self._n_levels, self.n_rows = table.n_levels, rows.stop
            return
        if n and table.is_sparse != ("indptr" in self._arrays):  # one sparse chunk makes all so
            if table.is_sparse:
                kept = self.rows()
                kept.batch.table = _as_sparse(kept.batch.table)
                self._hold(kept)
            table = _as_sparse(table)
        arrival = np.arange(first, first + len(block.y), dtype=np.int64)
        new = _arrays(Kept(Rows(table, block.y, block.weight), arrival))
        if not n:
            arrays = {name: array.copy() for name, array in new.items()}
        else:
            ends = self._ends()
            if table.is_sparse:
                new["indptr"] = new["indptr"][1:] + ends["values"]
            arrays = {name: _extended(self._arrays[name], ends[name], new[name]) for name in new}
        self._arrays, self._n_levels, self.n_rows = arrays, table.n_levels, n + len(arrival)

    def rows(self, since: float = 0) -> Kept:
        """The rows that arrived from `since` on, oldest first, and at least the newest."""
        held = {name: self._arrays[name][:end] for name, end in self._ends().items()}
        table = Table(held["values"], self._n_levels, held.get("indices"), held.get("indptr"))
        kept = Kept(Rows(table, held["y"], held["weight"]), held["arrival"])
        start = int(np.searchsorted(kept.arrival[:-1], int(max(since, 0))))
        return kept.take(slice(start, None)) if start else kept

    def thin(self, size: int, half_life: float, errors: Errors | None = None) -> None:
        """Drop all but `size` rows, so that every weighted sum keeps its expected value.

        A row stays with a chance in proportion to its decayed weight and its importance, and
        its weight is divided by that chance. The draw is systematic along the target, so the
        target's distribution is kept almost exactly.
        """
        if size == 0:
            self._arrays, self.n_rows = {}, 0
            return
        newest = int(self._arrays["arrival"][self.n_rows - 1])
        kept = self.rows(newest - REACH * half_life)
        batch = kept.batch
        if len(batch) <= size:
            self._hold(kept.take(np.arange(len(batch))))
            return
        mass = batch.weight * decay(newest - kept.arrival, half_life)
        chance = _chances(mass * self._importance(batch, mass, errors), size)
        target = batch.y[:, 0].astype(np.int16 if self.n_classes else float)
        order = np.argsort(target, kind="stable")
        reach = np.cumsum(chance[order])
        marks = np.arange(size) + np.random.default_rng([self.seed, newest]).random()
        stays = np.zeros(len(batch), bool)
        stays[order[np.searchsorted(reach[:-1], marks * (reach[-1] / size))]] = True
        rows = np.flatnonzero(stays)
        kept = kept.take(rows)
        kept.batch = kept.batch.scaled(1 / chance[rows])
        self._hold(kept)

    def _importance(self, batch: Rows, mass: np.ndarray, errors: Errors | None) -> np.ndarray:
        """High for rare classes, and for rows that the model, or else the mean, gets wrong."""
        shares, importance = mass / mass.sum(), np.ones(len(mass))
        if self.n_classes:
            codes = batch.codes
            importance = np.maximum(1, RARE_SHARE / np.bincount(codes, shares)[codes])
        elif not errors:
            squares = np.square(batch.y - np.average(batch.y, 0, shares))
            importance = np.sqrt(1 + _relative(squares, shares).mean(axis=1))
        if errors:
            importance *= (1 + _relative(errors(batch), shares)) ** ERROR_POWER
        return importance

    def _has_room(self, table: Table) -> bool:
        """Whether the table is dense, and fits in the spare rows of the arrays as they are."""
        if not self.n_rows or table.indptr is not None or "indptr" in self._arrays:
            return False
        values, new = self._arrays["values"], table.values
        is_short = self.n_rows + len(new) > min(len(values), len(self._arrays["y"]))
        return not is_short and new.itemsize <= values.itemsize

    def _hold(self, kept: Kept) -> None:
        self._arrays, self._n_levels = _arrays(kept), kept.batch.table.n_levels
        self.n_rows = len(kept.arrival)

    def _ends(self) -> dict[str, int]:
        """How much of each array is in use."""
        ends = dict.fromkeys(self._arrays, self.n_rows)
        if "indptr" in ends:
            ends["values"] = ends["indices"] = int(self._arrays["indptr"][self.n_rows])
            ends["indptr"] += 1
        return ends

    def state(self) -> dict[str, Any]:
        held = {name: self._arrays[name][:end] for name, end in self._ends().items()}
        return {name: saved_array(array, array.dtype) for name, array in held.items()}

    @classmethod
    def restore(
        cls, state: Any, n_classes: int, n_outputs: int, seed: int, n_levels: np.ndarray, end: int
    ) -> Self:
        """`end` is the number of rows streamed."""
        store = cls(n_classes, seed)
        if state == {}:
            return store
        arrival = checked_array(state, "arrival", np.int64, (None,), 0, end - 1)
        n = len(arrival)
        require(n and (np.diff(arrival) > 0).all(), "the stored rows are out of order")
        if n_classes:
            y = checked_array(state, "y", float, (n, 1), 0, n_classes - 1)
        else:
            y = checked_array(state, "y", float, (n, n_outputs), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        weight = checked_array(state, "weight", float, (n,), finite=True)
        require((weight > 0).all(), "a stored row has no weight")
        store._hold(Kept(Rows(_restored_table(state, n, n_levels), y, weight), arrival))
        return store


def _arrays(kept: Kept) -> dict[str, np.ndarray]:
    batch, table = kept.batch, kept.batch.table
    arrays = {"arrival": kept.arrival, "y": batch.y, "weight": batch.weight, "values": table.values}
    if table.indices is not None and table.indptr is not None:
        arrays |= {"indices": table.indices, "indptr": table.indptr}
    return arrays


def _extended(array: np.ndarray, n: int, new: np.ndarray) -> np.ndarray:
    """The array with `new` after its first `n` entries, moved if it is too short or narrow."""
    end = n + len(new)
    if end > len(array) or new.itemsize > array.itemsize:
        larger = np.empty((int(HEADROOM * end) + 8, *new.shape[1:]), np.result_type(array, new))
        larger[:n] = array[:n]
        array = larger
    array[n:end] = new
    return array


def _as_sparse(table: Table) -> Table:
    return Table.from_csr(table.to_csr(), table.n_levels)


def _restored_table(state: Any, n_rows: int, n_levels: np.ndarray) -> Table:
    dtype = np.float32 if checked(state, "values", np.ndarray).itemsize == 4 else np.float64
    if "indptr" not in state:
        table = Table(checked_array(state, "values", dtype, (n_rows, len(n_levels))), n_levels)
        codes, limits = table.values[:, n_levels > 0], n_levels[n_levels > 0]
    else:
        values = checked_array(state, "values", dtype, (None,))
        indices = checked_array(state, "indices", np.int32, values.shape, 0, len(n_levels) - 1)
        indptr = checked_array(state, "indptr", np.int64, (n_rows + 1,), 0, len(values))
        spans = indptr[0] == 0 and indptr[-1] == len(values) and (np.diff(indptr) >= 0).all()
        table = Table(values, n_levels, indices, indptr)
        require(spans and table.to_csr().has_canonical_format, "a stored row is out of order")
        limits = n_levels[indices]
        codes, limits = values[limits > 0], limits[limits > 0]
    require(not ((codes < 0) | (codes >= limits)).any(), "a stored row has an unknown level")
    return table


def decay(rows_ago: np.ndarray, half_life: float) -> np.ndarray:
    """What is left of a weight. It stops short of 0, since a row's weight must be positive."""
    return np.exp2(np.maximum(rows_ago / -half_life, -60))


def _relative(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    mean = np.average(values, 0, shares)
    return values / np.where(mean > 0, mean, 1)


def _chances(priority: np.ndarray, size: int) -> np.ndarray:
    """min(1, priority * scale), with the scale at which they add up to `size`."""
    certain, n_certain = np.zeros(len(priority), bool), 0
    while True:
        chance = priority * ((size - n_certain) / priority.sum(where=~certain))
        certain |= chance >= 1
        n_before, n_certain = n_certain, int(np.count_nonzero(certain))
        if n_certain == n_before or n_certain >= size:
            return np.where(certain, 1, chance)
