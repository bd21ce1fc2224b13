"""The saved form of a forest's growth state: each tree's leaves, slots and clocks."""

from itertools import starmap
from typing import Any

import numpy as np

from skforest._forest.grower import ForestGrower
from skforest._forest.settings import Shape
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree
from skforest._kernels.forest.slots import LEAF, Growth, slot_dtype
from skforest._kernels.forest.types import OPEN, SAW_MISSING
from skforest._saved import checked_array, require, saved_array, shared_array

ALL_FLAGS = MISSING_LEFT | CATEGORICAL | OPEN | SAW_MISSING
LATEST = 2**62  # so that a clock cannot overflow


def growth_state(grower: ForestGrower) -> dict[str, Any]:
    """The trees' arrays end to end."""
    pairs = zip(grower.trees, grower.growths, strict=True)
    impurity, age, slots, clocks, sweeps, weights = zip(*starmap(_dump, pairs), strict=True)
    fields = {name: [part[name] for part in slots] for name in slots[0].dtype.names}
    return {
        "impurity": shared_array(np.concatenate(impurity)),
        "age": shared_array(np.concatenate(age)),
        "n_slots": saved_array([len(part) for part in slots], np.int64),
        "slots": {name: shared_array(np.concatenate(parts)) for name, parts in fields.items()},
        "clock": saved_array(clocks, np.int64),
        "swept": saved_array(sweeps, np.int64),
        "weight": saved_array(weights, np.float64),
    }


def _dump(tree: Tree, growth: Growth) -> tuple[Any, ...]:
    """Only the leaves' part of the records, so that saving holds little beside the trees."""
    nodes, *others = growth.dump(tree.n_nodes)
    is_leaf = tree.array("left") == 0
    return nodes["impurity"][is_leaf], nodes["age"][is_leaf], *others


def load_growth(state: Any, grower: ForestGrower, shape: Shape, n_levels: np.ndarray) -> None:
    by_tree, n_leaves = (len(grower.trees),), [tree.n_leaves for tree in grower.trees]
    impurity, age = (
        np.split(checked_array(state, name, float, (sum(n_leaves),), 0), np.cumsum(n_leaves))
        for name in ("impurity", "age")
    )
    n_slots = checked_array(state, "n_slots", np.int64, by_tree, 0, max(n_leaves))
    slots = np.split(_slots(state["slots"], int(n_slots.sum()), shape, n_levels), n_slots.cumsum())
    clock = checked_array(state, "clock", np.int64, by_tree, 0, LATEST)
    swept = checked_array(state, "swept", np.int64, by_tree, 0, LATEST)
    weight = checked_array(state, "weight", float, by_tree, finite=True)
    for i, (tree, growth) in enumerate(zip(grower.trees, grower.growths, strict=True)):
        is_leaf, owners = tree.array("left") == 0, slots[i]["leaf"]
        are_leaves = np.isin(owners, np.flatnonzero(is_leaf)).all()
        require(are_leaves and len(np.unique(owners)) == len(owners), "a slot has no leaf")
        leaves = np.zeros(tree.n_nodes, LEAF)
        leaves["impurity"][is_leaf], leaves["age"][is_leaf] = impurity[i], age[i]
        leaves["slot"][owners] = np.arange(1, len(owners) + 1)
        growth.load(leaves, slots[i], clock[i], swept[i], weight[i])


def _slots(state: Any, n_slots: int, shape: Shape, n_levels: np.ndarray) -> np.ndarray:
    dtype = slot_dtype(shape.n_values, shape.n_candidates)
    bounds = {"opened": (0, LATEST), "feature": (0, shape.n_columns - 1), "flags": (0, ALL_FLAGS)}
    fields = {}
    for name in dtype.names or ():
        kind, (low, high) = dtype[name], bounds.get(name, (None, None))
        finite = name in ("total", "left")
        size = (n_slots, *kind.shape)
        fields[name] = checked_array(state, name, kind.base, size, low, high, finite=finite)
    levels, first = n_levels[fields["feature"]], fields["threshold"]
    is_level, is_set = (first >= 0) & (first < levels), fields["flags"] & CATEGORICAL != 0
    require((is_level | np.isnan(first) | (levels == 0)).all(), "a candidate has an unknown level")
    require(is_level[is_set].all() and not (first[is_set] % 64).any(), "a set of levels is amiss")
    slots = np.zeros(n_slots, dtype)
    for name, field in fields.items():
        slots[name] = field
    return slots
