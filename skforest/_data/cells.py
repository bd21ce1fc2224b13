"""Step 2, type: what the values of one column are, and one spelling for each of them."""

import datetime as dt
import enum
import math
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from numbers import Complex, Integral, Real
from typing import Any, NoReturn

import numpy as np

from skforest._data.advice import READ_AS_NUMBERS, odd_one_out, read_as_text
from skforest._data.frames import FEW_ROWS, Column, Dictionary

EXACT_IN_FLOAT32 = 2**24
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

Level = str | int | float


class Kind(enum.IntEnum):
    """What a column's values are. Datetimes are seconds since 1970 UTC; durations, seconds."""

    EMPTY = 0  # no real value yet
    NUMBER = 1
    TEXT = 2
    DATETIME = 3
    DURATION = 4

    @property
    def noun(self) -> str:
        return ("nothing", "numbers", "text", "datetimes", "durations")[self]


@dataclass(slots=True)
class Cells:
    """`values` are numbers with NaN for missing or, given `levels`, indices into them.

    The index -1 and the level None are missing. Levels may repeat or be unused.
    """

    kind: Kind
    values: np.ndarray
    levels: list[Any] | None = None

    def take(self, rows: np.ndarray, in_place: bool = False) -> "Cells":
        values = self.values[rows]
        if in_place:
            self.values[: len(values)] = values
            values = self.values[: len(values)]
        return Cells(self.kind, values, self.levels)

    def is_empty(self) -> bool:
        if len(self.values) > FEW_ROWS and not self.take(np.arange(FEW_ROWS)).is_empty():
            return False  # the first rows settle nearly all
        if self.levels is not None:
            return not self.present()
        return self.values.dtype.kind == "f" and bool(np.isnan(self.values).all())

    def numbers(self) -> np.ndarray:
        if self.levels is None:
            return self.values
        return np.array([*self.levels, None], np.float64)[self.values]

    def coded(self) -> "Cells":
        """The same cells, with levels."""
        if self.levels is not None:
            return self
        distinct, indices = factorize(self.values)
        return Cells(self.kind, indices, [as_level(value) for value in distinct.tolist()])

    def present(self) -> set[Any]:
        """The levels that some row has."""
        cells = self.coded()
        levels = [*(cells.levels or ()), None]
        if len(cells.values) <= FEW_ROWS:
            used = cells.values
        else:
            seen = np.zeros(len(levels), bool)
            seen[cells.values] = True
            used = np.flatnonzero(seen)
        return {levels[index] for index in used.tolist()} - {None}


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values and indices into them. Small whole numbers index a range, which saves a sort."""
    if len(values) <= FEW_ROWS:
        return values, np.arange(len(values))
    if values.min() >= 0 and values.max() < min(len(values), 2**16):
        indices = values.astype(np.intp)
        if values.dtype.kind != "f" or (indices == values).all():
            return np.arange(indices.max() + 1), indices
    return np.unique(values, return_inverse=True)


def as_level(number: float) -> int | float | None:
    """One spelling for each number, so that True, 1 and 1.0 are the same level."""
    if number != number:
        return None
    return int(number) if math.isfinite(number) and number == int(number) else float(number)


def fits_float32(values: np.ndarray) -> bool:
    """Whether float32 holds these exactly. float64 is taken at its word, without a look."""
    if values.dtype.kind == "f":
        return values.itemsize <= 4
    if values.itemsize <= 2:
        return True
    if values.size <= FEW_ROWS:
        return max(map(abs, values.ravel().tolist()), default=0) <= EXACT_IN_FLOAT32
    return bool(values.min() >= -EXACT_IN_FLOAT32 and values.max() <= EXACT_IN_FLOAT32)


def typed(column: Column | Cells, name: object) -> Cells:
    """`name` is for the error, if the column has a cell that is no value or cells of two kinds."""
    if isinstance(column, Cells):
        return column
    if isinstance(column, Dictionary):
        values = column.values
        if len(set(map(type, values))) > 1:  # a category that no row has must not mix the kinds
            is_used = np.isin(np.arange(len(values)), column.indices).tolist()
            values = [value if used else None for value, used in zip(values, is_used, strict=True)]
        return _of_levels(column.indices, values, name)
    return _of_objects(column, name) if isinstance(column, list) else of_array(column, name)


def of_cell(cell: Any) -> tuple[Kind | None, Level | None]:
    """Its kind, or None if it is no value, and its one spelling, or None if it is missing."""
    kind = _kind_of(type(cell))
    return kind, None if kind is None else _LEVEL_OF[kind](cell)


def of_array(values: np.ndarray, name: object) -> Cells:
    kind = values.dtype.kind
    if kind in "fiub":
        return Cells(Kind.NUMBER, values)
    if kind in "Mm":
        return Cells(Kind.DATETIME if kind == "M" else Kind.DURATION, _seconds(values))
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    # A long list would take memory that a fit from disk cannot put in a file.
    return _of_objects(values if kind == "O" and len(values) > FEW_ROWS else values.tolist(), name)


def _of_objects(objects: Any, name: object) -> Cells:
    types = set(map(type, objects))
    kinds = {_kind_of(cls) for cls in types}
    if None in kinds:
        _refuse_cell(next(cell for cell in objects if _kind_of(type(cell)) is None), name)
    if types <= {float, bool, type(None), np.float64, np.float32}:
        return Cells(Kind.NUMBER, np.array(objects, np.float64))
    if len(objects) <= FEW_ROWS or len(kinds - {Kind.EMPTY, Kind.TEXT}) > 1:
        return _of_levels(np.arange(len(objects)), list(objects), name)
    if kinds == {Kind.NUMBER} and (numbers := np.array(list(objects))).dtype.kind in "iuf":
        return Cells(Kind.NUMBER, numbers)
    index = {cell: at for at, cell in enumerate(dict.fromkeys(objects))}
    indices = np.fromiter(map(index.__getitem__, objects), np.intp, len(objects))
    return _of_levels(indices, list(index), name)


def _of_levels(indices: np.ndarray, objects: list[Any], name: object) -> Cells:
    """The column whose cells are `objects[index]`, with -1 for missing."""
    if set(map(type, objects)) == {str}:
        return Cells(Kind.TEXT, indices, objects)
    levels, examples = [], {}
    for cell in objects:
        kind, level = of_cell(cell)
        if kind is None:
            _refuse_cell(cell, name)
        if level is not None:
            examples[kind] = cell
        levels.append(level)
    if len(examples) > 1:
        found = " and ".join(f"{kind.noun} ({cell!r})" for kind, cell in sorted(examples.items()))
        raise ValueError(
            f"Column {name!r} mixes {found}. Convert it to one type: write missing values as "
            f"NaN or None. If it holds categories, {read_as_text(name)}"
        )
    return Cells(next(iter(examples), Kind.EMPTY), indices, levels)


def refuse_other_kind(cells: Cells, learnt: Kind, name: object) -> NoReturn:
    """Say that a column's cells are not of the kind that was learnt, and how that comes about."""
    found, kinds = cells.kind.noun, {learnt, cells.kind}
    if cells.kind in (Kind.TEXT, Kind.NUMBER):
        choose: Any = odd_one_out if cells.kind == Kind.TEXT else min
        found += f" ({choose(cells.present())!r})"
    if Kind.TEXT not in kinds:
        remedy = f"Convert it to {learnt.noun}."
    elif Kind.NUMBER not in kinds:
        parser = "pd.to_datetime" if Kind.DATETIME in kinds else "pd.to_timedelta"
        remedy = (
            "Arrow parses the ISO dates and times in a CSV file, and pd.read_csv leaves them as "
            f"text. Parse the column with {parser}"
        ) + (", and learn it afresh." if learnt == Kind.TEXT else ".")
    elif learnt == Kind.TEXT:
        remedy = (
            f"If it holds categories, {read_as_text(name)} If it should never have been text, "
            f"learn it afresh. {READ_AS_NUMBERS}"
        )
    else:
        remedy = f"{READ_AS_NUMBERS} If it holds categories, {read_as_text(name)}"
    raise ValueError(
        f"Column {name!r} held {learnt.noun} when it was learnt, and now holds {found}. {remedy}"
    )


