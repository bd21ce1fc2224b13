"""The memory of a fit, of a stream under `max_memory`, and of a fit from disk."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow.dataset

from benchmarks import generated, models
from benchmarks.plan import Plan, timed
from benchmarks.report import Row
from benchmarks.tasks import Task

MAX_MEGABYTES = 200
N_FILES, FILE_ROWS = 20, 100_000
SMALL = {
    "Forest": {"n_estimators": 4, "max_leaf_nodes": 20_000},
    "Boosting": {"n_estimators": 40, "max_depth": 6, "learning_rate": 0.3},
}


def _megabytes() -> float:
    """Resident memory, without the mapped files that Linux can take back."""
    used = psutil.Process().memory_info()
    return (used.rss - getattr(used, "shared", 0)) / 1e6


def _watched(work: Callable[..., Any], *arguments: Any) -> tuple[Any, dict[str, float]]:
    before = peak = _megabytes()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(timed, work, *arguments)
        while not wait([running], 0.005).done:
            peak = max(peak, _megabytes())
    model, seconds = running.result()
    return model, {"Peak MB": peak - before, "Seconds": seconds}


def _afresh(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, which has no freed memory to use again."""
    with ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def _peak_of_fit(model: Any, n_rows: int) -> float:
    return _watched(generated.dense(n_rows).fit, model)[1]["Peak MB"]


def of_fit(plan: Plan) -> Iterator[Row]:
    task = generated.dense(plan.rows(500_000))
    boosters = models.equal_boosters(task, plan, 10).items()
    peaks = {name: _afresh(_peak_of_fit, model, len(task)) for name, model in boosters}
    caption = f"Peak MB beyond the table's {task.X.nbytes / 1e6:.0f}"
    yield Row(caption, task.label, peaks)

    for task in map(Task.as_numbers, plan.tables("long", 20_000)):
        ours = task.fit(models.ours("Forest", task, plan, n_estimators=4))
        peer = task.fit(models.scikit_learn_forests(task, plan, 4)["scikit-learn RF"])
        cells = {
            "skforest": len(pickle.dumps(ours)) / ours.n_leaves_.sum(),
            "scikit-learn RF": len(pickle.dumps(peer)) / sum(t.get_n_leaves() for t in peer),
        }
        yield Row("Bytes a leaf in a pickled forest", task.label, cells)


def _part(n_rows: int, seed: int) -> Task:
    task = generated.dense(n_rows, seed)
    return Task(task.name, pd.DataFrame(task.X, dtype=np.float64).add_prefix("x"), task.y, 2)


def _in_memory(model: Any, folder: str) -> Any:
    X = pd.read_parquet(folder)
    return model.fit(X, X.pop("target"))


def _from_disk(model: Any, folder: str | list[str]) -> Any:
    return model.fit(pyarrow.dataset.dataset(folder), "target")


def _streamed(model: Any, folder: str) -> Any:
    for path in sorted(Path(folder).iterdir())[: N_FILES // 4]:
        X = pd.read_parquet(path)
        model.partial_fit(X, X.pop("target"), classes=[0, 1])
    with tempfile.TemporaryFile() as checkpoint:
        pickle.dump(model, checkpoint, protocol=5)
    return model


def _measured(way: Callable[[Any, str], Any], model: Any, folder: str) -> dict[str, float]:
    model, figures = _watched(way, model, folder)
    return figures | {"Held-out loss": _part(50_000, N_FILES).loss(model)}


def ceiling(plan: Plan) -> Iterator[Row]:
    n_rows, ways = plan.rows(FILE_ROWS), {"`fit` in memory": _in_memory}
    ways |= {"`fit` from disk": _from_disk, "`partial_fit` on a quarter, and a pickle": _streamed}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(N_FILES):
            part = _part(n_rows, seed)
            part.X.assign(target=part.y).to_parquet(Path(folder, f"{seed:02}.parquet"))
        caption = f"{N_FILES * n_rows:,} rows, {N_FILES * part.X.size * 8e-6:,.0f} MB"
        for family, small in SMALL.items():
            model = models.ours(family, part, plan, max_memory=f"{MAX_MEGABYTES}MB", **small)
            for name, way in ways.items():
                yield Row(caption, f"{family}: {name}", _afresh(_measured, way, model, folder))


def _fit_files(model: Any, paths: list[str]) -> dict[str, float]:
    figures, process = _watched(_from_disk, model, paths)[1], psutil.Process()
    used, read = process.cpu_times(), process.io_counters().read_bytes / 1e9
    return figures | {"Own CPU": used.user, "System's CPU": used.system, "GB from the disk": read}


def ten_times(plan: Plan) -> Iterator[Row]:
    """It needs 25 GB of disk. One file is listed many times, which saves writing as much again."""
    n_rows = plan.rows(1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        part, path = _part(n_rows, 0), str(Path(folder, "rows.parquet"))
        # A column that float32 cannot hold makes the whole table float64.
        part.X.assign(x0=part.X["x0"] / 3, target=part.y).to_parquet(path)
        small = SMALL["Boosting"] | {"n_estimators": 5}
        model = models.ours("Boosting", part, plan, max_memory="400MB", **small)
        caption = '5 rounds from disk, with `max_memory="400MB"`'
        for n_files in (7, 70):
            label = f"{n_files * n_rows:,} rows, {n_files * part.X.size * 8e-9:.1f} GB"
            yield Row(caption, label, _afresh(_fit_files, model, [path] * n_files))
