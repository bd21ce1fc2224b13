"""Arrays at one or two bytes a cell: each column is codes, and a small dictionary of its own."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from skforest._saved import checked, checked_array, checked_choice, require, shared_array

# A column with more distinct values than a byte can number keeps them exactly if each has this
# many rows on average. Otherwise the dictionary would take as much as the codes save.
ROWS_PER_VALUE = 8
# A rounded column's dictionary holds this many quantiles and then NOT_FINITE. A code's high byte
# is an entry, and its low byte is the share of the way to the next, in 256ths.
N_QUANTILES = 253
# Some of them are the ends of the widest gaps between values, so that a sentinel blurs no others.
N_GAPS = 16
NOT_FINITE = (-np.inf, np.inf, np.nan)
DTYPES = ("float32", "float64", "uint8", "uint16", "int32", "uint32", "int64", "uint64")


class Column(NamedTuple):
    codes: np.ndarray  # the values themselves, if there is no dictionary
    dictionary: np.ndarray | None = None
    is_rounded: bool = False

    def read(self, rows: np.ndarray | slice) -> np.ndarray:
        codes = self.codes[rows]
        if self.dictionary is None:
            return codes
        if not self.is_rounded:
            return self.dictionary.take(codes)
        steps = np.zeros(len(self.dictionary))
        steps[: N_QUANTILES - 1] = np.diff(self.dictionary[:N_QUANTILES] / 256)
        entries = (codes >> 8).astype(np.intp)
        return self.dictionary.take(entries) + steps.take(entries) * (codes & 255)


@dataclass(frozen=True)
class Packed:
    """It stands in for an array of one or two dimensions, whose rows indexing gives back."""

    columns: list[Column]
    dtype: np.dtype
    ndim: int

    @classmethod
    def of(cls, array: np.ndarray, is_exact: np.ndarray | bool = True) -> Self:
        """A column that need not be exact moves by at most 1/512 of the gap between quantiles."""
        by_column = array.reshape(len(array), -1).T if array.ndim > 1 else array[None]
        pairs = zip(by_column, np.broadcast_to(is_exact, len(by_column)), strict=True)
        return cls(
            [_packed(column.copy(), exact) for column, exact in pairs], array.dtype, array.ndim
        )

    def __len__(self) -> int:
        return len(self.columns[0].codes)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), len(self.columns))[: self.ndim]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        if self.ndim == 1:
            return self.columns[0].read(rows).astype(self.dtype, copy=False)
        array = np.empty((len(self.columns[0].codes[rows]), len(self.columns)), self.dtype)
        for place, column in enumerate(self.columns):
            array[:, place] = column.read(rows)
        return array

    @property
    def nbytes(self) -> int:
        return sum(
            part.nbytes for column in self.columns for part in column[:2] if part is not None
        )

    def take(self, rows: np.ndarray, axis: int = 0) -> "Packed":
        """Some rows, still packed, and with the same values."""
        columns = [column._replace(codes=column.codes[rows]) for column in self.columns]
        return Packed(columns, self.dtype, self.ndim)

    def state(self) -> dict[str, Any]:
        columns = [
            {
                "codes": shared_array(codes),
                "dictionary": None if dictionary is None else shared_array(dictionary),
                "is_rounded": is_rounded,
            }
            for codes, dictionary, is_rounded in self.columns
        ]
        return {"columns": columns, "dtype": self.dtype.name, "is_flat": self.ndim == 1}

    @classmethod
    def restore(cls, state: Any) -> Self:
        columns = [_restored(column) for column in checked(state, "columns", list)]
        require(len({len(column.codes) for column in columns}) == 1, "stored columns differ")
        dtype = np.dtype(checked_choice(state, "dtype", DTYPES))
        return cls(columns, dtype, 1 if checked(state, "is_flat", bool) else 2)


def any_array(state: Any, key: str) -> np.ndarray:
    """A saved array of any shape and any of the `DTYPES`."""
    found: np.ndarray = checked(state, key, np.ndarray)
    require(found.dtype.name in DTYPES, f"{key!r} holds {found.dtype}")
    return checked_array(state, key, found.dtype.name, found.shape)


def _restored(state: Any) -> Column:
    codes, is_rounded = any_array(state, "codes"), checked(state, "is_rounded", bool)
    require(codes.ndim == 1, "a stored column is not flat")
    dictionary = None if state["dictionary"] is None else any_array(state, "dictionary")
    return Column(codes, dictionary, is_rounded)


def _packed(values: np.ndarray, is_exact: bool) -> Column:
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= min(max(256, len(values) // ROWS_PER_VALUE), 2**16):
        return Column(codes.astype(np.uint8 if len(distinct) <= 256 else np.uint16), distinct)
    if not is_exact:
        return _rounded(distinct.astype(np.float64), codes)
    with np.errstate(over="ignore"):
        for dtype in (np.float32,) if values.dtype.kind == "f" else (np.uint16, np.uint32):
            if np.array_equal(narrow := values.astype(dtype), values, equal_nan=True):
                return Column(narrow)
    return Column(values)


def _rounded(distinct: np.ndarray, codes: np.ndarray) -> Column:
    """The quantiles are by rows, so a value that many rows have, such as 0, stays exact."""
    is_finite = np.isfinite(distinct)
    finite, below = distinct[is_finite], np.bincount(codes)[is_finite].cumsum()
    even = np.searchsorted(below, np.linspace(1, below[-1], N_QUANTILES - 2 * N_GAPS))
    widest = np.argsort(np.diff(finite / 2), kind="stable")[-N_GAPS:]
    quantiles = finite[np.sort(np.concatenate([even, widest, widest + 1]))]
    entries = np.searchsorted(quantiles, finite, "right") - 1
    steps = np.append(np.diff(quantiles / 256), 0)[entries]
    shares = np.divide(finite - quantiles[entries], steps, np.zeros(len(finite)), where=steps > 0)
    new_codes = np.empty(len(distinct), np.uint16)
    new_codes[is_finite] = 256 * entries + np.minimum(np.rint(shares), 256)
    new_codes[~is_finite] = 256 * (N_QUANTILES + np.searchsorted(NOT_FINITE, distinct[~is_finite]))
    return Column(new_codes[codes], np.append(quantiles, NOT_FINITE), is_rounded=True)
