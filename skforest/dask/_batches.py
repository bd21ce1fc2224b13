"""Rows that lie on a cluster as batches: a sample of them, and which to hold out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from skforest import _holdout
from skforest._data.rows import Rows
from skforest._data.tasks import Task

# A sample comes to the client, so it is held to so many rows and cells.
SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 2**22
# Columns past so many are taken to be sparse.
DENSE_COLUMNS = 1024


@dataclass(frozen=True)
class Batches:
    """Lazy `Rows`, none of them empty."""

    parts: list[Delayed]
    sizes: list[int]
    n_columns: int

    @classmethod
    def of(cls, parts: Sequence[Delayed], sizes: Sequence[int], n_columns: int) -> Self:
        return cls(list(compress(parts, sizes)), list(filter(None, sizes)), n_columns)

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def n_cells(self) -> int:
        return self.n_rows * min(self.n_columns, DENSE_COLUMNS)

    def sample(self, seed: int) -> Rows:
        """All the rows if they are few, or the same share of each batch, in order."""
        share = min(1, SAMPLE_ROWS / self.n_rows, SAMPLE_CELLS / self.n_cells)
        drawn = [delayed(_drawn)(part, share, [seed, i]) for i, part in enumerate(self.parts)]
        return Rows.concatenate(dask.compute(*drawn))

    def parted(self, rule: "HoldOut", share: float, seed: int) -> tuple[Self, Self]:
        """The rows to learn, and about `share` of them to hold out."""
        sides = [
            delayed(rule.sides, nout=2)(part, share, seed + i) for i, part in enumerate(self.parts)
        ]
        learnt, held_out = zip(*sides, strict=True)
        n_learnt, n_held = dask.compute(*(list(map(delayed(len), s)) for s in (learnt, held_out)))
        return self.of(learnt, n_learnt, self.n_columns), self.of(held_out, n_held, self.n_columns)


def _drawn(rows: Rows, share: float, seed: Sequence[int]) -> Rows:
    n_drawn = max(1, round(share * len(rows)))
    return rows.take(np.sort(np.random.default_rng(seed).choice(len(rows), n_drawn, replace=False)))


@dataclass(frozen=True)
class HoldOut:
    """What `_holdout.folds` does, for rows that are never together.

    The latest rows and whole groups must be the same in every partition. So each row gets a key,
    which is its time or its group in a shuffled order, and those with the highest keys are held
    out. Without either, each partition holds out some of its own rows.
    """

    task: Task
    seed: int
    column: str | None = None  # that gives the keys
    levels: np.ndarray | None = None  # evenly spaced quantiles of the keys

    @classmethod
    def of(cls, sample: Rows, task: Task, seed: int) -> Self:
        for column in ("time", "group"):
            if getattr(sample, column) is not None:
                keys = cls(task, seed, column)._keys(sample)
                if keys.min() < keys.max():
                    return cls(task, seed, column, np.quantile(keys, np.linspace(0, 1, 1001)))
        return cls(task, seed)

    def _keys(self, rows: Rows) -> np.ndarray:
        if self.column == "group":
            assert rows.group is not None
            odd = np.random.default_rng(self.seed).integers(2**64, dtype=np.uint64) | np.uint64(1)
            mixed = rows.group.astype(np.uint64) * odd  # a hash, which shuffles the groups
            return ((mixed ^ mixed >> np.uint64(32)) * odd).astype(float)
        assert rows.time is not None
        if self.task.whole_groups and rows.group is not None:
            return _holdout.latest_of_group(rows.time, rows.group)
        return rows.time

    def fold(self, rows: Rows, share: float) -> _holdout.Fold:
        """By the keys, so either side may be empty in a partition, but not in all."""
        assert self.levels is not None
        cut = min(np.quantile(self.levels, 1 - share), np.nextafter(self.levels[-1], -np.inf))
        is_held = self._keys(rows) > cut
        return _holdout.Fold(np.flatnonzero(~is_held), np.flatnonzero(is_held))

    def sides(self, rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
        if self.column:
            folds = [self.fold(rows, share)]
        else:
            folds = _holdout.folds(rows, seed, share=share, strata=self.task.strata(rows.y))
        learnt, held_out = folds[0] if folds else (slice(None), slice(0))
        return rows.take(learnt), rows.take(held_out)
