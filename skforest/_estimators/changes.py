"""An estimator's parameters, and how they differ from those it last learnt with."""

import operator
from collections.abc import Callable, Iterable
from functools import cache
from inspect import signature
from typing import Any

import numpy as np


@cache
def _reader(init: Any) -> tuple[list[str], Callable[[Any], tuple[Any, ...]]]:
    """The names, and a getter of their values that is far quicker than get_params."""
    names = list(signature(init).parameters)[1:]
    return names, operator.attrgetter(*names)


def current(estimator: Any) -> dict[str, Any]:
    names, values = _reader(type(estimator).__init__)
    return dict(zip(names, values(estimator), strict=True))


def any_set(estimator: Any, earlier: dict[str, Any]) -> bool:
    """Whether any parameter has been assigned another object, which may yet be an equal one."""
    values = _reader(type(estimator).__init__)[1](estimator)
    return not all(map(operator.is_, values, earlier.values()))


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
    if isinstance(was, int | float) and isinstance(now, int | float):
        return was == now and (type(was) is type(now) or was != 1)  # 1 is a count, 1.0 a share
    return was is now or np.array_equal(np.asarray(was, object), np.asarray(now, object))
