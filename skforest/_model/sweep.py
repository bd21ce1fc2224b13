"""Compile small trees for the sweep kernel, which predicts many rows.

A sweep tests every split on a block of rows, where a walk tests only those on a row's path.
It wins because it works on *planes*, one byte for each row, 32 bytes at a time:

- A *binning* is up to 255 thresholds of one column. Its plane holds the count below each value.
- A *page* is 64 levels of one column. Its two planes locate a row's level in a *part* of a set.
- Each categorical split of the tree in hand has a plane too, which its parts fill.
"""

from dataclasses import dataclass

import numpy as np

from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._kernels.predict import sweep

MAX_EDGES = 255
EVERY_BYTE = 0x01010101
SPLIT = np.dtype([("plane", "i4", 2), ("bin", "u4"), ("rank", "u4"), ("right_turns", "i4")])
PART = np.dtype([("codes", "i4"), ("plane", "i4"), ("earlier", "i4"), ("left", "u1", 16)])


@dataclass(frozen=True, slots=True)
class Sweep:
    """Trees with their splits and leaves in order from the left."""

    trees: np.ndarray  # a row for each: splits, parts, first output, values in a leaf
    splits: np.ndarray  # of SPLIT
    parts: np.ndarray  # of PART
    values: np.ndarray  # [tree][output][leaf], times the tree's weight
    binnings: np.ndarray  # a row for each: column, number of edges
    edges: np.ndarray  # a row for each binning: every 16th edge, then all 256, padded with inf
    narrow_edges: np.ndarray  # the same for float32 rows
    pages: np.ndarray  # a row for each: column, first level // 64
    n_planes: int
    most_right_turns: int


def compile_sweep(trees: list[Tree]) -> Sweep:
    sizes, (columns, flags, right_turns), thresholds, values, blocks = sweep.left_to_right(trees)
    on_set = flags & CATEGORICAL != 0
    missing_left = flags & MISSING_LEFT != 0
    splits = np.zeros(len(columns), SPLIT)
    splits["right_turns"] = right_turns
    splits["rank"] = (_places_in_runs(sizes[:, 0]) % 255 + 1) * EVERY_BYTE

    binnings, edges, binning, bins = _bin(columns[~on_set], thresholds[~on_set])
    splits["bin"][~on_set] = (bins ^ 128) * EVERY_BYTE  # the planes are signed
    splits["plane"][~on_set, 0] = binning
    splits["plane"][~on_set, 1] = binning + len(binnings) * ~missing_left[~on_set]

    owners, block_numbers, bits = blocks.T
    keys, page = np.unique(columns[owners] << 32 | block_numbers, return_inverse=True)
    pages = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
    n_shared = 2 * (len(binnings) + len(pages))
    tree_of_split = np.repeat(np.arange(len(trees)), sizes[:, 0])
    n_sets = np.bincount(tree_of_split[on_set], minlength=1)
    splits["plane"][on_set] = n_shared + _places_in_runs(n_sets)[:, None]

    parts = np.zeros(len(blocks), PART)
    parts["codes"] = 2 * (len(binnings) + page)
    parts["plane"] = splits["plane"][owners, 0]
    parts["earlier"][1:] = owners[1:] == owners[:-1]
    parts["left"] = np.column_stack([bits, 0xFF * missing_left[owners]]).astype("<i8").view("u1")

    n_planes, most_right_turns = n_shared + int(n_sets.max()), int(right_turns.max(initial=0))
    narrow = _float32_below(edges)
    return Sweep(
        sizes, splits, parts, values, binnings, edges, narrow, pages, n_planes, most_right_turns
    )


def _bin(columns: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Binnings and their edges, and for each split its binning and the number of its edge."""
    distinct, order = np.unique(thresholds, return_inverse=True)
    keys, edge_of_split = np.unique(columns << 32 | order, return_inverse=True)
    bins = _places_in_runs(np.unique(keys >> 32, return_counts=True)[1]) % MAX_EDGES
    starts = bins == 0
    binning = np.cumsum(starts) - 1
    binnings = np.column_stack([keys[starts] >> 32, np.bincount(binning)])
    edges = np.full((len(binnings), MAX_EDGES + 1), np.inf)
    edges[binning, bins] = distinct[keys & 0xFFFFFFFF]
    indexed = np.concatenate([edges[:, 15::16], edges], axis=1)
    return binnings, indexed, binning[edge_of_split], bins[edge_of_split]


def _places_in_runs(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ... for each run in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _float32_below(edges: np.ndarray) -> np.ndarray:
    """Edges that bin float32 values just as these do."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = edges.astype(np.float32)
        return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > edges)
