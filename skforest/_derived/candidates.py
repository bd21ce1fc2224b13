"""The derived columns that are worth a look, given a table and the trees of a quick model."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice, product

import numpy as np

from skforest._data.cells import Kind
from skforest._data.table import Table
from skforest._derived.recipes import CYCLES, Arithmetic, Calendar, LevelStatistic, Recipe
from skforest._kernels.common.tree import Tree
from skforest._model.editing import parents

# Only the columns with the most gain are combined.
MOST_COLUMNS = 100
# The pairs that are tried: of numbers, of levels, and with a number cut into bins.
NUMBER_PAIRS, LEVEL_PAIRS, BINNED_PAIRS = 250, 40, 6
# With more rows than this, fewer pairs of numbers are tried, for about the same work.
ROWS_FOR_ALL_PAIRS = 10_000
# Columns with fewer levels get no mean, or no count: a tree tells those levels apart by itself.
FEWEST_FOR_MEANS, FEWEST_FOR_COUNTS = 6, 30
# A column is cut into n_rows ** power bins. A pair's bins then hold many rows, or about one.
BIN_POWERS = (1 / 3, 1 / 2)

Pair = tuple[int, int]


def calendar_parts(table: Table, kinds: np.ndarray, zones: Mapping[int, str]) -> list[Recipe]:
    """Those that vary, and that come round again within the rows."""
    parts: list[Recipe] = []
    for column in np.flatnonzero((kinds == Kind.DATETIME) & (table.n_levels == 0)).tolist():
        for part, cycle in CYCLES.items():
            recipe = Calendar((column,), part, zones.get(column, ""))
            if _spread(table.values[:, column]) > cycle and _spread(recipe.values(table)) > 0:
                parts.append(recipe)
    return parts


def _spread(values: np.ndarray) -> float:
    return np.fmax.reduce(values) - np.fmin.reduce(values)


def interactions(
    trees: Iterable[Tree], n_columns: int, excluded: Collection[int]
) -> tuple[list[int], list[Pair]]:
    """The columns that the trees use, and their pairs, each with the strongest first.

    A pair's strength is the gain of the splits on one that lie just below a split on the other.
    """
    splits = []
    for tree in trees:
        left, column, gain = tree.array("left"), tree.array("feature"), tree.array("gain")
        nodes, parent = np.flatnonzero(left), parents(left)
        above = parent[nodes]  # the root is its own parent, and a column is no pair with itself
        splits.append([column[nodes], column[above], column[parent[above]], gain[nodes]])
    if not splits:
        return [], []
    own, *ancestors, gain = (np.concatenate(part) for part in zip(*splits, strict=True))
    totals = np.bincount(own, gain, n_columns)[:n_columns]  # without those that are derived
    totals[list(excluded)] = 0
    used = np.argsort(-totals, kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(totals))]
    rank = np.full(own.max(initial=n_columns) + 1, len(used))
    rank[used] = np.arange(len(used))
    strength = np.zeros((len(used) + 1,) * 2)
    for ancestor, share in zip(ancestors, (1, 0.5), strict=True):
        np.add.at(strength, (rank[own], rank[ancestor]), share * gain)
    first, second = np.triu_indices(len(used), 1)
    order = np.argsort(-(strength + strength.T)[first, second], kind="stable")
    pairs = np.sort([used[first[order]], used[second[order]]], axis=0)
    return used.tolist(), list(zip(*pairs.tolist(), strict=True))


def arithmetic(
    table: Table, kinds: np.ndarray, columns: list[int], pairs: list[Pair]
) -> Iterator[Recipe]:
    """On the first pairs of numbers. Of datetimes there is only the time between two."""
    numeric = [column for column in columns if not table.n_levels[column]]
    numbers = {column for column in numeric if len(np.unique(table.values[:, column])) > 2}
    n_pairs = int(NUMBER_PAIRS * min(1, ROWS_FOR_ALL_PAIRS / table.n_rows))
    for pair in islice(filter(numbers.issuperset, pairs), n_pairs):
        n_datetimes = (kinds[list(pair)] == Kind.DATETIME).sum()
        yield from (Arithmetic(pair, operator) for operator in ["+-*/", "", "-"][n_datetimes])


def of_levels(
    table: Table, n_outputs: int, columns: list[int], pairs: list[Pair]
) -> Iterator[Recipe]:
    """Means and counts of levels, and of the first pairs of them."""
    n_levels = table.n_levels
    singles = [(column,) for column in columns if n_levels[column] >= FEWEST_FOR_MEANS]
    paired = [pair for pair in pairs if n_levels[list(pair)].all()][: LEVEL_PAIRS // n_outputs]
    for key in [*singles, *paired]:
        yield from (LevelStatistic(key, output) for output in range(n_outputs))
        if n_levels[list(key)].max() >= FEWEST_FOR_COUNTS:
            yield LevelStatistic(key, None)


def of_bins(table: Table, kinds: np.ndarray, n_outputs: int, pairs: list[Pair]) -> Iterator[Recipe]:
    """Means of the first pairs that have a number. A datetime's bins would not come again."""
    timeless = (pair for pair in pairs if Kind.DATETIME not in kinds[list(pair)])
    binned = islice((p for p in timeless if not table.n_levels[list(p)].all()), BINNED_PAIRS)
    for pair, power, output in product(binned, BIN_POWERS, range(n_outputs)):
        yield LevelStatistic(pair, output, int(table.n_rows**power))
