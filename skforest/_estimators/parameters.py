"""An estimator's parameters at one moment, and how they differ from those of another."""

import copy
from collections.abc import Iterable, Mapping
from functools import cache, partial
from inspect import iscode, isfunction, ismethod, signature
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from skforest._estimators.saved_loss import LossReference
from skforest._kernels.common.few_rows import has_attributes

EDITABLE = (dict, list, set, np.ndarray)


class Parameters(dict[str, Any]):
    """It holds copies of the values that can be edited in place, so that such an edit shows."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given  # the very objects
        # The splits in `cv` may be as large as the table, and are not used once they are read.
        self._copied = [k for k, v in given.items() if isinstance(v, EDITABLE) and k != "cv"]
        super().__init__(given | {name: copy.deepcopy(given[name]) for name in self._copied})

    @classmethod
    def of(cls, estimator: Any) -> Self:
        return cls({name: getattr(estimator, name) for name in defaults(type(estimator))})

    def as_attributes(self) -> SimpleNamespace:
        return SimpleNamespace(**self)

    def are_those_of(self, estimator: Any) -> bool:
        """Whether none has been set or edited since. Every update asks, so this is quick."""
        for name in self._copied:
            if not same(self[name], self.given[name]):
                return False
        return has_attributes(estimator, self.given)

    def unlike(self, others: Mapping[str, Any]) -> dict[str, Any]:
        """Those that have another value in `others`."""
        return {name: value for name, value in self.items() if not same(value, others[name])}

    def refuse_changes(self, later: Mapping[str, Any], fixed: Iterable[str], when: str) -> None:
        for name in ("categorical_features", *fixed):
            if name in self and not same(self[name], later[name]):
                raise ValueError(
                    f"The {name!r} parameter cannot change {when}: it was {self[name]!r} and is "
                    f"now {later[name]!r}. Set it back, or fit afresh."
                )


def defaults(cls: type) -> dict[str, Any]:
    """Of skforest's own parameters. Those that a user's subclass adds are its own affair."""
    inits = (vars(base).get("__init__") for base in cls.__mro__)
    init = next(init for init in inits if init and init.__module__.startswith("skforest."))
    return _defaults_of(init)


@cache
def _defaults_of(init: Any) -> dict[str, Any]:
    return {p.name: p.default for p in list(signature(init).parameters.values())[1:]}


def same(was: Any, now: Any) -> bool:
    """Whether two values of a parameter mean the same, though one may be a copy."""
    generators = np.random.RandomState | np.random.Generator
    if was is now or (isinstance(was, generators) and isinstance(now, generators)):
        return True
    if callable(was) and callable(now):
        # A function that was missing at load is known by name alone, so any may take its place.
        return isinstance(was, LossReference) or same(_definition(was), _definition(now))
    if isinstance(was, Mapping) and isinstance(now, Mapping):
        return was.keys() == now.keys() and all(same(was[key], now[key]) for key in was)
    if isinstance(was, int | float) and isinstance(now, int | float):
        return was == now and (type(was) is type(now) or was != 1)  # 1 is a count, 1.0 a share
    try:
        return np.array_equal(np.asarray(was, object), np.asarray(now, object))
    except ValueError:  # a list of arrays that differ in length
        return len(was) == len(now) and all(map(same, was, now))


def _definition(function: Any) -> dict[Any, Any]:
    """What makes a function what it is. One that a notebook has defined again is the same."""
    if isinstance(function, partial):
        return {"of": function.func, "with": function.keywords, **dict(enumerate(function.args))}
    if ismethod(function):
        return {"of": function.__func__, "with": getattr(function.__self__, "__dict__", None)}
    if not isfunction(function):
        return {"of": type(function).__name__, "with": getattr(function, "__dict__", id(function))}
    code, cells = function.__code__, function.__closure__ or ()
    constants = [value.co_code if iscode(value) else value for value in code.co_consts]
    closed = [cell.cell_contents for cell in cells if cell.cell_contents is not function]
    values = [*constants, *closed, *(function.__defaults__ or ()), function.__kwdefaults__]
    return {"code": code.co_code.hex(), "names": code.co_names, **dict(enumerate(values))}
