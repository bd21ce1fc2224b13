"""Random forests and boosted trees that keep learning in bounded memory."""

from skforest._estimators.boosting import BoostedTreesClassifier, BoostedTreesRegressor
from skforest._estimators.deriver import FeatureDeriver
from skforest._estimators.forest import RandomForestClassifier, RandomForestRegressor
from skforest._estimators.importing import from_model
from skforest._estimators.model_file import load, save
from skforest._estimators.ranker import BoostedTreesRanker
from skforest._estimators.survival import BoostedTreesSurvival, RandomForestSurvival
from skforest._explain.plots import plot_history, plot_tree
from skforest._explain.text import export_text
from skforest._export.frame import export_frame
from skforest._export.onnx import to_onnx
from skforest._export.treelite import to_treelite
from skforest._version import __version__ as __version__

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRanker",
    "BoostedTreesRegressor",
    "BoostedTreesSurvival",
    "FeatureDeriver",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomForestSurvival",
    "export_frame",
    "export_text",
    "from_model",
    "load",
    "plot_history",
    "plot_tree",
    "save",
    "to_onnx",
    "to_treelite",
]
