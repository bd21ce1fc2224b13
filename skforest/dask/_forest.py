"""A forest on a cluster: groups of trees each stream all the rows, in rounds.

A round is one random slice of every partition, so it is a random sample of the whole, however the
rows are sorted. Each group starts at another round, and so stores other rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from distributed import Client

from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._forest.learner import ForestLearner
from skforest._forest.settings import ForestSettings
from skforest._kernels.common.tree import Tree
from skforest._learner import NODE_BYTES
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress
from skforest._stream.settings import StreamSettings
from skforest._stream.stream import Stream
from skforest.dask._batches import Batches

# It is fixed, so that workers do not change the model. Smaller groups move the rows more often.
TREES_PER_GROUP = 5
# The cells of a round, which one task holds.
CELLS_PER_ROUND = 2**23


@dataclass(frozen=True)
class Plan:
    """What makes one group's stream."""

    settings: ForestSettings
    stream_settings: StreamSettings
    task: Task
    n_levels: np.ndarray
    seed: int


@dataclass(frozen=True)
class Group:
    """Some trees in mid-stream, in their saved form.

    A task makes the next from it and changes nothing, as Dask may run the task again.
    """

    plan: Plan
    model: Ensemble | None = None
    growth: Any = None
    state: Any = None

    def after(self, rows: Rows, turn: int) -> "Group":
        plan = self.plan
        learner = ForestLearner(plan.settings, plan.task, plan.seed)
        if self.model is None:
            stream = Stream.begin(learner, plan.stream_settings, plan.seed)
            stream.check(rows)
        else:
            learner = learner.restored(self.growth, self.model.copy(), plan.n_levels)
            stream = Stream.restore(self.state, learner, plan.stream_settings, plan.n_levels)
        stream.update(rows.take(np.random.default_rng([plan.seed, turn]).permutation(len(rows))))
        return Group(plan, stream.model, stream.learner.state(), stream.state())

    def trees(self) -> list[Tree]:
        return self.model.trees if self.model else []

    def __sizeof__(self) -> int:
        in_trees = sum(tree.n_nodes * (NODE_BYTES + 8 * tree.n_values) for tree in self.trees())
        return in_trees + sizeof(self.growth) + sizeof(self.state)


def fit_forest(
    client: Client,
    batches: Batches,
    plan: Plan,
    on_tree: Callable[[Callable[[], Ensemble]], bool] | None = None,
) -> Ensemble:
    """`plan` is for the whole forest. `on_tree` is as on one machine."""
    rounds = _rounds(batches.parts, math.ceil(batches.n_cells / CELLS_PER_ROUND), plan.seed)
    n_trees = plan.settings.n_estimators
    firsts = range(0, n_trees, TREES_PER_GROUP)
    seeds = np.random.SeedSequence(plan.seed).generate_state(len(firsts)).tolist()
    grown = []
    for number, (first, seed) in enumerate(zip(firsts, seeds, strict=True)):
        settings = replace(plan.settings, n_estimators=min(TREES_PER_GROUP, n_trees - first))
        group = delayed(Group(replace(plan, settings=settings, seed=seed)), traverse=False)
        for turn in range(len(rounds)):
            group = delayed(Group.after)(group, rounds[(number + turn) % len(rounds)], turn)
        grown.append(delayed(Group.trees)(group))

    futures, trees = client.compute(grown), []
    with Progress(plan.settings.verbose, n_trees, "forest", "tree") as progress:
        for tree in (tree for future in futures for tree in future.result()):
            trees.append(tree)
            progress.advance(1, train_loss=tree.impurity)
            if on_tree and on_tree(lambda: Ensemble.mean_of([tree.copy() for tree in trees])):
                break
    client.cancel(futures)
    return Ensemble.mean_of(trees)


def _rounds(batches: list[Delayed], n_rounds: int, seed: int) -> list[Delayed]:
    cut = delayed(_slices, nout=n_rounds)
    slices = [cut(batch, n_rounds, [seed, index]) for index, batch in enumerate(batches)]
    return [delayed(Rows.concatenate)(list(parts)) for parts in zip(*slices, strict=True)]


def _slices(batch: Rows, n_slices: int, seed: Sequence[int]) -> list[Rows]:
    order = np.random.default_rng(seed).permutation(len(batch))
    return [batch.take(np.sort(order[first::n_slices])) for first in range(n_slices)]
