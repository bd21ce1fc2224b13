"""Dask collections as lists of partitions, and what one pass over them tells of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof

from skforest._data.classification import Classes
from skforest._data.inputs import Inputs, Metadata
from skforest._data.merging import merged_schema
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import open_source
from skforest._data.tasks import Task, balanced_weights

# Results merged by one task. It is fixed, so that the number of workers changes no sum.
FAN_IN = 16


class Part(NamedTuple):
    """One partition of X, and the same rows of the collections beside it."""

    X: Any
    y: Any
    metadata: dict[str, Any]  # only what was given

    @property
    def is_void(self) -> bool:
        """Whether it has no rows, or none with weight."""
        weight = self.metadata.get("sample_weight", 1)
        return self.X.shape[0] == len(self.y) and not (len(self.y) and np.any(np.asarray(weight)))


def partitions(collection: Any, name: str, like: Any = None) -> list[Delayed]:
    """Its rows in order. An array is cut as the array `like` is, if the lengths are known."""
    if not (dask.is_dask_collection(collection) and hasattr(collection, "to_delayed")):
        library = type(collection).__module__.partition(".")[0]
        raise TypeError(
            f"{name} must be a Dask array, DataFrame or Series, but it is a "
            f"{library} {type(collection).__name__}. For rows in memory, use the plain estimators."
        )
    if not isinstance(collection, da.Array):
        # Optimising would fuse partitions, differently for each selection of columns.
        return collection.to_delayed(optimize_graph=False)
    chunks: dict[int, Any] = dict.fromkeys(range(1, collection.ndim), -1)
    if isinstance(like, da.Array) and like.shape[0] == collection.shape[0]:
        chunks[0] = like.chunks[0]
    return collection.rechunk(chunks).to_delayed(optimize_graph=False).ravel().tolist()


def aligned(X: Any, y: Any, metadata: Metadata) -> list[Delayed]:
    """A `Part` for each partition of X. `y` may be None."""
    given = {name: column for name, column in {"y": y, **metadata}.items() if column is not None}
    parts = partitions(X, "X")
    beside = {name: partitions(column, name, X) for name, column in given.items()}
    for name, found in beside.items():
        if len(found) != len(parts):
            raise ValueError(
                f"X has {len(parts)} partitions and {name} has {len(found)}. Take both from one "
                "collection, or partition them alike."
            )
    return [
        delayed(_part)(part, **{name: found[i] for name, found in beside.items()})
        for i, part in enumerate(parts)
    ]


def _part(X: Any, y: Any = None, **metadata: Any) -> Part:
    return Part(X, y, metadata)


def merged(results: list[Delayed], merge: Callable[[Sequence[Any]], Any]) -> Delayed:
    """All the results in one, by a tree of tasks."""
    while True:
        starts = range(0, len(results), FAN_IN)
        results = [delayed(merge)(results[start : start + FAN_IN]) for start in starts]
        if len(results) == 1:
            return results[0]


@dataclass(frozen=True)
class Reader:
    """Turns a partition into the batch that learners get. Every task carries one."""

    schema: Schema
    task: Task
    class_weights: Any  # by code, or None

    def batch(self, part: Part) -> Rows:
        rows = Inputs.read(self.schema.open(part.X), part.y, part.metadata, self.task)
        rows = rows if self.class_weights is None else rows.weighted(self.class_weights)
        return rows.held_out(self.schema)


@dataclass(frozen=True)
class Survey:
    """Of some partitions, in order. `schema` is None if no row has weight."""

    schema: Schema | None
    class_totals: Any
    task: Task  # with the count that it keeps of these rows

    @classmethod
    def of(cls, part: Part, task: Task, blank: Callable[[Any], Schema], class_weight: Any) -> Self:
        if part.is_void:
            return cls(None, 0, task)
        source = open_source(part.X)
        rows = Inputs.read(source, part.y, part.metadata, task)
        totals = rows.class_totals()
        if isinstance(class_weight, tuple):
            rows = rows.weighted(class_weight)
        if not rows.weight.any():
            return cls(None, totals, task)
        schema, learnt = rows.learnt(blank(source))
        return cls(schema, 0 if totals is None else totals, task.after(learnt))

    @classmethod
    def merge(cls, surveys: Sequence["Survey"]) -> Self:
        schemas = [survey.schema for survey in surveys if survey.schema is not None]
        return cls(
            merged_schema(schemas) if schemas else None,
            sum(survey.class_totals for survey in surveys),
            reduce(lambda task, survey: task.merged(survey.task), surveys[1:], surveys[0].task),
        )

    def reader(self, class_weight: Any) -> Reader:
        if self.schema is None:
            raise ValueError("There is nothing to learn: X has no rows, or all weights are zero.")
        if class_weight == "balanced":
            class_weight = balanced_weights(self.class_totals)
        return Reader(self.schema, self.task.for_fit(), class_weight)


def example_targets(y: Any, has_classes: bool) -> np.ndarray:
    """A few targets that make the same task as all of `y`: its classes, or just its shape."""
    parts = partitions(y, "y")
    if not has_classes or (y.ndim == 2 and y.shape[1] > 1):
        return np.zeros((1, *y.shape[1:]))
    labels = [found for found in dask.compute(*map(delayed(_classes), parts)) if len(found)]
    return np.concatenate(labels) if labels else np.empty(0)


def _classes(y: Any) -> np.ndarray:
    return Classes.learn(y).classes if len(y) else np.empty(0)


def require_whole_queries(queries: Sequence[np.ndarray]) -> None:
    """Given each partition's distinct queries."""
    if len(np.unique(every := np.concatenate(queries))) < len(every):
        raise ValueError(
            "A query has rows in several partitions. Give each row's query as groups=, and bring "
            "its rows together first, as DataFrame.shuffle(on='query') does."
        )


@sizeof.register(Rows)
def _bytes_of_batch(batch: Rows) -> int:
    """Dask spills by this."""
    table = batch.table
    return sizeof([table.values, table.indices, table.indptr, *batch.columns().values()])


@sizeof.register(Part)
def _bytes_of_part(part: Part) -> int:
    return sizeof(list(part))
