"""Where another library reads X in its own way, which matters to a model imported from it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skforest._data.labels import Label
from skforest._data.sources import Source

LIGHTGBM, XGBOOST, SCIKIT_LEARN = LIBRARIES = "LightGBM", "XGBoost", "scikit-learn"


def as_read_by(library: str, source: Source, labels: list[Label] | None) -> Source:
    """`source`, for a model of that library whose columns have these `labels`."""
    if source.labels:
        names = source.labels if source.labels == labels else names_in(library, source.labels)
        if labels and set(names) == set(labels):
            return replace(source, labels=names)
    elif library == XGBOOST and sparse.issparse(source.matrix):
        raise ValueError(
            "This model is from XGBoost, which takes an entry that a sparse matrix lacks for "
            "missing, where skforest takes it for 0. Pass dense rows, with NaN for those entries "
            "if XGBoost learnt from a sparse matrix."
        )
    elif library == LIGHTGBM and labels is None and _is_array_of_integers(source.matrix):
        return replace(source, matrix=source.matrix.astype(np.float32))  # which rounds large ones
    return source


def names_in(library: str, labels: list[Label]) -> list[str]:
    """All that the library keeps of a frame's labels."""
    names = list(map(str, labels))
    return [name.replace(" ", "_") for name in names] if library == LIGHTGBM else names


def _is_array_of_integers(matrix: Any) -> bool:
    return isinstance(matrix, np.ndarray) and matrix.dtype.kind in "iu"
