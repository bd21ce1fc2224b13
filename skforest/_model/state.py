"""An ensemble as arrays and builtins, and back. docs/format.md describes the format."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np

from skforest._data.extent import Extent
from skforest._kernels.common import codec
from skforest._kernels.common.tree import Tree
from skforest._limits import MAX_DEPTH, MAX_LEVELS
from skforest._links import LINKS
from skforest._model.ensemble import Ensemble
from skforest._saved import (
    checked,
    checked_array,
    checked_choice,
    checked_int,
    require,
    saved_array,
    shared_array,
)

# An array is saved in the first of these types that holds it exactly, or else in its own.
NARROWER: dict[str, tuple[type[np.generic], ...]] = {
    "back": (np.uint8, np.uint16),
    "feature": (np.uint8, np.uint16),
    "threshold": (np.float32,),
    "weight": (np.uint8, np.uint16, np.float32),
}
MAX_SIZE = 2**30  # of any count in a tree; it keeps products of counts within 64 bits


def ensemble_state(model: Ensemble) -> dict[str, Any]:
    """No update of the model may be under way. Predictions may, and do not have to wait."""
    return {
        "baseline": saved_array(model.baseline, np.float64),
        "link": model.link.name,
        "is_averaged": model.is_averaged,
        "stamp": int(model.stamp),
        "trees": trees_state(model.trees),
        "extent": model.extent and model.extent.state(),
    }


def load_ensemble(state: Any, n_columns: int) -> Ensemble:
    """The inverse of `ensemble_state`. A damaged state is a ValueError."""
    link = LINKS[checked_choice(state, "link", LINKS)]
    baseline = checked_array(state, "baseline", np.float64, (None,), finite=True)
    trees = load_trees(checked(state, "trees", dict), n_columns, len(baseline))
    extent = Extent.restore(checked(state, "extent", (dict, NoneType)), n_columns)
    is_averaged = checked(state, "is_averaged", bool)
    try:
        model = Ensemble(baseline, link, trees, is_averaged, extent)
    except ValueError as error:
        raise ValueError(f"The saved model is damaged. {error}") from None
    model.stamp = checked_int(state, "stamp")
    return model


def trees_state(trees: Sequence[Tree]) -> dict[str, Any]:
    arrays, sizes = codec.encode(list(trees))
    return {name: _narrowed(arrays.pop(name), NARROWER.get(name, ())) for name in list(arrays)} | {
        "sizes": saved_array(sizes, np.int64),
        "first_output": saved_array([tree.first_output for tree in trees], np.int64),
        "tree_weight": saved_array([tree.weight for tree in trees], np.float64),
        "smoothing": saved_array([tree.smoothing for tree in trees], np.float64),
        "impurity": saved_array([tree.impurity for tree in trees], np.float64),
    }


def load_trees(state: Any, n_columns: int, n_outputs: int) -> list[Tree]:
    """The inverse of `trees_state`, with every node under the number that it had."""
    sizes = checked_array(state, "sizes", np.int64, (None, 3), 0, MAX_SIZE - 1)
    each = (len(sizes),)
    first_outputs = checked_array(state, "first_output", np.int64, each, 0, n_outputs)
    n_values = sizes[:, 1]
    fits = (n_values > 0) & (first_outputs + n_values <= n_outputs)
    require(fits.all(), "a tree adds to outputs that the model lacks")
    weights = checked_array(state, "tree_weight", np.float64, each, finite=True)
    smoothing = checked_array(state, "smoothing", np.float64, each, 0, finite=True)
    impurities = checked_array(state, "impurity", np.float64, each)

    arrays = _node_arrays(state, sizes, n_columns)
    trees, fault = codec.decode(arrays, sizes, smoothing, MAX_LEVELS)
    require(fault is None, str(fault))
    assert trees is not None
    for tree, *scalars in zip(trees, first_outputs, weights, impurities, strict=True):
        tree.first_output, tree.weight, tree.impurity = scalars
        shallow = tree.n_leaves <= MAX_DEPTH or tree.depth <= MAX_DEPTH
        require(shallow, f"a tree is deeper than {MAX_DEPTH}")
    return trees


def _node_arrays(state: Any, sizes: np.ndarray, n_columns: int) -> dict[str, np.ndarray]:
    """The arrays that `codec.decode` reads, with their lengths and ranges checked."""

    def read(name: str, length: int | None, *bounds: float, finite: bool = False) -> np.ndarray:
        found, wide = checked(state, name, np.ndarray).dtype.type, codec.ARRAYS[name]
        saved = found if found in NARROWER.get(name, ()) else wide
        array = checked_array(state, name, saved, (length,), *bounds, finite=finite)
        return array.astype(wide, copy=False)

    n_splits, _, n_level_words = sizes.sum(axis=0).tolist()
    n_values = sum((2 * splits + 1) * values for splits, values, _ in sizes.tolist())
    return {
        "back": read("back", n_splits),
        "feature": read("feature", n_splits, 0, n_columns - 1),
        "threshold": read("threshold", n_splits, -np.inf),
        "flags": read("flags", n_splits, 0, 7),
        "gain": read("gain", n_splits, -np.inf),
        "weight": read("weight", None, 0, finite=True),
        "nonzero": read("nonzero", (n_values + 7) // 8),
        "sums": read("sums", None),
        "literals": read("literals", None),
        "levels": read("levels", n_level_words),
    }


def _narrowed(array: np.ndarray, narrower: Sequence[type[np.generic]]) -> np.ndarray:
    bits = f"u{array.itemsize}"  # compared as bits, so that -0.0 keeps its sign
    for dtype in narrower:
        with np.errstate(all="ignore"):
            narrow = saved_array(array, dtype)
        if np.array_equal(narrow.astype(array.dtype).view(bits), array.view(bits)):
            return narrow
    return shared_array(array)
