"""The steps of `partial_fit`, and saving a model at any point of its stream."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

from skforest import _parameters
from skforest._data.inputs import Inputs
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import has_no_rows
from skforest._data.tasks import Classes, Task
from skforest._estimators import changes
from skforest._estimators.base import Fitter, Fitting, Given
from skforest._estimators.callbacks import has_callbacks, run_watched
from skforest._estimators.fitted import Fitted, checked_version
from skforest._estimators.migration import from_format_1, with_present_models
from skforest._forest.learner import PROBE, ForestLearner
from skforest._intervals import Intervals
from skforest._kernels.common.few_rows import has_attributes, ones
from skforest._learner import Learner, Step
from skforest._model.ensemble import Ensemble
from skforest._saved import checked
from skforest._stream.settings import StreamSettings
from skforest._stream.stream import Stream


class TreeEnsemble(Fitter):
    """A family supplies `_learner`. Nothing is assigned but by the commits of the stream."""

    __metadata_request__partial_fit: ClassVar = {"groups": True, "timestamps": True}
    _fixed_in_stream: ClassVar[tuple[str, ...]] = ()  # parameters that a stream cannot change
    _tree_share: ClassVar[float] = StreamSettings.tree_share

    def _learner(
        self, settings: Any, schema: Schema, task: Task, seed: int, model: Ensemble | None
    ) -> Learner:
        """For a new stream, or for one that goes on from `model`."""
        raise NotImplementedError

    def _checked_settings_of_stream(self, given: Any, task: Task) -> tuple[Any, StreamSettings]:
        """The family's parameters, and those of the stream."""
        replay_size = _parameters.integer("replay_size", given.replay_size, also=("auto",))
        half_life = _parameters.duration("half_life", given.half_life, timedelta.resolution)
        delay: Any = _parameters.duration("label_delay", given.label_delay, timedelta(0))
        if delay is None:
            delay = _parameters.integer("label_delay", given.label_delay)
        return self._checked_settings(given), StreamSettings(
            max_memory=_parameters.max_memory(given.max_memory),
            replay_size=None if replay_size == "auto" else replay_size,
            half_life=half_life
            or _parameters.real("half_life", given.half_life, 1, also=("auto", None)),
            label_delay=delay or 0,
            class_weight=task.class_weights(getattr(given, "class_weight", None)),
            verbose=_parameters.verbose(given.verbose),
            tree_share=self._tree_share,
        )

    def _first_inputs(self, given: Given, classes: Any = None) -> tuple[Schema, Inputs]:
        """`fit` too refuses bad parameters of a stream, as scikit-learn's convention has it."""
        schema, inputs = super()._first_inputs(given, classes)
        self._checked_settings_of_stream(self, inputs.task)
        return schema, inputs

    def _partial_fit(self, given: Given, classes: Any = None) -> Self:
        if self._fitted is not None and has_no_rows(given.y) and has_no_rows(given.X):
            return self
        if has_callbacks(self):
            run_watched(self, "partial_fit", 0, given, lambda _: self._learn(given, classes))
        else:
            self._learn(given, classes)
        return self

    def _learn(self, given: Given, classes: Any) -> None:
        while (fitted := self._fitted) is not None:
            with fitted.locks.updating:
                if fitted is self._fitted:  # or else another thread has replaced it meanwhile
                    return self._update(fitted, given, classes)
        schema, inputs = self._first_inputs(given, classes)
        if classes is None and isinstance(inputs.task, Classes):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        seed = _parameters.seed(self.random_state)
        stream = self._new_stream(schema, inputs.task, seed, None, inputs.task)
        self._learn_anew(Fitted(schema, inputs.task, stream.model, {}, seed), stream, inputs)

    def _update(self, fitted: Fitted, given: Given, classes: Any) -> None:
        task, stream = fitted.task, fitted.stream
        if classes is not None and isinstance(task, Classes):
            task = task.extended(classes)
        is_as_before = task is fitted.task and has_attributes(self, fitted.parameters)
        if (
            stream
            and is_as_before
            and (rows := self._plain_rows(fitted, stream, given)) is not None
        ):
            return stream.update(rows)
        inputs = Inputs.read(fitted.schema.open(given.X, self), given.y, given.metadata, task)
        if task.whole_groups:
            inputs = inputs.after(fitted.n_rows)
        if stream and is_as_before:
            schema, rows = self._stream_rows(fitted.schema, inputs, stream)
            steps = () if schema is fitted.schema else ((setattr, fitted, "schema", schema),)
            stream.update(rows, steps, self._observer(fitted) if fitted.intervals else None)
            return

        if stream is None:
            self._refuse_changes(fitted, "between fit and partial_fit")
            stream = self._new_stream(fitted.schema, fitted.task, fitted.seed, fitted, task)
        else:
            self._refuse_changes(fitted, "in mid-stream", "random_state", *self._fixed_in_stream)
            settings, stream_settings = self._checked_settings_of_stream(self, task)
            stream = stream.with_settings(stream.learner.with_settings(settings), stream_settings)
        if task is not fitted.task:
            codes = task.encode(fitted.task.classes)[:, 0].astype(np.intp)
            learner = stream.learner.with_task(task, codes)
            stream = stream.with_classes(learner, codes, ForestLearner(PROBE, task, fitted.seed))
            fitted = replace(fitted, task=task, model=stream.model, class_totals=None)
        self._learn_anew(fitted, stream, inputs)

    def _plain_rows(self, fitted: Fitted, stream: Stream, given: Given) -> Rows | None:
        """A shortcut for bare arrays, since `Inputs` takes longer than learning a row does."""
        task, table = fitted.task, fitted.schema.as_it_stands(given.X)
        if table is None or fitted.intervals or task.whole_groups:
            return None
        for column in (stream.settings.class_weight, *given.metadata.values()):
            if column is not None:
                return None
        if (n_rows := len(y := task.encode(given.y))) != len(table.values):
            return None
        rows = Rows(table, y, ones(n_rows))
        self._check_rows(rows, stream.learner.settings, task)
        return rows

    def _new_stream(
        self, schema: Schema, task: Task, seed: int, fitted: Fitted | None, next_task: Task
    ) -> Stream:
        """On top of what `fit` has left in `fitted`. Class weights are for `next_task`."""
        settings, stream_settings = self._checked_settings_of_stream(self, next_task)
        learner = self._learner(settings, schema, task, seed, fitted.model if fitted else None)
        past = (fitted.n_fit_rows, fitted.class_totals) if fitted else (0, None)
        return Stream.begin(learner, stream_settings, seed, ForestLearner(PROBE, task, seed), *past)

    def _learn_anew(self, fitted: Fitted, stream: Stream, inputs: Inputs) -> None:
        """Give rows to a stream that is not yet in service. Its first commit puts it there."""
        schema, rows = self._stream_rows(fitted.schema, inputs, stream)
        if len(rows):
            stream.check(rows)
        changed = {"schema": schema, "stream": stream, "parameters": changes.current(self)}
        observer = self._observer(fitted)
        if observer and len(rows) and not fitted.n_rows:  # no model has yet made any errors
            fitting = Fitting(self._checked_settings(self), schema, fitted.task, fitted.seed)
            fitting.settings = replace(fitting.settings, cv="auto")
            changed["intervals"], observer = self._calibrate(rows, fitting, {}), None
        steps: list[Step] = [(setattr, fitted, *change) for change in changed.items()]
        steps.append((setattr, self, "__dict__", self._assigned(fitted, {})))
        with fitted.locks.updating:
            stream.update(rows, steps, observer)

    def _stream_rows(self, schema: Schema, inputs: Inputs, stream: Stream) -> tuple[Schema, Rows]:
        """The stream applies class weights itself; here only those of 0 drop their rows."""
        weights = stream.settings.class_weight
        if isinstance(weights, tuple) and 0 in weights:
            inputs = inputs.weighted(np.sign(weights))
        schema, rows = inputs.learnt(schema)
        if len(rows.y):
            self._check_rows(rows, stream.learner.settings, inputs.task)
        return schema, rows

    def _observer(self, fitted: Fitted) -> Any:
        """Intervals learn from the errors on each block before the model learns it."""
        coverage = self._coverage(fitted.task)
        return coverage and partial(_calibrating, fitted, coverage, self.n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        fitted = state.pop("_fitted", None)
        if fitted is None:
            return state
        derived = fitted.attributes()
        kept = {name: value for name, value in state.items() if name not in derived}
        return kept | {"_saved": fitted.state(changes.current(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that is newer than the saved model gets its default."""
        self.__dict__.update(changes.defaults(self) | state)
        saved = self.__dict__.pop("_saved", None)
        if "_saved" not in state:
            return
        version = checked_version(saved)
        try:
            if version < 3:
                saved = with_present_models(saved, is_forest=not hasattr(self, "loss"))
            fitted = Fitted.restore(saved, self._tasks, changes.current(self))
            if version == 1:
                saved = from_format_1(saved, fitted.schema.n_columns)
            if saved["stream"] is not None:
                fitted.stream = self._restored_stream(saved, fitted)
        except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"The saved model is damaged: {error!r}") from error
        self.__dict__.update(fitted.attributes(), _fitted=fitted)

    def _restored_stream(self, saved: dict[str, Any], fitted: Fitted) -> Stream:
        """With the parameters of its last update, which may not be those that are set now."""
        schema, task, growth = fitted.schema, fitted.task, checked(saved, "learner", dict)
        then = SimpleNamespace(**fitted.parameters)
        settings, stream_settings = self._checked_settings_of_stream(then, task)
        learner = self._learner(settings, schema, task, fitted.seed, None)
        learner = learner.restored(growth, fitted.model, schema.n_levels)
        probe = ForestLearner(PROBE, task, fitted.seed)
        return Stream.restore(saved["stream"], learner, stream_settings, schema.n_levels, probe)


def _calibrating(
    fitted: Fitted, coverage: float, n_jobs: int | None, model: Ensemble, block: Rows, delay: int
) -> Sequence[Step]:
    intervals = fitted.intervals or Intervals(fitted.seed)
    intervals = intervals.updated(model, block, delay, coverage, n_jobs)
    return [(setattr, fitted, "intervals", intervals)]
