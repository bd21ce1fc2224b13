"""skforest.dask on worker processes on loopback, one for each thread of the plan."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client

import skforest.dask
from benchmarks import generated, models
from benchmarks.plan import Plan, timed
from benchmarks.report import OURS, Row, speed_up
from benchmarks.tasks import Task

LOOPBACK = "127.0.0.1"
N_PARTITIONS = 8


def _on_cluster(plain: Any) -> Any:
    return getattr(skforest.dask, type(plain).__name__)(**plain.get_params() | {"n_jobs": None})


def _scattered(client: Client, task: Task) -> Iterator[da.Array]:
    """X and y in the workers' memory, an equal share each."""
    workers = list(client.nthreads()) * N_PARTITIONS
    for array in (task.X, task.y):
        chunks = []
        for worker, part in zip(workers, np.array_split(array, N_PARTITIONS), strict=False):
            future = client.scatter(part, workers=worker, hash=False)
            chunks.append(da.from_delayed(future, part.shape, part.dtype))
        yield da.concatenate(chunks)


def _boosters(task: Task, plan: Plan) -> dict[str, Any]:
    plain = models.equal_boosters(task, replace(plan, threads=1), 50)
    lightgbm = import_module("lightgbm.dask").DaskLGBMClassifier
    boosters = {
        OURS: _on_cluster(plain[OURS]),
        "lightgbm.dask": lightgbm(**plain["LightGBM"].get_params(), tree_learner="data"),
    }
    if find_spec("xgboost"):
        tracker = import_module("xgboost.collective").Config(tracker_host_ip=LOOPBACK)
        xgboost = import_module("xgboost.dask").DaskXGBClassifier
        boosters["xgboost.dask"] = xgboost(**plain["XGBoost"].get_params(), coll_cfg=tracker)
    return boosters


def _import(modules: list[str]) -> None:
    for module in modules:
        import_module(module)


def on_workers(plan: Plan) -> Iterator[Row]:
    options = {"host": LOOPBACK, "dashboard_address": None, "silence_logs": logging.ERROR}
    with Client(n_workers=plan.threads, threads_per_worker=1, memory_limit=0, **options) as client:
        task = generated.dense(plan.rows(1_500_000))
        (X, y), boosters = _scattered(client, task), _boosters(task, plan)
        client.run(_import, [type(model).__module__ for model in boosters.values()])
        times = {name: timed(model.fit, X, y)[1] for name, model in boosters.items()}
        yield Row("Seconds to boost", task.label, speed_up(times) | times)

        train, test = (task := task[:25_000]).split()
        orders = {"Shuffled": train, "Sorted by the target": train[train.y.argsort(kind="stable")]}
        for family in models.FAMILIES:
            plain, cells = models.ours(family, task, plan, n_estimators=20), {}
            for order, rows in orders.items():
                spread = _on_cluster(plain).fit(*_scattered(client, rows))
                cells[order] = test.loss(spread) / test.loss(train.fit(plain))
            yield Row(f"Loss on {task.label}", family, cells)