def _refuse_cell(cell: object, name: object) -> NoReturn:
    if isinstance(cell, Complex):
        raise ValueError(f"Complex data not supported: column {name!r} holds {cell!r}.")
    raise TypeError(
        f"Column {name!r} holds a {type(cell).__name__}, {cell!r:.60}. Each cell of the X "
        "argument must be a string, a real number, a datetime, a duration or missing."
    )


def _classify(cls: type) -> Kind | None:
    """The kind of a cell of this type, or None if it cannot be one."""
    pandas = sys.modules.get("pandas")
    if cls is type(None) or (pandas and cls in (type(pandas.NA), type(pandas.NaT))):
        return Kind.EMPTY
    if issubclass(cls, str | bytes):
        return Kind.TEXT
    if issubclass(cls, dt.date | np.datetime64) or (pandas and cls is pandas.Period):
        return Kind.DATETIME
    if issubclass(cls, dt.timedelta | dt.time | np.timedelta64):
        return Kind.DURATION
    if issubclass(cls, Real | Decimal | np.bool_):
        return Kind.NUMBER
    if issubclass(cls, Collection | Complex) or cls.__hash__ is None:
        return None
    # Intervals, UUIDs and members of an Enum are known by how they print.
    return None if cls.__str__ is object.__str__ else Kind.TEXT  # type: ignore[comparison-overlap]


