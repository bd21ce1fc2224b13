"""The order of a stream's work: each block is scored, learnt and kept, and then trees regrow."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.common.tallies import weighted_sum
from skforest._progress import Progress
from skforest._saved import checked_int, require
from skforest._stream.course import GROWTH, Course
from skforest._stream.errors import squared_errors
from skforest._stream.history import LossHistory
from skforest._stream.horizons import Horizons
from skforest._stream.past import Past
from skforest._stream.protocol import Learner

# Ctrl-C and `predict` wait for one block: this many rows times trees, within these bounds.
WALKS_PER_BLOCK = 1_000_000
SMALLEST_BLOCK, LARGEST_BLOCK = 1000, 20_000
# A block is scored on every row up to this many, and beyond them on at least one in 8.
SCORED_ROWS = 256


@dataclass(frozen=True)
class StreamSettings:
    replay_size: int
    half_life: float | str | None
    class_weight: tuple[float, ...] | str | None
    n_jobs: int | None
    verbose: int


class Stream:
    """Call `update` with the model's lock held."""

    def __init__(
        self,
        learner: Learner,
        settings: StreamSettings,
        n_classes: int,
        seed: int,
        n_fit_rows: int,
        fit_class_totals: np.ndarray | None,
    ) -> None:
        self.learner = learner
        self.past = Past(n_classes, seed, fit_class_totals)
        self.course = Course(learner, self.past, n_fit_rows, math.inf)
        self.horizons: Horizons | None = None
        self.history = LossHistory()
        self._progress: Progress | None = None
        self.settings = settings

    @property
    def settings(self) -> StreamSettings:
        return self._settings

    @settings.setter
    def settings(self, settings: StreamSettings) -> None:
        self._settings = settings
        self.past.capacity, self.past.class_weight = settings.replay_size, settings.class_weight
        if not isinstance(settings.half_life, str):
            self.horizons = None
            self.course.set_half_life(settings.half_life or math.inf)
        elif self.horizons is None:
            self.horizons = Horizons(self.past, self.past.n_classes or self.learner.model.n_outputs)

    @property
    def n_rows(self) -> int:
        return self.past.n_rows

    @property
    def class_totals(self) -> np.ndarray:
        return self.past.class_totals

    @property
    def half_life(self) -> float:
        return self.course.half_life

    def loss_history(self) -> np.ndarray:
        return self.history.array()

    def update(self, batch: Rows) -> None:
        if self._settings.verbose and self._progress is None:
            self._progress = Progress(self._settings.verbose, None, "stream", "row")
        for block in (batch,) if 0 < len(batch.y) <= SMALLEST_BLOCK else self._blocks(batch):
            courses = [self.course, *self.horizons.probes] if self.horizons else [self.course]
            with self.course.changing():
                self._score(block)
                self._learn(block, courses)
            for course in courses:
                course.regrow()
            if self._progress and self._settings.verbose:
                self._progress.advance(len(block), loss=self.history.latest)

    def _blocks(self, batch: Rows) -> Iterator[Rows]:
        n_rows, start = len(batch.y), 0
        while start < n_rows:
            size = WALKS_PER_BLOCK // (1 + len(self.learner.model.trees))
            size = min(max(SMALLEST_BLOCK, size), LARGEST_BLOCK)
            room = min(n_rows - start, self.past.capacity - self.n_rows)
            if room > size and self.past.is_whole:
                # Rows that make all the trees due go straight to the store, once there are trees.
                if not self.n_rows:
                    size = SMALLEST_BLOCK
                elif room >= (GROWTH - 1) * self.n_rows:
                    size = room
            yield batch if size >= n_rows else batch.take(slice(start, start + size))
            start += size

    def _score(self, block: Rows) -> None:
        n, n_seen = len(block.y), self.course.n_fit_rows + self.past.n_rows
        if not n_seen:
            return
        if n >= 2 * SCORED_ROWS:
            block = block.take(slice(None, None, min(8, n // SCORED_ROWS)))
        loss, weight = weighted_sum(self.learner.losses(block), block.weight)
        stands_for = n / len(block.y)
        self.history.add(n_seen + n, loss * stands_for, weight * stands_for)
        if self.horizons:
            self.horizons.score(block, self.course)
            self.course.set_half_life(self.horizons.half_life(self.course))

    def _learn(self, block: Rows, courses: list[Course]) -> None:
        before = self.past.count(block)
        try:
            for course in courses:
                course.learn(block)
        except BaseException:
            self.past.uncount(before)
            raise
        # The store is shared with the probes, so it must not forget as fast as the model may.
        slowest = self.past.capacity / 2 if self.horizons else 0
        self.past.keep(block, max(self.course.half_life, slowest), self._errors)

    def _errors(self, rows: Rows) -> np.ndarray:
        return squared_errors(self.learner.model, rows, self.past.n_classes, self._settings.n_jobs)

    def state(self) -> dict[str, Any]:
        return {
            "seed": self.past.seed,
            "n_fit_rows": self.course.n_fit_rows,
            "past": self.past.state(),
            "course": self.course.state(),
            "horizons": self.horizons and self.horizons.state(),
            "history": self.history.state(),
        }

    @classmethod
    def restore(
        cls,
        state: Any,
        learner: Learner,
        settings: StreamSettings,
        n_classes: int,
        n_levels: np.ndarray,
    ) -> Self:
        seed, n_fit_rows = checked_int(state, "seed"), checked_int(state, "n_fit_rows")
        stream = cls(learner, settings, n_classes, seed, n_fit_rows, None)
        stream.past.load(state["past"], learner.model.n_outputs, n_levels)
        stream.course.load(state["course"])
        require((stream.horizons is None) == (state["horizons"] is None), "the probes are amiss")
        if stream.horizons:
            stream.horizons.load(state["horizons"], n_levels)
        stream.history = LossHistory.restore(state["history"])
        return stream
