"""An ensemble as arrays and builtins, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skforest._kernels.predict import LINKS
from skforest._kernels.tree import FIELDS, Tree, tree_from_arrays
from skforest._model.ensemble import Ensemble
from skforest._saved import checked, checked_array, checked_choice, checked_int, require

SCALARS = ("first_output", "weight", "smoothing", "impurity")


def ensemble_state(model: Ensemble) -> dict[str, Any]:
    with model.lock:
        return {
            "baseline": model.baseline.astype("<f8"),
            "link": model.link,
            "stamp": int(model.stamp),
            "trees": trees_state(model.trees),
        }


def load_ensemble(state: Any, n_columns: int) -> Ensemble:
    """The inverse of `ensemble_state`. A damaged state is a ValueError."""
    baseline = checked_array(state, "baseline", np.float64, (None,), finite=True)
    trees = load_trees(checked(state, "trees", dict), n_columns, len(baseline))
    model = Ensemble(baseline, checked_choice(state, "link", LINKS), trees)
    model.stamp = checked_int(state, "stamp")
    return model


def trees_state(trees: Sequence[Tree]) -> dict[str, Any]:
    return {"trees": [t.arrays() | {"scalars": [getattr(t, s) for s in SCALARS]} for t in trees]}


def load_trees(state: Any, n_columns: int, n_outputs: int) -> list[Tree]:
    """The inverse of `trees_state`, with every node under the number that it had."""
    trees = []
    for saved in checked(state, "trees", list):
        tree = tree_from_arrays({name: saved[name] for name in FIELDS}, *saved["scalars"])
        require(tree.array("feature").max() < n_columns, "a split is on no column")
        require(tree.first_output + tree.n_values <= n_outputs, "a tree adds to no output")
        trees.append(tree)
    return trees
