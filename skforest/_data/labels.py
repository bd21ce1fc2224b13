"""The labels of a frame's columns: keeping them, checking them, and finding columns by them."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from skforest import _parameters
from skforest._warnings import warn

Label = str | int | float | tuple[Any, ...]
MAX_LISTED = 5  # labels in an error message


def plain(label: Any) -> Label:
    """As builtins, which are safe to save. Other labels, such as dates, are known by their text."""
    if isinstance(label, tuple):
        return tuple(map(plain, label))
    if isinstance(label, Integral):
        return int(label)
    return float(label) if isinstance(label, float) and math.isfinite(label) else str(label)


def kept(labels: list[Any] | None) -> list[Label] | None:
    """A frame's labels as a schema keeps them. As in scikit-learn, all or none must be text."""
    if labels is None:
        return None
    if len({isinstance(label, str) for label in labels}) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names. "
            "Convert them all, for example with X.columns = X.columns.astype(str)."
        )
    found = [plain(label) for label in labels]
    if all(isinstance(label, str) for label in found):
        return found
    # Such as NaN among numbers, which `pivot` makes. It must not pass for a name.
    return [(label,) if isinstance(label, str) else label for label in found]


def as_names(labels: list[Any] | None) -> list[str] | None:
    """The labels if they are text, which is scikit-learn's rule for feature names."""
    return labels if labels and all(isinstance(label, str) for label in labels) else None


def refuse_other(found: list[Label], expected: list[Label]) -> NoReturn:
    """Say how a frame's labels differ from the model's, in scikit-learn's words."""

    def listed(title: str, these: list[Label], others: set[Label]) -> str:
        lines = [f"- {label}\n" for label in these if label not in others]
        more = "- ...\n" if len(lines) > MAX_LISTED else ""
        return f"{title}:\n{''.join(lines[:MAX_LISTED])}{more}" if lines else ""

    differences = listed("Feature names unseen at fit time", found, set(expected))
    differences += listed("Feature names seen at fit time, yet now missing", expected, set(found))
    raise ValueError(
        "The feature names should match those that were passed during fit.\n"
        + (differences or "Feature names must be in the same order as they were in fit.\n")
    )


def positions(
    wanted: Iterable[Any], labels: list[Label] | None, n_columns: int, parameter: str
) -> list[int]:
    """See `Schema.positions`."""
    wanted = list(wanted)
    index = {label: at for at, label in enumerate(labels or ())}
    has_integer_labels = any(isinstance(label, int) for label in index)
    unknown = [item for item in wanted if isinstance(item, bool) or plain(item) not in index]
    if not unknown:
        return [index[plain(item)] for item in wanted]
    if all(_parameters.is_integer(item) and 0 <= item < n_columns for item in wanted):
        if has_integer_labels:
            warn(
                f"X has no column labelled {unknown[0]}, so the integers in {parameter} are taken "
                "for positions. On a frame with integer labels, give the labels."
            )
        return list(map(int, wanted))
    indices = f"indices in [0, {n_columns})"
    choices = "labels" if has_integer_labels else f"labels, or {indices}" if labels else indices
    raise _parameters.ParameterError(
        f"{parameter} names columns that X does not have: {unknown}. Give {choices}."
    )


def listed_columns(features: Any, labels: list[Label] | None, n_columns: int) -> list[int]:
    """The columns that `categorical_features` lists by label, index or mask."""
    name = "categorical_features"
    if features is None:
        return []
    if isinstance(features, str | dict) or not np.iterable(features):
        expected = "'from_dtype', None, or a list of column names, indices or booleans"
        _parameters.refuse(name, features, expected)
    listed: list[Any] = list(features)
    if listed and all(isinstance(item, bool | np.bool_) for item in listed):
        if len(listed) != n_columns:
            expected = f"a mask with one entry for each of the {n_columns} columns"
            _parameters.refuse(name, features, expected)
        return np.flatnonzero(listed).tolist()
    return sorted(set(positions(listed, labels, n_columns, name)))
