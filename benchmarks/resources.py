"""How time follows threads and rows, and how much memory a fit and a saved model take."""

import multiprocessing
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import generated, models
from benchmarks.plan import Plan
from benchmarks.report import Table, with_ratio
from benchmarks.speed import ROUNDS
from benchmarks.timing import fastest

FEW_TREES = 10
STATUS = Path("/proc/self/status")


def scaling(plan: Plan) -> list[Table]:
    task, many = generated.dense(plan.sizes.boosting_rows), plan.threads
    table = Table(f"Seconds to fit {task.label}.")

    def seconds(family: str, n_rows: int, threads: int) -> float:
        model = models.ours(family, task, threads, n_estimators=plan.trees(FEW_TREES))
        if family == "boosting":
            model = models.equal_boosters(task, threads, plan.trees(ROUNDS))[models.OURS]
        return fastest(2 * plan.sizes.seconds, task[:n_rows].fit, model)

    for family in models.FAMILIES:
        tenth = seconds(family, len(task) // 10, many)
        alone, together = seconds(family, len(task), 1), seconds(family, len(task), many)
        figures = {"1 thread": alone, f"{many} threads": together, "Speed-up": alone / together}
        table.add(family, figures | {"A tenth of the rows": tenth, "All / tenth": together / tenth})
    return [table]


def peak_memory(plan: Plan) -> list[Table]:
    task = generated.dense(plan.sizes.boosting_rows)
    table = Table(f"Peak MB of a fit, beyond the {task.X.nbytes / 1e6:.0f} MB of the table itself.")
    boosters = models.equal_boosters(task, plan.threads, plan.trees(FEW_TREES))
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh_processes,
    ):
        np.save(Path(folder, "X.npy"), task.X)
        np.save(Path(folder, "y.npy"), task.y)
        peaks = fresh_processes.map(_peak_of_fit, boosters.values(), [folder] * len(boosters))
        table.add(f"boosting: {task.label}", with_ratio(dict(zip(boosters, peaks, strict=True))))
    return [table]


def peak_megabytes(entry: str = "VmHWM") -> float:
    """Of this process; with "VmRSS", its present size. NaN except on Linux."""
    status = STATUS.read_text() if STATUS.exists() else f"{entry}: nan"
    return float(status.partition(f"{entry}:")[2].split()[0]) * 1024 / 1e6


def _peak_of_fit(model: Any, folder: str) -> float:
    X, y = np.load(Path(folder, "X.npy")), np.load(Path(folder, "y.npy"))
    before = peak_megabytes("VmRSS")
    model.fit(X, y)
    return peak_megabytes() - before


def pickle_size(plan: Plan) -> list[Table]:
    table = Table("Bytes a leaf in a pickled forest.", mean=True)
    for task in plan.samples(plan.longest(3)):
        task, n_trees = task.as_numbers(), plan.trees(FEW_TREES)
        ours = task.fit(models.ours("forest", task, plan.threads, n_estimators=n_trees))
        sizes = {models.OURS: len(pickle.dumps(ours)) / ours.n_leaves_.sum()}
        for name, peer in models.scikit_learn_forests(task, plan.threads, n_trees).items():
            n_leaves = sum(tree.get_n_leaves() for tree in task.fit(peer))
            sizes[name] = len(pickle.dumps(peer)) / n_leaves
        table.add(task.label, with_ratio(sizes))
    return [table]
