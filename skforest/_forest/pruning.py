"""Taking leaves back from where they gain least, so that a stream can spend them again."""

import numpy as np

from skforest._forest.cost_complexity import keeping_splits
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.passes import sum_upwards, worthwhile_splits
from skforest._kernels.forest.slots import Growth
from skforest._model.editing import parents, rebuilt

# Halvings in the search for the cost of a split. More come nearer to the number of leaves.
N_HALVINGS = 10


def pruned(tree: Tree, growth: Growth, n_leaves: int, age: float, into: Growth) -> Tree:
    """A tree of at most `n_leaves`, by cost-complexity pruning. `into` gets its growth state.

    Gains are worked out anew from all that the leaves have counted, and not forgotten by `age`.
    """
    arrays, (leaves, slots, clock, swept, total_weight) = tree.arrays(), growth.dump(tree.n_nodes)
    left, value, weight = arrays["left"], arrays["value"], arrays["weight"]
    parent_value, smoothing = value[parents(left)], tree.smoothing
    own_sums = value * weight[:, None] + smoothing * (value - parent_value)
    totals = np.column_stack([weight, leaves["impurity"], own_sums])
    totals *= np.exp2(np.clip(leaves["age"] - age, -60, 0))[:, None]
    sum_upwards(left, totals)

    splits, gain = np.flatnonzero(left), np.zeros(len(left))
    a, b = totals[left[splits]], totals[left[splits] + 1]
    means = [side[:, 2:] / np.maximum(side[:, :1], 1e-300) for side in (a, b)]
    size = a[:, 0] / np.maximum(a[:, 0] + b[:, 0], 1e-300) * b[:, 0]
    gain[splits] = size * np.square(means[0] - means[1]).sum(axis=1)
    is_split = _best_splits(left, gain, n_leaves - 1)

    ended = np.flatnonzero((left != 0) & ~is_split)
    new_weight, prior = totals[ended, 0], smoothing * (ended > 0)
    sums = totals[ended, 2:] + prior[:, None] * parent_value[ended]
    is_weighed = new_weight + prior > 0
    value[ended[is_weighed]] = sums[is_weighed] / (new_weight + prior)[is_weighed, None]
    total_weight -= weight[left == 0].sum()
    weight[ended], leaves["age"][ended] = new_weight, age
    leaves["impurity"][ended] = totals[ended, 1] + gain[ended] / tree.n_values

    numbers, (arrays, kept) = np.full(len(left), -1), keeping_splits(arrays, is_split)
    numbers[kept] = np.arange(len(kept))
    slots, leaves = slots[numbers[slots["leaf"]] >= 0], leaves[kept]
    slots["leaf"], leaves["slot"] = numbers[slots["leaf"]], 0
    leaves["slot"][slots["leaf"]] = np.arange(1, len(slots) + 1)
    into.load(
        leaves, slots, clock, swept, total_weight + arrays["weight"][arrays["left"] == 0].sum()
    )
    return rebuilt(tree, **arrays)


def _best_splits(left: np.ndarray, gain: np.ndarray, most: int) -> np.ndarray:
    """A mask of the splits that remain at about the least cost that leaves no more than `most`."""
    worth, is_kept = np.empty(len(left)), np.empty(len(left), np.uint8)
    costs = np.sort(gain[left != 0])
    low, high = 0, len(costs) - 1
    for _ in range(N_HALVINGS):
        middle = (low + high) // 2
        if worthwhile_splits(left, gain, costs[middle], worth, is_kept) <= most:
            high = middle
        else:
            low = middle + 1
    worthwhile_splits(left, gain, costs[high], worth, is_kept)
    return is_kept.astype(bool)
