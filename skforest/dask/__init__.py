"""The estimators for Dask arrays and DataFrames, fitted on a `distributed` cluster."""

from skforest._extras import import_extra

import_extra("distributed", "dask")

from skforest.dask._estimators import (  # noqa: E402
    BoostedTreesClassifier,
    BoostedTreesRanker,
    BoostedTreesRegressor,
    BoostedTreesSurvival,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomForestSurvival,
)

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRanker",
    "BoostedTreesRegressor",
    "BoostedTreesSurvival",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomForestSurvival",
]
