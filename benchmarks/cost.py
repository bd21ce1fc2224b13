"""What accuracy costs: the default model beside LightGBM's, and loss against the time to fit."""

import pickle
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks import models
from benchmarks.plan import Plan, timed
from benchmarks.report import OURS, Ratio, Row
from benchmarks.tasks import Task

PLOT = "loss_and_time.png"
PLOTTED_TABLES, PLOTTED_ROWS = 5, 10_000
ROUNDS = 30, 100, 300, 1000
# LightGBM and XGBoost do not fit their rate to the rounds, so they get this much over all of them.
DISTANCE, HIGHEST_RATE = 10, 0.3
COLOURS = {OURS: "#d55e00", "LightGBM": "#0072b2", "XGBoost": "#009e73", "CatBoost": "#777777"}


def in_service(plan: Plan, task: Task, ours: Any, lightgbm: Any) -> dict[str, float]:
    """For two fitted models. Ours gets a dict, and LightGBM's bare Booster an encoded row."""
    request, encoded = task[:1], task[:1].as_numbers().X
    if hasattr(request.X, "to_dict"):
        request = Task(task.name, request.X.to_dict("records")[0], request.y, task.n_classes)
    size, seconds = len(pickle.dumps(ours)), plan.fastest(0.05, request.predict, ours)
    return {
        "MB": size / 1e6,
        "Size": Ratio(size / len(pickle.dumps(lightgbm))),
        "µs": 1e6 * seconds,
        "Request": Ratio(seconds / plan.fastest(0.05, lightgbm.booster_.predict, encoded)),
    }


def _with_budgets(name: str, plan: Plan, task: Task) -> Iterator[tuple[str, Any]]:
    """A library's model at its defaults, and given each number of rounds."""

    def new() -> Any:
        if name == OURS:
            return models.ours("Boosting", task, plan)
        return models.default_boosters(task, plan)[name]

    yield "Default", new()
    for n_rounds in ROUNDS:
        budget: dict[str, Any] = {"n_estimators": plan.trees(n_rounds)}
        if name in ("LightGBM", "XGBoost"):
            budget["learning_rate"] = min(DISTANCE / n_rounds, HIGHEST_RATE)
        if (name, n_rounds) != ("CatBoost", 1000):  # which is its default
            yield f"{n_rounds:,}", new().set_params(**budget)


def loss_and_time(plan: Plan) -> Iterator[Row]:
    tasks = [t for t in plan.tables("everyday", PLOTTED_ROWS) if len(t) == plan.rows(PLOTTED_ROWS)]
    tasks = tasks[-PLOTTED_TABLES:]
    names = [OURS, *(name for name in models.default_boosters(tasks[0], plan) if name in COLOURS)]
    found: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for task in tasks:
        for name in names:
            train, test = (task if name == OURS else models.as_taken_by(name, task)).split()
            for budget, model in _with_budgets(name, plan, task):
                seconds = timed(train.fit, model)[1]
                found.setdefault((name, budget), []).append((seconds, test.loss(model)))
    means = {key: [geometric_mean(c) for c in np.transpose(each)] for key, each in found.items()}
    lowest = min(loss for _, loss in means.values())
    points = {key: (seconds, loss / lowest) for key, (seconds, loss) in means.items()}
    _plot(points, len(tasks)).savefig(plan.out / PLOT, dpi=110)
    for name in names:
        own = {budget: point for (library, budget), point in points.items() if library == name}
        yield Row("Rounds", name, {b: f"{loss:.3f} in {s:.2g}" for b, (s, loss) in own.items()})


def _plot(points: dict[tuple[str, str], tuple[float, float]], n_tables: int) -> Figure:
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(name for name, _ in points):
        line = [point for key, point in points.items() if key[0] == name and key[1] != "Default"]
        axes.plot(*np.transpose(line), "o-", color=COLOURS[name], label=name, markersize=4)
        axes.plot(*points[name, "Default"], "*", color=COLOURS[name], markersize=13)
    axes.plot([], [], "k*", markersize=10, label="at its defaults")
    axes.set(xscale="log", xlabel="Seconds to fit", ylabel="Held-out loss over the lowest")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    axes.set_title(f"Boosting with {ROUNDS[0]} to {ROUNDS[-1]:,} rounds, on {n_tables} tables")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    return figure
