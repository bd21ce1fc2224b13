"""The time to fit, to predict and to explain, and what weights, classes and threads do to it."""

import multiprocessing
import time
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks import generated, models
from benchmarks.plan import Plan, timed
from benchmarks.report import OURS, Ratio, Row, best_peer, speed_up
from benchmarks.tasks import Task

FOREST_TREES = 30


def _tasks(plan: Plan, n_dense: int, n_rows: int, n_sparse: int) -> Iterator[Task]:
    yield generated.dense(plan.rows(n_dense))
    yield from plan.tables("long", n_rows)
    yield generated.words(plan.rows(n_sparse))


def forests(plan: Plan) -> Iterator[Row]:
    for task in map(Task.as_numbers, _tasks(plan, 60_000, 40_000, 10_000)):
        yield from _contest(plan, task, models.forests(task, plan, FOREST_TREES))


def boosting(plan: Plan) -> Iterator[Row]:
    for task in _tasks(plan, 500_000, 150_000, 15_000):
        yield from _contest(plan, task, models.equal_boosters(task, plan))


def _contest(plan: Plan, task: Task, entrants: dict[str, Any]) -> Iterator[Row]:
    train, test = task.split()
    times = {name: plan.fastest(0.5, train.fit, model) for name, model in entrants.items()}
    losses = {name: test.loss(model) for name, model in entrants.items()}
    loss = Ratio(losses.pop(OURS) / median(losses.values()))
    yield Row("Seconds to fit", task.label, speed_up(times) | {"Loss": loss} | times)

    if "LightGBM" in entrants and isinstance(task.X, np.ndarray):
        entrants = entrants | models.in_onedal(entrants["LightGBM"])
    cells: dict[str, float | str] = {}
    for kind, rows, budget in [("Batch", test[:20_000], 0.1), ("One row", test[:1], 0.05)]:
        times = {name: plan.fastest(budget, rows.predict, m) for name, m in entrants.items()}
        peer, seconds = best_peer(times)
        cells[f"{kind}: µs"] = 1e6 * times[OURS] / len(rows)
        cells |= {f"{kind}: speed-up": Ratio(seconds / times[OURS]), f"{kind}: over": peer}
    yield Row("Predicting, a row", task.label, cells)


def many_classes(plan: Plan) -> Iterator[Row]:
    for task in plan.tables("classes", 10_000):
        train, test = task.split()
        pair = models.ours("Boosting", task, plan), models.lightgbm(task, plan)
        ours, theirs = (timed(train.fit, model)[1] for model in pair)
        cells = {"Classes": str(task.n_classes), "Seconds": ours, "Time": Ratio(ours / theirs)}
        cells["Loss"] = Ratio(test.loss(pair[0]) / test.loss(pair[1]))
        yield Row("Boosting, over LightGBM", task.label, cells)


def _keep_busy(seconds: float) -> None:
    while time.process_time() < seconds:
        pass


def threads(plan: Plan) -> Iterator[Row]:
    large, small = generated.dense(plan.rows(400_000)), generated.mixed(plan.rows(50_000))
    weights = np.random.default_rng(0).random(len(large))
    entrants = {
        "Forest": models.ours("Forest", large, plan, n_estimators=8),
        "Boosting": models.equal_boosters(large, plan)[OURS],
    }
    for family, model in entrants.items():
        together = plan.fastest(2, large.fit, model)
        weighted = plan.fastest(2, model.fit, large.X, large.y, weights)
        alone = plan.fastest(2, large.fit, model.set_params(n_jobs=1))
        cells = {"1 thread": alone, f"{plan.threads} threads": together, "With weights": weighted}
        yield Row(f"Seconds to fit {large.label}", family, cells)

    for _ in range(plan.threads):
        multiprocessing.Process(target=_keep_busy, args=(60,), daemon=True).start()
    for family, n_trees in [("Forest", FOREST_TREES), ("Boosting", 200)]:
        new = partial(models.ours, family, small, plan, n_estimators=n_trees)
        alone, together = (
            sum(timed(small.fit, new(n_jobs=n_jobs))[1] for _ in range(3)) / 3
            for n_jobs in (1, plan.threads)
        )
        cells = {"1 thread": alone, f"{plan.threads} threads": together, "Ratio": together / alone}
        yield Row(f"Crowded cores, {small.label}", family, cells)


def contributions(plan: Plan) -> Iterator[Row]:
    for task in plan.tables("long", 10_000):
        (train, test), boosters = task.split(), models.equal_boosters(task, plan)
        explainers = {
            OURS: train.fit(boosters[OURS]).predict_contributions,
            "LightGBM": partial(train.fit(boosters["LightGBM"]).predict, pred_contrib=True),
        }
        rows = test[:300]
        times = {n: 1e6 * plan.fastest(0.2, f, rows.X) / len(rows) for n, f in explainers.items()}
        yield Row("µs a row", task.label, speed_up(times) | times)
