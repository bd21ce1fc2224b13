"""The confirmed changes that a stream's base has not absorbed, so that corrections answer them."""

from typing import Any, NamedTuple

import numpy as np

from skforest._data.regions import Region, inside, region_state, restored_region
from skforest._data.rows import Rows
from skforest._saved import checked, checked_float, checked_int
from skforest._stream.search import leaning_region
from skforest._stream.watcher import RECENT_ROWS, WINDOW

# The base absorbs a drift once the rows before it hold less than this share of the weight.
ABSORBED_SHARE = 0.25
# The oldest gives way to one more. Each costs time in every regrowth.
MOST_REGIONS = 3


class Drift(NamedTuple):
    """The rows of a region that arrived from `start` on are not like those before them."""

    region: Region
    is_whole: bool  # it hit all the rows since, and the region only tells those from the older
    start: int
    corrected: int  # the arrival up to which the model in service has been corrected for it
    mass: float  # of the rows that a base must reconcile with it, at this age of the stream
    age: float
    # A correction that is spread over calls: the arrival at which it began, and the share of the
    # model that it has reached. That is 0 if none is under way.
    begun: int = 0
    reached: float = 0.0

    def is_due(self, n_rows: int) -> bool:
        """It is corrected again each time its rows have doubled, while the watcher holds them."""
        if self.reached:
            return True
        n_known = self.corrected - self.start
        return 2 * n_known <= min(n_rows - self.start, RECENT_ROWS) and n_rows > self.corrected

    def corrected_to(self, n_rows: int) -> "Drift":
        return self._replace(corrected=max(self.start, n_rows), begun=0, reached=0.0)

    def after(self, rows: Rows) -> "Drift":
        """A fence that later rows leave was no sign of the stream's order, and goes."""
        is_left = self.is_whole and self.region and inside(self.region, rows.table).mean() < 0.5
        return self._replace(region=()) if is_left else self

    def is_absorbed(self, mass: float, age: float) -> bool:
        return self.mass * 2 ** (self.age - age) < ABSORBED_SHARE * mass

    def state(self) -> dict[str, Any]:
        return self._asdict() | {"region": region_state(self.region)}

    @classmethod
    def restore(cls, state: Any, n_levels: np.ndarray, age: float) -> "Drift":
        start = checked_int(state, "start")
        return cls(
            restored_region(checked(state, "region", list), n_levels),
            checked(state, "is_whole", bool),
            start,
            checked_int(state, "corrected", start),
            checked_float(state, "mass", 0, 2**63),
            checked_float(state, "age", 0, age),
            checked_int(state, "begun"),
            checked_float(state, "reached", 0, 1),
        )


def with_drift(drifts: tuple[Drift, ...], new: Drift) -> tuple[Drift, ...]:
    """A drift of the whole table takes the place of an earlier one, and comes first."""
    whole = [drift for drift in (*drifts, new) if drift.is_whole]
    regions = [drift for drift in (*drifts, new) if not drift.is_whole]
    return *whole[-1:], *regions[-MOST_REGIONS:]


def fence(old: Rows, new: Rows) -> Region:
    """A condition that nearly all the new rows meet and few of the old, if there is one.

    In a sorted file, or beside a time stamp, it keeps corrections away from the old rows.
    """
    if len(old) < WINDOW // 4:  # so few may differ from the new ones in any column
        return ()
    table, is_new = old.table.concatenate([old.table, new.table]), np.arange(len(old) + len(new))
    region = leaning_region(table, 1.0 * (is_new >= len(old)), 1)
    shares = [inside(region, rows.table).mean() for rows in (old, new)]
    return region if shares[0] < 0.25 and shares[1] > 0.9 else ()
