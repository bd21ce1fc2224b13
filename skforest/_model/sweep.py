"""Compile small trees for the sweep kernel, which predicts many rows.

A sweep tests every split on a block of rows, where a walk tests only those on a row's path.
It wins because it works on *slices*, one bit for each row, 256 rows at a time:

- A *binning* is up to 255 thresholds of one column. It has a slice for each, and one for its gaps.
- A *page* is 64 levels of one column. Its two *planes*, of a byte for each row, locate a row's
  level in a *part* of a set.
- Each categorical split of the tree in hand has a slice too, which its parts fill.
"""

from dataclasses import dataclass

import numpy as np

from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._kernels.predict import sweep
from skforest._kernels.predict.lookup import MOST_LEAVES

MAX_EDGES = 255
SLICE_BYTES = 32
SPLIT = np.dtype([("test", "u4"), ("gaps", "u4"), ("marks", "u8")])
PART = np.dtype([("codes", "i4"), ("slice", "i4"), ("earlier", "i4"), ("left", "u1", 16)])
# Each thread holds them all, and they should stay in its cache.
MOST_SLICES = 2**17


@dataclass(frozen=True, slots=True)
class Sweep:
    """Trees with their leaves in order from the left. `_kernels/predict/sweep.h` has the rest."""

    trees: np.ndarray  # a row for each: splits, parts, first output, values in a leaf
    splits: np.ndarray  # of SPLIT
    parts: np.ndarray  # of PART
    values: np.ndarray  # [tree][output][leaf], times the tree's weight
    binnings: np.ndarray  # a row for each: column, number of edges
    edges: np.ndarray  # a row for each binning: every 16th edge, then all 256, padded with inf
    narrow_edges: np.ndarray  # the same for float32 rows
    pages: np.ndarray  # a row for each: column, first level // 64
    n_slices: int  # an empty one, the binnings' gaps, their thresholds, and one tree's sets
    most_leaves: int


def compile_sweep(trees: list[Tree]) -> Sweep | None:
    """None if the thresholds are too many."""
    if (most_leaves := max((tree.n_leaves for tree in trees), default=1)) > MOST_LEAVES:
        raise ValueError("A tree has too many leaves to be swept.")
    sizes, (columns, flags, marks), thresholds, values, blocks = sweep.listed(trees)
    on_set = flags & CATEGORICAL != 0
    missing_left = flags & MISSING_LEFT != 0
    tests, gaps = np.zeros((2, len(columns)), np.int64)

    binnings, edges, binning, edge = _bin(columns[~on_set], thresholds[~on_set])
    tests[~on_set] = 1 + len(binnings) + edge
    gaps[~on_set] = (1 + binning) * ~missing_left[~on_set]

    n_shared = 1 + len(binnings) + int(binnings[:, 1].sum())
    tree_of_split = np.repeat(np.arange(len(trees)), sizes[:, 0])
    n_sets = np.bincount(tree_of_split[on_set], minlength=1)
    tests[on_set] = n_shared + _places_in_runs(n_sets)
    if (n_slices := n_shared + int(n_sets.max())) > MOST_SLICES:
        return None
    splits = np.empty(len(columns), SPLIT)
    splits["test"], splits["gaps"], splits["marks"] = SLICE_BYTES * tests, SLICE_BYTES * gaps, marks

    owners, block_numbers, bits = blocks.T
    keys, page = np.unique(columns[owners] << 32 | block_numbers, return_inverse=True)
    pages = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
    parts = np.zeros(len(blocks), PART)
    parts["codes"], parts["slice"] = 2 * page, tests[owners]
    parts["earlier"][1:] = owners[1:] == owners[:-1]
    parts["left"] = np.column_stack([bits, 0xFF * missing_left[owners]]).astype("<i8").view("u1")

    narrow = _float32_below(edges)
    return Sweep(
        sizes, splits, parts, values, binnings, edges, narrow, pages, n_slices, most_leaves
    )


def _bin(columns: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Binnings and their edges, and for each split its binning and its edge among them all."""
    distinct, order = np.unique(thresholds, return_inverse=True)
    keys, edge_of_split = np.unique(columns << 32 | order, return_inverse=True)
    bins = _places_in_runs(np.unique(keys >> 32, return_counts=True)[1]) % MAX_EDGES
    starts = bins == 0
    binning = np.cumsum(starts) - 1
    binnings = np.column_stack([keys[starts] >> 32, np.bincount(binning)])
    edges = np.full((len(binnings), MAX_EDGES + 1), np.inf)
    edges[binning, bins] = distinct[keys & 0xFFFFFFFF]
    indexed = np.concatenate([edges[:, 15::16], edges], axis=1)
    return binnings, indexed, binning[edge_of_split], edge_of_split


def _places_in_runs(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ... for each run in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _float32_below(edges: np.ndarray) -> np.ndarray:
    """Edges that bin float32 values just as these do."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(np.float32)
        return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > edges)
