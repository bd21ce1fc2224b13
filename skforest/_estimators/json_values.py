"""Python values as JSON and arrays, and back. docs/format.md specifies the encoding.

What JSON lacks is an object with one key, its tag, which begins with "$".
"""

import datetime as dt
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from skforest._estimators.saved_loss import LossReference

ARRAY_KINDS = "biufmMSU"  # the dtypes that a .npy file may have
_PLAIN = {type(None), bool, int, str}
_BIT_GENERATORS = {
    cls.__name__: cls
    for cls in (
        np.random.MT19937,
        np.random.PCG64,
        np.random.PCG64DXSM,
        np.random.Philox,
        np.random.SFC64,
    )
}


@dataclass
class NotStored(LossReference):
    """In place of a parameter that is code. Unlike its base, it never looks for that code."""

    def __reduce__(self) -> tuple[Any, ...]:
        return NotStored, (self.module, self.name)

    def __repr__(self) -> str:
        return f"<not stored: {self.module}.{self.name}>"

    def found(self) -> "NotStored":
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ValueError(
            f"This model was saved with {self.module}.{self.name} as a parameter, and a model file "
            "holds no code. It predicts without it. To learn, give it again with set_params."
        )

    split = get_n_splits = __call__  # as a splitter

    @classmethod
    def of(cls, code: Any) -> "NotStored":
        code = getattr(code, "func", code)  # of a partial
        if isinstance(code, LossReference):
            return cls(code.module, code.name)
        named = code if hasattr(code, "__qualname__") else type(code)
        return cls(str(getattr(named, "__module__", "")), named.__qualname__)


def is_storable(value: Any) -> bool:
    try:
        encode(value, lambda array: "")
    except TypeError:
        return False
    return True


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """`store` takes an array and gives its name. Raises TypeError for what is code."""

    def each(values: Any) -> list[Any]:
        return [item if type(item) in _PLAIN else encode(item, store) for item in values]

    match value:
        case None | bool():
            return value
        case NotStored():
            return {"$not_stored": [value.module, value.name]}
        case str():
            return str.__str__(value)
        case bytes():
            return {"$bytes": value.hex()}
        case np.generic() if value.dtype.kind in "biufmM":
            number = value.astype(np.int64) if value.dtype.kind in "mM" else value
            return {"$scalar": each([value.dtype.str[1:], number.item()])}
        case Integral():
            return int(value)
        case Real():
            return float(value) if math.isfinite(value) else {"$float": str(float(value))}
        case dt.timedelta():
            return {"$timedelta": [value.days, value.seconds, value.microseconds]}
        case dt.date():
            return {"$datetime" if isinstance(value, dt.datetime) else "$date": value.isoformat()}
        case np.random.RandomState():
            return {"$random_state": encode(value.get_state(legacy=False), store)}
        case np.random.Generator() if type(value.bit_generator) in _BIT_GENERATORS.values():
            return {"$generator": encode(value.bit_generator.state, store)}
        case Mapping() if all(type(key) is str and key[:1] != "$" for key in value):
            return dict(zip(value, each(value.values()), strict=True))
        case Mapping():
            return {"$dict": [each(pair) for pair in value.items()]}
        case tuple():
            return {"$tuple": each(value)}
        case set() | frozenset():
            return {"$set": sorted(each(value), key=repr)}
        case Collection() if not hasattr(value, "__array__"):
            return each(value)
        case Collection():
            if (array := np.asarray(value)).dtype.kind in ARRAY_KINDS:
                return {"$array": store(array.astype(array.dtype.newbyteorder("<"), copy=False))}
            return {"$objects": [list(array.shape), each(array.ravel().tolist())]}
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def decode(entries: dict[str, Any], fetch: Callable[[str], np.ndarray]) -> Any:
    """One object of JSON, whose own values are decoded already. `fetch` gives an array by name."""
    if len(entries) != 1 or not (tag := next(iter(entries))).startswith("$"):
        return entries
    return (fetch if tag == "$array" else _DECODERS[tag])(entries[tag])


def _scalar(dtype: str, number: Any) -> Any:
    if np.dtype(dtype).kind not in "biufmM" or not isinstance(number, int | float):
        raise ValueError(f"{number!r} is no {dtype}")
    return np.array(number, dtype)[()]


def _bit_generator(state: dict[str, Any]) -> Any:
    # NumPy takes these places in its buffers on trust.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the state of a random generator is not valid")
    bits: Any = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "$bytes": bytes.fromhex,
    "$date": dt.date.fromisoformat,
    "$datetime": dt.datetime.fromisoformat,
    "$dict": dict,
    "$float": float,
    "$generator": lambda state: np.random.Generator(_bit_generator(state)),
    "$not_stored": lambda names: NotStored(str(names[0]), str(names[1])),
    "$objects": lambda pair: np.fromiter(pair[1], object, len(pair[1])).reshape(pair[0]),
    "$random_state": _random_state,
    "$scalar": lambda pair: _scalar(*pair),
    "$set": set,
    "$timedelta": lambda parts: dt.timedelta(*parts),
    "$tuple": tuple,
}
