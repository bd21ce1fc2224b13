"""partial_fit: what one pass learns, how it follows drift, and how fast it goes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import models
from benchmarks.plan import Plan
from benchmarks.report import Table, with_ratio, with_speed_up
from benchmarks.tasks import Task
from benchmarks.timing import timed

TREES = {"forest": 50, "boosting": 200}
RIVER_TREES = 10
ROWS_BETWEEN_PREDICTIONS = 1000
DRIFT_CHUNK = 50
RIVER_TIMED_ROWS = 3000


def _stream(model: Any, task: Task, chunk: int) -> Any:
    """One pass. The model is used along the way, so it can put off no work."""
    for stretch in task.chunks(max(chunk, ROWS_BETWEEN_PREDICTIONS)):
        for rows in stretch.chunks(chunk):
            rows.partial_fit(model)
        stretch[:1].predict(model)
    return model


def _cases(plan: Plan) -> Iterator[tuple[str, Callable[..., Any], Task, Task]]:
    """A label, a maker of models, and the rows to learn and to score."""
    for family, n_trees in TREES.items():
        for task in plan.samples(plan.longest(4)):
            new = partial(models.ours, family, task, plan.threads, n_estimators=plan.trees(n_trees))
            yield f"{family}: {task.label}", new, *task.split()


def one_pass(plan: Plan) -> list[Table]:
    whole = Table("The stream fits the store: loss and time, over those of `fit`.", mean=True)
    sampled = Table("The store holds a tenth of the stream: held-out loss.")
    for label, new, train, test in _cases(plan):
        tenth = train[: len(train) // 10]
        on_tenth = test.loss(tenth.fit(new()))
        fitted, fit_seconds = timed(train.fit, new())
        streamed, seconds = timed(_stream, new(replay_size=len(train)), train, 1000)
        on_all = test.loss(fitted)
        whole.add(label, {"Loss": test.loss(streamed) / on_all, "Time": seconds / fit_seconds})

        loss = test.loss(_stream(new(replay_size=len(tenth)), train, 500))
        figures = {"`fit` on a tenth": on_tenth, "Stream": loss, "`fit` on all": on_all}
        sampled.add(label, _with_share_closed(figures))
    return [whole, sampled]


def update(plan: Plan) -> list[Table]:
    table = Table("`fit` on half the rows, then the rest in 30 calls: held-out loss.")
    for label, new, train, test in _cases(plan):
        half = len(train) // 2
        model = train[:half].fit(new())
        figures = {"`fit` on half": test.loss(model)}
        figures["Updated"] = test.loss(_stream(model, train[half:], half // 30 + 1))
        figures["`fit` on all"] = test.loss(train.fit(new()))
        table.add(label, _with_share_closed(figures))
    return [table]


def _with_share_closed(losses: dict[str, float]) -> dict[str, float]:
    """Three losses, led by how far the second lies on the way from the first to the third."""
    start, reached, goal = losses.values()
    return {"Gap closed": (start - reached) / (start - goal) if start > goal else np.nan} | losses


class River:
    """One of river's models behind scikit-learn's methods, for arrays of numbers."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def partial_fit(self, X: np.ndarray, y: np.ndarray, classes: Any = None) -> None:
        for row, target in zip(X.tolist(), y.tolist(), strict=True):
            self.model.learn_one(dict(enumerate(row)), target)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.array([self.model.predict_one(dict(enumerate(row))) for row in X.tolist()])


def drift(plan: Plan) -> list[Table]:
    table = Table("Share of rows misclassified; for regression, mean squared error.", mean=True)
    for task in plan.streams():
        errors = {}
        for family, n_trees in TREES.items():
            options = {"n_estimators": plan.trees(n_trees), "half_life": "auto"}
            model = models.ours(family, task, plan.threads, **options)
            errors[family] = _test_then_train(model, task)
        figures = {models.OURS: errors["forest"]}
        if (
            peer := models.river_forests(task, plan.trees(RIVER_TREES)).get("river ARF")
        ) is not None:
            figures["river ARF"] = _test_then_train(River(peer), task.as_numbers())
        table.add(task.label, with_ratio(figures) | {"skforest boosting": errors["boosting"]})
    return [table]


def _test_then_train(model: Any, task: Task) -> float:
    task[:DRIFT_CHUNK].partial_fit(model)
    errors = []
    for rows in task[DRIFT_CHUNK:].chunks(DRIFT_CHUNK):
        predicted = model.predict(rows.X)
        errors.append(predicted != rows.y if task.n_classes else np.square(predicted - rows.y))
        rows.partial_fit(model)
    return float(np.concatenate(errors).mean())


def rate(plan: Plan) -> list[Table]:
    chunked = Table("µs to learn a row, in chunks of 1,000.", mean=True)
    single = Table("µs to learn a row, one row a call.", mean=True)
    n_trees = plan.trees(RIVER_TREES)
    for task in map(Task.as_numbers, plan.streams()):
        head = task[:RIVER_TIMED_ROWS]
        peers = {
            name: timed(head.partial_fit, River(peer))[1] * 1e6 / len(head)
            for name, peer in models.river_forests(task, n_trees).items()
        }
        for table, chunk in [(chunked, 1000), (single, 1)]:
            model = models.ours("forest", task, plan.threads, n_estimators=n_trees)
            ours = timed(_stream, model, task, chunk)[1] * 1e6 / len(task)
            table.add(task.label, with_speed_up({models.OURS: ours} | peers))
    return [chunked, single]
