"""One learner's course through a stream: how fast it forgets, and when it is regrown."""

import math
from typing import Any

import numpy as np

from skforest._data.rows import Rows
from skforest._saved import checked_float
from skforest._stream.interrupts import WholeChange
from skforest._stream.past import Past
from skforest._stream.protocol import Learner
from skforest._stream.replay import REACH, decay

# The model is regrown, a share at a time, whenever the stream's weight grows by this factor.
# The regrowths cost GROWTH / (GROWTH - 1) fits in all; a smaller factor keeps trees fresher.
GROWTH = 1.5
# The factor for a stream in the order of its target, whose new rows alone would mislead.
ORDERED_GROWTH = 1.02
# Where the store is too small for the half-life, a tree is renewed after this many half-lives.
RENEWAL = 8
# Replayed rows that have decayed below this share are sampled, and stand for the others.
FAINTEST = 0.5
# A small sample is spent on the rows of the last few half-lives.
SAMPLED_REACH = 4
# What `fit` learnt has faded when its weight is below this share of the stream's.
FADED_SHARE = 0.1


class Course:
    """The `StreamView` of one learner."""

    def __init__(self, learner: Learner, past: Past, n_fit_rows: int, half_life: float) -> None:
        self.learner = learner
        self.past = past
        self.n_fit_rows = n_fit_rows
        self.half_life = half_life
        self.age = 0.0
        self.due = 0.0

    @property
    def n_rows(self) -> int:
        return self.past.n_rows

    @property
    def capacity(self) -> int:
        return self.past.capacity

    @property
    def is_covered(self) -> bool:
        return self.past.is_whole or 2 * self.half_life <= self.capacity

    @property
    def is_ordered(self) -> bool:
        return self.past.is_ordered

    @property
    def will_regrow(self) -> bool:
        if self.half_life < math.inf or self.past.is_ordered:
            return self.capacity > 0
        return self.past.is_whole and GROWTH * self.n_rows <= self.capacity

    @property
    def fit_has_faded(self) -> bool:
        left = self.n_fit_rows * 2**-self.age
        return self.age > 1 and left < FADED_SHARE * self._mass(self.n_rows)

    def changing(self) -> WholeChange:
        return WholeChange(self.learner.model.lock)

    def replay(self) -> Rows:
        kept = self.past.store.rows(self.n_rows - REACH * self.half_life)
        rows = kept.batch
        if self.half_life < math.inf:
            left = decay(kept.arrival[-1] - kept.arrival, self.half_life)
            luck = np.random.default_rng([self.past.seed, self.n_rows]).random(len(left))
            stays = np.flatnonzero(luck * FAINTEST < left)
            rows = rows.take(stays).scaled(np.maximum(left[stays], FAINTEST))
        return self.past.with_class_weights(rows)

    def sample(self, size: int) -> Rows | None:
        if not self.past.store.n_rows:
            return None
        kept = self.past.store.rows(self.n_rows - SAMPLED_REACH * self.half_life)
        n, luck = len(kept.arrival), np.random.default_rng([self.past.seed, self.n_rows])
        if n > size:
            kept = kept.take(((np.arange(size) + luck.random(size)) * (n / size)).astype(np.intp))
        left = decay(self.n_rows - kept.arrival, self.half_life)
        return self.past.with_class_weights(kept.batch.scaled(left * (n / len(left))))

    def learn(self, block: Rows) -> None:
        """Learn the block that `past` has just counted, unless all is to be regrown from it."""
        n, half_life = len(block.y), self.half_life
        self.age += n / half_life
        self.due = min(1.0, self.due + self._falls_due(n))
        if self.due < 1 or self.n_fit_rows:
            if n > 1 and half_life < math.inf:
                block = block.scaled(decay(np.arange(n - 1, -1, -1), half_life))
            self.learner.learn(self.past.with_class_weights(block), self)

    def regrow(self) -> None:
        if self.past.store.n_rows:
            self.learner.regrow(self.due, self, self._settle)

    def set_half_life(self, half_life: float) -> None:
        """A shorter one takes at once the weight that earlier rows would have lost under it."""
        before, self.half_life = self._mass(self.n_rows), half_life
        if before:
            change = self._mass(self.n_rows) / before
            self.age += max(0.0, -math.log2(change))
            if self.is_covered:
                self.due = min(1.0, self.due + abs(math.log(change, GROWTH)))

    def _falls_due(self, n: int) -> float:
        """The share of the model that the last `n` rows make due for regrowth."""
        if not self.capacity or self.n_rows == n:
            return 0.0
        if not (self.is_covered or self.past.is_ordered):
            return n / (RENEWAL * self.half_life)
        doublings = math.log2(self._mass(self.n_rows) / self._mass(self.n_rows - n))
        factor = GROWTH if self.is_covered else ORDERED_GROWTH
        return (doublings + n / self.half_life) / math.log2(factor)

    def _mass(self, n_rows: int) -> float:
        """The decayed weight of so many rows."""
        rate = math.log(2) / self.half_life
        return -math.expm1(-rate * n_rows) / rate if rate else n_rows

    def _settle(self, share: float) -> None:
        self.due = max(0.0, self.due - share)

    def state(self) -> dict[str, Any]:
        return {"half_life": float(self.half_life), "age": self.age, "due": self.due}

    def load(self, state: Any) -> None:
        self.half_life = checked_float(state, "half_life", 1)
        self.age = checked_float(state, "age", 0, 2**63)
        self.due = checked_float(state, "due", 0, 1)
