"""Where another library reads X in its own way, which matters to a model imported from it."""

from dataclasses import replace

from scipy import sparse

from skforest._data.labels import Label
from skforest._data.sources import Source

LIGHTGBM, XGBOOST, SCIKIT_LEARN = LIBRARIES = "LightGBM", "XGBoost", "scikit-learn"


def as_read_by(library: str, source: Source, labels: list[Label] | None) -> Source:
    """`source`, for a model of that library whose columns have these `labels`."""
    if library == XGBOOST and sparse.issparse(source.matrix):
        raise ValueError(
            "This model is from XGBoost, which takes an entry that a sparse matrix lacks for "
            "missing, where skforest takes it for 0. Pass dense rows, with NaN for those entries "
            "if XGBoost learnt from a sparse matrix."
        )
    is_renamed = library == LIGHTGBM and source.labels and source.labels != labels
    if is_renamed and lightgbm_names(source.labels or []) == labels:
        return replace(source, labels=labels)
    return source


def lightgbm_names(labels: list[Label]) -> list[str]:
    """All that LightGBM keeps of a frame's labels."""
    return [str(label).replace(" ", "_") for label in labels]
