"""The steps of `partial_fit`. Nothing is assigned but by the commits of the stream."""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from skforest import _parameters
from skforest._data.inputs import Inputs
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import has_no_rows, open_source
from skforest._data.tasks import Task
from skforest._estimators.callbacks import Watched, watching
from skforest._estimators.fitted import Fitted, require_offset
from skforest._estimators.parameters import Parameters
from skforest._families.base import Family
from skforest._families.calibration import calibrate, wants_intervals
from skforest._families.settings import Settings
from skforest._families.training import Given, LocalTraining
from skforest._forest.learner import PROBE, ForestLearner
from skforest._intervals import Intervals
from skforest._kernels.common.few_rows import ones
from skforest._learner import Learner, Step
from skforest._model.ensemble import Ensemble
from skforest._model.locks import Locks
from skforest._stream import levels
from skforest._stream.settings import StreamSettings
from skforest._stream.stream import Observer, Stream

if TYPE_CHECKING:
    from skforest._estimators.base import TreeEnsemble

# An estimator that has learnt nothing has no locks, so its first calls find them here, by its id.
_first_locks: weakref.WeakValueDictionary[int, Locks] = weakref.WeakValueDictionary()
_finding = threading.Lock()


def partial_fit(estimator: "TreeEnsemble", given: Given, classes: Any = None) -> None:
    if estimator._fitted is not None and has_no_rows(given.y) and has_no_rows(given.X):
        return
    if not estimator._has_callbacks:
        return _learn(estimator, given, classes)

    def work(watched: Watched) -> None:
        _learn(estimator, given, classes)
        watched.end()

    watching(estimator, "partial_fit", 0, given, work)


def _learn(estimator: "TreeEnsemble", given: Given, classes: Any) -> None:
    """Calls from several threads take turns."""
    while True:
        fitted = estimator._fitted
        locks = fitted.locks if fitted else _locks_of_first_call(estimator)
        with locks.updating:
            if fitted is estimator._fitted:  # or else another thread has replaced it meanwhile
                if fitted is None:
                    return _begin(estimator, given, classes)
                return _update(estimator, fitted, given, classes)


def _locks_of_first_call(estimator: "TreeEnsemble") -> Locks:
    with _finding:
        return _first_locks.setdefault(id(estimator), Locks(threading.RLock()))


def _begin(estimator: "TreeEnsemble", given: Given, classes: Any) -> None:
    """The first rows settle the columns and the task."""
    family, parameters = estimator._family, Parameters.of(estimator)
    settings, source = estimator._settings(parameters), open_source(given.X)
    schema = family.blank_schema(settings, source)
    task = settings.task_type.for_stream(given.y, classes)
    inputs = Inputs.read(source, given.y, given.metadata, task)
    seed = _parameters.seed(parameters["random_state"])
    learner = family.learner(settings.own, schema, task, seed, None)
    stream = Stream.begin(learner, settings.for_stream(task), seed, probe(task, seed))
    fitted = Fitted(schema, task, stream.model, parameters, seed)
    _learn_anew(estimator, parameters, settings, fitted, stream, inputs)


def _update(estimator: "TreeEnsemble", fitted: Fitted, given: Given, classes: Any) -> None:
    family, stream = estimator._family, fitted.stream
    task = fitted.task if classes is None else fitted.task.extended(classes)
    if fitted.has_offset:
        require_offset(fitted, given)
    if stream is None or task is not fitted.task or not fitted.parameters.are_those_of(estimator):
        return _update_with_changes(estimator, fitted, _inputs(estimator, fitted, task, given))
    if (rows := _plain_rows(fitted, stream, given)) is not None:
        family.check_rows(rows, stream.learner.settings, task)
        return stream.update(rows)
    inputs = _inputs(estimator, fitted, task, given)
    schema, rows, stream = _stream_rows(family, fitted.schema, inputs, stream)
    counted = task.after(rows)
    if schema.n_columns > fitted.schema.n_columns or counted.renewed() is not counted:
        return _update_with_changes(estimator, fitted, inputs)
    observer = _observer(fitted, fitted.parameters, stream) if fitted.intervals else None
    stream.update(counted.for_trees(rows), _noting(fitted, schema, counted, rows, stream), observer)


def _update_with_changes(estimator: "TreeEnsemble", fitted: Fitted, inputs: Inputs) -> None:
    """The first update after `fit`, or one with other parameters, outputs or columns."""
    family, parameters, stream = estimator._family, Parameters.of(estimator), fitted.stream
    fixed = family.fixed_after_fit
    if stream is None:
        fitted.parameters.refuse_changes(parameters, fixed, "between fit and partial_fit")
    else:
        fixed = *fixed, "random_state", *family.fixed_in_stream
        fitted.parameters.refuse_changes(parameters, fixed, "in mid-stream")
    settings, seed = estimator._settings(parameters), fitted.seed
    if stream is None:
        learner = family.learner(settings.own, fitted.schema, fitted.task, seed, fitted.model)
        past = probe(fitted.task, seed), fitted.n_fit_rows, fitted.class_totals
        stream = Stream.begin(learner, settings.for_stream(inputs.task), seed, *past)
    else:
        learner = stream.learner.with_settings(settings.own)
        stream = stream.with_settings(learner, settings.for_stream(inputs.task))
    _learn_anew(estimator, parameters, settings, fitted, stream, inputs)


