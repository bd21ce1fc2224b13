"""Random forests and boosted trees that keep learning in bounded memory."""

from skforest._estimators.boosting import BoostedTreesClassifier, BoostedTreesRegressor
from skforest._estimators.forest import RandomForestClassifier, RandomForestRegressor

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
__version__ = "0.1.0"
