"""The parameters of a stream, and what `max_memory` leaves for each of its parts."""

import math
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from skforest._parameters import DEFAULT_MEMORY

# What the trees leave of `max_memory` is parted between the store, which gets this share, and the
# rows that a regrowth works on. A checkpoint takes less than those, and never at the same time.
STORE_SHARE = 1 / 3
# The share of `max_memory` that the watcher's rows may take. It comes out of the regrowth's.
WATCHER_SHARE = 1 / 32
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
    is_ceiling_given: bool = False  # or else it is the default, which other parameters overrule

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

    def working_rows(self, row_bytes: float, learner_bytes: int) -> float:
        """The most rows that a regrowth works on, given what a row takes and what it adds."""
        allowed = self.working_share * self.max_memory / _working_bytes(row_bytes, learner_bytes)
        return max(allowed, self.replay_size or 0)

    def check_memory(self, least_tree_bytes: float, row_bytes: float, learner_bytes: int) -> None:
        """Refuse a ceiling that is too low for the other parameters.

        Numbers in `replay_size` and `n_estimators` overrule the default ceiling, but no other.
        """
        if not self.is_ceiling_given:
            return
        n_rows = FEWEST_REGROWN if self.replay_size is None else self.replay_size
        for_rows = n_rows * _working_bytes(row_bytes, learner_bytes) / self.working_share
        for_trees = least_tree_bytes / self.tree_share
        if (needed := max(for_rows, for_trees)) > self.max_memory:
            what = "n_estimators" if for_trees > for_rows else "replay_size"
            raise ValueError(
                f"max_memory is {self.max_memory:,} bytes, but a stream of these rows with these "
                f"parameters needs at least {math.ceil(needed):,}. Raise max_memory, or lower "
                f"{what}."
            )


def _working_bytes(row_bytes: float, learner_bytes: int) -> float:
    """A row is held twice while it is gathered, and then beside its binned or packed cells."""
    return row_bytes + max(row_bytes, row_bytes / 2 + learner_bytes)
