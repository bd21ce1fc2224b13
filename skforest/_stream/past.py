"""What a stream keeps of its rows: their number, their classes and the replay store."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from skforest._data.rows import Rows
from skforest._data.tasks import balanced_weights
from skforest._kernels.common.tallies import with_rows
from skforest._saved import checked, checked_array, checked_int, saved_array
from skforest._stream.order import is_out_of_line
from skforest._stream.replay import Errors, ReplayStore

# Thinning reads the whole store, so it is done once for at least this share of it.
SLACK = 1 / 16
# The newest rows, as a share of the stream, that are compared with the rest for their order.
RECENT_SHARE = 1 / 16
# Fewer rows than this are not checked.
FIRST_CHECK = 200

Counts = tuple[np.ndarray, int, bool]


@lru_cache(2)  # a call asks again what the one before it asked
def _checks(n_rows: int) -> int:
    """How often the order has been checked, while the store was filling."""
    return int(math.log(max(n_rows / FIRST_CHECK, 1), 1 + RECENT_SHARE))


class Past:
    def __init__(self, n_classes: int, seed: int, fit_class_totals: np.ndarray | None) -> None:
        self.n_classes, self.seed = n_classes, seed
        self.class_totals = np.zeros(n_classes) if fit_class_totals is None else fit_class_totals
        self.class_weight: tuple[float, ...] | str | None = None
        self.capacity = 0
        self.n_rows = 0
        self.is_whole = True  # the store holds every row, or will once it has those counted
        self.is_ordered = False  # by its target
        self.store = ReplayStore(n_classes, seed)

    def count(self, block: Rows) -> Counts:
        """Count the block's rows, and return what `uncount` needs if learning them fails."""
        before = self.class_totals, self.n_rows, self.is_whole
        if self.n_classes:
            self.class_totals = with_rows(self.class_totals, block.y, block.weight)
        self.n_rows += len(block.y)
        self.is_whole = self.is_whole and self.n_rows <= self.capacity
        return before

    def uncount(self, before: Counts) -> None:
        self.class_totals, self.n_rows, self.is_whole = before

    def keep(self, block: Rows, half_life: float, errors: Errors) -> None:
        """Offer the store the block that was counted last."""
        n = len(block.y)
        if self.capacity:
            self.store.add(block, self.n_rows - n)
        is_full = self.store.n_rows > self.capacity
        if self.capacity and (is_full or _checks(self.n_rows) > _checks(self.n_rows - n)):
            self._check_order(max(n, RECENT_SHARE * self.n_rows))
        if is_full:
            size = self.capacity - max(0, int(SLACK * self.capacity) - n)
            # Predicting the whole store is worth it only where the store is all there is to go by.
            self.store.thin(size, half_life, errors if self.is_ordered else None)

    def _check_order(self, n_recent: float) -> None:
        kept = self.store.rows()
        if cut := int(np.searchsorted(kept.arrival[:-1], int(self.n_rows - n_recent))):
            self.is_ordered = is_out_of_line(kept.batch, cut, self.n_classes)

    def with_class_weights(self, rows: Rows) -> Rows:
        if self.class_weight is None:
            return rows
        if self.class_weight == "balanced":
            return rows.scaled(balanced_weights(self.class_totals)[rows.codes])
        weights = np.array(self.class_weight)
        # A class that is set to 0 in mid-stream still has stored rows, which must weigh something.
        return rows.scaled(np.maximum(weights, 1e-30 * weights.max())[rows.codes])

    def state(self) -> dict[str, Any]:
        return {
            "n_rows": self.n_rows,
            "class_totals": saved_array(self.class_totals, float),
            "is_whole": self.is_whole,
            "is_ordered": self.is_ordered,
            "store": self.store.state(),
        }

    def load(self, state: Any, n_outputs: int, n_levels: np.ndarray) -> None:
        shape = (self.n_classes,)
        self.n_rows = checked_int(state, "n_rows", 0, 2**62)
        self.class_totals = checked_array(state, "class_totals", float, shape, 0, finite=True)
        self.is_whole = checked(state, "is_whole", bool)
        self.is_ordered = checked(state, "is_ordered", bool)
        self.store = ReplayStore.restore(
            checked(state, "store", dict),
            self.n_classes,
            n_outputs,
            self.seed,
            n_levels,
            self.n_rows,
        )
