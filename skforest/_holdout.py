"""Which rows to hold out, so that a choice judged on them is right for the rows to come.

    What is known      Held out
    a splitter         what it says
    time stamps        the latest rows
    groups             whole groups
    nothing            scattered runs of neighbouring rows, with exact copies on one side

Neighbours stay together because tables are often written visit by visit or hour by hour, and a
model that has learnt a row's neighbour is only tested on its memory.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from skforest._data.rows import Rows
from skforest._data.table import Table

# A table is cut into √n runs, and at least so many. Longer runs part fewer neighbours, and more
# runs make the held-out rows a fairer sample.
FEWEST_RUNS = 30
# A stratum that lies in fewer runs than this, as in a table sorted by class, gets runs of its own.
RUNS_PER_STRATUM = 10
# A run may end this many rows early or late, at the pair of neighbours that differ most.
CUT_LEEWAY = 32
# How rows resemble each other is judged on a sample. A larger one is surer and slower.
SAMPLE_ROWS, SAMPLE_COLUMNS = 2000, 64
COLUMN_ROWS = 500  # that those columns are chosen on
# Equal rows are copies if the columns allow this many times more distinct rows than there are,
# and their targets differ this many times less often than other rows' do.
UNLIKELY = 20
# With fewer distinct values than this, a column of fractions may be the settings of an experiment.
FEWEST_MEASUREMENTS = 30
CELLS_PER_STEP = 2**18


class Fold(NamedTuple):
    """Row numbers, ascending. Neither is empty, and some rows may be in neither."""

    learnt: np.ndarray
    held_out: np.ndarray


def folds(
    rows: Rows,
    seed: int,
    *,
    share: float = 0.2,
    enough: int = 0,
    strata: np.ndarray | None = None,
    cv: Any = "auto",
    whole_groups: bool = False,
) -> list[Fold]:
    """Folds that each hold out about `share` of the rows; none if the rows cannot be parted.

    There is one fold, or as many as hold out `enough` rows between them, none of them twice.
    `strata` are small integers by row: each is spread over the folds, and never wholly held out.
    `cv` is "auto", the result of `given_folds`, or a splitter to apply to these rows; all its folds
    are used. `whole_groups` keeps a group on one side even when time stamps choose the rows.
    """
    if not isinstance(cv, str):
        y = rows.y[:, 0] if strata is None else strata
        return given_folds(cv, y, rows.group, is_classifier=strata is not None)
    n_rows = len(rows)
    if n_rows < 2:
        return []
    size = min(max(1, round(share * n_rows)), n_rows - 1)
    n_folds = max(1, min(math.ceil(enough / size), round(1 / share - 0.49)))
    edges = np.rint(np.arange(n_folds + 1) * max(size if n_folds == 1 else share * n_rows, 1))
    if rows.time is not None and rows.time.min() < rows.time.max():
        age = _ages(rows.time, rows.group if whole_groups else None)
        edges = edges[: max(2, np.searchsorted(edges, n_rows / 2, "right"))]  # half is always past
        masks = [(age >= end, (age >= start) & (age < end)) for start, end in pairwise(edges)]
    else:
        place = _places(rows, strata, size / n_rows, np.random.default_rng(seed))
        held = [(place >= start) & (place < end) for start, end in pairwise(edges)]
        masks = [(~mask, mask) for mask in held]
    return _usable(_with_every_stratum(*pair, strata) for pair in masks)


def given_folds(
    cv: Any,
    y: np.ndarray,
    groups: np.ndarray | None = None,
    kept: np.ndarray | None = None,
    is_classifier: bool = False,
) -> list[Fold]:
    """The folds of a scikit-learn `cv`, which numbers the rows as `y` and `groups` do.

    `kept` is the mask of the rows that remain once those of weight 0 are dropped. The folds are
    numbered among these.
    """
    splitter = check_cv(cv, y, classifier=is_classifier)
    masks = []
    for pair in splitter.split(np.empty((len(y), 0)), y, groups):
        sides = np.zeros((2, len(y)), bool)
        try:
            sides[0, pair[0]] = sides[1, pair[1]] = True
        except IndexError as error:
            raise ValueError(f"cv names rows that X, with {len(y)} rows, does not have.") from error
        masks.append(sides if kept is None else sides[:, kept])
    if not (found := _usable(masks)):
        raise ValueError("cv gives no split that has rows of positive weight on both sides.")
    return found


def weights_are_counts(rows: Rows, strata: np.ndarray | None = None) -> bool:
    """Whether this is a table of frequencies, whose rows each stand for `weight` observations.

    Its weights are whole numbers that do not just follow the class. And it lists each combination
    of values once, though chance would repeat them. Other weights only say how much a row matters.
    """
    weight = rows.weight
    if len(rows) < 2 or weight.min() == weight.max() or weight.max() > 2**53 or (weight % 1).any():
        return False
    if strata is not None and len(np.unique(weight)) <= len(np.unique(strata)):
        return False
    if not _repeats_by_chance(rows.table, np.arange(len(rows))):
        return False
    keys = _hashes(rows.table) + (0 if strata is None else strata.astype(np.uint64))
    return len(np.unique(keys)) == len(rows)


def latest_of_group(time: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each row, the latest time in its group."""
    group = np.unique(group, return_inverse=True)[1]
    latest = np.full(group.max() + 1, -np.inf)
    np.maximum.at(latest, group, time)
    return latest[group]


