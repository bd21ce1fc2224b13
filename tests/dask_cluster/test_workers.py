"""Workers may come and go: the model depends only on the partitions."""

import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.clusters import FRAME, NEW, lazy, new, y
from support.estimators import NAMES, leaves_of, outputs

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._forest.settings import ForestSettings
from skforest._model.state import ensemble_state
from skforest._stream.settings import StreamSettings
from skforest.dask import _forest, _shard, _worker
from skforest.dask._worker import Reply

OPTIONS = {
    NAMES[0]: {"n_estimators": 6, "replay_size": 500},
    NAMES[2]: {"n_estimators": 3, "subsample": 0.7, "growing": "layer_by_layer"},
}


@pytest.fixture(params=OPTIONS)
def fit(request, monkeypatch):
    monkeypatch.setattr(_forest, "CELLS_PER_ROUND", 3000)
    model = new(request.param, **OPTIONS[request.param])
    return lambda: outputs(model.fit(*lazy(FRAME, y)), NEW)


def test_a_lost_worker_costs_only_time(client, fit, monkeypatch):
    expected, lost = fit(), []
    progress, split = _forest.Progress, _shard.ClusterRows.split

    def lose(address):
        """The worker goes at once, with all that it holds."""
        lost.extend(w for w in client.cluster.workers.values() if w.address == address)
        client.sync(lost[0].close)

    def lose_growing_trees(*arguments):
        while True:
            for task in list(client.cluster.scheduler.tasks.values()):
                if task.prefix.name in ("after", "trees") and (holders := list(task.who_has or ())):
                    lose(holders[0].address)
                    return progress(*arguments)
            time.sleep(0.002)

    def split_and_lose(rows, *arguments):
        if len(rows._shard._log) > 18 and not lost:
            lose(next(address for _, address in _worker._HELD))
        split(rows, *arguments)

    monkeypatch.setattr(_forest, "Progress", lose_growing_trees)
    monkeypatch.setattr(_shard.ClusterRows, "split", split_and_lose)
    try:
        assert_array_equal(fit(), expected)
        assert lost[0].address not in client.nthreads()
        assert all(address == lost[0].address for _, address in _worker._HELD)
    finally:
        _worker._HELD.clear()
        client.cluster.scale(len(client.cluster.worker_spec) + len(lost))
        client.wait_for_workers(2)


def test_a_partition_that_two_workers_hold_counts_once(client, monkeypatch):
    model = new(NAMES[3], n_estimators=3)
    expected, load, n_loads = model.fit(*lazy(FRAME, y)).predict(NEW), _shard.ClusterShard._load, []

    def load_everywhere(shard, places):
        n_loads.append(1)
        load(shard, places)
        for worker in client.nthreads() if len(n_loads) == 1 else ():
            place, batch = next(iter(shard._batches.items()))
            arguments = batch.compute(), place, shard.loss, 1, shard._fit, shard._log
            client.submit(_worker.keep, *arguments, workers=[worker], pure=False).result()

    monkeypatch.setattr(_shard.ClusterShard, "_load", load_everywhere)
    assert_array_equal(model.fit(*lazy(FRAME, y)).predict(NEW), expected)


def test_stale_and_repeated_replies_are_dropped():
    good = Reply(7, [0, 1], None)
    replies = {"a": good, "b": Reply(6, [2], None), "c": Reply(7, [1, 3], None), "d": OSError()}
    assert _shard.sift(replies | {"e": None}, 7) == ([good], ["b", "c"])
    with pytest.raises(MemoryError):
        _shard.sift({"a": MemoryError()}, 7)


def contents(group):
    state = group.model and ensemble_state(group.model), group.growth, group.state
    return {path: pickle.dumps(leaf) for path, leaf in leaves_of(state)}


@pytest.mark.parametrize("replay_size", [None, 300])
def test_a_task_that_grows_trees_leaves_its_inputs_as_they_were(replay_size):
    X = np.random.default_rng(0).random((900, 3))
    rows = Rows(Table(X, np.zeros(3, np.int32)), X[:, :1] * X[:, 1:2], np.ones(900))
    settings = ForestSettings(2, n_jobs=1), StreamSettings(replay_size=replay_size)
    group = _forest.Group(_forest.Plan(*settings, Regression(1), rows.table.n_levels, 0))
    for turn in range(4):
        before, moved = contents(group), pickle.loads(pickle.dumps(group)).after(rows, turn)
        grown = group.after(rows, turn)
        assert contents(group) == before
        assert_array_equal(moved.model.raw(rows.table, 1), grown.model.raw(rows.table, 1))
        group = grown


def test_rows_beyond_the_workers_memory_are_refused(client, monkeypatch):
    monkeypatch.setattr(_worker, "spare_bytes", lambda: 1000)
    with pytest.raises(MemoryError, match="memory limits"):
        new(NAMES[3]).fit(*lazy(FRAME, y))
