"""Intervals for the model that a fit keeps, from the errors of its replicas on held-out rows."""

from typing import Any

from skforest._data.tasks import Task
from skforest._families.base import Family, Fitting, Grown
from skforest._families.settings import Settings
from skforest._families.training import Training
from skforest._intervals import Intervals


def wants_intervals(family: Family[Any], settings: Settings[Any], task: Task) -> bool:
    if settings.coverage is None:
        return False
    if family.n_predicted(settings.own, task) > 1:
        raise ValueError(
            "coverage needs a model that predicts one number for each row. For several "
            "targets, fit a model for each; for several quantiles, leave coverage out."
        )
    return True


def calibrate(
    family: Family[Any],
    training: Training,
    settings: Any,
    seed: int,
    n_rounds: int | None = None,
    warm: Grown | None = None,
) -> Intervals:
    """Each replica starts from `warm` and ends at `n_rounds`, whatever ended the real fit."""

    def is_last(number: int, _: Any) -> bool:
        return number == n_rounds

    def replica(part: Training) -> Grown:
        alike = family.for_replica(settings, part.n_rows)
        return family.fit(part, Fitting(alike, seed, warm, is_last if n_rounds else None))

    trials = ((replica(part).model, rest) for part, rest in training.calibration_folds(seed + 1))
    return Intervals.calibrated(trials, training.seen_rows(), seed, settings.n_jobs)
