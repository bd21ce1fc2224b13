"""The transformer that adds derived columns to a table."""

import datetime as dt
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skforest import _holdout, _parameters
from skforest._data.cells import Kind, of_array
from skforest._data.classification import Classes
from skforest._data.inputs import Inputs, Metadata
from skforest._data.metadata import target_array
from skforest._data.records import as_records
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import Source, open_source, series_as_frame
from skforest._data.table import Table
from skforest._data.tasks import Regression, Task
from skforest._derived import recipes
from skforest._derived.search import cross_fitting_folds, search
from skforest._estimators.public import public
from skforest._saved import checked, checked_int, require
from skforest._warnings import warn

FORMAT_VERSION = 1
# Integers with at most this many values are classes, and with more they are amounts.
MOST_INTEGER_CLASSES = 30
# Only the first outputs, or the commonest classes, are looked at. The work grows with them.
MOST_OUTPUTS = 8


@dataclass(frozen=True)
class _Derivation:
    """All that a FeatureDeriver has learnt."""

    schema: Schema
    outputs: list[str]  # what the recipes' outputs are called
    recipes: list[recipes.Recipe]


@public
class FeatureDeriver(TransformerMixin, BaseEstimator):
    """Add the columns that trees cannot work out for themselves, and keep the old ones.

    The candidates are calendar parts of datetimes; sums, differences, products and ratios of two
    columns; counts and target means of levels, of pairs of levels and of pairs of bins; and the
    prediction of a linear model. Only those that help on held-out rows are added, so there may be
    none.

    As with scikit-learn's ``TargetEncoder``, ``fit_transform(X, y)`` is not
    ``fit(X, y).transform(X)``. It cross-fits, so that no row's values come from its own target.
    Use it for the rows that a model is to learn, as a ``Pipeline`` does.

    Parameters
    ----------
    n_jobs : int or None, default=None
        Threads. None uses every core that the process may. The columns do not depend on it.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the folds and the models that judge the candidates.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Text is always categorical. So are columns of a categorical dtype by default, or else those
        with these names, indices or mask.
    exclude : list of column names or indices, default=None
        Columns to derive nothing from. They are still passed on. List those that a later model
        constrains, since a column derived from one would let the model get round `monotonic_cst`.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that it takes.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a DataFrame with names that are all strings.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skforest import FeatureDeriver
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.uniform(1, 9, (1000, 2)), columns=["debt", "income"])
    >>> derived = FeatureDeriver(random_state=0).fit_transform(X, X["debt"] > 2 * X["income"])
    >>> "debt / income" in derived
    True
    """

    # These only tell how to hold rows out, so a router may pass them unasked, as to a splitter.
    __metadata_request__fit: ClassVar = {"groups": True, "timestamps": True}

    def __init__(
        self,
        n_jobs: int | None = None,
        random_state: Any = None,
        *,
        categorical_features: Any = "from_dtype",
        exclude: Any = None,
    ) -> None:
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.categorical_features = categorical_features
        self.exclude = exclude

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Choose the columns to add, and learn their means and counts from all the rows.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Numbers, categories, text, datetimes and missing values, as they come.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. Text, booleans and integers of up to 30 values are classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together. In `fit_transform` a row's values come from other groups.
        timestamps : array-like of shape (n_samples,), default=None
            When each row happened. In `fit_transform` a row's values come from earlier rows.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        metadata = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
        self._fit(X, y, metadata)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Any:
        """Fit, and give X with cross-fitted columns. See `fit` and `transform`."""
        metadata = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
        inputs, rows, seed = self._fit(X, y, metadata)
        schema, chosen = self._derivation.schema, self._derivation.recipes
        folds = cross_fitting_folds(rows, seed) if chosen else []
        added = [recipe.cross_fitted(rows, folds) for recipe in chosen]
        if (kept := inputs.kept()) is not None:  # the other rows have taught it nothing
            learnt, added = added, self._derived(schema.encode(inputs.source))
            for column, values in zip(added, learnt, strict=True):
                column[kept] = values
        return self._joined(X, inputs.source, added)

    def transform(self, X: Any) -> Any:
        """Add the chosen columns to rows that were not learnt.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        X_new : ndarray or DataFrame of shape (n_samples, n_features + n_derived)
            A table of X's kind. Its own columns come first, as they were, and the others are
            float64 with NaN for missing. Dicts give a list of dicts that have every key.
        """
        check_is_fitted(self)
        schema = self._derivation.schema
        source = _dense(schema.open(X, self))
        return self._joined(X, source, self._derived(schema.encode(source)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of X's columns, and then such as ``debt / income`` or ``weekday(sold)``.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The names of X's columns. By default `feature_names_in_`, or else x0, x1 and so on.

        Returns
        -------
        names : ndarray of str objects
            All are different: a name that is taken gets an underscore.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        for recipe in self._derivation.recipes:
            name = recipe.name(names, self._derivation.outputs)
            while name in names:
                name += "_"
            names.append(name)
        return np.array(names, object)

    def _fit(self, X: Any, y: Any, metadata: Metadata) -> tuple[Inputs, Rows, int]:
        n_jobs, seed = _parameters.n_jobs(self.n_jobs), _parameters.seed(self.random_state)
        if not (self.exclude is None or _parameters.is_list(self.exclude)):
            _parameters.refuse("exclude", self.exclude, "None or a list of columns")
        source = _dense(open_source(X))
        inputs = Inputs.read(source, y, metadata, _task(y))
        schema, rows = inputs.learnt(Schema.blank(source, self.categorical_features))
        outputs, rows = _with_outputs(rows, inputs.task)
        rows = _holdout.with_units(_holdout.tamed(rows))
        excluded = [] if self.exclude is None else schema.positions(self.exclude, "exclude")
        chosen = search(rows, schema.kinds, _time_zones(X), excluded, seed, n_jobs)
        self._assign(_Derivation(schema, outputs, [recipe.fitted(rows) for recipe in chosen]))
        return inputs, rows, seed

    def _assign(self, derivation: _Derivation) -> None:
        self.__dict__.pop("feature_names_in_", None)
        if derivation.schema.names is not None:
            self.feature_names_in_ = np.array(derivation.schema.names, object)
        self.n_features_in_, self._derivation = derivation.schema.n_columns, derivation

    def _derived(self, table: Table) -> list[np.ndarray]:
        return [recipe.values(table) for recipe in self._derivation.recipes]

    def _joined(self, X: Any, source: Source, added: list[np.ndarray]) -> Any:
        if source.labels is None:
            cells = np.array(X, object) if source.matrix is None else source.matrix
            return np.column_stack([cells, *added])
        frame, names = _frame(X), self.get_feature_names_out().tolist()
        if (records := as_records(X)) is not None:
            columns = [[record.get(key) for record in records] for key in source.labels]
            rows = zip(*columns, *(column.tolist() for column in added), strict=True)
            return [dict(zip(names, row, strict=True)) for row in rows]
        if source.labels != (own := names[: source.n_columns]):  # labels must be all text or none
            frame = frame.rename(dict(zip(frame.columns, own, strict=True)))
        named = zip(names[source.n_columns :], added, strict=True)
        series = [nw.new_series(*column, backend=frame.implementation) for column in named]
        return frame.with_columns(*series).to_native()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Builtins and arrays only, so that skops need trust no other class."""
        learnt = ("_derivation", "n_features_in_", "feature_names_in_")
        state = {name: value for name, value in vars(self).items() if name not in learnt}
        if derivation := vars(self).get("_derivation"):
            state["_saved"] = {
                "format_version": FORMAT_VERSION,
                "schema": derivation.schema.state(),
                "outputs": derivation.outputs,
                "recipes": [recipe.state() for recipe in derivation.recipes],
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"exclude": None} | state)  # which the first ones saved lack
        if "_saved" not in state:
            return
        saved = self.__dict__.pop("_saved")
        if (version := checked_int(saved, "format_version", 1)) > FORMAT_VERSION:
            raise ValueError(f"This was saved in format {version}. Upgrade skforest to load it.")
        try:
            schema = Schema.restore(checked(saved, "schema", dict))
            outputs, states = checked(saved, "outputs", list), checked(saved, "recipes", list)
            require(all(isinstance(name, str) for name in outputs), "an output has no name")
            chosen = [recipes.restore(each, schema.n_levels, len(outputs)) for each in states]
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"The saved model is damaged: {error!r}") from error
        self._assign(_Derivation(schema, outputs, chosen))


def _dense(source: Source) -> Source:
    if sparse.issparse(source.matrix):
        raise TypeError(
            "FeatureDeriver does not take sparse input. Make it dense, or give FeatureDeriver only "
            "the dense columns, in a ColumnTransformer."
        )
    return source


def _frame(X: Any) -> Any:
    """X in narwhals' wrapper if it is a frame."""
    if (pa := sys.modules.get("pyarrow")) and isinstance(X, pa.RecordBatch):
        X = pa.table(X)
    return nw.from_native(series_as_frame(X), eager_only=True, pass_through=True)


def _time_zones(X: Any) -> dict[int, str]:
    """By column, as `recipes.time_zone` reads them. A column's first zone speaks for all."""
    zones, frame = {}, _frame(X)
    if as_records(X) is not None:
        for column, cells in enumerate(cast(list[Any], open_source(X).columns)):
            zones[column] = next(filter(None, (getattr(c, "tzinfo", None) for c in cells)), None)
    elif type(frame) is nw.DataFrame:
        zones = dict(enumerate(getattr(d, "time_zone", None) for d in frame.schema.dtypes()))
        if frame.implementation.is_pandas_like():  # its zones may be any library's objects
            for column, dtype in enumerate(frame.to_native().dtypes):
                zones[column] = getattr(dtype, "tz", zones[column])
    return {column: _zone_name(zone) for column, zone in zones.items() if zone}


def _zone_name(zone: dt.tzinfo | str) -> str:
    if isinstance(zone, dt.tzinfo) and (offset := zone.utcoffset(None)) is not None:
        return str(dt.timezone(offset))
    # dateutil shows a zone as the path of its file, which ends in the name.
    parts = str(zone).removeprefix("tzfile('").removesuffix("')").split("/")
    for name in ("/".join(parts[start:]) for start in range(len(parts))):
        with suppress(LookupError, OSError, ValueError):
            recipes.time_zone(name)
            return name
    warn(
        f"The time zone {zone} has no standard name, so hours and days are derived in UTC. "
        "Convert the column to a zone such as 'Europe/Paris'."
    )
    return ""


def _task(y: Any) -> Task:
    values = target_array(y)
    if values.size == len(values) and values.dtype.kind != "f":
        cells = of_array(values.ravel(), "y")
        levels = cells.present()
        is_few = len(levels) <= MOST_INTEGER_CLASSES and all(type(v) is int for v in levels)
        if cells.kind == Kind.TEXT or is_few:
            return Classes.learn(y)
    return Regression.learn(y)


def _with_outputs(rows: Rows, task: Task) -> tuple[list[str], Rows]:
    """Names, and the rows with targets that can be averaged: a class becomes 0 and 1."""
    if task.classes is None:
        names = ["y"] if task.n_values == 1 else [f"y{at}" for at in range(task.n_values)]
        return names[:MOST_OUTPUTS], replace(rows, y=rows.y[:, :MOST_OUTPUTS].copy())
    commonest = np.argsort(-task.totals(rows.y, rows.weight), kind="stable")[:MOST_OUTPUTS]
    codes = [1] if task.n_values == 2 else np.sort(commonest)
    names = [f"y={label}" for label in task.classes[codes]]
    return names, replace(rows, y=(rows.y == codes).astype(np.float64))