_kind_of: Callable[[type], Kind | None] = lru_cache(256)(_classify)


def _seconds(times: np.ndarray) -> np.ndarray:
    """Whole seconds plus a fraction, which gives the same bits in every unit."""
    unit, step = np.datetime_data(times.dtype)
    if unit not in _TICKS_PER_SECOND or step != 1 or not times.dtype.isnative:
        unit = "ns" if unit in ("ms", "us", "ns", "ps", "fs", "as") else "s"
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    whole, ticks = np.divmod(times.view(np.int64), _TICKS_PER_SECOND[unit])
    return np.where(np.isnat(times), np.nan, whole + ticks / _TICKS_PER_SECOND[unit])


def _number(cell: Any) -> Level | None:
    if isinstance(cell, Integral):
        whole = int(cell)
        return whole if abs(whole) <= sys.float_info.max else math.inf * (1 if whole > 0 else -1)
    return as_level(float(cell))


def _text(cell: Any) -> Level:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str.__str__(cell) if isinstance(cell, str) else str(cell)


def _time(cell: Any) -> Level | None:
    cell = getattr(cell, "start_time", cell)  # a pandas Period
    cell = getattr(cell, "asm8", cell)  # a pandas Timestamp or Timedelta, with its nanoseconds
    if isinstance(cell, dt.datetime):
        cell = (cell if cell.tzinfo else cell.replace(tzinfo=dt.UTC)) - _EPOCH
    elif isinstance(cell, dt.date):
        cell = cell - _EPOCH.date()
    elif isinstance(cell, dt.time):
        cell = dt.datetime.combine(_EPOCH, cell, dt.UTC) - _EPOCH
    if isinstance(cell, dt.timedelta):
        return as_level(cell.days * 86400 + cell.seconds + cell.microseconds / 10**6)
    return as_level(_seconds(np.array([cell])).item())


_LEVEL_OF: dict[Kind, Any] = {
    Kind.EMPTY: lambda cell: None,
    Kind.NUMBER: _number,
    Kind.TEXT: _text,
    Kind.DATETIME: _time,
    Kind.DURATION: _time,
}
