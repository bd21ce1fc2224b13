"""Telling the rows that a model has learnt before, as in a second pass, from new ones.

Its errors on them are too small to calibrate intervals with. So each learnt row leaves a hash. Once
there are too many, only the lowest are kept, which is the same random sample in every pass.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._saved import checked, checked_array, checked_int, require, saved_array

# Up to so many rows are each known for sure. More take 8 bytes each, in saved models too.
MOST_KEYS = 2**16
# The low bits of a key stand for the row's target, and the others for its cells.
TARGET_BITS = 22
HIGHEST_KEY = 2**62 - 1
# Where more of the rows than this have the cells of another but not its target, as in a table of a
# few small categories, equal rows come by chance. They count as new.
CHANCE_SHARE = 0.25
# Cells that are hashed at a time, which keeps the work in the cache.
BLOCK_CELLS = 2**15


@dataclass(frozen=True)
class SeenRows:
    """It never changes: an update gives a new one."""

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # ascending
    limit: int = HIGHEST_KEY  # every learnt row's key up to this is in `keys`
    is_repeating: bool = False  # whether the last row with such a key had been learnt before

    @classmethod
    def of(cls, rows: Rows) -> Self:
        return cls()._with(_keys(rows), MOST_KEYS)

    def merged(self, other: Self) -> Self:
        limit = min(self.limit, other.limit)
        within = replace(self, keys=self.keys[self.keys <= limit], limit=limit)
        return within._with(other.keys, MOST_KEYS)

    def after(self, rows: Rows, most_bytes: int) -> tuple[Self, np.ndarray]:
        """With these rows too, and a mask of those that are new.

        Repeats come in runs, so a row outside the sample is new if the sampled ones beside it are.
        """
        keys = _keys(rows)
        is_sampled = keys <= self.limit
        is_known = self._has(keys[is_sampled])
        if is_known.any() and self._repeats_by_chance():
            is_known[:] = False
        verdicts = np.concatenate([[self.is_repeating], is_known, [False]])
        latest = is_sampled.cumsum()  # each row's own place in `verdicts`, or that before it
        is_repeat = verdicts[latest] | verdicts[latest + ~is_sampled]
        seen = replace(self, is_repeating=bool(verdicts[-2]))
        return seen._with(keys, min(MOST_KEYS, 1 + most_bytes // keys.itemsize)), ~is_repeat

    def _has(self, keys: np.ndarray) -> np.ndarray:
        return self.keys.searchsorted(keys, "right") > self.keys.searchsorted(keys)

    def _repeats_by_chance(self) -> bool:
        cells = self.keys >> TARGET_BITS
        return bool(np.count_nonzero(cells[1:] == cells[:-1]) > CHANCE_SHARE * len(cells))

    def _with(self, keys: np.ndarray, most_keys: int) -> Self:
        keys = np.unique(keys[keys <= self.limit])
        new = keys[~self._has(keys)]
        keys = np.insert(self.keys, self.keys.searchsorted(new), new) if len(new) else self.keys
        if len(keys) <= most_keys:
            return replace(self, keys=keys)
        return replace(self, keys=keys[:most_keys].copy(), limit=int(keys[most_keys - 1]))

    def state(self) -> dict[str, Any]:
        keys = saved_array(self.keys, np.int64)
        return {"keys": keys, "limit": self.limit, "is_repeating": self.is_repeating}

    @classmethod
    def restore(cls, state: Any) -> Self:
        keys = checked_array(state, "keys", np.int64, (None,), 0)
        require(bool((np.diff(keys) > 0).all()), "the hashes of its rows are out of order")
        limit = checked_int(state, "limit", 0, HIGHEST_KEY)
        return cls(keys, limit, checked(state, "is_repeating", bool))


def _keys(rows: Rows) -> np.ndarray:
    """A number for each row, which is the same whether it is dense or sparse, in either width."""
    table, keys = rows.table, np.empty(len(rows), np.int64)
    step = max(1, BLOCK_CELLS * len(rows) // max(1, table.values.size))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        cells = _mixed(_row_sums(table, part)) >> np.uint64(2 + TARGET_BITS)
        target = _cell_hashes(rows.y[part, 0], np.zeros(1)) >> np.uint64(64 - TARGET_BITS)
        keys[part] = cells << np.uint64(TARGET_BITS) | target
    return keys


def _row_sums(table: Table, rows: slice) -> np.ndarray:
    if table.indptr is None or table.indices is None:
        return _cell_hashes(table.values[rows], np.arange(table.n_columns)).sum(axis=1)
    ends = table.indptr[rows.start : rows.stop + 1]
    entries = slice(ends[0], ends[-1])
    hashes = _cell_hashes(table.values[entries], table.indices[entries])
    return np.diff(np.append(np.uint64(0), hashes.cumsum())[ends - ends[0]])


def _cell_hashes(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """0 for a zero and for a gap, so that absent entries and later columns change nothing."""
    bits = np.where(np.abs(values) > 0, values, 0).astype(np.float64, copy=False).view(np.uint64)
    return _mixed(_mixed(bits) * (2 * columns + 1).astype(np.uint64))


def _mixed(bits: np.ndarray) -> np.ndarray:
    """Every bit comes to depend on the high and the low ones. 0 stays 0."""
    return (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
