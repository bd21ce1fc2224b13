"""A forest on a cluster: groups of trees each stream all the rows, in rounds.

A round is one random slice of every partition, so it is a random sample of the whole, however the
rows are sorted. Each group starts at another round, and so stores other rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed, delayed
from distributed import Client, as_completed

from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._forest.fit import averaged
from skforest._forest.learner import ForestLearner
from skforest._forest.settings import ForestSettings
from skforest._kernels.common.tree import Tree
from skforest._model.ensemble import Ensemble
from skforest._progress import Progress
from skforest._stream.settings import StreamSettings
from skforest._stream.stream import Stream

# It is fixed, so that workers do not change the model. Smaller groups move the rows more often.
TREES_PER_GROUP = 5
# The cells of a round, which one task holds. Columns past so many are taken to be sparse.
CELLS_PER_ROUND = 2**23
DENSE_COLUMNS = 1024
# A node's bytes in memory, beside its values.
NODE_BYTES = 60


@dataclass(frozen=True)
class Plan:
    """What makes one group's stream."""

    settings: ForestSettings
    stream_settings: StreamSettings
    task: Task
    n_levels: np.ndarray
    seed: int


@dataclass
class Group:
    """Some trees in mid-stream. A task hands them on in place, since a copy would be large."""

    plan: Plan
    stream: Stream
    n_rounds: int = 0

    @classmethod
    def new(cls, plan: Plan) -> Self:
        learner = ForestLearner(plan.settings, plan.task, plan.seed)
        return cls(plan, Stream.begin(learner, plan.stream_settings, plan.seed))

    def learn(self, rows: Rows, turn: int) -> Self:
        if turn != self.n_rounds:
            raise RuntimeError(f"Round {turn} reached trees that have learnt {self.n_rounds}.")
        self.n_rounds += 1
        order = np.random.default_rng([self.plan.seed, turn]).permutation(len(rows))
        self.stream.update(rows.take(order))
        return self

    def trees(self) -> list[Tree]:
        return self.stream.learner.model.trees

    def __sizeof__(self) -> int:
        return sum(tree.n_nodes * (NODE_BYTES + 8 * tree.n_values) for tree in self.trees())

    def __reduce__(self) -> tuple[Any, ...]:
        learner = self.stream.learner
        states = learner.model, learner.state(), self.stream.state()
        return _restored, (self.plan, self.n_rounds, *states)


def _restored(plan: Plan, n_rounds: int, model: Ensemble, growth: Any, state: Any) -> Group:
    blank = ForestLearner(plan.settings, plan.task, plan.seed)
    learner = blank.restored(growth, model, plan.n_levels)
    stream = Stream.restore(state, learner, plan.stream_settings, plan.n_levels)
    return Group(plan, stream, n_rounds)


def fit_forest(client: Client, batches: list[Delayed], n_rows: int, plan: Plan) -> Ensemble:
    """`plan` is for the whole forest."""
    n_cells = n_rows * min(len(plan.n_levels), DENSE_COLUMNS)
    rounds = _rounds(batches, math.ceil(n_cells / CELLS_PER_ROUND), plan.seed)
    n_trees = plan.settings.n_estimators
    firsts = range(0, n_trees, TREES_PER_GROUP)
    seeds = np.random.SeedSequence(plan.seed).generate_state(len(firsts)).tolist()
    grown = []
    for number, (first, seed) in enumerate(zip(firsts, seeds, strict=True)):
        settings = replace(plan.settings, n_estimators=min(TREES_PER_GROUP, n_trees - first))
        own_plan = delayed(replace(plan, settings=settings, seed=seed), traverse=False)
        group = delayed(Group.new)(own_plan)
        for turn in range(len(rounds)):
            group = delayed(Group.learn)(group, rounds[(number + turn) % len(rounds)], turn)
        grown.append(delayed(Group.trees)(group))

    futures = client.compute(grown)
    with Progress(plan.settings.verbose, n_trees, "forest", "tree") as progress:
        arrived = {}
        for future, trees in as_completed(futures, with_results=True):
            arrived[future.key] = trees
            progress.advance(len(trees), train_loss=trees[-1].impurity)
    return averaged([tree for future in futures for tree in arrived[future.key]])


def _rounds(batches: list[Delayed], n_rounds: int, seed: int) -> list[Delayed]:
    cut = delayed(_slices, nout=n_rounds)
    slices = [cut(batch, n_rounds, [seed, index]) for index, batch in enumerate(batches)]
    return [delayed(Rows.concatenate)(list(parts)) for parts in zip(*slices, strict=True)]


def _slices(batch: Rows, n_slices: int, seed: Sequence[int]) -> list[Rows]:
    order = np.random.default_rng(seed).permutation(len(batch))
    return [batch.take(np.sort(order[first::n_slices])) for first in range(n_slices)]
