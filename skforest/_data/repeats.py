"""Rows that repeat each other: copies, the lines of a frequency table, and readings in time.

Each is looked for in a sample, so a table that has none pays next to nothing.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skforest._data.rows import Rows
from skforest._data.table import Table

# A sample has this many times √n rows. If every row has one copy, it then holds about 128 pairs.
SAMPLE_ROOTS = 16
# The neighbours of a quarter of the sample are looked up, and of at least so many rows.
FEWEST_PROBES = 100
# Fewer pairs than this in the sample are too few to judge, or to matter.
FEWEST_PAIRS = 6
# Rows are compared as points in this many dimensions. More tell them apart better, and slower.
N_DIMENSIONS = 6
# The distances at which near copies are looked for, as shares of the points' spread.
RADII = 2.0 ** np.arange(-26, -2)
# Twice the radius holds at least twice the pairs, unless the points lie in tight clusters.
CLUSTERED_GROWTH = 1.5
# A point is linked to this many of its nearest neighbours, which is enough to join a cluster.
N_LINKS = 8
# Copies are this many times more frequent than chance, and differ in target so much less often.
UNLIKELY = 8
# Two targets agree if they differ by at most this share of the usual difference.
TARGET_TOLERANCE = 0.1
# A smaller share of copies than this hardly sways the statistics of levels.
MANY_COPIES = 0.1
# The order of the rows is judged at so many places, and in so many columns.
ORDER_ROWS, ORDER_COLUMNS = 200, 64
# A column with fewer distinct values is a setting or a flag, and not a reading.
FEWEST_READINGS = 12
# A column is serial if the next row is nearer than a later one this often. Chance gives 0.5.
SERIAL_SHARE = 0.7
CELLS_PER_STEP = 2**18


def copies(rows: Rows) -> np.ndarray | None:
    """For each row, the first row that it repeats, or itself. None if there are no copies.

    Copies are equal, or far nearer to each other than to any other row, and their targets agree.
    Rows that are equal by chance, as in a table of a few small categories, are not copies: the
    rows to come will equal them too. Nor are those of a set so large that it will come again.
    The lines for one cell of a frequency table count as copies, as each tells of the others.
    """
    sample = _Sample.of(rows)
    radius = 0.0 if sample.lists_frequencies() else sample.copy_radius()
    if radius is None:
        return None
    step = max(1, CELLS_PER_STEP * len(rows) // max(rows.table.values.size, 1))
    parts = (rows.table.take(slice(at, at + step)) for at in range(0, len(rows), step))
    points = np.concatenate([_dense(_cells(part) @ sample.projection) for part in parts])
    return _without_common(_linked(points, radius), math.sqrt(len(rows)))


def copies_in_levels(rows: Rows) -> np.ndarray | None:
    """`copies`, if there are many, in a table whose levels have few rows each.

    There a row and its copies would pass for a level whose rows all agree.
    """
    first = copies(rows) if rows.table.n_levels.max(initial=0) > math.sqrt(len(rows)) else None
    is_many = first is not None and np.mean(first != np.arange(len(rows))) > MANY_COPIES
    return first if is_many else None


def merged(rows: Rows, first: np.ndarray) -> Rows:
    """With one row, of their summed weight, for the copies that have the `first` one's target."""
    first = np.where((rows.y == rows.y[first]).all(axis=1), first, np.arange(len(rows)))
    weight = np.bincount(first, rows.weight, len(rows))
    return replace(rows, weight=weight).take(weight > 0)


def weights_are_counts(rows: Rows) -> bool:
    """Whether this is a frequency table, whose rows each stand for `weight` observations.

    Only then does every observation have exactly its row's target. Elsewhere a whole number may
    be the size of a cell whose mean is the target, and says only how much the row counts.
    """
    weight = rows.weight
    if (weight == weight[:1]).all() or weight.max() > 2**53 or (weight % 1).any():
        return False
    return _Sample.of(rows).lists_frequencies()


def are_serial(table: Table, lag: int) -> bool:
    """Whether rows are nearer to the next than to the one `lag` later, in most numeric columns.

    Readings in time are. The rows of a sorted table are not, as its key does not count, and the
    columns that follow the key hardly change within the lag.
    """
    n_places = table.n_rows - lag
    places = np.unique(np.random.default_rng(0).integers(n_places, size=ORDER_ROWS))
    cells = _cells(table.take(np.concatenate([places, places + 1, places + lag])))
    n_nonzero = (cells != 0).sum(axis=0) * (table.n_levels == 0)
    densest = (-n_nonzero).argsort(kind="stable")[: min(ORDER_COLUMNS, (n_nonzero > 0).sum())]
    own, following, later = np.split(_dense(cells[:, densest]), 3)
    # Missing values have become 0, and a sorted table has them all at one end.
    steps = np.diff(own, axis=0) * (own[1:] != 0) * (own[:-1] != 0)
    is_key = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    is_reading = ~is_key & (_n_distinct(own) >= FEWEST_READINGS)
    lead = (np.abs(later - own) - np.abs(following - own))[:, is_reading]
    is_serial = (lead > 0).sum(axis=0) > SERIAL_SHARE * (lead != 0).sum(axis=0)
    return bool(2 * is_serial.sum() > len(is_serial))


