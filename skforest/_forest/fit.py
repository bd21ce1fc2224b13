"""A forest from all the rows at once, and its out-of-bag predictions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skforest._data.extent import Extent
from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._forest import pilot
from skforest._forest.grower import (
    ForestGrower,
    empty_trees,
    tree_groups,
    tree_seeds,
    usual_weight,
)
from skforest._forest.packing import working_copy
from skforest._forest.settings import ForestSettings
from skforest._kernels.common.tree import Tree
from skforest._kernels.forest.sample import bagged_rows
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress
from skforest._threads import thread_count


def fit_forest(
    batch: Rows,
    settings: ForestSettings,
    task: Task,
    seed: int,
    warm: Ensemble | None,
    on_tree: Callable[[Callable[[], Ensemble]], bool] | None = None,
) -> Ensemble:
    """The trees of `warm`, and new ones up to `n_estimators`.

    After each tree, `on_tree` gets a way to copy the forest so far. If it returns True, that tree
    is the last.
    """
    settings = pilot.resolve(settings, pilot.choose(batch, settings, task, seed))
    shape = settings.shape(batch, task)
    rules = replace(settings.rules(shape, len(batch)), is_last=True)
    copy = working_copy(batch, shape, seed, settings.n_jobs)
    smoothing = settings.smoothing * usual_weight(batch)
    seeds, trees = tree_seeds(seed, settings.n_estimators), list(warm.trees if warm else [])
    wanted = range(len(trees), len(seeds))
    with Progress(settings.verbose, len(wanted), "forest", "tree") as progress:
        for group in tree_groups(wanted, len(batch), settings.n_jobs):
            new = empty_trees(len(group), shape.n_values, smoothing)
            ForestGrower.of(new, seeds[group], settings, shape).learn(
                batch, rules, settings.n_jobs, copy
            )
            progress.advance(len(new), train_loss=new[-1].impurity)
            if _add_until_stopped(trees, new, on_tree):
                break
    model = Ensemble.mean_of(trees)
    if warm is None or warm.extent is not None:
        packed = copy.packed
        extent = Extent.between(packed.low, packed.high) if packed else Extent.bounding(batch.table)
        model.extent = extent if warm is None else extent.joined(warm.extent)
    return model


def _add_until_stopped(trees: list[Tree], new: list[Tree], on_tree: Any) -> bool:
    for tree in new:
        trees.append(tree)
        if on_tree and on_tree(lambda: Ensemble.mean_of([tree.copy() for tree in trees])):
            return True
    return False


def out_of_bag(
    model: Ensemble, batch: Rows, settings: ForestSettings, task: Task, seed: int
) -> np.ndarray:
    """Each row's mean prediction by the trees that did not learn it; NaN if there are none."""
    shape = settings.shape(batch, task)
    rules = pilot.resolve(settings, pilot.DEFAULT).rules(shape, len(batch))
    sums, shares = np.zeros((len(batch), model.n_outputs)), np.zeros((len(batch), 1))
    for index, tree_seed in enumerate(tree_seeds(seed, len(model.trees))):
        left_out = np.ones(len(batch), bool)
        left_out[bagged_rows(tree_seed, rules, batch.weight)[0]] = False
        table = batch.table.take(left_out)
        n_threads = thread_count(settings.n_jobs, 4 * table.n_rows)
        sums[left_out] += model.raw(table, n_threads, slice(index, index + 1))
        shares[left_out] += model.trees[index].weight
    return np.divide(sums, shares, np.full_like(sums, np.nan), where=shares > 0)
