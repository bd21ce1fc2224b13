"""The trees that Treelite has parsed, and their conversion. Treelite's "v4" page has the fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from skforest._extras import import_extra
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT, Tree, tree_from_arrays
from skforest._limits import MAX_DEPTH
from skforest._model.editing import level_set

LESS, ON_CATEGORIES = 2, 2  # Treelite's codes for the test `<`, and for that type of node


def refuse(reason: str) -> NoReturn:
    raise ValueError(f"This model cannot be imported: {reason}.")


@dataclass
class ForeignTree:
    """Its nodes are in our order, but its tests are still on the numbers that the source sees."""

    first_output: int
    left: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # x <= threshold goes left
    missing_left: np.ndarray
    listed: dict[int, list[int]]  # for each split on categories, those that go left
    value: np.ndarray  # of the leaves, (n_nodes, n_values)
    cover: np.ndarray  # what the source's own SHAP values weigh a node by
    gain: np.ndarray

    def as_tree(self, codes: Mapping[int, Mapping[float, int]]) -> Tree:
        """`codes` gives, for each column of levels, our code for each of the source's numbers."""
        threshold, words = self.threshold.copy(), [np.zeros(0, np.uint64)]
        flags, n_words = MISSING_LEFT * self.missing_left, 0
        for node in np.flatnonzero(np.isin(self.feature, list(codes)) & (self.left != 0)).tolist():
            code_of = codes[self.feature[node]]
            listed: Any = self.listed.get(node)
            if listed is None:  # the source splits the levels by their order
                listed = [number for number in code_of if number <= threshold[node]]
            words.append(level_set([code_of[number] for number in listed if number in code_of]))
            threshold[node], flags[node] = n_words, flags[node] | CATEGORICAL
            n_words += len(words[-1])
        arrays = {
            "left": self.left,
            "feature": self.feature,
            "threshold": threshold,
            "flags": flags,
            "value": self.value,
            "weight": self.cover,
            "gain": self.gain,
            "levels": np.concatenate(words),
        }
        return tree_from_arrays(arrays, self.first_output)


@dataclass
class Parsed:
    trees: list[ForeignTree]
    baseline: np.ndarray
    n_columns: int

    def listed(self) -> dict[int, list[int]]:
        """For each column that is split by categories, all that any split lists, in order."""
        found: dict[int, set[int]] = {}
        for tree in self.trees:
            for node, numbers in tree.listed.items():
                found.setdefault(int(tree.feature[node]), set()).update(numbers)
        return {column: sorted(numbers) for column, numbers in found.items()}

    def scale(self, factor: float) -> None:
        """Multiply the raw scores."""
        self.baseline = factor * self.baseline
        for tree in self.trees:
            tree.value = factor * tree.value


def parse(load: Callable[[ModuleType], Any], *, rounds_to_float32: bool) -> Parsed:
    """`load` is given Treelite, and returns its model. Some sources round a row before any test."""
    treelite = import_extra("treelite", "treelite")
    try:
        model = load(treelite)
    except (treelite.TreeliteError, NotImplementedError) as error:
        refuse(f"Treelite cannot read it ({str(error).splitlines()[0]})")
    header = model.get_header_accessor().get_field
    outputs = np.maximum(header("target_id"), header("class_id")).clip(0).tolist()
    trees = [
        _foreign_tree(model.get_tree_accessor(number).get_field, output, rounds_to_float32)
        for number, output in enumerate(outputs)
    ]
    return Parsed(trees, header("base_scores").astype(np.float64), model.num_feature)


def _foreign_tree(
    field: Callable[[str], np.ndarray], first_output: int, rounds_to_float32: bool
) -> ForeignTree:
    is_swapped = field("category_list_right_child") != 0  # since our sets always go left
    children = np.column_stack([field("cleft"), field("cright")])
    children[is_swapped] = children[is_swapped, ::-1]
    layers = _layers(children)
    order = np.concatenate(layers)
    is_split = children[order, 0] >= 0
    left = np.where(is_split, 2 * np.cumsum(is_split) - 1, 0)

    def of_splits(values: np.ndarray) -> np.ndarray:
        return np.where(is_split, values[order], 0) if len(values) else np.zeros(len(order))

    threshold = of_splits(field("threshold")).astype(np.float64)
    np.nextafter(threshold, -np.inf, out=threshold, where=of_splits(field("cmp")) == LESS)
    if rounds_to_float32:
        threshold = np.where(is_split, _before_rounding(threshold), 0)
    on_sets = np.flatnonzero(field("node_type")[order] == ON_CATEGORIES)
    starts, ends = (field(f"category_list_{end}")[order[on_sets]] for end in ("begin", "end"))
    numbers = field("category_list").astype(np.int32).tolist()
    listed = {n: numbers[a:b] for n, a, b in zip(on_sets.tolist(), starts, ends, strict=True)}

    cover = field("sum_hess") if len(field("sum_hess")) else field("data_count")
    cover = cover[order].astype(np.float64) if len(cover) else np.ones(len(order))
    value = _leaf_values(field, order, ~is_split)
    _fill_inner_nodes(left, value, cover, [len(layer) for layer in layers])
    missing_left = is_split & ((field("default_left") != 0) ^ is_swapped)[order]
    feature, gain = of_splits(field("split_index")), of_splits(field("gain"))
    gain = np.nan_to_num(gain).clip(0, np.finfo(np.float32).max)
    return ForeignTree(
        first_output, left, feature, threshold, missing_left, listed, value, cover, gain
    )


def _layers(children: np.ndarray) -> list[np.ndarray]:
    """The nodes at each depth, with siblings side by side."""
    layers = [np.zeros(1, np.intp)]
    while len(below := (found := children[layers[-1]].ravel())[found >= 0]):
        layers.append(below)
        if len(layers) > MAX_DEPTH + 1:
            refuse(f"a tree is deeper than the limit, {MAX_DEPTH:,}")
    return layers


def _before_rounding(thresholds: np.ndarray) -> np.ndarray:
    """For each, the greatest float64 x that has float32(x) <= threshold."""
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        middle = (below.astype(np.float64) + above) / 2
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def _leaf_values(
    field: Callable[[str], np.ndarray], order: np.ndarray, is_leaf: np.ndarray
) -> np.ndarray:
    leaves, vectors = order[is_leaf], field("leaf_vector")
    if len(vectors):
        starts, ends = (field(f"leaf_vector_{end}")[leaves].astype(int) for end in ("begin", "end"))
        found = vectors[starts[:, None] + np.arange(ends[0] - starts[0])]
    else:
        found = field("leaf_value")[leaves, None]
    if not np.isfinite(found).all():
        refuse("a leaf's value is NaN or infinite")
    value = np.zeros((len(order), found.shape[1]))
    value[is_leaf] = found
    return value


def _fill_inner_nodes(
    left: np.ndarray, value: np.ndarray, cover: np.ndarray, layer_sizes: list[int]
) -> None:
    """In place, give each split its children's total cover and mean value."""
    ends = np.cumsum(layer_sizes)
    for start, end in zip((ends - layer_sizes)[-2::-1], ends[-2::-1], strict=True):
        splits = start + np.flatnonzero(left[start:end])
        a, b = left[splits], left[splits] + 1
        total = cover[splits] = cover[a] + cover[b]
        share = np.divide(cover[a], total, np.full(len(a), 0.5), where=total > 0)[:, None]
        value[splits] = share * value[a] + (1 - share) * value[b]
