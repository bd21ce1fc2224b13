"""A worker's part in boosting: it keeps some partitions as shards, and answers for them all."""

import asyncio
import logging
import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from distributed import Worker, get_worker

from skforest._boosting.local import LocalShard
from skforest._data.rows import Rows
from skforest._kernels.boosting.gradients import aligned_empty
from skforest._losses.base import Loss
from skforest.dask._batches import HoldOut

Call = tuple[str, tuple[Any, ...]]  # a method of the shard or of its `tree_rows`, and its arguments


@dataclass(frozen=True)
class Place:
    """Of a partition among those of a fit."""

    index: int
    first_row: int
    n_rows: int
    is_held_out: bool


class PartitionShard(LocalShard):
    def make_own_folds(self, rule: HoldOut, share: float, enough: float, seed: int) -> None:
        """Its part of the cluster's folds. `enough` is a share of the rows here."""
        if rule.column:
            self._folds = [rule.fold(self._given, share)]
        else:
            self.make_folds(share, math.ceil(enough * len(self._given)), "auto", seed)


@dataclass
class Held:
    shard: PartitionShard
    stamp: int = 0  # the number of changes applied
    result: Any = None  # of the last

    def catch_up(self, first: int, changes: Sequence[Call]) -> None:
        """Apply those of the changes, numbered from `first`, that are next."""
        if first <= self.stamp:
            for method, arguments in changes[self.stamp - first :]:
                self.result = attrgetter(method)(self.shard)(*arguments)
                self.stamp += 1


@dataclass(frozen=True)
class Reply:
    stamp: int
    partitions: list[int]
    answers: Any  # one for each partition, or for histograms the nonzero bins of their sum


# By fit and worker, since workers may share a process; and then by partition.
_HELD: dict[tuple[str, str], dict[int, Held]] = {}


def open_shard(batch: Rows, place: Place, loss: Loss, n_jobs: int | None) -> PartitionShard:
    if place.is_held_out:
        return PartitionShard(batch.take(slice(0)), loss, n_jobs, place.first_row, validation=batch)
    return PartitionShard(batch, loss, n_jobs, place.first_row)


def keep(
    batch: Rows, place: Place, loss: Loss, n_jobs: int | None, fit: str, log: list[bytes]
) -> None:
    """Keep a partition on this worker, binned, in the state that the log of changes leads to."""
    worker = get_worker()
    held = Held(open_shard(batch, place, loss, n_jobs or worker.state.nthreads))
    for number, change in enumerate(log):
        held.catch_up(number, [pickle.loads(change)])
    held.shard.drop_values()
    _HELD.setdefault((fit, worker.address), {})[place.index] = held


def spare_bytes(dask_worker: Worker) -> float:
    """At most what the worker can keep before Dask pauses it."""
    manager = dask_worker.memory_manager
    return (manager.memory_limit or math.inf) * (manager.memory_pause_fraction or 1)


def release(fit: str, dask_worker: Worker) -> None:
    _HELD.pop((fit, dask_worker.address), None)


async def skforest_reply(
    fit: str, first: int, changes: list[bytes], question: Call | None, dask_worker: Worker
) -> Reply | None:
    """Apply the changes and answer; with no question, give the last change's results."""
    held = dict(_HELD.get((fit, dask_worker.address), {}))
    # On a thread, so that the worker can still send its heartbeats.
    return await asyncio.to_thread(_reply, held, first, changes, question) if held else None


def _reply(held: dict[int, Held], first: int, changes: list[bytes], question: Call | None) -> Reply:
    calls = [pickle.loads(change) for change in changes]
    for part in held.values():
        part.catch_up(first, calls)
    stamp = max(part.stamp for part in held.values())
    held = {index: part for index, part in held.items() if part.stamp == stamp}
    answers: Any = [part.result for part in held.values()]
    if question is not None and stamp == first + len(changes):
        (method, arguments), shards = question, [part.shard for part in held.values()]
        if method == "histograms":
            answers = _nonzero_sums(shards, *arguments)
        else:
            answers = [attrgetter(method)(shard)(*arguments) for shard in shards]
    return Reply(stamp, list(held), answers)


def _nonzero_sums(
    shards: list[PartitionShard], nodes: np.ndarray, shape: tuple[int, int], lane: int
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the bins that hold rows, whose count is in `lane`, and those bins' sums."""
    slots = np.arange(len(nodes), dtype=np.int32)
    total, part = aligned_empty((2, len(nodes), *shape))
    shards[0].tree_rows.histograms(nodes, total, slots)
    for shard in shards[1:]:
        shard.tree_rows.histograms(nodes, part, slots)
        total += part
    used = total[..., lane] != 0
    return np.packbits(used), total.reshape(-1, shape[1]).compress(used.ravel(), axis=0)


# A worker would log a line for each layer of each tree.
logging.getLogger("distributed.worker").addFilter(
    lambda record: record.args != (skforest_reply.__name__,)
)