def _learn_anew(
    estimator: "TreeEnsemble",
    parameters: Parameters,
    settings: Settings[Any],
    fitted: Fitted,
    stream: Stream,
    inputs: Inputs,
) -> None:
    """Give rows to a new or changed stream, which the estimator adopts at its first commit."""
    family, seed = estimator._family, fitted.seed
    has_intervals = wants_intervals(family, settings, inputs.task)
    schema = fitted.schema if fitted.stream else levels.as_fitted(fitted.schema)
    schema, rows, stream = _stream_rows(family, schema, inputs, stream)
    counted = inputs.task.after(rows)
    task = counted.renewed()
    blank = partial(family.learner, settings.own, schema, task, seed, None)
    if inputs.task is not fitted.task or task is not counted:
        stream = _with_outputs(stream, fitted.task, task, blank, seed)
        fitted = replace(fitted, task=task, model=stream.model, class_totals=None)
    if schema.n_columns > fitted.schema.n_columns:
        stream = stream.with_columns(blank(), schema.n_levels)
    if len(rows):
        stream.check(rows)

    steps: list[Step] = [(setattr, fitted, "parameters", parameters)]
    observer = _observer(fitted, parameters, stream)
    if not has_intervals:  # any that it has would go stale, and keep their rows
        steps.append((setattr, fitted, "intervals", None))
    elif len(rows) and not fitted.n_rows:  # no model has yet made any errors
        intervals = calibrate(family, LocalTraining(schema, task, rows), settings.own, seed)
        steps.append((setattr, fitted, "intervals", intervals))
        observer = None
    steps += _noting(fitted, schema, task, rows, stream)
    attributes = replace(fitted, schema=schema).held_by(estimator.__dict__, {})
    steps.append((setattr, estimator, "__dict__", attributes | {"_fitted": fitted}))
    with fitted.locks.updating:
        stream.update(task.for_trees(rows), steps, observer)


def _with_outputs(
    stream: Stream, before: Task, task: Task, blank: Callable[[], Learner], seed: int
) -> Stream:
    """The stream for a task with more classes, or with other intervals of time."""
    if task.is_one_hot:
        codes = task.encode(before.classes)[:, 0].astype(np.intp)
        return stream.with_classes(stream.learner.with_task(task, codes), codes, probe(task, seed))
    retiming = task.retiming(before)
    learner = stream.learner.retimed(task, retiming) if retiming else blank()
    return stream.with_task(learner, probe(task, seed))


def probe(task: Task, seed: int) -> ForestLearner:
    """A small learner that has learnt nothing, for `half_life="auto"`."""
    return ForestLearner(PROBE, task, seed)


def _inputs(estimator: "TreeEnsemble", fitted: Fitted, task: Task, given: Given) -> Inputs:
    inputs = Inputs.read(fitted.schema.open(given.X, estimator), given.y, given.metadata, task)
    return inputs.after(fitted.n_rows) if task.whole_groups else inputs


def _plain_rows(fitted: Fitted, stream: Stream, given: Given) -> Rows | None:
    """A shortcut for bare arrays, since `Inputs` takes longer than learning a row does."""
    task, table = fitted.task, fitted.schema.as_it_stands(given.X)
    if table is None or fitted.intervals or task.whole_groups or task.counts_rows:
        return None
    for column in (stream.settings.class_weight, *given.metadata.values()):
        if column is not None:
            return None
    if (n_rows := len(y := task.encode(given.y))) != len(table.values):
        return None
    return Rows(table, y, ones(n_rows))


def _stream_rows(
    family: Family[Any], schema: Schema, inputs: Inputs, stream: Stream
) -> tuple[Schema, Rows, Stream]:
    """The stream applies class weights itself; here only those of 0 drop their rows."""
    weights = stream.settings.class_weight
    if isinstance(weights, tuple) and 0 in weights:
        inputs = inputs.weighted(np.sign(weights))
    schema, rows, stream = levels.learnt(inputs, schema, stream)
    if len(rows.y):
        family.check_rows(rows, stream.learner.settings, inputs.task)
    return schema, rows, stream


def _noting(fitted: Fitted, schema: Schema, task: Task, rows: Rows, stream: Stream) -> list[Step]:
    """The steps that update the parts of `fitted` which these rows have changed."""
    steps: list[Step] = [] if schema is fitted.schema else [(setattr, fitted, "schema", schema)]
    if stream is not fitted.stream:
        steps.append((setattr, fitted, "stream", stream))
    if task is not fitted.task:
        steps.append((setattr, fitted, "task", task))
    if rows.offset is not None and not fitted.has_offset:
        steps.append((setattr, fitted, "has_offset", True))
    return steps


def _observer(fitted: Fitted, parameters: Parameters, stream: Stream) -> Observer | None:
    """Intervals learn from the errors on each block before the model learns it."""
    if (coverage := parameters.get("coverage")) is None:
        return None
    return partial(_calibrating, fitted, coverage, parameters["n_jobs"], stream.settings)


def _calibrating(
    fitted: Fitted,
    coverage: float,
    n_jobs: int | None,
    settings: StreamSettings,
    model: Ensemble,
    block: Rows,
    delay: int,
) -> Sequence[Step]:
    intervals = fitted.intervals or Intervals(fitted.seed)
    room = settings.intervals_bytes, settings.replay_size != 0
    intervals = intervals.updated(model, block, delay, coverage, n_jobs, *room)
    return [(setattr, fitted, "intervals", intervals)]
