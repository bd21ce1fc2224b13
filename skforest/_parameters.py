"""Checks of single parameters. Each returns the value as a builtin, or refuses it by name."""

import math
import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from skforest._peers import advice_on_value

DEFAULT_MEMORY = 10**9


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value. Like scikit-learn's, it is both kinds of error."""


def refuse(name: str, value: object, expected: str) -> NoReturn:
    message = f"The {name!r} parameter must be {expected}. Got {value!r} instead."
    raise ParameterError(message + advice_on_value(name, value))


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_real(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_list(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | Mapping)


def _is_among(value: object, options: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def _or(options: Collection[str | None]) -> str:
    return "".join(f" or {option!r}" for option in options)


def integer(
    name: str, value: Any, low: int = 0, high: int = 2**31 - 1, *, also: Collection[str | None] = ()
) -> Any:
    """An int in [low, high], or one of `also`."""
    if _is_among(value, also):
        return value
    if not (is_integer(value) and low <= value <= high):
        refuse(name, value, f"an int in the range [{low}, {high}]{_or(also)}")
    return int(value)


def real(
    name: str,
    value: Any,
    low: float = 0.0,
    high: float = math.inf,
    closed: str = "both",
    *,
    also: Collection[str | None] = (),
) -> Any:
    """A finite float, or one of `also`. `closed` is "both", "left", "right" or "neither"."""
    if _is_among(value, also):
        return value
    left, right = closed in ("both", "left"), closed in ("both", "right") and high < math.inf
    if not (
        is_real(value)
        and (low < value < high or (left and value == low) or (right and value == high))
    ):
        interval = f"{'[' if left else '('}{low}, {high}{']' if right else ')'}"
        refuse(name, value, f"a float in the range {interval}{_or(also)}")
    return float(value)


def count_or_share(
    name: str, value: Any, low: int = 1, *, also: Collection[str | None] = ()
) -> Any:
    """An int from `low` up, a float in (0, 1], or one of `also`."""
    if _is_among(value, also):
        return value
    if is_integer(value) and low <= value < 2**31:
        return int(value)
    if is_real(value) and not is_integer(value) and 0 < value <= 1:
        return float(value)
    refuse(name, value, f"an int of at least {low} or a float in the range (0, 1]{_or(also)}")


def choice(name: str, value: Any, options: Collection[str | None]) -> Any:
    if not _is_among(value, options):
        refuse(name, value, "one of " + ", ".join(map(repr, options)))
    return value


def boolean(name: str, value: Any, *, also: Collection[str | None] = ()) -> Any:
    if _is_among(value, also):
        return value
    if not isinstance(value, bool | np.bool_):
        refuse(name, value, f"True or False{_or(also)}")
    return bool(value)


def cv(value: Any) -> Any:
    """The text "auto", or what scikit-learn takes as `cv`."""
    if isinstance(value, str) or value is None:
        is_valid = value == "auto"
    else:
        is_valid = (
            hasattr(value, "split") or np.iterable(value) or (is_integer(value) and value > 1)
        )
    if not is_valid:
        refuse("cv", value, "'auto', a number of folds, a splitter or a list of splits")
    return value


def max_memory(value: Any) -> int:
    """In bytes. As text, "1.5GB" counts in powers of 1000 and "512 MiB" in powers of 1024."""
    if _is_among(value, ["auto"]):
        return DEFAULT_MEMORY
    n_bytes = value if is_real(value) else 0
    pattern = r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b\s*"
    if isinstance(value, str) and (found := re.fullmatch(pattern, value.lower())):
        n_bytes = float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if not 1 <= n_bytes < 2**63:
        refuse("max_memory", value, "'auto', a number of bytes, or text such as '500MB' or '2GiB'")
    return round(n_bytes)


def duration(name: str, value: Any, least: timedelta) -> timedelta | None:
    """A length of time of Python's, pandas' or NumPy's; or None if it is something else."""
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    elif not isinstance(value, timedelta):
        return None
    if not (isinstance(value, timedelta) and value >= least):
        refuse(name, value, "a positive length of time")
    return timedelta(seconds=value.total_seconds())


def n_jobs(value: Any) -> int | None:
    if value is not None and not (is_integer(value) and value != 0):
        refuse("n_jobs", value, "None or an int other than 0")
    return value if value is None else int(value)


def verbose(value: Any) -> int:
    return int(value) if isinstance(value, bool | np.bool_) else integer("verbose", value)


def seed(random_state: Any) -> int:
    """A seed below 2**32, drawn from what scikit-learn takes as `random_state` or a Generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**32, dtype=np.uint32))
    if not (is_integer(random_state) and 0 <= random_state < 2**32):
        refuse("random_state", random_state, "None, an int in [0, 2**32), or a NumPy generator")
    return int(random_state)
