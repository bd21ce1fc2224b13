"""Warnings that point at the user's line, however deep in the package they arise."""

import inspect
import warnings

# Frames of these packages lie between the user's call and ours, as in a Pipeline or a search.
GO_BETWEENS = {"skforest", "sklearn", "joblib", "contextlib"}


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in GO_BETWEENS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
