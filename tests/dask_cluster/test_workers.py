"""Workers may come and go: the model depends only on the partitions."""

import os
import pickle
import signal

import numpy as np
import pytest
from dask.delayed import delayed
from numpy.testing import assert_array_equal
from support.clusters import FRAME, NEW, lazy, new, y
from support.estimators import NAMES, outputs

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._forest.settings import ForestSettings
from skforest._stream.settings import StreamSettings
from skforest.dask import _forest, _shard, _worker
from skforest.dask._worker import Reply

OPTIONS = {
    NAMES[0]: {"n_estimators": 12, "replay_size": 500},
    NAMES[2]: {"n_estimators": 6, "subsample": 0.7, "growing": "layer_by_layer"},
}


@pytest.fixture(params=OPTIONS)
def fit(request, monkeypatch):
    monkeypatch.setattr(_forest, "CELLS_PER_ROUND", 2000)
    model = new(request.param, **OPTIONS[request.param])
    return lambda: outputs(model.fit(*lazy(FRAME, y)), NEW)


def test_the_number_of_workers_changes_nothing(client, fit):
    on_two = fit()
    try:
        client.cluster.scale(1)
        client.sync(client.cluster._correct_state)
        assert len(client.nthreads()) == 1
        assert_array_equal(fit(), on_two)
    finally:
        client.cluster.scale(2)
        client.wait_for_workers(2)


def die_once(marker, value=None):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return value
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_costs_only_time(client, fit, monkeypatch, tmp_path):
    expected, marker = fit(), tmp_path / "killed"
    rounds, split = _forest._rounds, _shard.ClusterShard.split

    def rounds_of_which_one_kills(*arguments):
        *others, last = rounds(*arguments)
        return [*others, delayed(lambda rows: die_once(marker, rows))(last)]

    def split_and_kill(shard, stamp, *arguments):
        if stamp > 30 and not marker.exists():
            marker.touch()
            busy = client.run(lambda: bool(_worker._HELD) and os.getpid())
            os.kill(max(busy.values()), signal.SIGKILL)
        split(shard, stamp, *arguments)

    monkeypatch.setattr(_forest, "_rounds", rounds_of_which_one_kills)
    monkeypatch.setattr(_shard.ClusterShard, "split", split_and_kill)
    assert_array_equal(fit(), expected)
    assert marker.exists()
    client.wait_for_workers(2)
    assert not any(client.run(lambda: len(_worker._HELD)).values())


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


def test_trees_that_move_between_workers_go_on_the_same():
    X = np.random.default_rng(0).random((900, 3))
    rows = Rows(Table(X, np.zeros(3, np.int32)), X[:, :1] * X[:, 1:2], np.ones(900))
    settings = ForestSettings(3), StreamSettings(replay_size=500)
    staying, moving = (
        _forest.Group.new(_forest.Plan(*settings, Regression(1), rows.table.n_levels, 0))
        for _ in "ab"
    )
    for turn in range(3):
        staying.learn(rows, turn)
        moving = pickle.loads(pickle.dumps(moving)).learn(rows, turn)
    for stayed, moved in zip(staying.trees(), moving.trees(), strict=True):
        assert_array_equal(moved.array("value"), stayed.array("value"))


def test_rows_beyond_the_workers_memory_are_refused(client, monkeypatch):
    monkeypatch.setattr(_worker, "spare_bytes", lambda: 1000)
    with pytest.raises(MemoryError, match="memory limits"):
        new(NAMES[3]).fit(*lazy(FRAME, y))
