"""The replay store: all the rows of a stream while they fit, and a weighted sample after that."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._learner import joined, pieces
from skforest._saved import checked, require
from skforest._stream.blocks import ALL, Block, recoded
from skforest._stream.schedule import Schedule

# Larger blocks spend less on their dictionaries, and packing one takes longer.
BLOCK_ROWS, BLOCK_BYTES = 16_384, 2**23
# The share of the store that may stay unpacked. So a short stream is exact, and spends no time.
PLAIN_SHARE = 1 / 8
# Thinning leaves this share of the store free, or a block if that is less, so as to be rare.
SLACK = 1 / 16
# A class that is rarer than this is over-kept, as if it were this common.
RARE_SHARE = 0.02
# Rows older than this many half-lives are not replayed: they hold under 1% of the weight.
REACH = 7
# Replayed rows that have faded below this share are sampled, and stand for the others.
FAINTEST = 0.5
# A small sample is spent on the last few half-lives, and on no more than so many blocks.
SAMPLED_REACH, SAMPLED_BLOCKS = 4, 16
# The rows from which the chances of all are worked out.
SURVEYED_ROWS = 20_000


@dataclass(frozen=True)
class ReplayStore:
    """Blocks of rows, oldest first. It never changes: each method returns another store."""

    task: Task
    n_levels: np.ndarray
    blocks: tuple[Block, ...] = ()

    @cached_property
    def n_rows(self) -> int:
        return sum(block.n_rows for block in self.blocks)

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)

    @property
    def row_bytes(self) -> float:
        """What a row takes once it is read."""
        return sum(block.plain_bytes for block in self.blocks) / max(1, self.n_rows)

    def with_rows(self, rows: Rows, first: int) -> "ReplayStore":
        """`first` rows came before these. Until `tidied`, the store shares the rows' arrays."""
        block = Block.of(rows, np.arange(first, first + len(rows), dtype=np.int64))
        return ReplayStore(self.task, rows.table.n_levels, (*self.blocks, block))

    def with_task(self, task: Task, codes: np.ndarray) -> "ReplayStore":
        """With more classes. `codes` holds the new code of each present one."""
        blocks = []
        for block in self.blocks:
            old = {name: block.column(name) for name in block.arrays.keys() & {"y", "offset"}}
            for name, column in recoded(old, codes, task.n_values).items():
                block = block.with_column(name, column)
            blocks.append(block)
        return ReplayStore(task, self.n_levels, tuple(blocks))

    def level_counts(self, column: int, n_levels: int) -> np.ndarray:
        codes = np.concatenate([[], *(block.cells_of(column) for block in self.blocks)])
        return np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels).astype(
            float
        )

    def without_levels(self, column: int, codes: np.ndarray) -> "ReplayStore":
        return replace(self, blocks=tuple(b.without_levels(column, codes) for b in self.blocks))

    def tidied(self, most_bytes: float) -> "ReplayStore":
        """With a copy of the newest block, cut to size or merged, and enough blocks packed."""
        *blocks, newest = self.blocks
        size = _block_rows(newest.plain_bytes / newest.n_rows, most_bytes)
        rows, arrival = newest.read(self.n_levels), newest.column("arrival")
        if newest.n_rows <= size:
            parts = [Block.of(joined([rows]), arrival)]
        else:
            cuts = pieces(rows, size, self.task)
            parts = (Block.of(joined([rows.take(cut)]), arrival[cut].copy()) for cut in cuts)  # type: ignore[assignment]
        for part in parts:
            blocks = self._packed(self._merged([*blocks, part], size), size, most_bytes)
        return replace(self, blocks=tuple(blocks))

    def _merged(self, blocks: list[Block], size: int) -> list[Block]:
        """A block is merged only with one about as small, so that a row is copied a few times."""
        merged: list[Block] = []
        for block in blocks:
            while merged and merged[-1].n_rows <= min(2 * block.n_rows, size - block.n_rows):
                pair = merged.pop(), block
                rows = joined([part.read(self.n_levels) for part in pair])
                block = Block.of(rows, np.concatenate([part.column("arrival") for part in pair]))
            merged.append(block)
        return merged

    def _packed(self, blocks: list[Block], size: int, most_bytes: float) -> list[Block]:
        plain = [i for i, block in enumerate(blocks) if not block.is_packed]
        excess = sum(blocks[i].nbytes for i in plain) - PLAIN_SHARE * most_bytes
        for i in plain:
            if excess > 0 and 4 * blocks[i].n_rows >= min(size, self.n_rows // 2):
                excess -= blocks[i].nbytes
                blocks[i] = blocks[i].packed(self.n_levels)
        return blocks

    def within_reach(self, schedule: Schedule, reach: float = REACH) -> "ReplayStore":
        """Without the blocks that are older than so many half-lives. The newest always stays."""
        if schedule.half_life == math.inf:
            return self
        since = schedule.clock - reach * schedule.half_life
        name = "latest_time" if schedule.is_timed else "last_arrival"
        blocks = [block for block in self.blocks[:-1] if getattr(block, name) >= since]
        return replace(self, blocks=(*blocks, *self.blocks[-1:]))

    def between(self, start: int, end: int) -> "ReplayStore":
        """The rows that arrived from `start` on, and before `end`."""
        blocks = []
        for block in self.blocks:
            if block.last_arrival < start or block.column("arrival", slice(1))[0] >= end:
                continue
            low, high = np.searchsorted(block.column("arrival"), [start, end])
            if high - low == block.n_rows:
                blocks.append(block)
            elif high > low:
                blocks.append(block.take(np.arange(low, high), np.ones(1)))
        return replace(self, blocks=tuple(blocks))

    def first_after(self, time: float) -> int | None:
        """The arrival of the first row whose time stamp is later than this."""
        for block in self.blocks:
            if block.latest_time > time:
                return int(block.column("arrival")[np.argmax(block.column("time") > time)])
        return None

    def survey(self, name: str, size: int = SURVEYED_ROWS) -> np.ndarray:
        """One array of about so many evenly spaced rows, or of all if they are few."""
        rows = self._surveyed(size)
        return np.concatenate([block.column(name, rows) for block in self.blocks])

    def surveyed_rows(self, size: int) -> Rows:
        rows = self._surveyed(size)
        return joined([block.read(self.n_levels, rows) for block in self.blocks])

    def _surveyed(self, size: int = SURVEYED_ROWS) -> slice:
        return slice(None, None, math.ceil(self.n_rows / size))

    def rows(self) -> Rows:
        return joined([block.read(self.n_levels) for block in self.blocks])

    def replay(
        self, schedule: Schedule, most_rows: float, rng: np.random.Generator
    ) -> tuple[Rows, np.ndarray]:
        """About `most_rows` at most, that weigh what is left of all; and their arrivals."""
        if schedule.half_life == math.inf and self.n_rows <= most_rows:
            return self.rows(), self.survey("arrival", self.n_rows)
        store, parts, arrivals = self.within_reach(schedule), [], []
        surveyed = np.concatenate([schedule.left_of(b, store._surveyed()) for b in store.blocks])
        n_wanted = np.minimum(surveyed / FAINTEST, 1).mean() * store.n_rows
        for block in store.blocks:
            left = schedule.left_of(block)
            chance = np.minimum(left / FAINTEST, 1) * min(1, most_rows / n_wanted)
            chance[-1] = 1 if block is store.blocks[-1] else chance[-1]
            rows, chance = self._drawn(block, chance, rng)
            parts.append(block.read(self.n_levels, rows).scaled(left[rows] / chance))
            arrivals.append(block.column("arrival", rows))
        return joined(parts), np.concatenate(arrivals)

    def sample(self, schedule: Schedule, size: int, rng: np.random.Generator) -> Rows:
        """Like `replay`, but in a time that does not grow with the store."""
        store = self.within_reach(schedule, SAMPLED_REACH)
        n_rows, parts = store.n_rows, []
        ends = np.cumsum([block.n_rows for block in store.blocks])
        marks = (np.arange(SAMPLED_BLOCKS) + rng.random()) * (n_rows / SAMPLED_BLOCKS)
        for index, n_marks in enumerate(np.bincount(np.searchsorted(ends, marks, "right"))):
            if n_marks:
                block = store.blocks[index]
                n = min(block.n_rows, math.ceil(size * n_marks / SAMPLED_BLOCKS))
                if self.task.whole_groups:  # neighbours, so that groups are nearly whole
                    rows = np.arange(n) + rng.integers(block.n_rows - n + 1)
                else:
                    rows = ((np.arange(n) + rng.random(n)) * (block.n_rows / n)).astype(np.intp)
                factors = schedule.left_of(block, rows) * (n_rows * n_marks / SAMPLED_BLOCKS / n)
                parts.append(block.read(self.n_levels, rows).scaled(factors))
        return joined(parts)

    def thinned(
        self, most_rows: float, most_bytes: float, schedule: Schedule, rng: np.random.Generator
    ) -> "ReplayStore":
        """A store within both limits, in which every weighted sum keeps its expected value.

        A row stays with a chance in proportion to what is left of its weight, and its weight is
        divided by that chance. Only the blocks with the most to lose are touched.
        """
        store = self
        while store.n_rows > most_rows or store.nbytes > most_bytes:
            size = min(most_rows, store.n_rows * most_bytes / store.nbytes)
            if size < 1:
                return replace(self, blocks=())
            store = store._thinned(int(size) - int(min(SLACK * size, BLOCK_ROWS)), schedule, rng)
            block_rows = _block_rows(self.row_bytes, most_bytes)
            blocks = self._merged(list(store.blocks), int(min(block_rows, size)))
            store = replace(store, blocks=tuple(self._packed(blocks, block_rows, most_bytes)))
        return store

    def _thinned(self, size: int, schedule: Schedule, rng: np.random.Generator) -> "ReplayStore":
        def masses(block: Block, rows: slice) -> np.ndarray:
            return block.column("weight", rows) * schedule.left_of(block, rows)

        def priorities(block: Block, rows: slice) -> np.ndarray:
            if importance is None:
                return masses(block, rows)
            return masses(block, rows) * importance[self.task.strata(block.column("y", rows))]

        blocks, surveyed, importance = list(self.blocks), self._surveyed(), None
        if (strata := self.task.strata(self.survey("y"))) is not None:
            mass = np.concatenate([masses(block, surveyed) for block in blocks])
            shares = np.bincount(strata, mass / mass.sum(), self.task.n_values)
            importance = np.maximum(1, RARE_SHARE / np.maximum(shares, 0.1 / SURVEYED_ROWS))
        found = [priorities(block, surveyed) for block in blocks]
        # A touched block is copied, so in a large store a few lose much rather than all a little.
        scale = _scale(np.concatenate(found), min(size / self.n_rows, 1 - SLACK))
        lost = [1 - np.minimum(scale * part, 1).mean() for part in found]
        excess = self.n_rows - size
        for index in np.argsort(np.negative(lost), kind="stable"):
            if excess > 0:
                block = blocks[index]
                rows, chance = self._drawn(
                    block, np.minimum(scale * priorities(block, ALL), 1), rng
                )
                blocks[index] = block.take(rows, 1 / chance)
                excess -= block.n_rows - len(rows)
        return replace(self, blocks=tuple(block for block in blocks if block.n_rows))

    def _drawn(
        self, block: Block, chance: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn with these chances, and the chances that they in fact had.

        The draw is systematic along the target, which keeps its distribution almost exactly.
        Groups that must stay whole are drawn as one, with the greatest chance of their rows.
        """
        if self.task.whole_groups:
            group = np.unique(block.column("group"), return_inverse=True)[1]
            by_group = np.zeros(group.max() + 1)
            np.maximum.at(by_group, group, chance)
            by_group = np.minimum(by_group, 1 if chance.min() == 1 else 1 - SLACK)
            rows = np.flatnonzero((rng.random(len(by_group)) < by_group)[group])
            return rows, by_group[group[rows]]
        order = np.argsort(block.column("y")[:, 0], kind="stable")
        is_drawn = np.empty(len(order), bool)
        is_drawn[order] = np.diff(np.floor(np.append(0, chance[order]).cumsum() + rng.random())) > 0
        rows = np.flatnonzero(is_drawn | (chance == 1))
        return rows, chance[rows]

    def state(self) -> dict[str, Any]:
        return {"blocks": [block.state() for block in self.blocks]}

    @classmethod
    def restore(cls, state: Any, task: Task, n_levels: np.ndarray, n_streamed: int) -> Self:
        blocks = tuple(
            Block.restore(part, task, n_levels) for part in checked(state, "blocks", list)
        )
        ends = [-1, *(block.last_arrival for block in blocks), n_streamed]
        require((np.diff(ends) > 0).all(), "the stored rows are out of order")
        return cls(task, n_levels, blocks)


def _block_rows(row_bytes: float, most_bytes: float) -> int:
    """Packing a block takes several times its size, which a small store must have room for."""
    n_bytes = min(BLOCK_BYTES, max(most_bytes / 2, BLOCK_BYTES / 64))
    return max(1, int(min(BLOCK_ROWS, n_bytes / row_bytes)))


def _scale(priority: np.ndarray, share: float) -> float:
    """The factor at which min(1, factor * priority) has the mean `share`."""
    size, is_certain, n_certain = share * len(priority), np.zeros(len(priority), bool), 0
    while True:
        scale = (size - n_certain) / priority.sum(where=~is_certain)
        is_certain |= scale * priority >= 1
        n_before, n_certain = n_certain, int(np.count_nonzero(is_certain))
        if n_certain == n_before or n_certain >= size:
            return float(scale)
