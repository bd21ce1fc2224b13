"""The levels of a categorical column, and the signs that its text was meant as something else."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from skforest import _limits
from skforest._data.cells import Cells, Level

# Text is judged while a column has fewer levels than this, and on about as many of them.
JUDGED_LEVELS = 200
# The share of levels that must read as numbers or dates. Lower also flags grades like 1, 2, "3+".
SUSPECT_SHARE = 0.75

_NUMBER = re.compile(
    r"[\s'=\"(]*[-+\u2212]?\s*[$€£¥]?\s*[-+\u2212]?([.,]?\d[\d.,'\u2019_\s]*([eE][-+]?\d+)?|inf)"
    r"\s*[-%$€£¥]?[\s\")]*"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d[\d:.,]*\s*([ap]m)?\s*(z|utc|[-+][\d:]+)?"
_DATE = re.compile(
    rf"\s*((\w+,\s+)?(\d{{1,4}}[-/.]\s?\d{{1,2}}[-/.]\s?\d{{1,4}}"
    rf"|\d{{1,2}}\w{{0,2}}[-/.\s]+{_MONTH}[-/,\s]+\d{{2,4}}"
    rf"|{_MONTH}\s+\d{{1,2}}\w{{0,2}},?\s+\d{{2,4}})([t,\s]+{_CLOCK})?|{_CLOCK})\s*",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """Levels and their codes. It never changes, so a refused call cannot have touched it.

    A longer vocabulary appends to the same dict, since a copy for each new level would make a
    stream quadratic. Each sees only the first `size` entries.
    """

    codes: dict[Level, int] = field(default_factory=dict)
    size: int = 0
    overflowed: bool = False  # the user has been told that it is full
    doubted: bool = False  # the user has been told, or has no need to be, that it looks odd

    @property
    def levels(self) -> list[Level]:
        """By code."""
        return list(islice(self.codes, self.size))

    def encode(self, cells: Cells) -> np.ndarray:
        """Each row's code, with NaN for missing and unknown levels."""
        cells, size, code_of = cells.coded(), self.size, self.codes.get
        codes = [c if (c := code_of(level, size)) < size else None for level in cells.levels or ()]
        return np.array([*codes, None], np.float32)[cells.values]

    def extended(self, levels: Iterable[Level], name: object) -> "Vocabulary":
        """With codes for the new levels, in sorted order, so that no other order matters."""
        new: list[Any] = [lv for lv in levels if self.codes.get(lv, self.size) >= self.size]
        if not new:
            return self
        room = _limits.MAX_LEVELS - self.size
        overflowed = self.overflowed or len(new) > room
        if overflowed and not self.overflowed:
            warnings.warn(
                f"Column {name!r} has more than {_limits.MAX_LEVELS:,} levels, which is the limit. "
                "Further new levels count as missing.",
                stacklevel=2,
            )
        new = sorted(new)[:room]
        codes = self.codes
        if len(codes) > self.size:  # another vocabulary has appended to it
            codes = dict(islice(codes.items(), self.size))
        doubted = self.doubted or self._doubt(new, name)
        codes.update(zip(new, range(self.size, self.size + len(new)), strict=True))
        return replace(
            self, codes=codes, size=self.size + len(new), overflowed=overflowed, doubted=doubted
        )

    def _doubt(self, new: list[Any], name: object) -> bool:
        """Warn if the text looks like the misreading of a file; return whether it did."""
        if not new or not isinstance(new[0], str):
            return False
        doubt = None
        if self.size < JUDGED_LEVELS:
            doubt = _misread(self.levels + new[:: 1 + len(new) // JUDGED_LEVELS])
            new = self.levels + new
        doubt = doubt or _padded(new, self.codes)
        if doubt:
            warnings.warn(
                f"Column {name!r} is text, so it is learnt as categories, but {doubt} If they are "
                "categories, give the column a category dtype or list it in categorical_features.",
                stacklevel=2,
            )
        return doubt is not None


def odd_one_out(levels: Iterable[str]) -> str:
    """The text that most likely kept a column from being parsed as numbers."""

    def parses(text: str) -> bool:
        try:
            float(text)
        except ValueError:
            return False
        return True

    return min(levels, key=lambda text: (parses(text), text))


def _misread(levels: list[Any]) -> str | None:
    levels = [level[:80] for level in levels if level.strip()]
    if not levels:
        return "its cells hold only spaces. Read it with skipinitialspace=True."
    dates = [level for level in levels if _DATE.fullmatch(level)]
    if len(dates) >= SUSPECT_SHARE * len(levels):
        return f"its values look like dates or times, such as {dates[0]!r}. Parse them first."
    if sum(bool(_NUMBER.fullmatch(level)) for level in levels) >= SUSPECT_SHARE * len(levels):
        return (
            f"nearly all its values read as numbers (see {odd_one_out(levels)!r}). Convert it, "
            "for example with decimal=, thousands= or na_values= in read_csv."
        )
    return None


def _padded(levels: list[Any], known: dict[Level, int]) -> str | None:
    padded = [level for level in levels if level != level.strip()]
    others = set(levels) if padded else set()
    for level in padded:
        bare = level.strip()
        if not bare or bare in others or bare in known:
            return f"{level!r} differs from {bare!r} only by spaces. Strip them first."
    return None
