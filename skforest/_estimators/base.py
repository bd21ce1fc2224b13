"""What the four estimators share: reading input, fit, partial_fit, freezing and saving."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skforest import _parameters
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import open_source
from skforest._data.table import Batch, Table
from skforest._data.targets import ClassTargets, Targets, balanced_weights
from skforest._estimators import changes
from skforest._estimators.fitted import Fitted, Fitting, check_version
from skforest._model.ensemble import Ensemble
from skforest._saved import checked
from skforest._stream.protocol import Learner
from skforest._threads import thread_count


class TreeEnsemble(BaseEstimator):
    """A family supplies `_settings`, `_fit_model` and `_learner`; a task, `_target_type`.

    Nothing is assigned until a call can no longer be refused.
    """

    _target_type: ClassVar[type[Targets]]
    # Parameters that a stream cannot change, and those that only a fresh fit can.
    _fixed_in_stream: ClassVar[tuple[str, ...]] = ()
    _fixed_after_fit: ClassVar[tuple[str, ...]] = ()
    _fitted: Fitted | None = None

    categorical_features: Any
    warm_start: Any
    replay_size: Any
    half_life: Any
    n_jobs: Any
    random_state: Any
    verbose: Any

    def _settings(self) -> Any:
        """The family's parameters, checked, as one frozen object."""
        raise NotImplementedError

    def _check_batch(self, batch: Batch, settings: Any) -> None:
        """Refuse rows that the family cannot learn, such as targets outside the loss's range."""

    def _fit_model(self, batch: Batch, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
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
            source = open_source(X)
            schema = Schema.blank(source, self.categorical_features)
            targets = self._target_type.learn(y)
        else:
            self._refuse_changes(warm, (), "with warm_start")
            source, schema, targets = warm.schema.open(X, self), warm.schema, warm.targets
        rows = Rows.read(source, y, sample_weight, targets)
        totals = rows.class_totals(targets.n_classes) if targets.n_classes else None
        rows = self._with_class_weights(rows, targets, totals)
        schema, batch = rows.learnt(schema)
        self._check_batch(batch, settings)

        held_out = None
        if validation is not None:
            X_val, y_val, weight_val = validation
            others = Rows.read(schema.open(X_val), y_val, weight_val, targets)
            held_out = self._with_class_weights(others, targets, totals).held_out(schema)
            self._check_batch(held_out, settings)

        seed = _parameters.seed(self.random_state)
        start = None if warm is None else warm.model.copy()
        fitting = Fitting(settings, schema, targets, seed, start, rows.weight > 0, held_out)
        model, attributes = self._fit_model(batch, fitting)
        stream_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        fitted = Fitted(
            schema, targets, model, changes.current(self), stream_seed, len(batch), totals
        )
        self._assign(fitted, attributes)
        return self

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        fitted = self._fitted
        if fitted is None:
            self._begin(X, y, classes, sample_weight)
            return self
        with fitted.model.lock:
            if classes is not None and isinstance(fitted.targets, ClassTargets):
                fitted.targets.check_same(classes)
            rows = Rows.read(fitted.schema.open(X, self), y, sample_weight, fitted.targets)
            if fitted.stream is None:
                self._refuse_changes(fitted, (), "between fit and partial_fit")
                self._start_stream(rows, fitted.schema, fitted.targets, fitted)
            else:
                self._continue_stream(rows, fitted)
        return self

    def _begin(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> None:
        source = open_source(X)
        if self._target_type is not ClassTargets:
            targets = self._target_type.learn(y)
        elif classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        else:
            targets = ClassTargets.learn(classes, "classes")
        rows = Rows.read(source, y, sample_weight, targets)
        self._start_stream(rows, Schema.blank(source, self.categorical_features), targets, None)

    def _start_stream(
        self, rows: Rows, schema: Schema, targets: Targets, past: Fitted | None
    ) -> None:
        from skforest._stream.policy import Stream

        settings, stream_settings = self._checked_settings(), self._stream_settings(targets)
        schema, batch = self._stream_batch(rows, schema, settings, stream_settings)
        seed = _parameters.seed(self.random_state) if past is None else past.seed
        n_rows, totals = (0, None) if past is None else (past.n_fit_rows, past.class_totals)
        learner = self._learner(settings, schema, targets, seed, past.model if past else None)
        stream = Stream(learner, stream_settings, targets.n_classes, seed, n_rows, totals)
        fitted = past or Fitted(schema, targets, learner.model, {}, seed)
        try:
            if len(batch):
                stream.update(batch)
        finally:
            if stream.n_rows or not len(batch):  # Ctrl-C too keeps the rows learnt so far
                fitted.schema, fitted.stream, fitted.parameters = (
                    schema,
                    stream,
                    changes.current(self),
                )
                kept = {k: v for k, v in self._attributes().items() if not k.startswith("oob_")}
                self._assign(fitted, kept)

    def _continue_stream(self, rows: Rows, fitted: Fitted) -> None:
        stream = fitted.stream
        settings, stream_settings = stream.learner.settings, stream.settings
        changed = changes.any_set(self, fitted.parameters)
        if changed:
            self._refuse_changes(fitted, ("random_state", *self._fixed_in_stream), "in mid-stream")
            settings = self._checked_settings()
            stream_settings = self._stream_settings(fitted.targets)
        schema, batch = self._stream_batch(rows, fitted.schema, settings, stream_settings)
        if changed:
            _apply_settings(stream, settings, stream_settings)
            fitted.parameters = changes.current(self)
        if len(batch.y):
            fitted.schema = schema
            stream.update(batch)

    def _stream_batch(
        self, rows: Rows, schema: Schema, settings: Any, stream_settings: Any
    ) -> tuple[Schema, Batch]:
        """The stream applies class weights itself; here only those of 0 drop their rows."""
        weights = stream_settings.class_weight
        if type(weights) is tuple and 0 in weights:
            rows = rows.weighted(np.sign(weights))
        schema, batch = rows.learnt(schema)
        if len(batch.y):
            self._check_batch(batch, settings)
        return schema, batch

    def _checked_settings(self) -> Any:
        _parameters.boolean("warm_start", self.warm_start)
        self._stream_parameters()
        return self._settings()

    def _stream_parameters(self) -> dict[str, Any]:
        half_life = _parameters.real("half_life", self.half_life, 1, also=("auto", None))
        return {
            "replay_size": _parameters.integer("replay_size", self.replay_size),
            "half_life": half_life,
            "n_jobs": _parameters.n_jobs(self.n_jobs),
            "verbose": _parameters.verbose(self.verbose),
        }

    def _stream_settings(self, targets: Targets) -> Any:
        from skforest._stream.policy import StreamSettings

        weights = self._class_weights(targets)
        return StreamSettings(class_weight=weights, **self._stream_parameters())

    def _class_weights(self, targets: Targets) -> Any:
        if isinstance(targets, ClassTargets):
            return targets.class_weights(self.class_weight)
        return None

    def _with_class_weights(self, rows: Rows, targets: Targets, totals: Any) -> Rows:
        weights = self._class_weights(targets)
        if weights is None:
            return rows
        rows = rows.weighted(balanced_weights(totals) if weights == "balanced" else weights)
        if not rows.weight.any():
            raise ValueError("All weights are zero once class_weight is applied.")
        return rows

    def _refuse_changes(self, fitted: Fitted, also_fixed: tuple[str, ...], when: str) -> None:
        fixed = "categorical_features", *self._fixed_after_fit, *also_fixed
        changes.refuse(self, fitted.parameters, fixed, when)

    def _attributes(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k.endswith("_") and not k.startswith("_")}

    def _assign(self, fitted: Fitted, attributes: dict[str, Any]) -> None:
        """Swap in all the fitted state at once."""
        stale = self._attributes()
        others = {name: value for name, value in vars(self).items() if name not in stale}
        self.__dict__ = others | attributes | _described(fitted) | {"_fitted": fitted}

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' or "
                "'partial_fit' with appropriate arguments before using this estimator."
            )
        return self._fitted

    @property
    def _schema(self) -> Schema:
        return self._require_fitted().schema

    @property
    def _targets(self) -> Targets:
        return self._require_fitted().targets

    @property
    def _model(self) -> Ensemble:
        return self._require_fitted().model

    @property
    def _stream(self) -> Any:
        return self._require_fitted().stream

    def _evaluate(self, X: Any, method: Callable[[Ensemble, Table, int], Any]) -> Any:
        """`method(model, table, n_threads)`, on one whole model and the schema it goes with."""
        fitted = self._fitted or self._require_fitted()
        model = fitted.model
        with model.lock:
            table = fitted.schema.read(X, self)
            return method(model, table, self._n_threads(model.work(table)))

    def _n_threads(self, work: float) -> int:
        n_jobs = self.n_jobs
        if n_jobs is not None and (type(n_jobs) is not int or n_jobs == 0):
            n_jobs = _parameters.n_jobs(n_jobs)
        return thread_count(n_jobs, work)

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_trees)
            Node numbers.
        """
        return self._evaluate(X, Ensemble.apply)

    def freeze(self) -> Self:
        """Copy the model without its stored rows and growth state, for shipping.

        The copy predicts the same and can go on learning, as a model can after `fit`. It is not
        anonymous: its thresholds, levels and leaves all come from the training rows.

        Returns
        -------
        frozen : object
            A new estimator. This one is unchanged.
        """
        twin = object.__new__(type(self))
        twin.__dict__ = copy.deepcopy({k: v for k, v in vars(self).items() if k != "_fitted"})
        twin._fitted = self._require_fitted().frozen()
        return twin

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        fitted = self._require_fitted()
        return fitted.model.importances(fitted.schema.n_columns)

    @property
    def is_categorical_(self) -> np.ndarray:
        """A mask of the columns that are learnt as categories."""
        schema = self._schema
        return np.isin(np.arange(schema.n_columns), list(schema.vocabularies))

    @property
    def n_samples_seen_(self) -> int:
        """The rows learnt by `fit` and `partial_fit`. Rows of weight 0 do not count."""
        return self._require_fitted().n_rows

    @property
    def stream_loss_(self) -> np.ndarray:
        """A bounded history, (n, 2), of rows seen and the loss on rows not yet learnt."""
        return self._require_stream("stream_loss_").loss_history()

    @property
    def half_life_(self) -> float:
        """The half-life in use, in rows; infinite if nothing is forgotten."""
        return self._require_stream("half_life_").half_life

    def _require_stream(self, attribute: str) -> Any:
        if self._stream is None:
            raise AttributeError(f"{attribute} describes a stream: call partial_fit first.")
        return self._stream

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        fitted = state.pop("_fitted", None)
        if fitted is None:
            return state
        with fitted.model.lock:
            saved = fitted.state()
            saved["parameters"] = {
                name: value for name, value in fitted.parameters.items() if value is not state[name]
            }
            saved["stream"] = None if fitted.stream is None else fitted.stream.state()
            saved["learner"] = None if fitted.stream is None else fitted.stream.learner.state()
            if fitted.stream is not None:  # it may be learning again before this is written
                saved = copy.deepcopy(saved)
        described = _described(fitted)
        return {k: v for k, v in state.items() if k not in described} | {"_saved": saved}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = {name: value for name, value in state.items() if name != "_saved"}
        if "_saved" not in state:
            return
        check_version(state["_saved"])
        try:
            fitted = self._restore(state["_saved"])
        except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"The saved model is damaged: {error!r}") from error
        self._assign(fitted, self._attributes())

    def _restore(self, saved: dict[str, Any]) -> Fitted:
        # Only parameters that were set after the last update are saved twice.
        earlier = checked(saved, "parameters", dict)
        parameters = {name: earlier.get(name, now) for name, now in changes.current(self).items()}
        fitted = Fitted.restore(saved, self._target_type, parameters)
        if saved["stream"] is not None:
            from skforest._stream.policy import Stream

            then = object.__new__(type(self))
            then.__dict__ = vars(self) | parameters
            schema, targets, growth = fitted.schema, fitted.targets, checked(saved, "learner", dict)
            settings, stream_settings = then._settings(), then._stream_settings(targets)
            learner = then._learner(settings, schema, targets, fitted.seed, fitted.model, growth)
            fitted.stream = Stream.restore(
                saved["stream"], learner, stream_settings, targets.n_classes, schema.n_levels
            )
        return fitted


def _apply_settings(stream: Any, settings: Any, stream_settings: Any) -> None:
    """Change both, or neither if one is refused."""
    previous = stream.learner.settings
    stream.learner.settings = settings
    try:
        stream.settings = stream_settings
    except ValueError:
        stream.learner.settings = previous
        raise


def _described(fitted: Fitted) -> dict[str, Any]:
    """The fitted attributes that scikit-learn reads."""
    attributes: dict[str, Any] = {"n_features_in_": fitted.schema.n_columns}
    if fitted.schema.names is not None:
        attributes["feature_names_in_"] = np.array(fitted.schema.names, object)
    if isinstance(fitted.targets, ClassTargets):
        attributes["classes_"] = fitted.targets.classes
        attributes["n_classes_"] = fitted.targets.n_classes
    return attributes | {"n_outputs_": fitted.targets.n_outputs}
