"""The scores that set how many spreads an interval reaches to each side."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skforest._saved import checked_array, checked_float, saved_array

# No more are kept, which bounds how near to 1 the coverage can be.
MOST_SCORES = 4000
# A stream keeps its newest scores, enough for so many to lie outside the interval. More make the
# bounds steadier, and slower to forget a bad day.
SCORES_OUTSIDE = 100
# How far a miss widens the intervals, as a logarithm. More follows drift sooner, and chance too.
ADAPTATION = 0.01
# About how much coverage rises for that logarithm. It keeps a large chunk, or a long wait for the
# labels, from overshooting.
RESPONSE = 1 / 3
MOST_WIDENING = 10.0


def n_newest(coverage: float) -> int:
    return min(round(SCORES_OUTSIDE / (1 - coverage)), MOST_SCORES)


@dataclass(frozen=True)
class Scores:
    """They never change: an update gives new ones."""

    values: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the oldest first
    weight: np.ndarray = field(default_factory=lambda: np.zeros(0))
    widening: float = 0.0  # the logarithm of a factor on the reach

    @classmethod
    def summing_up(cls, values: np.ndarray, weight: np.ndarray) -> Self:
        """Quantiles of scores that have no order, shuffled so that a stream drops them evenly."""
        quantiles = np.random.default_rng(0).permutation(_even_quantiles(values, weight))
        return cls(quantiles, np.full(len(quantiles), weight.mean()))

    @cached_property
    def _rising(self) -> np.ndarray:
        return _even_quantiles(self.values, self.weight) if len(self.values) else self.values

    def limits(self, coverage: float) -> np.ndarray:
        """The least and the greatest score to expect. Too few scores can promise no bound."""
        if not (n_outside := int((len(self._rising) + 1) * (1 - coverage) / 2)):
            return np.array([-np.inf, np.inf])
        low, high = self._rising[n_outside - 1], self._rising[-n_outside]
        reach = math.exp(self.widening) * (high - low) / 2
        return (low + high) / 2 + np.array([-reach, reach])

    def misses(self, values: np.ndarray, coverage: float) -> np.ndarray | None:
        """Which of these scores lie outside the limits; None if there are none yet."""
        low, high = self.limits(coverage)
        return (values < low) | (values > high) if np.isfinite(low) else None

    def widened(self, misses: np.ndarray, weight: np.ndarray, coverage: float, delay: int) -> Self:
        """Each miss widens the limits and each hit narrows them, so coverage holds under drift."""
        excess = float(np.average(misses, weights=weight)) - (1 - coverage)
        step = excess * len(misses) / (1 / ADAPTATION + RESPONSE * (len(misses) + delay))
        return replace(self, widening=min(max(self.widening + step, -MOST_WIDENING), MOST_WIDENING))

    def after(self, values: np.ndarray, weight: np.ndarray, coverage: float) -> Self:
        return self.renewed(
            np.append(self.values, values), np.append(self.weight, weight), coverage
        )

    def renewed(self, values: np.ndarray, weight: np.ndarray, coverage: float) -> Self:
        """With the newest of these in place of its own."""
        newest = slice(-n_newest(coverage), None)
        return replace(self, values=values[newest].copy(), weight=weight[newest].copy())

    def state(self) -> dict[str, Any]:
        return {
            "values": saved_array(self.values, np.float64),
            "weight": saved_array(self.weight, np.float64),
            "widening": self.widening,
        }

    @classmethod
    def restore(cls, state: Any) -> Self:
        values = checked_array(state, "values", np.float64, (None,), -np.inf)
        weight = checked_array(state, "weight", np.float64, values.shape, 1e-320, finite=True)
        return cls(values, weight, checked_float(state, "widening", -MOST_WIDENING, MOST_WIDENING))


def _even_quantiles(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The sorted values, if they are few and weigh alike. Uneven weights are worth fewer."""
    order, shares = values.argsort(), weight / weight.sum()
    n = min(MOST_SCORES, round(1 / np.square(shares).sum()))
    return values[order[np.searchsorted(shares[order].cumsum()[:-1], (np.arange(n) + 0.5) / n)]]
