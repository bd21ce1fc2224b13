"""Another library's model as one of our estimators."""

from typing import Any

from skforest._estimators.base import TreeEnsemble
from skforest._estimators.boosting import BoostedTreesClassifier, BoostedTreesRegressor
from skforest._estimators.fitted import Fitted
from skforest._estimators.forest import RandomForestClassifier, RandomForestRegressor
from skforest._estimators.parameters import Parameters
from skforest._estimators.ranker import BoostedTreesRanker
from skforest._import.conversion import convert

FORESTS: tuple[type[TreeEnsemble], ...] = RandomForestClassifier, RandomForestRegressor
BOOSTED = BoostedTreesClassifier, BoostedTreesRegressor, BoostedTreesRanker


def from_model(model: Any, *, X: Any = None) -> Any:
    """Import a fitted LightGBM, XGBoost or scikit-learn ensemble.

    The result is an ordinary estimator, which predicts what `model` does and can go on learning.
    It needs the extra ``treelite`` to be made, and neither that nor the other library afterwards.

    Parameters
    ----------
    model : estimator or booster
        An estimator or a ``Booster`` of LightGBM or XGBoost, or scikit-learn's random forest,
        extra trees, gradient boosting or histogram gradient boosting. It is not changed.
    X : array-like or DataFrame, default=None
        The rows that `model` learnt, with their dtypes. They are needed only where the library
        has not kept its categories, as histogram boosting never does, and the error then says so.
        They are not learnt.

    Returns
    -------
    imported : estimator
        A forest for a forest of scikit-learn's, and otherwise boosted trees.

    Raises
    ------
    ValueError
        If no skforest estimator would predict as `model` does. The message gives the reason.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import GradientBoostingRegressor
    >>> from skforest import from_model
    >>> X, y = load_diabetes(return_X_y=True)
    >>> source = GradientBoostingRegressor(n_estimators=10).fit(X[:300], y[:300])
    >>> model = from_model(source)
    >>> np.allclose(model.predict(X), source.predict(X))
    True
    >>> model.partial_fit(X[300:], y[300:]).n_samples_seen_
    442
    """
    imported = convert(model, X)
    classes = FORESTS if imported.model.is_averaged else BOOSTED
    cls = next(cls for cls in classes if type(imported.task) in cls._tasks)
    estimator = cls(**imported.parameters)
    parameters = Parameters.of(estimator)
    fitted = Fitted(imported.schema, imported.task, imported.model, parameters, 0, imported.n_rows)
    estimator.__dict__ = fitted.held_by(estimator.__dict__, {})
    return estimator