def _usable(masks: Iterable[Any]) -> list[Fold]:
    found = (Fold(np.flatnonzero(learnt), np.flatnonzero(held_out)) for learnt, held_out in masks)
    return [fold for fold in found if len(fold.learnt) and len(fold.held_out)]


def _with_every_stratum(
    learnt: np.ndarray, held_out: np.ndarray, strata: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The masks, after giving back the held-out rows of any stratum that has no other."""
    if strata is None:
        return learnt, held_out
    is_unlearnt = np.bincount(strata[learnt], minlength=strata.max() + 1) == 0
    given_back = held_out & is_unlearnt[strata]
    return learnt | given_back, held_out & ~given_back


def _ages(time: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    """How many rows are later than each. Rows of one moment share their middle rank."""
    if group is not None:
        time = latest_of_group(time, group)
    _, moment, sizes = np.unique(-time, return_inverse=True, return_counts=True)
    return _middle_ranks(sizes)[moment]


def _middle_ranks(sizes: np.ndarray) -> np.ndarray:
    """For blocks of rows laid end to end. The first gets 0, so that the first fold has rows."""
    ranks = sizes.cumsum() - (sizes + 1) // 2
    ranks[0], ranks[-1] = 0, sizes.sum() - 1
    return ranks


def _places(
    rows: Rows, strata: np.ndarray | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Each row's place in a shuffled order, of which every fold takes the next stretch."""
    if rows.group is not None and rows.group.min() < rows.group.max():
        _, group, sizes = np.unique(rows.group, return_inverse=True, return_counts=True)
        order = _dealt(group, strata, share, rng).argsort()
        return _middle_ranks(sizes[order])[order.argsort()][group]
    run = _runs(rows.table, strata)
    place = np.empty(len(rows), np.intp)
    place[_dealt(run, strata, share, rng)[run].argsort(kind="stable")] = np.arange(len(rows))
    return place[_originals(rows)]


def _dealt(
    unit: np.ndarray, strata: np.ndarray | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    """A sort key for each unit (a group or a run), whose whole part is the unit's fold.

    Units are lined up by the rarest stratum in them, then roughly by position, and dealt like
    cards. So each fold gets its share of every stratum and of every part of the table.
    """
    n_units = unit.max() + 1
    rarest = np.zeros(n_units, np.intp)
    if strata is not None:
        rarity = (-np.bincount(strata)).argsort(kind="stable").argsort()
        np.maximum.at(rarest, unit, rarity[strata])
    line = np.lexsort([np.arange(n_units) + rng.random(n_units) * 2 / share, rarest])
    fold = (line.argsort() * share + rng.random()) % 1 // share
    return fold + rng.random(n_units)


def _runs(table: Table, strata: np.ndarray | None) -> np.ndarray:
    """The number of each row's run of neighbours."""
    n_rows = table.n_rows
    n_runs = min(n_rows, max(FEWEST_RUNS, math.isqrt(n_rows)))
    starts = np.arange(1, n_runs) * n_rows // n_runs
    if leeway := min(CUT_LEEWAY, (n_rows // n_runs - 1) // 2):
        near = starts[:, None] + np.arange(-leeway - 1, leeway + 1)
        starts += _jumps(table, near).argmax(axis=1) - leeway
    run = np.repeat(np.arange(n_runs), np.diff(starts, prepend=0, append=n_rows))
    if strata is None:
        return run
    is_in_run = np.zeros((strata.max() + 1, n_runs), bool)
    is_in_run[strata, run] = True
    for stratum in np.flatnonzero(is_in_run.sum(axis=1) < RUNS_PER_STRATUM):
        members = np.flatnonzero(strata == stratum)
        n_own = min(RUNS_PER_STRATUM, len(members))
        run[members] = n_runs + np.arange(len(members)) * n_own // max(len(members), 1)
        n_runs += n_own
    return (np.bincount(run) > 0).cumsum()[run] - 1  # without the runs that were emptied


def _jumps(table: Table, near: np.ndarray) -> np.ndarray:
    """How much each row in a line of `near` differs from the one before it."""
    cells = _sample(table, near.ravel()).T  # by column, which NumPy reduces far faster
    cells[~np.isfinite(cells)] = 0
    cells.clip(-1e30, 1e30, out=cells)
    steps = np.diff(cells.reshape(-1, *near.shape))
    np.abs(steps, out=steps)
    steps /= cells.std(axis=1)[:, None, None] + 1e-30
    return np.minimum(steps, 1, out=steps).sum(axis=0)


def _originals(rows: Rows) -> np.ndarray | slice:
    """For each row, the first row of which it is a copy, or itself.

    Rows that are equal by chance, as in a table of a few small categories, are not copies: the
    rows to come will equal them too, so the held-out ones should.
    """
    hashes = _hashes(rows.table)
    if np.diff(np.sort(hashes)).all():
        return slice(None)
    _, firsts, pattern = np.unique(hashes, return_index=True, return_inverse=True)
    original = firsts[pattern]
    differ = (rows.y != rows.y[original]).any(axis=1).sum() / (len(rows) - len(firsts))
    others = np.random.default_rng(0).integers(len(rows), size=(2, SAMPLE_ROWS))
    differ_by_chance = (rows.y[others[0]] != rows.y[others[1]]).any(axis=1).mean()
    if UNLIKELY * differ > differ_by_chance or _repeats_by_chance(rows.table, np.sort(firsts)):
        return slice(None)
    return original


def _repeats_by_chance(table: Table, distinct: np.ndarray) -> bool:
    """Whether the `distinct` rows are a fair part of all that the columns' values allow.

    Independent columns allow about exp(the sum of their entropies) different rows.
    """
    entropy = 0.0
    for column in _sample(table, distinct[:: math.ceil(len(distinct) / SAMPLE_ROWS)]).T:
        values, counts = np.unique(column, return_counts=True)
        if (
            len(values) > max(FEWEST_MEASUREMENTS, len(column) / 2)
            and (values != values.round()).any()
        ):
            return False  # a measurement, which would not come out the same twice
        shares = counts / len(column)
        entropy -= float(shares @ np.log(shares))
    return entropy < math.log(UNLIKELY * len(distinct))


def _sample(table: Table, rows: np.ndarray) -> np.ndarray:
    """These rows as a dense array, in the columns where most of them are not zero."""
    few = table.take(rows[:: 1 + len(rows) // COLUMN_ROWS])
    cells: Any = few.to_csr() if few.is_sparse else few.values
    n_nonzero = np.asarray((cells != 0).sum(axis=0)).ravel()
    columns = (-n_nonzero).argsort(kind="stable")[:SAMPLE_COLUMNS]
    if table.is_sparse:
        return table.to_csr()[rows][:, columns].toarray().astype(float)
    return table.values.T[np.ix_(columns, rows)].astype(float).T


def _hashes(table: Table) -> np.ndarray:
    """An integer for each row, the same for equal rows: a random sum of its cells' bits."""
    words_per_cell = table.values.itemsize // 4
    shape = (table.n_columns, words_per_cell)
    factors = np.random.default_rng(0).integers(2**64, size=shape, dtype=np.uint64)
    hashes = np.empty(table.n_rows, np.uint64)
    step = max(1, CELLS_PER_STEP * table.n_rows // max(table.values.size, 1))
    for first in range(0, table.n_rows, step):
        part = slice(first, first + step)
        if table.indptr is None or table.indices is None:
            hashes[part] = table.values[part].view(np.uint32) @ factors.ravel()
            continue
        bounds = table.indptr[first : first + step + 1]
        cells = slice(bounds[0], bounds[-1])
        words = table.values[cells].view(np.uint32).reshape(-1, words_per_cell)
        sums = np.zeros(len(words) + 1, np.uint64)
        (words * factors[table.indices[cells]]).sum(axis=1).cumsum(out=sums[1:])
        hashes[part] = np.diff(sums[bounds - bounds[0]])
    return hashes
