"""partial_fit: what it learns from one pass, late labels and daily rows, and how long it takes."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks import models
from benchmarks.plan import Plan, timed
from benchmarks.report import OURS, Ratio, Row
from benchmarks.tasks import Task

TREES = {"Forest": 30, "Boosting": 200}
CHUNK, DELAY, REFIT_EVERY, WINDOW = 100, 1000, 500, 5000
N_PERIODS, UPDATES_PER_PERIOD = 6, 10
RIVER_TREES = 10


def _stream(model: Any, task: Task, chunk: int) -> Any:
    """One pass. The model predicts after every thousand rows, so it can put off no work."""
    for stretch in task.chunks(max(chunk, 1000)):
        for rows in stretch.chunks(chunk):
            rows.partial_fit(model)
        stretch[:1].predict(model)
    return model


def _cases(plan: Plan, group: str, n_rows: int) -> Iterator[tuple[str, Task, Callable[..., Any]]]:
    """A family, a table, and a maker of models."""
    for task in plan.tables(group, n_rows):
        for family, n_trees in TREES.items():
            yield family, task, partial(models.ours, family, task, plan, n_estimators=n_trees)


def one_pass(plan: Plan) -> Iterator[Row]:
    for family, task, new in _cases(plan, "long", 15_000):
        train, test = task.split()
        half, tenth = len(train) // 2, len(train) // 10
        fitted, fit_seconds = timed(train.fit, new())
        streamed, seconds = timed(_stream, new(), train, 1000)
        others = {
            "Store of a tenth": _stream(new(replay_size=tenth), train, 500),
            "`fit` on a tenth": train[:tenth].fit(new()),
            "`fit` on half": (begun := train[:half].fit(new())),
            "Then updated": _stream(copy.deepcopy(begun), train[half:], 500),
        }
        on_all = test.loss(fitted)
        cells = {"Stream": test.loss(streamed) / on_all, "Its time": seconds / fit_seconds}
        cells |= {name: test.loss(model) / on_all for name, model in others.items()}
        cells = {name: Ratio(figure) for name, figure in cells.items()}
        yield Row(f"{family}", task.label, cells)


def _served(task: Task, delay: int, learn: Callable[[int], Any]) -> float:
    """The mean loss on each chunk. `learn(n)` gives the model that knows the first n labels."""
    losses = []
    for n in range(CHUNK, len(task) - delay, CHUNK):
        losses.append(task[n + delay : n + delay + CHUNK].loss(learn(n)))
    return float(np.mean(losses[len(losses) // 10 :]))


def _next_chunk(task: Task, model: Any, n: int) -> Any:
    return task[n - CHUNK : n].partial_fit(model)


def _refitted(task: Task, model: Any, n: int) -> Any:
    return task[max(0, n - WINDOW) : n].fit(model) if n % REFIT_EVERY == CHUNK else model


def late_labels(plan: Plan) -> Iterator[Row]:
    delay = CHUNK if plan.is_smoke else DELAY
    for task in plan.tables("drifting", 6000):
        peer, cells = (
            _served(task, delay, partial(_refitted, task, models.lightgbm(task, plan))),
            {},
        )
        for family, n_trees in TREES.items():
            for name, half_life in [(family, None), (f"{family}, forgetting", "auto")]:
                options = {"n_estimators": n_trees, "half_life": half_life, "label_delay": delay}
                model = models.ours(family, task, plan, **options)
                cells[name] = Ratio(_served(task, delay, partial(_next_chunk, task, model)) / peer)
        yield Row("Loss over LightGBM's", task.label, cells)


def daily_updates(plan: Plan) -> Iterator[Row]:
    for family, task, new in _cases(plan, "dated", 18_000):
        half, losses = len(task) // 2, []
        stale, size = task[:half].fit(new()), half // N_PERIODS + 1
        updated = copy.deepcopy(stale)
        for start in range(half, len(task), size):
            period, refitted = task[start : start + size], task[:start].fit(new())
            losses.append([period.loss(model) for model in (refitted, updated, stale)])
            _stream(updated, period, size // UPDATES_PER_PERIOD + 1)
        best, *others = np.mean(losses, axis=0)
        cells = dict(zip(["Updated", "Left as it was"], others / best, strict=True))
        yield Row("Loss over a fresh fit's", f"{family}: {task.label}", cells)


def latency(plan: Plan) -> Iterator[Row]:
    task = next(plan.tables("long", 20_000))
    for family in models.FAMILIES:
        model = models.ours(family, task, plan)
        times = 1000 * np.array([timed(_stream, model, c, CHUNK)[1] for c in task.chunks(CHUNK)])
        cells = {"Median": np.median(times), "Mean": times.mean(), "Slowest": times.max()}
        yield Row(f"Milliseconds, {task.label}", family, cells)


def _error_rate(model: Any, task: Task) -> float:
    errors = []
    for number, rows in enumerate(task.chunks(50)):
        if number:
            errors.append(model.predict(rows.X) != rows.y)
        rows.partial_fit(model)
    return float(np.concatenate(errors).mean())


def beside_river(plan: Plan) -> Iterator[Row]:
    n_trees = plan.trees(RIVER_TREES)
    for task in map(Task.as_numbers, plan.tables("drifting", 4000) if find_spec("river") else ()):
        new, head = partial(models.ours, "Forest", task, plan, n_estimators=n_trees), task[:2000]
        errors = {OURS: new(half_life="auto"), "river ARF": models.River("ARF", task, n_trees)}
        cells = {name: _error_rate(model, task) for name, model in errors.items()}
        yield Row("Share misclassified", task.label, cells)

        times = {
            "Chunks of 1,000": timed(_stream, new(), head, 1000)[1],
            "One row a call": timed(_stream, new(), head, 1)[1],
        }
        for stem in ("ARF", "AMF"):
            times[f"river {stem}"] = timed(head.partial_fit, models.River(stem, task, n_trees))[1]
        cells = {name: 1e6 * seconds / len(head) for name, seconds in times.items()}
        yield Row("µs to learn a row", head.label, cells)
