"""Carrying what a survival model has learnt over to a clock with other intervals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skforest._data.life_table import Clock, LifeTable


@dataclass(frozen=True)
class Retiming:
    """Each row keeps its hazard relative to all rows.

    A model that has followed the stream has also learnt how far all rows have strayed from the old
    clock: the `levels`, which the new clock holds. The trees of `fit` have not.
    """

    overlaps: np.ndarray  # (old, new): the share of each old interval's events in each new one
    sources: np.ndarray  # by new interval, the old one that it takes after
    levels: np.ndarray  # by old interval, and last over all time

    @classmethod
    def between(cls, old: Clock, new: Clock, table: LifeTable) -> Self:
        """`table` is of the rows that the model has learnt."""
        events = np.zeros((len(old.cuts), len(new.cuts)))
        np.add.at(events, (old.interval(table.times), new.interval(table.times)), table.events)
        totals = events.sum(axis=1, keepdims=True)
        sources = np.where(events.any(axis=0), events.argmax(axis=0), old.interval(table.times[-1]))
        return cls(events / np.where(totals > 0, totals, 1), sources, old.levels(table))

    def of_forest(self, values: np.ndarray, has_levels: bool) -> np.ndarray:
        """For nodes with the values of `HazardRatios`."""
        levels = self.levels if has_levels else np.ones(len(self.levels))
        excess, exposures = np.split(values[:, 1:], 2, axis=1)
        events, exposures = (
            np.einsum("no,oi->ni", part, self.overlaps)
            for part in ((excess + exposures) / levels[:-1], exposures)
        )
        return np.column_stack([values[:, 0] / levels[-1], events - exposures, exposures])

    @property
    def raw_sources(self) -> np.ndarray:
        """For each raw score of boosting, the old one that it copies."""
        return np.append(0, 1 + self.sources)

    def of_baseline(self, baseline: np.ndarray, has_levels: bool) -> np.ndarray:
        logs = np.log(self.levels) * has_levels
        return baseline[self.raw_sources] - np.append(logs[-1], logs[self.sources] - logs[-1])
