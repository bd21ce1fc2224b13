"""What makes a class public: its name, and errors that help those who come from other libraries."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature
from typing import Any, TypeVar

from skforest._peers import advice_on_names

Class = TypeVar("Class", bound=type[Any])


def public(cls: Class) -> Class:
    """Pickles, skops and MLflow name a class by its module, which must be one that users know."""
    cls.__module__ = "skforest"
    for name in ("__init__", "fit", "predict", "predict_proba"):
        if hasattr(cls, name):
            setattr(cls, name, _naming_ours(getattr(cls, name)))
    return cls


def refuse_foreign(estimator: Any, unknown: Mapping[str, Any], error: type[Exception]) -> None:
    """Raise, if any of these keywords is another library's name for something that we have."""
    cls = type(estimator)
    parameters = signature(cls).parameters
    offered = {*dir(cls), *parameters, *signature(cls.fit).parameters}
    misplaced = [f"Give {name} to the constructor." for name in unknown if name in parameters]
    if advice := " ".join([advice_on_names(unknown, offered), *misplaced]).strip():
        raise error(f"{cls.__name__} does not take {', '.join(unknown)}. {advice}") from None


def _naming_ours(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(self, *arguments, **keywords)
        except TypeError:
            known = signature(method).parameters
            refuse_foreign(self, {k: v for k, v in keywords.items() if k not in known}, TypeError)
            raise

    return call