@dataclass(frozen=True)
class _Sample:
    """Some rows in random order, as points that are near each other if the rows are."""

    points: np.ndarray
    y: np.ndarray
    projection: sparse.csr_array  # cells times this are points

    @classmethod
    def of(cls, rows: Rows) -> Self:
        rng = np.random.default_rng(0)
        size = min(len(rows), int(SAMPLE_ROOTS * math.sqrt(len(rows))))
        drawn = rng.choice(len(rows), size, replace=False)
        cells, columns = _cells(rows.table.take(drawn)), np.arange(rows.table.n_columns)
        span = _dense(cells.max(axis=0)).ravel() - _dense(cells.min(axis=0)).ravel()
        # Each column is scaled to about one span, and added to one of the dimensions.
        factors = rng.uniform(1, 2, len(span)) / np.where(span > 1e-30, span, 1)
        factors[_row_identifiers(cells, np.flatnonzero(span >= size - 1))] = 0
        shape = len(columns), min(len(columns), N_DIMENSIONS)
        projection = sparse.csr_array((factors, (columns, columns % N_DIMENSIONS)), shape)
        return cls(_dense(cells @ projection), rows.y[drawn], projection)

    def lists_frequencies(self) -> bool:
        """Whether equal rows never have the same target, though by chance they would."""
        firsts, repeats = _pairs(_linked(self.points, 0))
        by_chance = (self.y == np.roll(self.y, 1, axis=0)).all(axis=1).mean() * len(repeats)
        is_same = (self.y[repeats] == self.y[firsts]).all(axis=1)
        return bool(by_chance >= FEWEST_PAIRS / 2 and not is_same.any())

    def copy_radius(self) -> float | None:
        """The distance within which rows are copies, if any are."""
        distinct = self.points[np.unique(_linked(self.points, 0))]
        radii = RADII * math.sqrt(distinct.var(axis=0).sum())
        probes = distinct[: max(FEWEST_PROBES, len(distinct) // 4)]
        distances = _nearest(distinct, probes, SAMPLE_ROOTS, radii[-1])[0][:, 1:]
        n_pairs = np.sort(distances, axis=None).searchsorted(radii)
        growth = (n_pairs[1:] + 1) / np.maximum(n_pairs[:-1], 1)
        # The count also stops growing where probes have more neighbours than were looked up.
        is_crowded = np.sort(distances[:, -1]).searchsorted(radii[1:]) > len(probes) / UNLIKELY
        growth[is_crowded | (n_pairs[:-1] < FEWEST_PAIRS)] = np.inf
        flattest = len(growth) - 1 - growth[::-1].argmin()
        near = [float(radii[flattest])] if growth[flattest] < CLUSTERED_GROWTH else []
        return next(filter(self._are_copies, [*near, 0.0]), None)

    def _are_copies(self, radius: float) -> bool:
        firsts, repeats = _pairs(_without_common(_linked(self.points, radius), SAMPLE_ROOTS))
        if len(repeats) < FEWEST_PAIRS:
            return False
        usual = np.abs(self.y - np.roll(self.y, 1, axis=0))
        tolerance = TARGET_TOLERANCE * np.median(usual, axis=0)
        differ = (np.abs(self.y[firsts] - self.y[repeats]) > tolerance).any(axis=1)
        if UNLIKELY * differ.mean() > (usual > tolerance).any(axis=1).mean():
            return False
        independent = np.random.default_rng(0).permuted(self.points, axis=0)
        by_chance, _ = _pairs(_without_common(_linked(independent, radius), SAMPLE_ROOTS))
        return UNLIKELY * len(by_chance) <= len(repeats)


def _linked(points: np.ndarray, radius: float) -> np.ndarray:
    """For each point, the first of those that steps of at most `radius` lead to."""
    _, firsts, kind = np.unique(points.sum(axis=1), return_index=True, return_inverse=True)
    if not radius:
        return firsts[kind]
    distinct = points[firsts]
    _, nearest = _nearest(distinct, distinct, N_LINKS, radius)
    is_link = nearest < len(distinct)
    links = np.ones(is_link.sum(), bool), (is_link.nonzero()[0], nearest[is_link])
    cluster = connected_components(sparse.csr_matrix(links, (len(distinct),) * 2), False)[1][kind]
    return np.unique(cluster, return_index=True)[1][cluster]


def _without_common(first: np.ndarray, most_rows: float) -> np.ndarray:
    """Makes single rows of the larger sets."""
    return np.where(np.bincount(first)[first] > most_rows, np.arange(len(first)), first)


def _pairs(first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are repeated, and those that repeat them."""
    repeats = np.flatnonzero(first != np.arange(len(first)))
    return first[repeats], repeats


def _nearest(points: np.ndarray, probes: np.ndarray, n: int, radius: float) -> Any:
    """The distances and numbers of each probe's own point and `n` more, as `KDTree` gives them."""
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    return tree.query(probes, 1 + n, distance_upper_bound=radius)


def _row_identifiers(cells: Any, columns: np.ndarray) -> np.ndarray:
    """Those of `columns` that give each row a whole number of its own, as they do a copy too."""
    columns = columns[(cells[:, columns] != 0).sum(axis=0) >= cells.shape[0] - 1]
    values = _dense(cells[:, columns])
    return columns[(values == values.round()).all(axis=0) & (_n_distinct(values) == len(values))]


def _n_distinct(values: np.ndarray) -> np.ndarray:
    return 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)


def _cells(table: Table) -> Any:
    """An array or a sparse array, with 0 for any value that is missing or too large to square."""
    table = replace(table, values=np.where(np.abs(table.values) < 1e30, table.values, 0))
    return table.to_csr() if table.is_sparse else table.values


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, float)
