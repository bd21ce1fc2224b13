"""The levels of a categorical column, and their codes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from skforest import _limits
from skforest._data import advice
from skforest._data.cells import Cells, Kind, Level
from skforest._saved import checked_int
from skforest._warnings import warn

# Text is judged while a column has fewer levels than this, and on about as many of them.
JUDGED_LEVELS = 200
# Fewer rows than this may well all have new levels, so their share says nothing.
MIN_JUDGED_ROWS = 10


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
    is_ranked: bool = False  # the codes follow the levels' order, and are split as numbers
    n_fitted: int = 0  # the first levels, which `fit` learnt, and which a stream must keep
    is_closed: bool = False  # it has no room in a stream's memory, so new levels count as missing

    @classmethod
    def of(cls, levels: Iterable[Level], **flags: Any) -> Self:
        """With codes in this order."""
        codes = {level: code for code, level in enumerate(dict.fromkeys(levels))}
        return cls(codes, len(codes), **flags)

    @property
    def levels(self) -> list[Level]:
        """By code."""
        return list(islice(self.codes, self.size))

    def __contains__(self, level: Any) -> bool:
        return self.codes.get(level, self.size) < self.size

    def encode(self, cells: Cells) -> np.ndarray:
        """Each row's code, with NaN for missing and unknown levels."""
        cells, size, code_of = cells.coded(), self.size, self.codes.get
        codes = [c if (c := code_of(level, size)) < size else None for level in cells.levels or ()]
        return np.array([*codes, None], np.float32)[cells.values]

    def extended(self, levels: Iterable[Level], name: object, n_rows: int = 0) -> "Vocabulary":
        """With codes for the new levels, in sorted order, so that no other order matters.

        `n_rows` is the number of rows that the levels come from, if it is known.
        """
        new: list[Any] = sorted(lv for lv in levels if self.codes.get(lv, self.size) >= self.size)
        if not new or self.is_closed:
            return self
        if self.is_ranked:
            raise ValueError(
                f"Column {name!r} has the level {new[0]!r}, which has no place in the order that "
                "monotonic_cst follows. Declare every level in the column's dtype from the start."
            )
        room = _limits.MAX_LEVELS - self.size
        overflowed = self.overflowed or len(new) > room
        if overflowed and not self.overflowed:
            warn(
                f"Column {name!r} has more than {_limits.MAX_LEVELS:,} levels, which is the limit. "
                "Further new levels count as missing."
            )
        doubted = self.doubted or self._warn_if_misread(new, name, n_rows)
        new, codes = new[:room], self.codes
        if len(codes) > self.size:  # another vocabulary has appended to it
            codes = dict(islice(codes.items(), self.size))
        codes.update(zip(new, range(self.size, self.size + len(new)), strict=True))
        return replace(
            self, codes=codes, size=self.size + len(new), overflowed=overflowed, doubted=doubted
        )

    def _warn_if_misread(self, new: list[Any], name: object, n_rows: int) -> bool:
        """Warn if the text does not look like categories; return whether it did."""
        if not isinstance(new[0], str):
            return False
        doubt = None
        if self.size < JUDGED_LEVELS:
            are_distinct = MIN_JUDGED_ROWS <= n_rows < 2 * len(new)
            known: list[Any] = self.levels
            doubt = advice.misread(
                known + new[:: 1 + len(new) // JUDGED_LEVELS], name, are_distinct
            )
            new = known + new
        doubt = doubt or advice.padded(new, self)
        if doubt:
            warn(
                f"Column {name!r} is text, so it is learnt as categories, but {doubt} If they are "
                "categories, give the column a category dtype or list it in categorical_features."
            )
        return doubt is not None

    def other_spelling(self, level: Any) -> str | None:
        """A level that differs from this unknown one only by case or spaces."""
        return next((other for other in advice.other_spellings(level) if other in self), None)

    def warn_if_unseen(self, cells: Cells, codes: np.ndarray, name: object) -> None:
        """Warn if most of the cells that have a level got no code from `encode`."""
        n_uncoded = np.count_nonzero(np.isnan(codes))
        if not n_uncoded or self.overflowed or self.is_closed:
            return
        cells = cells.coded()
        levels = [*(cells.levels or ()), None]
        is_unseen = np.array([level is not None and level not in self for level in levels])
        unseen = cells.values[is_unseen[cells.values]]
        n_known = len(codes) - n_uncoded
        if len(unseen) <= n_known:
            return
        level = levels[unseen[0]]
        if (learnt := self.other_spelling(level)) is not None:
            remedy = f"It has {level!r} where {learnt!r} was learnt: spell the levels as they were."
        elif len(unseen) + n_known >= MIN_JUDGED_ROWS:
            remedy = "Spell the levels as they were learnt, or drop a column of identifiers."
        else:
            return
        warn(
            f"Most of column {name!r} is levels that the model has not learnt, which count as "
            f"missing. {remedy}"
        )

    def state(self) -> dict[str, Any]:
        flags = {"overflowed": self.overflowed, "doubted": self.doubted}
        flags |= {"is_closed": self.is_closed}
        return {
            "levels": self.levels,
            **flags,
            "is_ranked": self.is_ranked,
            "n_fitted": self.n_fitted,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], kind: int) -> Self:
        """For a column of this `Kind`. Earlier formats have no ranks, and keep all their levels."""
        levels = state["levels"]
        restored = cls.of(
            levels,
            overflowed=bool(state["overflowed"]),
            doubted=bool(state["doubted"]),
            is_ranked=bool(state.get("is_ranked")),
            n_fitted=checked_int({"n_fitted": len(levels)} | state, "n_fitted", 0, len(levels)),
            is_closed=bool(state.get("is_closed")),
        )
        types: dict[int, set[type]] = {Kind.EMPTY: set(), Kind.TEXT: {str}}
        if not (
            restored.size == len(levels) <= _limits.MAX_LEVELS
            and set(map(type, levels)) <= types.get(kind, {int, float})
        ):
            raise ValueError(f"The levels of column {state['column']!r} are not valid.")
        return restored
