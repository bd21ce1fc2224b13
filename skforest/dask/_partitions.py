"""Dask collections as lists of partitions, and what one pass over them tells of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof

from skforest._data.inputs import Inputs
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import open_source
from skforest._data.tasks import Classes, Regression, Task, balanced_weights

# Results merged by one task. It is fixed, so that the number of workers changes no sum.
FAN_IN = 16

Part = tuple[Any, Any, Any]  # of X, y and sample_weight


def partitions(collection: Any, name: str, like: Any = None) -> list[Delayed]:
    """Its rows in order. An array is cut as the array `like` is, if the lengths are known."""
    if not (dask.is_dask_collection(collection) and hasattr(collection, "to_delayed")):
        raise TypeError(
            f"{name} must be a Dask array, DataFrame or Series, but it is a "
            f"{type(collection).__name__}. For rows in memory, use skforest's plain estimators."
        )
    if not isinstance(collection, da.Array):
        # Optimising would fuse partitions, differently for each selection of columns.
        return collection.to_delayed(optimize_graph=False)
    chunks: dict[int, Any] = dict.fromkeys(range(1, collection.ndim), -1)
    if isinstance(like, da.Array) and like.shape[0] == collection.shape[0]:
        chunks[0] = like.chunks[0]
    return collection.rechunk(chunks).to_delayed(optimize_graph=False).ravel().tolist()


def aligned(X: Any, y: Any, sample_weight: Any) -> list[Part]:
    parts = {"X": partitions(X, "X"), "y": partitions(y, "y", X)}
    n_parts = len(parts["X"])
    weights: list[Any] = [None] * n_parts
    if sample_weight is not None:
        weights = parts["sample_weight"] = partitions(sample_weight, "sample_weight", X)
    for name, found in parts.items():
        if len(found) != n_parts:
            raise ValueError(
                f"X has {n_parts} partitions and {name} has {len(found)}. Take both from one "
                "collection, or partition them alike."
            )
    return list(zip(parts["X"], parts["y"], weights, strict=True))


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
    targets: Task
    class_weights: Any  # by code, or None

    def batch(self, part: Part) -> Rows:
        return self._weighted(part, self.class_weights).held_out(self.schema)

    def count(self, part: Part) -> int:
        """The rows that have weight."""
        if _is_void(part):
            return 0
        return int(np.count_nonzero(self._weighted(part, self.class_weights).weight))

    def _weighted(self, part: Part, class_weights: Any) -> Inputs:
        rows = Inputs.read(
            self.schema.open(part[0]), part[1], {"sample_weight": part[2]}, self.targets
        )
        return rows if class_weights is None else rows.weighted(class_weights)


@dataclass(frozen=True)
class Survey:
    """Of some partitions, in order. `schema` is None if no row has weight."""

    schema: Schema | None
    sizes: list[int]  # each partition's rows that have weight
    class_totals: Any

    @classmethod
    def of(cls, part: Part, targets: Task, categorical_features: Any, class_weight: Any) -> Self:
        if _is_void(part):
            return cls(None, [0], 0)
        source = open_source(part[0])
        rows = Inputs.read(source, part[1], {"sample_weight": part[2]}, targets)
        totals = rows.class_totals()
        if isinstance(class_weight, tuple):
            rows = rows.weighted(class_weight)
        if not rows.weight.any():
            return cls(None, [0], totals)
        schema, batch = rows.learnt(Schema.blank(source, categorical_features))
        return cls(schema, [len(batch)], 0 if totals is None else totals)

    @classmethod
    def merge(cls, surveys: Sequence["Survey"]) -> Self:
        schemas = [survey.schema for survey in surveys if survey.schema is not None]
        return cls(
            Schema.merge(schemas) if schemas else None,
            [size for survey in surveys for size in survey.sizes],
            sum(survey.class_totals for survey in surveys),
        )

    def reader(self, targets: Task, class_weight: Any) -> Reader:
        if self.schema is None:
            raise ValueError("There is nothing to learn: X has no rows, or all weights are zero.")
        if class_weight == "balanced":
            class_weight = balanced_weights(self.class_totals)
        return Reader(self.schema, targets, class_weight)


def learn_targets(y: Any, kind: type[Task]) -> Task:
    if kind is Regression:
        return Regression(y.shape[1] if y.ndim == 2 else 1)
    found = dask.compute(*[delayed(_classes)(part) for part in partitions(y, "y")])
    labels = [classes for classes in found if len(classes)]
    return Classes.learn(np.concatenate(labels) if labels else [])


def _classes(y: Any) -> np.ndarray:
    return Classes.learn(y).classes if len(y) else np.empty(0)


def _is_void(part: Part) -> bool:
    X, y, sample_weight = part
    is_weightless = sample_weight is not None and not np.asarray(sample_weight).any()
    return X.shape[0] == len(y) and (not len(y) or is_weightless)


@sizeof.register(Rows)
def _bytes_of_batch(batch: Rows) -> int:
    """Dask spills by this."""
    table = batch.table
    return sizeof([table.values, table.indices, table.indptr, batch.y, batch.weight])
