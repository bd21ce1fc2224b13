"""The steps of `fit`, which all the estimators share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from skforest import _parameters
from skforest._data.datasets import is_dataset
from skforest._data.inputs import Inputs, Metadata
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import Source, open_source
from skforest._data.tasks import Task
from skforest._estimators import changes, disk
from skforest._estimators.callbacks import CallbackSupportMixin, Report, has_callbacks, run_watched
from skforest._estimators.fitted import Fitted
from skforest._estimators.predictor import Predictor
from skforest._holdout import given_folds
from skforest._intervals import Intervals
from skforest._model.ensemble import Ensemble


@dataclass(frozen=True)
class Given:
    """Rows as the caller passed them."""

    X: Any
    y: Any
    metadata: Metadata
    loaded: Source | None = None  # the rows of X, if it is a dataset on disk


@dataclass
class Fitting:
    """What `fit` hands a family, beside the rows."""

    settings: Any
    schema: Schema
    task: Task
    seed: int
    warm: Ensemble | None = None  # a copy of the model to add trees to
    validation: Rows | None = None  # with class weights applied
    # The caller's own rows, each with a mask of those that have weight.
    X: Any = None
    kept: Any = None
    X_val: Any = None
    kept_val: Any = None
    tree_bytes: int | None = None  # the most that the trees may take, in a fit from disk
    # Called after each round or tree, with its name and a way to get the model so far. If it
    # returns True, that one is the last.
    on_step: Callable[[str, Callable[[], Ensemble]], bool] | None = None


class Fitter(CallbackSupportMixin, Predictor):
    """A family supplies `_settings` and `_fit_model`, and a kind of estimator `_learn_task`.

    Nothing is assigned until a call can no longer be refused.
    """

    # These only tell how to hold rows out, so a router may pass them unasked, as to a splitter.
    __metadata_request__fit: ClassVar = {"groups": True, "timestamps": True}
    _tasks: ClassVar[tuple[type[Task], ...]]  # that it can have; the first is the usual one
    _fixed_after_fit: ClassVar[tuple[str, ...]] = ()  # parameters that only a fresh fit can change

    categorical_features: Any
    max_memory: int | str
    warm_start: bool
    random_state: Any

    @classmethod
    def _settings(cls, given: Any) -> Any:
        """The parameters that `given` has as attributes, checked, as one frozen object."""
        raise NotImplementedError

    def _learn_task(self, y: Any, classes: Any = None) -> Task:
        return self._tasks[0].learn(y)

    def _check_rows(self, rows: Rows, settings: Any, task: Task) -> None:
        """Refuse rows that the family cannot learn, such as targets outside the loss's range."""

    def _fit_model(self, rows: Rows, fitting: Fitting) -> tuple[Ensemble, dict[str, Any]]:
        """The model, and further fitted attributes."""
        raise NotImplementedError

    def _refit(self, rows: Rows, fitting: Fitting) -> Ensemble:
        """Just the model, for some of the rows: with no scores, progress bar or callbacks."""
        raise NotImplementedError

    def _blank_schema(self, source: Source) -> Schema:
        return Schema.blank(source, self.categorical_features)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn these rows afresh, and keep none of them.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, text, datetimes and missing values, as they come. It may also be
            a pyarrow Dataset or a polars LazyFrame, which is learnt whole within `max_memory`.
            The other arguments are then the names of its columns.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. For a classifier, several columns of 0 and 1 are multi-label.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together, such as one patient's. Whole groups are held out.
        timestamps : array-like of shape (n_samples,), default=None
            When each row happened, as datetimes or numbers. The latest rows are held out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        metadata = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
        return self._fit(Given(X, y, metadata))

    def _fit(self, given: Given, validation: Given | None = None) -> Self:
        if not (is_dataset(given.X) or (validation and is_dataset(validation.X))):
            return self._fit_watched(given, validation)
        self._checked_settings(self)  # before the wait for the rows
        with disk.loading(self) as loader:
            self._fit_watched(*self._loaded(loader, given, validation))
        self.__dict__.update(disk.unmapped(vars(self)))
        return self

    def _loaded(
        self, loader: disk.Loader, given: Given, validation: Given | None
    ) -> tuple[Given, Given | None]:
        """With the rows of any dataset, and with arrays for the columns that were named."""

        def load(rows: Given, schema: Schema | None) -> Given:
            if not is_dataset(rows.X):
                return rows
            arguments = {"y": rows.y, **rows.metadata}
            source, arrays = loader.load(rows.X, arguments, schema, self.categorical_features)
            return Given(rows.X, arrays.pop("y"), arrays, source)

        schema = self._fitted.schema if self.warm_start and self._fitted else None
        given = load(given, schema)
        if validation is None:
            return given, None
        schema = schema or self._blank_schema(given.loaded or open_source(given.X))
        return given, load(validation, schema)

    def _fit_watched(self, given: Given, validation: Given | None) -> Self:
        if not has_callbacks(self):
            return self._fit_reporting(given, validation, None)
        n_steps = self._checked_settings(self).n_estimators
        work = partial(self._fit_reporting, given, validation)
        run_watched(self, "fit", None if n_steps == "auto" else n_steps, given, work)
        return self

    def _fit_reporting(self, given: Given, validation: Given | None, report: Report | None) -> Self:
        settings = self._checked_settings(self)
        warm = self._fitted if self.warm_start else None
        if warm is None:
            schema, inputs = self._first_inputs(given)
        else:
            self._refuse_changes(warm, "with warm_start")
            schema = warm.schema
            source = given.loaded or schema.open(given.X, self)
            inputs = Inputs.read(source, given.y, given.metadata, warm.task)
        task, totals = inputs.task, inputs.class_totals()
        class_weight = task.class_weights(getattr(self, "class_weight", None))
        inputs = inputs.with_class_weights(class_weight, totals)
        schema, rows = inputs.learnt(schema)
        self._check_rows(rows, settings, task)

        seed, kept = self._fit_seed(warm), inputs.weight > 0
        if not isinstance(settings.cv, str):
            y, groups = task.original(inputs.y), given.metadata.get("groups")
            folds = given_folds(settings.cv, y, groups, kept, task.is_one_hot)
            settings = replace(settings, cv=folds)
        start = None if warm is None else warm.model.copy()
        fitting = Fitting(settings, schema, task, seed, start, X=given.X, kept=kept)
        if given.loaded is not None:
            fitting.tree_bytes = int(disk.TREES_SHARE * _parameters.max_memory(self.max_memory))
        if validation is not None:
            source = validation.loaded or schema.open(validation.X)
            others = Inputs.read(source, validation.y, validation.metadata, task)
            others = others.after(len(rows)).with_class_weights(class_weight, totals)
            fitting.X_val, fitting.kept_val = validation.X, others.weight > 0
            fitting.validation = others.held_out(schema)
            self._check_rows(fitting.validation, settings, task)
        fitted = partial(self._as_fitted, schema, task, seed, len(rows), totals)
        if report is not None:
            fitting.on_step = lambda name, model: report(name, lambda: fitted(model()))

        model, attributes = self._fit_model(rows, fitting)
        intervals = self._calibrate(rows, fitting, attributes)
        self._assign(replace(fitted(model), intervals=intervals), attributes)
        return self

    def _calibrate(
        self, rows: Rows, fitting: Fitting, attributes: dict[str, Any]
    ) -> Intervals | None:
        """If `coverage` asks for intervals, fit the same kind of model on folds of the rows."""
        if self._coverage(fitting.task) is None:
            return None
        refit = partial(self._refit, fitting=self._plain_fitting(fitting, attributes))
        settings = fitting.settings
        return Intervals.cross_validated(rows, refit, settings.cv, fitting.seed, settings.n_jobs)

    def _plain_fitting(self, fitting: Fitting, attributes: dict[str, Any]) -> Fitting:
        """For the same kind of model on other rows, with the choices that the fit has made."""
        settings = fitting.settings
        chosen = {k: v for k, v in attributes.get("params_", {}).items() if hasattr(settings, k)}
        alike = replace(settings, **chosen | {"cv": "auto", "verbose": 0})
        plain = Fitting(alike, fitting.schema, fitting.task, fitting.seed)
        return replace(plain, tree_bytes=fitting.tree_bytes)

    def _coverage(self, task: Task) -> float | None:
        """The parameter, checked. Only regressors have it."""
        return None

    def _fit_seed(self, warm: Fitted | None) -> int:
        """A warm start draws as the fit before it did, so it holds out and bags the same rows."""
        is_same = warm and changes.same(warm.parameters["random_state"], self.random_state)
        if warm and is_same and warm.fit_seed is not None:
            return warm.fit_seed
        return _parameters.seed(self.random_state)

    def _as_fitted(
        self,
        schema: Schema,
        task: Task,
        seed: int,
        n_rows: int,
        class_totals: np.ndarray | None,
        model: Ensemble,
    ) -> Fitted:
        stream_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        parameters = changes.current(self)
        return Fitted(schema, task, model, parameters, stream_seed, n_rows, class_totals, seed)

    def _first_inputs(self, given: Given, classes: Any = None) -> tuple[Schema, Inputs]:
        """The rows that settle a model's columns and task, and its blank schema."""
        source = given.loaded or open_source(given.X)
        schema = self._blank_schema(source)
        task = self._learn_task(given.y, classes)
        return schema, Inputs.read(source, given.y, given.metadata, task)

    @classmethod
    def _checked_settings(cls, given: Any) -> Any:
        _parameters.boolean("warm_start", given.warm_start)
        return cls._settings(given)

    def _refuse_changes(self, fitted: Fitted, when: str, *also_fixed: str) -> None:
        fixed = "categorical_features", *self._fixed_after_fit, *also_fixed
        changes.refuse(self, fitted.parameters, fixed, when)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
