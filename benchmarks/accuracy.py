"""Held-out loss when every library keeps its defaults."""

from typing import Any

from benchmarks import models
from benchmarks.plan import Plan
from benchmarks.report import Table, with_ratio
from benchmarks.tasks import Task
from benchmarks.timing import timed


def at_defaults(plan: Plan) -> list[Table]:
    forests = Table("Forests: held-out loss.", mean=True)
    boosting = Table("Boosting: held-out loss.", mean=True)
    times = Table("Boosting: seconds for those fits.")
    fewer = {"n_estimators": plan.trees(100)} if plan.sizes.tree_share < 1 else {}
    for task in plan.samples(plan.given_tables):
        losses = {models.OURS: _score(models.ours("forest", task, plan.threads, **fewer), task)[0]}
        for name, peer in models.scikit_learn_forests(task, plan.threads, plan.trees(100)).items():
            losses[name] = _score(peer, task.as_numbers())[0]
        forests.add(task.label, with_ratio(losses))

        boosters = models.default_boosters(task, plan.threads, **fewer)
        if task.X.shape[1] * max(1, task.n_classes) > plan.sizes.catboost_width:
            boosters.pop("CatBoost", None)
        scores = {
            name: _score(model, task.without_missing_levels() if name == "CatBoost" else task)
            for name, model in boosters.items()
        }
        boosting.add(task.label, with_ratio({name: loss for name, (loss, _) in scores.items()}))
        times.add(task.label, {name: seconds for name, (_, seconds) in scores.items()})
    return [forests, boosting, times]


def _score(model: Any, task: Task) -> tuple[float, float]:
    """The held-out loss, and the seconds of the fit."""
    train, test = task.split()
    seconds = timed(train.fit, model)[1]
    return test.loss(model), seconds
