"""The rows of a fit on a cluster.

A survey settles the task and the schema, and a second pass checks the rows. A third brings a sample
to the client, for whatever needs rows in one place.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed
from distributed import Client, get_client

from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.tasks import Task
from skforest._families.base import Family
from skforest._families.settings import Settings
from skforest._families.training import Given, Request
from skforest._intervals import SeenRows
from skforest.dask._batches import Batches, HoldOut
from skforest.dask._partitions import (
    Reader,
    Survey,
    aligned,
    example_targets,
    merged,
    require_whole_queries,
)

# The share of the rows that the model for `coverage` does not learn.
CALIBRATION_SHARE = 0.2
NO_BATCHES = Batches([], [], 0)


@dataclass(frozen=True)
class ClusterTraining:
    """A `Training` whose rows stay with the workers."""

    client: Client
    settings: Settings[Any]
    schema: Schema
    task: Task
    learnt: Batches
    validation: Batches
    class_totals: np.ndarray | None
    given: Given | None

    @property
    def n_rows(self) -> int:
        return self.learnt.n_rows

    def calibration_folds(self, seed: int) -> Iterator[tuple["ClusterTraining", Rows]]:
        """One fold, of whose held-out rows a sample comes to the client."""
        rule = HoldOut.of(self.learnt.sample(seed), self.task, seed)
        learnt, held_out = self.learnt.parted(rule, CALIBRATION_SHARE, seed)
        if held_out.parts:
            part = replace(self, learnt=learnt, validation=NO_BATCHES, given=None)
            yield part, held_out.sample(seed)

    def seen_rows(self) -> SeenRows:
        parts = [delayed(SeenRows.of)(part) for part in self.learnt.parts]
        return merged(parts, partial(reduce, SeenRows.merged)).compute()


def read(request: Request, family: Family[Any]) -> ClusterTraining:
    given, settings = request.given, request.settings
    parts, client = aligned(given.X, given.y, given.metadata), _client()
    task = settings.task_type.for_targets(example_targets(given.y, settings.task_type.is_one_hot))
    class_weight = task.class_weights(settings.class_weight)
    blank_schema = partial(family.blank_schema, settings)
    shared = [delayed(value, traverse=False) for value in (task, blank_schema, class_weight)]
    survey = merged([delayed(Survey.of)(part, *shared) for part in parts], Survey.merge).compute()
    reader = survey.reader(class_weight)
    task = reader.task
    check = partial(family.check_rows, settings=settings.own, task=task)
    learnt, held_out = _batches(reader, parts, check), NO_BATCHES
    if validation := request.validation:
        others = aligned(validation.X, validation.y, validation.metadata)
        if not (held_out := _batches(reader, others, check)).parts:
            raise ValueError("X_val has no rows, or all their weights are zero.")
    totals = survey.class_totals if task.is_one_hot else None
    return ClusterTraining(client, settings, reader.schema, task, learnt, held_out, totals, given)


def _client() -> Client:
    try:
        return get_client()
    except ValueError as error:
        raise RuntimeError(
            "There is no cluster to fit on. Create a distributed.Client first; without arguments "
            "it starts one on this machine."
        ) from error


def _batches(reader: Reader, parts: list[Any], check: Callable[[Rows], None]) -> Batches:
    """The partitions as batches, once all have passed `check`."""
    shared, checker = delayed(reader, traverse=False), delayed(check, traverse=False)
    found = dask.compute(*[delayed(_checked)(shared, part, checker) for part in parts])
    sizes, queries = zip(*found, strict=True)
    require_whole_queries(queries)
    return Batches.of([shared.batch(part) for part in parts], sizes, reader.schema.n_columns)


def _checked(reader: Reader, part: Any, check: Callable[[Rows], None]) -> tuple[int, np.ndarray]:
    """The number of rows that have weight, and their queries."""
    queries = np.empty(0, np.int64)
    if part.is_void or not len(rows := reader.batch(part)):
        return 0, queries
    check(rows)
    if reader.task.whole_groups and rows.group is not None:
        queries = np.unique(rows.group)
    return len(rows), queries
