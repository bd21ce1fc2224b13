"""The parameters of a stream, and what `max_memory` leaves for each of its parts."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from skforest._learner import OUTPUT_BYTES
from skforest._parameters import DEFAULT_MEMORY
from skforest._stream.schedule import GROWTH

# The shares of `max_memory` for the watcher's rows, for levels, and for scratch: histograms, a
# pilot's trees and a block's outputs.
WATCHER_SHARE, LEVELS_SHARE, SCRATCH_SHARE = 1 / 32, 1 / 8, 1 / 8
# What the trees leave is parted between the store, which gets this share, and the rows that a
# regrowth works on. A checkpoint takes less than those, and never at the same time.
STORE_SHARE = 1 / 3
# What a column takes in a regrowth, however few its entries. It comes off `max_memory` first.
COLUMN_BYTES = 100
# Prediction intervals get this share of the ceiling, and have no use for more than so many bytes.
INTERVALS_SHARE, MOST_INTERVALS_BYTES = 1 / 4, 20_000_000
# `max_memory` is too low if a regrowth cannot have this many rows.
FEWEST_REGROWN = 100


@dataclass(frozen=True)
class StreamSettings:
    max_memory: int = DEFAULT_MEMORY
    replay_size: int | None = None  # None for "auto"
    half_life: float | timedelta | str | None = None
    label_delay: int | timedelta = 0
    class_weight: tuple[float, ...] | str | None = None
    verbose: int = 0
    tree_share: float = 0.55  # of `max_memory`, for the trees and their growth state
    growth: float = GROWTH  # of the stream between two regrowths, as `Schedule.growth` takes it
    is_ceiling_given: bool = False  # or else it is the default, which other parameters overrule
    intervals_bytes: int = 0  # for the rows and trees of prediction intervals
    reserved_bytes: int = 0  # all that the intervals have taken off the user's `max_memory`

    def less_intervals(self) -> "StreamSettings":
        """With the memory that intervals leave. Under a delay they keep a copy of the trees."""
        own = min(int(INTERVALS_SHARE * self.max_memory), MOST_INTERVALS_BYTES)
        left = int((self.max_memory - own) / (1 + self.tree_share * bool(self.label_delay)))
        reserved = self.max_memory - left
        return replace(self, max_memory=left, intervals_bytes=own, reserved_bytes=reserved)

    def less_columns(self, n_columns: int) -> "StreamSettings":
        """With the memory that the columns leave. The default ceiling gives way to very many."""
        if COLUMN_BYTES * n_columns < self.max_memory / 1000:  # not worth the time, in every call
            return self
        left = max(self.max_memory - COLUMN_BYTES * n_columns, self.max_memory // 4)
        return replace(self, max_memory=left)

    @property
    def scratch_bytes(self) -> float:
        return SCRATCH_SHARE * self.max_memory

    @property
    def tree_bytes(self) -> float:
        return self.tree_share * self.max_memory

    @property
    def store_bytes(self) -> float:
        return STORE_SHARE * (self.max_memory - self.tree_bytes)

    @property
    def working_share(self) -> float:
        return (1 - STORE_SHARE) * (1 - self.tree_share) - WATCHER_SHARE

    @property
    def watcher_bytes(self) -> float:
        return WATCHER_SHARE * self.max_memory

    @property
    def store_limits(self) -> tuple[float, float]:
        """In rows and in bytes."""
        if self.replay_size is None:
            return math.inf, self.store_bytes
        return self.replay_size, math.inf

    @cached_property
    def timed_parameter(self) -> str | None:
        """The name of one that is a length of time, so that every row needs a time stamp."""
        if isinstance(self.half_life, timedelta):
            return "half_life"
        return "label_delay" if isinstance(self.label_delay, timedelta) else None

    @cached_property
    def time_span(self) -> float | None:
        """That parameter, in seconds."""
        name = self.timed_parameter
        return getattr(self, name).total_seconds() if name else None

    def scored_rows(self, n_outputs: int) -> int:
        """The most rows whose errors are worked out at a time."""
        return max(1, int(self.scratch_bytes / (OUTPUT_BYTES * n_outputs)))

    def working_rows(self, row_bytes: float, learner_bytes: int) -> float:
        """The most rows that a regrowth works on, given what a row takes and what it adds."""
        allowed = self.working_share * self.max_memory / _working_bytes(row_bytes, learner_bytes)
        return max(allowed, self.replay_size or 0)

    def check_memory(
        self, n_columns: int, least_tree_bytes: float, row_bytes: float, learner_bytes: int
    ) -> None:
        """Refuse a ceiling that is too low for the other parameters.

        Numbers in `replay_size` and `n_estimators` overrule the default ceiling, but no other.
        """
        if not self.is_ceiling_given:
            return
        n_rows = FEWEST_REGROWN if self.replay_size is None else self.replay_size
        for_rows = n_rows * _working_bytes(row_bytes, learner_bytes) / self.working_share
        for_trees = least_tree_bytes / self.tree_share
        for_columns = COLUMN_BYTES * n_columns
        if (needed := max(for_rows, for_trees, for_columns / 3) + for_columns) > self.max_memory:
            needs = {"n_estimators": for_trees, "replay_size": for_rows}
            needs["the number of columns"] = for_columns
            ceiling = self.max_memory + self.reserved_bytes
            needed *= ceiling / max(1, self.max_memory)
            raise ValueError(
                f"max_memory is {ceiling:,} bytes, but a stream of these rows with these "
                f"parameters needs at least {math.ceil(needed):,}. Raise max_memory, or lower "
                f"{max(needs, key=needs.__getitem__)}."
            )


def _working_bytes(row_bytes: float, learner_bytes: int) -> float:
    """A row is held twice while it is gathered, and then beside its binned or packed cells."""
    return row_bytes + max(row_bytes, row_bytes / 2 + learner_bytes)
