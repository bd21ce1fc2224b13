"""Gradients as integers, whose sums do not depend on threads or shards."""

import math
from dataclasses import dataclass
from typing import Self

# Sums of outputs that multiclass_strategy="projected" searches. Each more costs a quarter more.
N_PROJECTIONS = 4
# With this many rows, narrow gradients save more than the pass for exact sums costs.
MIN_COARSE_ROWS = 4000
# A row's mean |g| and h must come to this many units for a tree's gradients to be narrow.
MIN_NARROW_UNITS = 8.0
# A row count shares its integer with a Hessian if it leaves the mean row 5 bits, which is enough
# to choose splits by. A count of its own makes a round take nearly twice as long.
MAX_COUNT_BITS = 28
# Wider rows than this gain nothing from narrow sums, as they are not counted in the first cache.
MAX_NARROW_WIDTH = 16


def n_searched(strategy: str, n_outputs: int) -> int:
    """The values in each bin of a histogram, under this `multiclass_strategy`."""
    return min(
        n_outputs, {"tree_per_class": 1, "projected": N_PROJECTIONS}.get(strategy, n_outputs)
    )


@dataclass(frozen=True)
class Layout:
    """Of the sums that splits are searched on; `sums.pxd` has the details."""

    n_outputs: int  # of a tree
    n_values: int  # that are searched: the outputs, or fewer projections of them
    full: bool
    width: int
    count_bits: int
    is_coarse: bool  # whether they only choose the splits, and values come from exact sums
    min_narrow_units: float

    @classmethod
    def of(cls, n_rows: int, n_outputs: int, full: bool = False, projected: bool = False) -> Self:
        n_values = min(n_outputs, N_PROJECTIONS) if projected else n_outputs
        width = 2 * n_values + full * n_values * (n_values - 1) // 2
        count_bits = max(1, n_rows.bit_length())
        if full or count_bits + math.log2(n_values) / 2 > MAX_COUNT_BITS:
            width, count_bits = width + 1, 0
        width += 0 if width == 2 else -width % 4
        is_coarse = not full and (n_values < n_outputs or n_rows >= MIN_COARSE_ROWS)
        units = MIN_NARROW_UNITS if is_coarse and width <= MAX_NARROW_WIDTH else math.inf
        return cls(n_outputs, n_values, full, width, count_bits, is_coarse, units)
