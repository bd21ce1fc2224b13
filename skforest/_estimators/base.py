"""How the four estimators learn and are saved: the steps of fit and partial_fit."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from skforest import _parameters
from skforest._data.inputs import Inputs
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import open_source
from skforest._data.targets import ClassTargets, Targets
from skforest._estimators import changes
from skforest._estimators.fitted import Fitted, Fitting, check_version
from skforest._estimators.predictor import Predictor
from skforest._model.ensemble import Ensemble
from skforest._saved import checked
from skforest._stream.policy import Stream, StreamSettings
from skforest._stream.protocol import Learner


class TreeEnsemble(Predictor):
    """A family supplies `_settings`, `_fit_model` and `_learner`; a task, `_target_type`.

    Nothing is assigned until a call can no longer be refused.
    """

    _target_type: ClassVar[type[Targets]]
    # Parameters that a stream cannot change, and those that only a fresh fit can.
    _fixed_in_stream: ClassVar[tuple[str, ...]] = ()
    _fixed_after_fit: ClassVar[tuple[str, ...]] = ()

    categorical_features: Any
    warm_start: bool
    replay_size: int
    half_life: float | str | None
    random_state: Any
    verbose: int

    def _settings(self) -> Any:
        """The family's parameters, checked, as one frozen object."""
        raise NotImplementedError

    def _check_batch(self, batch: Rows, settings: Any) -> None:
        """Refuse rows that the family cannot learn, such as targets outside the loss's range."""

    def _fit_model(self, batch: Rows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        """The model, and further fitted attributes."""
        raise NotImplementedError

    def _learner(
        self,
        settings: Any,
        schema: Schema,
        targets: Targets,
        seed: int,
        model: Ensemble | None,
        state: dict[str, Any] | None = None,
    ) -> Learner:
        """For a new stream, for one that goes on from `model`, or for one that is loaded."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows afresh, and keep none of them.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, text, datetimes and missing values, as they come.
        y : array-like of shape (n_samples,) or, for a regressor, (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, validation: tuple[Any, Any, Any] | None = None
    ) -> Self:
        """`validation` is X_val, y_val and sample_weight_val."""
        settings = self._checked_settings()
        warm = self._fitted if self.warm_start else None
        if warm is None:
            schema, rows = self._first_rows(X, y, sample_weight)
        else:
            self._refuse_changes(warm, "with warm_start")
            schema, rows = warm.schema, self._later_rows(warm, X, y, sample_weight)
        targets, totals = rows.targets, rows.class_totals()
        class_weight = self._stream_settings(targets).class_weight
        rows = rows.with_class_weights(class_weight, totals)
        schema, batch = rows.learnt(schema)
        self._check_batch(batch, settings)

        held_out = None
        if validation is not None:
            X_val, y_val, weight_val = validation
            others = Inputs.read(schema.open(X_val), y_val, weight_val, targets)
            held_out = others.with_class_weights(class_weight, totals).held_out(schema)
            self._check_batch(held_out, settings)

        seed = _parameters.seed(self.random_state)
        start = None if warm is None else warm.model.copy()
        fitting = Fitting(settings, schema, targets, seed, start, rows.weight > 0, held_out)
        model, attributes = self._fit_model(batch, fitting)
        self._keep(schema, targets, model, seed, len(batch), totals, attributes)
        return self

    def _keep(
        self,
        schema: Schema,
        targets: Targets,
        model: Ensemble,
        seed: int,
        n_rows: int,
        class_totals: np.ndarray | None,
        attributes: dict[str, Any],
    ) -> None:
        """Take on the result of a fit."""
        stream_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        parameters = changes.current(self)
        fitted = Fitted(schema, targets, model, parameters, stream_seed, n_rows, class_totals)
        self._assign(fitted, attributes)

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        fitted = self._fitted
        if fitted is None:
            if classes is None and self._target_type is ClassTargets:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._start_stream(*self._first_rows(X, y, sample_weight, classes), None)
            return self
        with fitted.model.lock:
            if classes is not None and isinstance(fitted.targets, ClassTargets):
                fitted.targets.check_same(classes)
            rows = self._later_rows(fitted, X, y, sample_weight)
            if fitted.stream is None:
                self._refuse_changes(fitted, "between fit and partial_fit")
                self._start_stream(fitted.schema, rows, fitted)
            else:
                self._continue_stream(fitted, fitted.stream, rows)
        return self

    def _first_rows(
        self, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> tuple[Schema, Inputs]:
        """The rows that settle a model's columns and targets, and its blank schema."""
        source = open_source(X)
        schema = Schema.blank(source, self.categorical_features)
        if classes is None:
            targets = self._target_type.learn(y)
        else:
            targets = ClassTargets.learn(classes, "classes")
        return schema, Inputs.read(source, y, sample_weight, targets)

    def _later_rows(self, fitted: Fitted, X: Any, y: Any, sample_weight: Any) -> Inputs:
        return Inputs.read(fitted.schema.open(X, self), y, sample_weight, fitted.targets)

    def _start_stream(self, schema: Schema, rows: Inputs, fitted: Fitted | None) -> None:
        """Learn a stream's first rows, on top of what `fit` has left in `fitted`."""
        targets = rows.targets
        settings, stream_settings = self._checked_settings(), self._stream_settings(targets)
        schema, batch = self._stream_batch(schema, rows, settings, stream_settings)
        seed = fitted.seed if fitted else _parameters.seed(self.random_state)
        learner = self._learner(settings, schema, targets, seed, fitted.model if fitted else None)
        fitted = fitted or Fitted(schema, targets, learner.model, {}, seed)
        past = fitted.n_fit_rows, fitted.class_totals
        stream = Stream(learner, stream_settings, targets.n_classes, seed, *past)
        try:
            stream.update(batch)
        finally:
            if stream.n_rows or not len(batch):  # Ctrl-C too keeps the rows learnt so far
                fitted.schema, fitted.stream = schema, stream
                fitted.parameters = changes.current(self)
                kept = {k: v for k, v in self._attributes().items() if not k.startswith("oob_")}
                self._assign(fitted, kept)

    def _continue_stream(self, fitted: Fitted, stream: Stream, rows: Rows) -> None:
        settings, stream_settings = stream.learner.settings, stream.settings
        if changed := changes.any_set(self, fitted.parameters):
            self._refuse_changes(fitted, "in mid-stream", "random_state", *self._fixed_in_stream)
            settings = self._checked_settings()
            stream_settings = self._stream_settings(fitted.targets)
        schema, batch = self._stream_batch(fitted.schema, rows, settings, stream_settings)
        if changed:
            stream.learner.settings = settings  # first, since only the learner can refuse
            stream.settings = stream_settings
            fitted.parameters = changes.current(self)
        fitted.schema = schema
        stream.update(batch)

    def _stream_batch(
        self, schema: Schema, rows: Inputs, settings: Any, stream_settings: StreamSettings
    ) -> tuple[Schema, Rows]:
        """The stream applies class weights itself; here only those of 0 drop their rows."""
        weights = stream_settings.class_weight
        if isinstance(weights, tuple) and 0 in weights:
            rows = rows.weighted(np.sign(weights))
        schema, batch = rows.learnt(schema)
        if len(batch.y):
            self._check_batch(batch, settings)
        return schema, batch

    def _checked_settings(self) -> Any:
        _parameters.boolean("warm_start", self.warm_start)
        return self._settings()

    def _stream_settings(self, targets: Targets) -> StreamSettings:
        """The parameters that the families share, checked."""
        class_weight = None
        if isinstance(targets, ClassTargets):
            class_weight = targets.class_weights(self.class_weight)
        return StreamSettings(
            replay_size=_parameters.integer("replay_size", self.replay_size),
            half_life=_parameters.real("half_life", self.half_life, 1, also=("auto", None)),
            class_weight=class_weight,
            n_jobs=_parameters.n_jobs(self.n_jobs),
            verbose=_parameters.verbose(self.verbose),
        )

    def _refuse_changes(self, fitted: Fitted, when: str, *also_fixed: str) -> None:
        fixed = "categorical_features", *self._fixed_after_fit, *also_fixed
        changes.refuse(self, fitted.parameters, fixed, when)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        fitted = state.pop("_fitted", None)
        if fitted is None:
            return state
        derived = fitted.attributes()
        kept = {name: value for name, value in state.items() if name not in derived}
        return kept | {"_saved": fitted.state(changes.current(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = {name: value for name, value in state.items() if name != "_saved"}
        if "_saved" not in state:
            return
        saved = state["_saved"]
        check_version(saved)
        try:
            fitted = Fitted.restore(saved, self._target_type, changes.current(self))
            if saved["stream"] is not None:
                fitted.stream = self._restored_stream(saved, fitted)
        except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"The saved model is damaged: {error!r}") from error
        self._assign(fitted, self._attributes())

    def _restored_stream(self, saved: dict[str, Any], fitted: Fitted) -> Stream:
        """With the parameters of its last update, which may not be those that are set now."""
        then = object.__new__(type(self))
        then.__dict__ = vars(self) | fitted.parameters
        schema, targets, growth = fitted.schema, fitted.targets, checked(saved, "learner", dict)
        settings, stream_settings = then._settings(), then._stream_settings(targets)
        learner = then._learner(settings, schema, targets, fitted.seed, fitted.model, growth)
        return Stream.restore(
            saved["stream"], learner, stream_settings, targets.n_classes, schema.n_levels
        )
