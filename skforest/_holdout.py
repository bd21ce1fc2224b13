"""Which rows to hold out, so that they are predicted as the rows to come will be.

    What is known      Held out
    a splitter         what it says
    time stamps        the latest rows
    groups             whole groups
    nothing            single rows, at random

Without any of these, what `_data/repeats.py` measures makes two exceptions, since a model that has
learnt a row's twin is only tested on its memory. Copies stay on one side, wherever they stand, and
readings in time are held out in runs. What stays on one side is called a *unit*.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from skforest._data import repeats
from skforest._data.regions import dense_column
from skforest._data.rows import Rows
from skforest._data.table import Table

# Fewer rows cannot tell two settings apart, so they get a plain one and no pilot.
FEWEST_ROWS = 40
# Held-out units that are too few for a pilot's choice to mean much, however many rows they have.
FEWEST_UNITS = 100
# Readings are cut into √n runs, and at least so many. Longer runs part fewer neighbours, and more
# runs make the held-out rows a fairer sample.
FEWEST_RUNS = 30
# There are no runs if they would hide the levels of more than this share of the rows.
HIDDEN_SHARE = 0.05
# At most so many targets at either end are wild. More are part of what there is to learn.
MOST_WILD = 5
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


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
    usual_folds: float = math.inf,
    strata: np.ndarray | None = None,
    cv: Any = "auto",
    whole_groups: bool = False,
) -> list[Fold]:
    """Folds that each hold out about `share` of the rows; none if the rows cannot be parted.

    There is one fold, or as many as hold out `enough` rows between them, none of them twice.
    There are more than `usual_folds` only if so many would hold out too few units.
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
    is_timed = rows.time is not None and rows.time.min() < rows.time.max()
    unit = np.arange(n_rows) if is_timed else _units(rows)
    most = max(usual_folds, math.ceil(FEWEST_UNITS * n_rows / (unit.max() + 1) / size))
    n_folds = int(max(1, min(math.ceil(enough / size), round(1 / share - 0.49), most)))
    edges = np.rint(np.arange(n_folds + 1) * max(size if n_folds == 1 else share * n_rows, 1))
    if is_timed and rows.time is not None:
        age = _ages(rows.time, rows.group if whole_groups else None)
        edges = edges[: max(2, np.searchsorted(edges, n_rows / 2, "right"))]  # half is always past
        masks = [(age >= end, (age >= start) & (age < end)) for start, end in pairwise(edges)]
    else:
        place = _places(unit, strata, np.random.default_rng(seed))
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


def is_free(rows: Rows, cv: Any) -> bool:
    """Whether the user has said nothing of which rows belong together."""
    return isinstance(cv, str) and rows.group is None and rows.time is None


def held_counts(rows: Rows, share: float, seed: int, cv: Any) -> np.ndarray | None:
    """For a frequency table, how many of each row's observations to hold out, in place of folds."""
    if not (is_free(rows, cv) and repeats.weights_are_counts(rows)):
        return None
    held = np.random.default_rng(seed).binomial(rows.weight.astype(np.int64), share)
    return held.astype(float) if 0 < held.sum() < rows.weight.sum() else None


def with_units(rows: Rows) -> Rows:
    """The rows with their units as groups, which any part of them then keeps."""
    return replace(rows, group=_units(rows))


def sample(rows: Rows, size: int, seed: int) -> Rows:
    """At most `size` rows `with_units`, drawn in whole units so that they repeat as all rows do."""
    rng, unit = np.random.default_rng(seed), _units(rows)
    rows = replace(rows, group=unit)
    if len(rows) <= size:
        return rows
    sizes = np.bincount(unit)
    key = rng.random(len(sizes))[unit]
    is_large = (sizes > size / FEWEST_RUNS)[unit]  # it would crowd the others out, so is thinned
    key[is_large] = rng.random(is_large.sum())
    return rows.take(np.sort(key.argpartition(size)[:size]))


def tamed(rows: Rows) -> Rows:
    """The rows with wild targets clipped, as one of those would decide any comparison of losses.

    A target is wild if it lies further outside the span of the others than that span is wide.
    The targets must be amounts, and not the codes of classes. An offset may explain any target.
    """
    n_wild = min(MOST_WILD, len(rows) // 20)
    if rows.offset is not None or not n_wild:
        return rows
    ends = [n_wild, len(rows) - 1 - n_wild]
    low, high = np.partition(rows.y, ends, axis=0)[ends]
    reach = np.where(high > low, high - low, np.inf)
    y = rows.y.clip(low - reach, high + reach)
    return rows if (y == rows.y).all() else replace(rows, y=y)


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


def _places(unit: np.ndarray, strata: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Each row's place in a shuffled order, of which every fold takes the next stretch.

    The units are lined up by the rarest stratum in them, and go round a circle in steps of the
    golden ratio. Any arc of it then has its share of every stratum.
    """
    sizes = np.bincount(unit)
    order = rng.permutation(len(sizes))
    if strata is not None:
        rarity, rarest = (-np.bincount(strata)).argsort(kind="stable").argsort(), 0 * sizes
        np.maximum.at(rarest, unit, rarity[strata])
        line = order[rarest[order].argsort(kind="stable")]
        order = line[((np.arange(len(line)) * GOLDEN_RATIO + rng.random()) % 1).argsort()]
    place = np.empty_like(order)
    place[order] = _middle_ranks(sizes[order])
    return place[unit]


def _units(rows: Rows) -> np.ndarray:
    """The number of each row's unit, counted from 0."""
    if rows.group is not None and rows.group.min() < rows.group.max():
        return np.unique(rows.group, return_inverse=True)[1]
    unit, run = repeats.copies(rows), _runs(rows.table)
    if run is not None:
        unit = run if unit is None else run[unit]
    return np.arange(len(rows)) if unit is None else np.unique(unit, return_inverse=True)[1]


def _runs(table: Table) -> np.ndarray | None:
    """The number of each row's run of neighbours, if the rows are readings in time."""
    length = table.n_rows // max(FEWEST_RUNS, math.isqrt(table.n_rows))
    if length < 2 or not repeats.are_serial(table, length):
        return None
    run = np.arange(table.n_rows) // length
    for column in np.flatnonzero(table.n_levels).tolist():
        if _share_hidden(dense_column(table, column), run) > HIDDEN_SHARE:
            return None
    return run


def _share_hidden(codes: np.ndarray, run: np.ndarray) -> float:
    """The share of the rows whose level has other rows, all of them in the same run."""
    _, firsts, level, sizes = np.unique(codes, True, True, True)
    n_elsewhere = np.bincount(level, run != run[firsts][level])
    return sizes[(sizes > 1) & (n_elsewhere == 0)].sum() / len(codes)
