"""A forest from all the rows at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skforest import _holdout
from skforest._data import repeats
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
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress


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
            grower = ForestGrower.of(new, seeds[group], settings, shape)
            grower.learn(batch, rules, settings.n_jobs, copy)
            progress.advance(len(new), train_loss=grower.trees[-1].impurity)
            if _add_until_stopped(trees, grower.trees, on_tree):
                break
    model = Ensemble.mean_of(trees)
    if warm is None or warm.extent is not None:
        packed = copy.packed
        extent = Extent.between(packed.low, packed.high) if packed else Extent.bounding(batch.table)
        model.extent = extent if warm is None else extent.joined(warm.extent)
    return model


def without_copies(batch: Rows, settings: ForestSettings) -> Rows:
    """With one heavier row for each set of copies, where these would vouch for a level.

    A split on levels is scored with each row left out, which its copies would undo. Settings that
    draw, number or count single rows get them all.
    """
    draws = settings.bootstraps(len(batch)) or settings.max_samples is not None
    if draws or settings.min_samples_leaf != 1 or not _holdout.is_free(batch, settings.cv):
        return batch
    first = repeats.copies_in_levels(batch)
    return batch if first is None else repeats.merged(batch, first)


def _add_until_stopped(trees: list[Tree], new: list[Tree], on_tree: Any) -> bool:
    for tree in new:
        trees.append(tree)
        if on_tree and on_tree(lambda: Ensemble.mean_of([tree.copy() for tree in trees])):
            return True
    return False
