"""The time to fit, to predict and to explain, with every library given the same work."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks import generated, models
from benchmarks.plan import Plan
from benchmarks.report import Table, chart, with_ratio, with_speed_up
from benchmarks.tasks import Task
from benchmarks.timing import fastest

FOREST_TREES = 30
ROUNDS = 100
BATCH_ROWS = 50_000
EXPLAINED_ROWS = 2000


def _tasks(plan: Plan, n_rows: int, n_sparse_rows: int) -> list[Task]:
    tables = [table.shuffled()[:n_rows] for table in plan.longest(3)]
    tables = tables or [generated.mixed(n_rows // 5), generated.clusters(n_rows // 10)]
    return [generated.dense(n_rows), *tables, generated.words(n_sparse_rows)]


def _contests(plan: Plan, family: str) -> Iterator[tuple[Task, dict[str, Any]]]:
    if family == "forest":
        for task in _tasks(plan, plan.sizes.forest_rows, plan.sizes.forest_rows // 5):
            yield task.as_numbers(), models.forests(task, plan.threads, plan.trees(FOREST_TREES))
    else:
        for task in _tasks(plan, plan.sizes.boosting_rows, plan.sizes.boosting_rows // 10):
            yield task, models.equal_boosters(task, plan.threads, plan.trees(ROUNDS))


def _measure(model: Any, task: Task, budget: float) -> tuple[float, float, float, float]:
    train, test = task.split()
    batch = test[:BATCH_ROWS]
    return (
        fastest(budget, train.fit, model),
        fastest(budget / 2, batch.predict, model) * 1e6 / len(batch),
        fastest(budget / 5, test[:1].predict, model) * 1e6,
        test.loss(model),
    )


def fit_and_predict(plan: Plan) -> list[object]:
    results: list[object] = []
    panels: dict[str, dict[str, float]] = {"fit": {}, "predict, batch": {}, "predict, one row": {}}
    for family in models.FAMILIES:
        captions = ["seconds to fit", "µs a row to predict a batch", "µs to predict one row"]
        *times, losses = tables = [
            Table(f"{family.capitalize()}: {caption}.", mean=True)
            for caption in [*captions, "held-out loss of those models"]
        ]
        for task, entrants in _contests(plan, family):
            measured = [_measure(model, task, plan.sizes.seconds) for model in entrants.values()]
            for table, figures in zip(tables, zip(*measured, strict=True), strict=True):
                compared = with_ratio if table is losses else with_speed_up
                table.add(task.label, compared(dict(zip(entrants, figures, strict=True))))
        for panel, table in zip(panels.values(), times, strict=True):
            panel |= {f"{family}: {label}": x for label, x in table.first_column().items()}
        results += tables
    return [chart(panels, plan.out), *results]


def contributions(plan: Plan) -> list[Table]:
    table = Table("µs a row for exact TreeSHAP.", mean=True)
    for task in plan.samples(plan.longest(3)):
        train, test = task.split()
        rows = test[:EXPLAINED_ROWS]
        boosters = models.equal_boosters(task, plan.threads, plan.trees(ROUNDS))
        explainers = {models.OURS: train.fit(boosters[models.OURS]).predict_contributions}
        if "LightGBM" in boosters:
            lightgbm = train.fit(boosters["LightGBM"])
            explainers["LightGBM"] = partial(lightgbm.predict, pred_contrib=True)
        times = {
            name: fastest(plan.sizes.seconds, explain, rows.X) * 1e6 / len(rows)
            for name, explain in explainers.items()
        }
        table.add(task.label, with_speed_up(times))
    return [table]
