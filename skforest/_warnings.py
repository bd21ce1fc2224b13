"""Warnings that point at the user's line, however deep in the package they arise."""

import inspect
import traceback
import warnings

# Frames of these packages lie between the user's call and ours, as in a Pipeline or a search.
GO_BETWEENS = {"skforest", "sklearn", "joblib", "contextlib"}


def is_called_from(module: str) -> bool:
    """Whether a function of this module, or of one within it, is among the callers."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(name.startswith(module) for name in names)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in GO_BETWEENS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
