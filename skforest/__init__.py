"""Random forests and boosted trees that keep learning in bounded memory."""

from skforest._estimators.boosting import BoostedTreesClassifier, BoostedTreesRegressor

__all__ = ["BoostedTreesClassifier", "BoostedTreesRegressor"]
__version__ = "0.1.0"
