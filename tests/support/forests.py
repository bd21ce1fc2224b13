"""Rows, rules and slots for the forest's kernels, and the NumPy twins of those kernels."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skforest._data.classification import Classes
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._forest.packing import working_copy
from skforest._forest.settings import ForestSettings
from skforest._kernels.common.tree import CATEGORICAL, MISSING_LEFT
from skforest._kernels.forest.slots import slot_dtype

FORMS = ["float32", "float64", "sparse"]
N_LEVELS = np.array([0, 0, 0, 5, 150], np.int32)


def mixed_batch(n_rows, n_classes, form="float64", weighted=False, seed=0):
    """Numbers with ties, zeros and gaps, and two columns of levels. A regressor has 2 outputs."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)).round(1) * (rng.random((n_rows, 5)) < 0.8)
    X[:, 3:] = rng.integers(0, N_LEVELS[3:], (n_rows, 2))
    signal = X[:, :2] + X[:, 3:4] % 2 + rng.normal(0, 0.3, (n_rows, 2))
    X[:, 1::2] = np.where(rng.random((n_rows, 2)) < 0.1, np.nan, X[:, 1::2])
    y = np.floor(signal[:, :1]) % n_classes if n_classes else signal
    if form == "sparse":
        table = Table.from_csr(sparse.csr_array(X), N_LEVELS)
    else:
        table = Table(X.astype(form), N_LEVELS)
    return Rows(table, y, rng.uniform(0.2, 3, n_rows) if weighted else np.ones(n_rows))


def cells(table):
    return (table.to_csr().toarray() if table.is_sparse else table.values).astype(float)


def task_for(batch, n_classes):
    return Classes(np.arange(n_classes)) if n_classes else Regression(batch.y.shape[1])


def shape_for(batch, n_classes, settings):
    """With outputs as they are, not scaled."""
    return replace(settings.shape(batch, task_for(batch, n_classes)), scales=None)


def packed(batch, n_classes, seed=0):
    return working_copy(batch, shape_for(batch, n_classes, ForestSettings(1)), seed, 1)


def rules_for(batch, n_classes, **settings):
    settings = ForestSettings(1, **settings)
    return settings.rules(shape_for(batch, n_classes, settings), len(batch))


def empty_slot(rules):
    return np.zeros(1, slot_dtype(rules.n_values, rules.n_candidates))


def sides(slot, X):
    """(row, lane): whether the row goes left of the candidate."""
    x, threshold, flags = X[:, slot["feature"][0]], slot["threshold"][0], slot["flags"][0]
    place = np.nan_to_num(x - threshold, posinf=0, neginf=0).astype(np.int64)
    is_member = (place >= 0) & (place < 64) & (slot["bits"][0] >> (place % 64).astype("u8") & 1 > 0)
    left = np.where(flags & CATEGORICAL, is_member, x <= threshold)
    return np.where(np.isnan(x), flags & MISSING_LEFT > 0, left)


def targets(batch, n_classes):
    return np.eye(n_classes)[batch.y[:, 0].astype(int)] if n_classes else batch.y


def statistics(batch, n_classes):
    """(row, statistic): its count, its weight, and its weighted targets."""
    weight = batch.weight[:, None]
    return np.hstack([np.ones_like(weight), weight, weight * targets(batch, n_classes)])


def impurity(y, weight, entropy=False):
    """Times the weight, and summed over the outputs."""
    if not weight.sum():
        return 0.0
    mean = np.average(y, 0, weight)
    if entropy:
        return -weight.sum() * (mean[mean > 0] * np.log2(mean[mean > 0])).sum()
    return weight @ np.square(y - mean).sum(axis=1)


def gain(y, weight, left, entropy=False):
    parts = (impurity(y[side], weight[side], entropy) for side in (left, ~left))
    return impurity(y, weight, entropy) - sum(parts)


def rows_by_node(tree, X):
    """(node, row): whether the row passes through the node."""
    nodes = tree.arrays()
    reaches = np.zeros((tree.n_nodes, len(X)), bool)
    reaches[0] = True
    for node in np.flatnonzero(nodes["left"]):
        x, flags, child = X[:, nodes["feature"][node]], nodes["flags"][node], nodes["left"][node]
        if flags & CATEGORICAL:
            left = np.isin(x, tree.level_set(node))
        else:
            left = x <= nodes["threshold"][node]
        left[np.isnan(x)] = flags & MISSING_LEFT
        reaches[child], reaches[child + 1] = reaches[node] & left, reaches[node] & ~left
    return reaches


def parents(tree):
    left = tree.array("left")
    parent = np.zeros(len(left), int)
    parent[left[left > 0]] = parent[left[left > 0] + 1] = np.flatnonzero(left)
    return parent
