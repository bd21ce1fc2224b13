"""The steps of `partial_fit`, and saving a model at any point of its stream."""

from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

from skforest import _parameters
from skforest._data.inputs import Inputs
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.tasks import Classes, Task
from skforest._estimators import changes
from skforest._estimators.base import Fitter, Given
from skforest._estimators.fitted import Fitted, check_version
from skforest._model.ensemble import Ensemble
from skforest._saved import checked
from skforest._stream.policy import Stream, StreamSettings
from skforest._stream.protocol import Learner


class TreeEnsemble(Fitter):
    """A family supplies `_learner`."""

    __metadata_request__partial_fit: ClassVar = {"groups": True, "timestamps": True}
    _fixed_in_stream: ClassVar[tuple[str, ...]] = ()  # parameters that a stream cannot change

    def _learner(
        self,
        settings: Any,
        schema: Schema,
        task: Task,
        seed: int,
        model: Ensemble | None,
        state: dict[str, Any] | None = None,
    ) -> Learner:
        """For a new stream, for one that goes on from `model`, or for one that is loaded."""
        raise NotImplementedError

    def _checked_settings_of_stream(self, given: Any, task: Task) -> tuple[Any, StreamSettings]:
        """The family's parameters, and those of the stream."""
        replay_size = _parameters.integer("replay_size", given.replay_size, also=("auto",))
        return self._checked_settings(given), StreamSettings(
            replay_size=100_000 if replay_size == "auto" else replay_size,
            half_life=_parameters.real("half_life", given.half_life, 1, also=("auto", None)),
            class_weight=task.class_weights(getattr(given, "class_weight", None)),
            n_jobs=_parameters.n_jobs(given.n_jobs),
            verbose=_parameters.verbose(given.verbose),
        )

    def _first_inputs(self, given: Given, classes: Any = None) -> tuple[Schema, Inputs]:
        """`fit` too refuses bad parameters of a stream, as scikit-learn's convention has it."""
        schema, inputs = super()._first_inputs(given, classes)
        self._checked_settings_of_stream(self, inputs.task)
        return schema, inputs

    def _partial_fit(self, given: Given, classes: Any = None) -> Self:
        fitted = self._fitted
        if fitted is None:
            schema, inputs = self._first_inputs(given, classes)
            if classes is None and isinstance(inputs.task, Classes):
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._start_stream(schema, inputs, None)
            return self
        with fitted.model.lock:
            if classes is not None and isinstance(fitted.task, Classes):
                fitted.task.check_same(classes)
            inputs = self._later_inputs(fitted, given)
            if fitted.stream is None:
                self._refuse_changes(fitted, "between fit and partial_fit")
                self._start_stream(fitted.schema, inputs, fitted)
            else:
                self._continue_stream(fitted, fitted.stream, inputs)
        return self

    def _start_stream(self, schema: Schema, inputs: Inputs, fitted: Fitted | None) -> None:
        """Learn a stream's first rows, on top of what `fit` has left in `fitted`."""
        task = inputs.task
        settings, stream_settings = self._checked_settings_of_stream(self, task)
        schema, rows = self._stream_rows(schema, inputs, settings, stream_settings)
        seed = fitted.seed if fitted else _parameters.seed(self.random_state)
        learner = self._learner(settings, schema, task, seed, fitted.model if fitted else None)
        fitted = fitted or Fitted(schema, task, learner.model, {}, seed)
        past = fitted.n_fit_rows, fitted.class_totals
        stream = Stream(learner, stream_settings, task.n_values * task.is_one_hot, seed, *past)
        try:
            stream.update(rows)
        finally:
            if stream.n_rows or not len(rows):  # Ctrl-C too keeps the rows learnt so far
                fitted.schema, fitted.stream = schema, stream
                fitted.parameters = changes.current(self)
                self._assign(fitted, {})

    def _continue_stream(self, fitted: Fitted, stream: Stream, inputs: Inputs) -> None:
        settings, stream_settings = stream.learner.settings, stream.settings
        if changed := changes.any_set(self, fitted.parameters):
            self._refuse_changes(fitted, "in mid-stream", "random_state", *self._fixed_in_stream)
            settings, stream_settings = self._checked_settings_of_stream(self, fitted.task)
        schema, rows = self._stream_rows(fitted.schema, inputs, settings, stream_settings)
        if changed:
            stream.learner.settings = settings  # first, since only the learner can refuse
            stream.settings = stream_settings
            fitted.parameters = changes.current(self)
        fitted.schema = schema
        stream.update(rows)

    def _stream_rows(
        self, schema: Schema, inputs: Inputs, settings: Any, stream_settings: StreamSettings
    ) -> tuple[Schema, Rows]:
        """The stream applies class weights itself; here only those of 0 drop their rows."""
        weights = stream_settings.class_weight
        if isinstance(weights, tuple) and 0 in weights:
            inputs = inputs.weighted(np.sign(weights))
        schema, rows = inputs.learnt(schema)
        if len(rows.y):
            self._check_rows(rows, settings, inputs.task)
        return schema, rows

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
        check_version(saved)
        try:
            fitted = Fitted.restore(saved, self._tasks, changes.current(self))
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
        learner = self._learner(settings, schema, task, fitted.seed, fitted.model, growth)
        n_classes = task.n_values * task.is_one_hot
        return Stream.restore(saved["stream"], learner, stream_settings, n_classes, schema.n_levels)
