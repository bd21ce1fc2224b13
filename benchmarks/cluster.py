"""skforest.dask on worker processes on loopback, one for each thread of the plan."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import skforest.dask
from benchmarks import generated, models
from benchmarks.plan import Plan
from benchmarks.report import Table, with_ratio, with_speed_up
from benchmarks.resources import peak_megabytes
from benchmarks.speed import ROUNDS
from benchmarks.streams import TREES
from benchmarks.tasks import Task
from benchmarks.timing import timed

LOOPBACK = "127.0.0.1"
N_PARTITIONS = 8
# The table that does not fit: its files, its columns of noise, and each worker's memory limit.
N_FILES = 80
N_NOISE_COLUMNS = 72
WORKER_BYTES = 1_700_000_000


@contextmanager
def _cluster(plan: Plan, memory_limit: int = 0) -> Iterator[Client]:
    options = {"host": LOOPBACK, "dashboard_address": None, "silence_logs": logging.ERROR}
    with Client(
        n_workers=plan.threads, threads_per_worker=1, memory_limit=memory_limit, **options
    ) as client:
        client.run(lambda: import_module("skforest.dask") and None)
        yield client


def _on_cluster(plain: Any) -> Any:
    return getattr(skforest.dask, type(plain).__name__)(**plain.get_params() | {"n_jobs": None})


def _lazy(task: Task) -> tuple[Any, Any]:
    rows = task.X.assign(target=task.y).reset_index(drop=True)
    lazy = dd.from_pandas(rows, N_PARTITIONS).persist()
    return lazy.drop(columns="target"), lazy["target"]


def accuracy(plan: Plan) -> list[Table]:
    table = Table("Held-out loss, over that of `fit` on one machine.")
    with _cluster(plan):
        for family, n_trees in TREES.items():
            for task in plan.samples(plan.longest(3)):
                train, test = Task(task.name, _named(task.X), task.y, task.n_classes).split()
                plain = models.ours(family, task, plan.threads, n_estimators=plan.trees(n_trees))
                alone, ratios = test.loss(train.fit(plain)), {}
                by_target = train[np.argsort(train.y, kind="stable")]
                for order, rows in [("Shuffled", train), ("Sorted by the target", by_target)]:
                    ratios[order] = test.loss(_on_cluster(plain).fit(*_lazy(rows))) / alone
                table.add(f"{family}: {task.label}", ratios)
    return [table]


def _named(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X).rename(columns=str)


def speed(plan: Plan) -> list[Table]:
    n_rows = 4 * plan.sizes.boosting_rows
    whole = generated.dense(n_rows + n_rows // 40)
    train, test, times, losses = whole[:n_rows], whole[n_rows:], {}, {}
    with _cluster(plan) as client:
        size = n_rows // N_PARTITIONS
        X, y = (_scattered(client, array, size) for array in (train.X, train.y))
        for name, model in _boosters(train, plan).items():
            times[name] = timed(model.fit, X, y)[1]
            outputs = model.predict_proba(da.from_array(test.X)).compute()
            losses[name] = 2 * np.mean(np.square(outputs[:, 1] - test.y))
    seconds, loss = Table("Seconds to fit."), Table("Held-out loss of those models.")
    seconds.add(train.label, with_speed_up(times))
    loss.add(train.label, with_ratio(losses))
    return [seconds, loss]


def _scattered(client: Client, array: np.ndarray, size: int) -> da.Array:
    """In the workers' memory, an equal share each."""
    workers, chunks = list(client.nthreads()), []
    for number, start in enumerate(range(0, len(array), size)):
        part = array[start : start + size]
        future = client.scatter(part, workers=workers[number % len(workers)], hash=False)
        chunks.append(da.from_delayed(future, part.shape, part.dtype))
    return da.concatenate(chunks)


def _boosters(task: Task, plan: Plan) -> dict[str, Any]:
    plain = models.equal_boosters(task, 1, plan.trees(ROUNDS))
    boosters = {models.OURS: _on_cluster(plain[models.OURS])}
    if find_spec("lightgbm"):
        lightgbm = import_module("lightgbm.dask").DaskLGBMClassifier
        boosters["lightgbm.dask"] = lightgbm(**plain["LightGBM"].get_params(), tree_learner="data")
    if find_spec("xgboost"):
        tracker = import_module("xgboost.collective").Config(tracker_host_ip=LOOPBACK)
        xgboost = import_module("xgboost.dask").DaskXGBClassifier
        boosters["xgboost.dask"] = xgboost(**plain["XGBoost"].get_params(), coll_cfg=tracker)
    return boosters


def larger_than_memory(plan: Plan) -> list[Table]:
    size = plan.sizes.boosting_rows * 5 // N_FILES
    test = _wide(generated.dense(size, seed=N_FILES), N_FILES)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(N_FILES):
            part = _wide(generated.dense(size, seed=number), number)
            part.X.assign(target=part.y).to_parquet(Path(folder, f"{number:03}.parquet"))
        on_disk = sum(path.stat().st_size for path in Path(folder).iterdir())
        table = Table(
            f"{size * N_FILES:,} rows of {test.X.shape[1]} float64 columns, in "
            f"{on_disk / 1e6:,.0f} MB of Parquet, on {plan.threads} workers that are limited to "
            f"{WORKER_BYTES / 1e6:,.0f} MB each."
        )
        plain = {
            "forest": models.ours("forest", test, 1, n_estimators=10, max_leaf_nodes=20_000),
            "boosting": models.equal_boosters(test, 1, plan.trees(ROUNDS))[models.OURS],
        }
        for family, model in plain.items():
            with _cluster(plan, WORKER_BYTES) as client:
                rows = dd.read_parquet(folder)
                X, y = rows.drop(columns="target"), rows["target"]
                fitted, seconds = timed(_on_cluster(model).fit, X, y)
                figures = {"Seconds": seconds, "Held-out loss": test.loss(fitted)}
                peak = max(client.run(peak_megabytes).values())
            table.add(family, figures | {"Peak MB of a worker": peak})
    return [table]


def _wide(task: Task, seed: int) -> Task:
    noise = np.random.default_rng([seed, 1]).standard_normal((len(task), N_NOISE_COLUMNS))
    return Task(task.name, _named(np.hstack([task.X, noise])), task.y, task.n_classes)
