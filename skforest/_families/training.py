"""The rows of a fit: as the caller passed them, and as a family on one machine gets them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from skforest import _holdout, _intervals
from skforest._data import disk
from skforest._data.datasets import is_dataset
from skforest._data.inputs import Inputs, Metadata
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import Source, open_source
from skforest._data.tasks import Task
from skforest._families.settings import Settings

BlankSchema = Callable[[Source], Schema]


@dataclass(frozen=True)
class Given:
    """Rows as the caller passed them."""

    X: Any
    y: Any
    metadata: Metadata
    source: Source | None = None  # the cells of X, once it is opened or loaded

    def __post_init__(self) -> None:
        if isinstance(self.X, dict) and np.isscalar(self.y):  # one row, with its bare target
            object.__setattr__(self, "y", [self.y])


@dataclass(frozen=True)
class Request:
    """A call of `fit`. A warm start brings the schema and the task of the fit before it."""

    given: Given
    validation: Given | None
    settings: Settings[Any]
    schema: Schema | None = None
    task: Task | None = None


class Training(Protocol):
    """The rows of a fit, wherever they lie, and what was learnt in reading them."""

    @property
    def given(self) -> Given | None:
        """With arrays for any columns that were named. A part of the rows has none."""

    @property
    def schema(self) -> Schema: ...

    @property
    def task(self) -> Task: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def class_totals(self) -> np.ndarray | None:
        """The weight of each class, before class weights."""

    def calibration_folds(self, seed: int) -> Iterator[tuple[Self, Rows]]:
        """Rows to fit a model to, and others on which to measure its errors."""

    def seen_rows(self) -> _intervals.SeenRows: ...


@dataclass(frozen=True)
class LocalTraining:
    """A `Training` in this process. Class weights are applied, and rows of weight 0 dropped."""

    schema: Schema
    task: Task
    rows: Rows
    cv: Any = "auto"  # or the folds that the parameter gives, numbered among `rows`
    validation: Rows | None = None
    class_totals: np.ndarray | None = None
    tree_bytes: int | None = None  # the most that the trees may take, in a fit from disk
    # The caller's own rows, each with a mask of those that have weight.
    given: Given | None = None
    kept: Any = None
    X_val: Any = None
    kept_val: Any = None

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def calibration_folds(self, seed: int) -> Iterator[tuple["LocalTraining", Rows]]:
        for learnt, held_out in _intervals.calibration_folds(self.rows, self.cv, seed):
            part = LocalTraining(self.schema, self.task, learnt, tree_bytes=self.tree_bytes)
            yield part, held_out

    def seen_rows(self) -> _intervals.SeenRows:
        return _intervals.SeenRows.of(self.rows)


@contextmanager
def read(
    request: Request, blank_schema: BlankSchema, check: Callable[..., None]
) -> Iterator[LocalTraining]:
    """For a dataset on disk, all that the block allocates by the row keeps within `max_memory`."""
    stream = request.settings.stream
    is_on_disk = any(rows and is_dataset(rows.X) for rows in (request.given, request.validation))
    with disk.loading(stream.max_memory, stream.verbose) if is_on_disk else nullcontext() as loader:
        yield _checked(_read(request, blank_schema, loader), check)


def _checked(training: LocalTraining, check: Callable[..., None]) -> LocalTraining:
    for rows in filter(None, (training.rows, training.validation)):
        check(rows, task=training.task)
    return training


def _read(request: Request, blank_schema: BlankSchema, loader: Any) -> LocalTraining:
    given = _opened(request.given, request.schema, loader, request.settings)
    assert given.source is not None
    schema = request.schema or blank_schema(given.source)
    validation = request.validation
    if validation and is_dataset(validation.X):
        validation = _opened(validation, schema, loader, request.settings)
    training = _encoded(replace(request, given=given, validation=validation), schema)
    if is_dataset(given.X):
        training = replace(training, tree_bytes=int(disk.TREES_SHARE * loader.max_memory))
    return training


def _opened(given: Given, schema: Schema | None, loader: Any, settings: Settings[Any]) -> Given:
    if not is_dataset(given.X):
        return replace(given, source=given.source or open_source(given.X))
    arguments = {"y": given.y, **given.metadata}
    source, arrays = loader.load(given.X, arguments, schema, settings.categorical_features)
    return Given(given.X, arrays.pop("y"), arrays, source)


def _encoded(request: Request, schema: Schema) -> LocalTraining:
    given, validation, settings = request.given, request.validation, request.settings
    assert given.source is not None
    task = request.task or settings.task_type.for_targets(given.y)
    inputs = Inputs.read(given.source, given.y, given.metadata, task)
    class_weight, totals = task.class_weights(settings.class_weight), inputs.class_totals()
    inputs = inputs.with_class_weights(class_weight, totals)
    (schema, rows), kept, cv = inputs.learnt(schema), inputs.weight > 0, settings.own.cv
    task = task.after(rows) if request.task else task.after(rows).for_fit()
    if not isinstance(cv, str):
        y, groups = task.original(inputs.y), given.metadata.get("groups")
        cv = _holdout.given_folds(cv, y, groups, kept, task.is_one_hot)
    training = LocalTraining(schema, task, rows, cv, class_totals=totals, given=given, kept=kept)
    if validation is None:
        return training
    source = validation.source or schema.open(validation.X)
    others = Inputs.read(source, validation.y, validation.metadata, task)
    others = others.after(len(rows)).with_class_weights(class_weight, totals)
    return replace(
        training,
        validation=others.held_out(schema),
        X_val=validation.X,
        kept_val=others.weight > 0,
    )
