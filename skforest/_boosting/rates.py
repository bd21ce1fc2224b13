"""The learning rate of each round, and the rounds and rates that cover a given distance.

A *distance* is a sum of learning rates, and says how far a model has been fitted. A random tree
adds noise in proportion to its rate and to the error that it fits. So an automatic rate starts low,
while the errors are large, and rises evenly as they shrink. That is nearly as accurate as a
constant rate with three times the rounds.
"""

import math
from dataclasses import replace

from skforest._boosting.settings import Settings

# An automatic rate starts here. Below it, the first hundred rounds would be a poor model.
FIRST_RATE = 0.016
# It rises by this much with each round. Twice as much saves a quarter of the rounds, and adds
# about 0.3% to the loss.
RISE = 0.00012
# Where the rounds are fewer than that needs, the mean rate is higher, up to this.
MOST_MEAN_RATE = 0.25
# Then the rate still starts at no less than this share of its mean, and at no less than would go
# this far by itself, since a model that is left with large errors gains nothing from short steps.
LEAST_FIRST_SHARE, ROUGH_DISTANCE = 0.125, 3.0


def of_round(settings: Settings, number: int, n_warm: int = 0) -> float:
    """`number` counts from 0, and includes the `n_warm` rounds that the fit began with."""
    n_rising = settings.warmup_fraction * settings.n_estimators
    warmed = min(1, (number + 0.5) / n_rising) if n_rising else 1
    progress = (number - n_warm) / max(1, settings.n_estimators - n_warm - 1)
    return settings.learning_rate * warmed * (1 + (settings.learning_rate_growth - 1) * progress)


def distance_of(settings: Settings, n_rounds: int) -> float:
    """Of the first rounds."""
    return math.fsum(of_round(settings, number) for number in range(n_rounds))


def covering(distance: float, given: Settings, resolved: Settings, most_rounds: int) -> Settings:
    """`resolved`, with the rounds and rates that are "auto" in `given` set to go so far."""
    growth, warmed = resolved.learning_rate_growth, 1 - resolved.warmup_fraction / 2
    if given.learning_rate != "auto":
        mean = given.learning_rate * warmed * (1 + growth) / 2
        return replace(resolved, n_estimators=round(distance / mean))
    n_rounds = given.n_estimators
    if n_rounds == "auto":
        unlimited = (math.sqrt(FIRST_RATE**2 + 2 * RISE * distance) - FIRST_RATE) / RISE
        n_rounds = min(round(unlimited), most_rounds)
    mean = min(max(distance, FIRST_RATE) / max(1, n_rounds), MOST_MEAN_RATE)
    if given.learning_rate_growth == "auto":
        first = max(FIRST_RATE, LEAST_FIRST_SHARE * mean, ROUGH_DISTANCE / max(1, n_rounds))
        growth = max(1.0, 2 * mean / first - 1)
    first = 2 * mean / (1 + growth) / warmed
    return replace(
        resolved, n_estimators=n_rounds, learning_rate=first, learning_rate_growth=growth
    )
