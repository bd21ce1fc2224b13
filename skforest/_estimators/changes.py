"""An estimator's parameters, and how they differ from those it last learnt with."""

from collections.abc import Iterable
from functools import cache
from inspect import signature
from typing import Any

import numpy as np


def defaults(estimator: Any) -> dict[str, Any]:
    """Of skforest's own parameters. Those that a user's subclass adds are its own affair."""
    return _defaults(estimator.__class__)


@cache
def _defaults(cls: type) -> dict[str, Any]:
    inits = (vars(base).get("__init__") for base in cls.__mro__)
    init = next(init for init in inits if init and init.__module__.startswith("skforest."))
    return {p.name: p.default for p in list(signature(init).parameters.values())[1:]}


def current(estimator: Any) -> dict[str, Any]:
    return {name: getattr(estimator, name) for name in defaults(estimator)}


def refuse(estimator: Any, earlier: dict[str, Any], fixed: Iterable[str], when: str) -> None:
    """Refuse, by name, a change to any of the parameters in `fixed`."""
    for name in fixed:
        if name in earlier and not same(was := earlier[name], now := getattr(estimator, name)):
            raise ValueError(
                f"The {name!r} parameter cannot change {when}: it was {was!r} and is now "
                f"{now!r}. Set it back, or fit afresh."
            )


def same(was: Any, now: Any) -> bool:
    generators = np.random.RandomState | np.random.Generator
    if isinstance(was, generators) and isinstance(now, generators):
        return True  # a copy of one is not equal to it
    if callable(was) and callable(now):
        return True  # nor is a function that has been defined again
    if isinstance(was, int | float) and isinstance(now, int | float):
        return was == now and (type(was) is type(now) or was != 1)  # 1 is a count, 1.0 a share
    return was is now or np.array_equal(np.asarray(was, object), np.asarray(now, object))
