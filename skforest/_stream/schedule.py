"""How fast a stream forgets, and how much regrowth it owes: functions of its counts alone."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from skforest._saved import checked, checked_float, checked_int
from skforest._stream.blocks import ALL, Block
from skforest._stream.present import Present

# The whole model is owed each time the stream's weight grows by this factor. Without forgetting,
# the regrowths cost GROWTH / (GROWTH - 1) fits in all. A smaller factor keeps trees fresher.
GROWTH = 1.5
# The factor if a column rises with the order of the rows, so that old splits date sooner.
CLOCK_GROWTH = 4 / 3
# The factor while the stream is sorted by its target, so that its new rows alone would mislead.
SORTED_GROWTH = 1.04
# A weight fades by at most this many half-lives, since it must stay positive.
MOST_HALF_LIVES = 60


@dataclass(frozen=True, slots=True)
class Schedule:
    half_life: float = math.inf  # in seconds if `is_timed`, and otherwise in rows
    is_timed: bool = False
    n_rows: int = 0
    now: float = -math.inf  # this and `pause` are a `Present`
    mass: float = 0.0  # the rows, each counted by what is left of it
    age: float = 0.0  # the half-lives that have passed
    owed: float = 0.0  # the share of the model that is due to be regrown
    n_regrowths: int = 0
    is_sorted: bool = False
    has_clock: bool = False
    pause: float = 0.0

    @property
    def clock(self) -> float:
        """The present, in the unit of the half-life."""
        return self.now if self.is_timed else self.n_rows - 1

    def growth(self, usual: float) -> float:
        return SORTED_GROWTH if self.is_sorted else CLOCK_GROWTH if self.has_clock else usual

    def left(self, moments: np.ndarray) -> np.ndarray:
        """What is left of the weights of rows with these time stamps, or these arrivals."""
        return np.exp2(np.clip((moments - self.clock) / self.half_life, -MOST_HALF_LIVES, 0))

    def left_of(self, block: Block, rows: np.ndarray | slice = ALL) -> np.ndarray:
        """Rows that came without a time stamp count as the oldest, if age goes by time."""
        if not self.is_timed:
            return self.left(block.column("arrival", rows))
        if "time" in block.arrays:
            return self.left(block.column("time", rows))
        return np.full(len(block.column("arrival", rows)), 2.0**-self.age).clip(
            2.0**-MOST_HALF_LIVES
        )

    def after(
        self,
        n_rows: int,
        times: np.ndarray | None,
        span: float | None = None,
        head_start: float = 0,
        growth: float = GROWTH,
    ) -> "Schedule":
        """Once so many more rows have come. `span` is for `Present.after`.

        Regrowth falls due as if the stream had begun with `head_start` rows.
        """
        present = Present(self.now, self.pause)
        now, pause = present if times is None else present.after(times, span)
        if self.is_timed and times is not None:
            passed = (now - self.now) / self.half_life if self.now > -math.inf else 0.0
            new = float(replace(self, now=now).left(times).sum())
        else:
            passed, new = n_rows / self.half_life, _mass(n_rows, self.half_life)
        passed = min(passed, MOST_HALF_LIVES)
        old = self.mass * 2**-passed
        known = old + head_start * 2**-self.age
        growth = self.growth(growth)
        owed = min(1.0, self.owed + math.log1p(new / known) / math.log(growth)) if known else 1.0
        n_rows, age = self.n_rows + n_rows, self.age + passed
        return replace(
            self, n_rows=n_rows, now=now, pause=pause, mass=old + new, age=age, owed=owed
        )

    def mass_of(self, n_rows: int) -> float:
        """What is left of the newest rows, if they came at the usual pace."""
        if self.is_timed:
            return -self.mass * math.expm1(-n_rows / self.mass)
        return _mass(n_rows, self.half_life)

    def paid(self, share: float) -> "Schedule":
        n_regrowths = self.n_regrowths + (share == 1)
        return replace(self, owed=max(0.0, self.owed - share), n_regrowths=n_regrowths)

    def with_half_life(self, half_life: float, is_timed: bool = False) -> "Schedule":
        """A shorter one takes at once the weight that earlier rows would have lost under it."""
        if (half_life, is_timed) == (self.half_life, self.is_timed):
            return self
        changed = replace(self, half_life=half_life, is_timed=is_timed)
        if not self.n_rows:
            return changed
        if is_timed:  # how much is left is known only to the store
            return replace(changed, owed=1.0)
        mass = _mass(self.n_rows, half_life)
        age = self.age + max(0.0, math.log2(self.mass / mass))
        owed = min(1.0, self.owed + abs(math.log(mass / self.mass, GROWTH)))
        return replace(changed, mass=mass, age=age, owed=owed)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: Any) -> Self:
        n_rows = checked_int(state, "n_rows", 0, 2**62)
        return cls(
            checked_float(state, "half_life", 1e-9),
            checked(state, "is_timed", bool),
            n_rows,
            checked_float(state, "now", high=1e300),
            checked_float(state, "mass", 1e-300 if n_rows else 0, 2**63),
            checked_float(state, "age", 0, 2**63),
            checked_float(state, "owed", 0, 1),
            checked_int(state, "n_regrowths"),
            checked(state, "is_sorted", bool),
            checked(state, "has_clock", bool),
            checked_float(state, "pause", 0),
        )


def _mass(n_rows: int, half_life: float) -> float:
    """What is left of so many rows in a row."""
    rate = math.log(2) / half_life
    return math.expm1(-rate * n_rows) / math.expm1(-rate) if rate else float(n_rows)
