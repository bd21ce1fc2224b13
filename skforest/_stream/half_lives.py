"""What `half_life="auto"` means: small models, the probes, challenge it with other half-lives.

Each probe follows the stream `label_delay` behind, with a half-life of its own. So it is scored
on the newest rows from as far back as the user's predictions are made.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._learner import Learner, Step, finished
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_array, checked_float, require, saved_array
from skforest._stream.schedule import Schedule
from skforest._stream.snapshot import Snapshot

HALF_LIVES = (64.0, 256.0, 1024.0, 4096.0, 16384.0, math.inf)
# A probe is regrown from at most so many rows, and has this share of `max_memory`.
PROBE_ROWS, PROBE_MEMORY = 16_384, 1 / 100
# The half-life of the scores: so many rows, and so many times the delay. Shorter follows a change
# sooner, and chance as well.
MEMORY, MEMORY_IN_DELAYS = 1000, 4
# Rows that are predicted from far back share their errors. This much delay doubles the variance.
DOUBLING_DELAY = 100
# The share of its loss by which a probe's few trees are lucky or unlucky.
LUCK = 0.02
# A shorter half-life must lead by this many standard errors.
LEAD = 0.5
# Forgetting starts only on a lead so large that chance next to never gives it.
FIRST_LEAD = 3.0


@dataclass(frozen=True)
class HalfLifeSearch:
    probes: tuple[Learner, ...]
    schedules: tuple[Schedule, ...]
    # Fading sums over rows of each probe's losses, and of their products. The model's come last.
    sums: np.ndarray
    products: np.ndarray
    scale: float = 0.0  # of the losses, which keeps their products finite

    @classmethod
    def begin(cls, probe: Learner) -> Self:
        """`probe` has learnt nothing."""
        size, schedules = len(HALF_LIVES) + 1, tuple(map(Schedule, HALF_LIVES))
        return cls((probe,) * len(schedules), schedules, np.zeros(size), np.zeros((size, size)))

    def scored(self, rows: Rows, model: Ensemble | None, stream: Snapshot) -> Self:
        """With the losses on rows that nothing has learnt. `model` is judged too, if given."""
        if not self.schedules[0].n_rows:
            return self
        rows, judge = stream.with_class_weights(rows), self.probes[0]
        models = [probe.model for probe in self.probes] + ([model] if model else [])
        losses = [judge.losses(rows, judge.outputs(judged, rows)) for judged in models]
        losses += losses[-1:] * (model is None)
        weighted = np.array(losses) * rows.weight
        if not (scale := max(self.scale, float(weighted.max()))):
            return self
        left = 2 ** -(len(rows) / (MEMORY + MEMORY_IN_DELAYS * stream.delay_rows))
        left, weighted = left * (self.scale / scale), weighted / scale
        sums = left * self.sums + weighted.sum(axis=1)
        products = left**2 * self.products + np.einsum("ik,jk->ij", weighted, weighted)
        return replace(self, sums=sums, products=products, scale=scale)

    def half_life(self, stream: Snapshot) -> float:
        """The longest that does not clearly trail the best."""
        if not self.scale:
            return stream.schedule.half_life
        best = int(self.sums[:-1].argmin())
        squares = self.products.diagonal() + self.products[best, best] - 2 * self.products[best]
        squares = np.maximum(squares, 0) * (1 + stream.delay_rows / DOUBLING_DELAY)
        error = np.sqrt(squares + (LUCK * self.sums[best]) ** 2)
        lag = np.divide(self.sums - self.sums[best], error, np.zeros_like(error), where=error > 0)
        is_steady = not stream.age and lag[-2] < FIRST_LEAD
        half_life = math.inf if is_steady else HALF_LIVES[np.flatnonzero(lag[:-1] <= LEAD)[-1]]
        # The probes never saw the rows of `fit`, which mislead if the model trails the probes.
        if stream.holds_fit and lag[-1] > max(FIRST_LEAD, lag[-2]):
            return min(half_life, stream.schedule.half_life, max(HALF_LIVES[0], stream.n_rows / 4))
        return half_life

    def following(self, stream: Snapshot) -> Iterator[tuple[Self, list[Step]]]:
        """Teach the probes the stored rows that are `label_delay` old.

        For each probe in turn, it yields the search as it is to be and the steps to commit with it.
        """
        given, end = stream.settings, stream.n_rows - stream.delay_rows
        store = stream.store if end == stream.n_rows else stream.store.between(0, end)
        settings = replace(
            given,
            max_memory=int(PROBE_MEMORY * given.max_memory),
            replay_size=int(min(given.store_limits[0], stream.working_rows, PROBE_ROWS)),
        )
        behind = replace(stream, settings=settings, n_fit_rows=0, store=store, drifts=())
        since = cache(lambda start: store.between(start, end))
        probes, schedules = list(self.probes), list(self.schedules)
        for i, (probe, schedule) in enumerate(zip(self.probes, self.schedules, strict=True)):
            if end <= (start := schedule.n_rows) or not store.blocks:
                continue
            view, steps = replace(behind, schedule=schedule.after(end - start, None)), []
            plan = probe.plan(view)
            if start and since(start).blocks and not (plan and plan.is_challenger):
                steps = probe.learn(view.weighted(since(start).rows()), view)
                schedules[i] = view.schedule
                yield replace(self, probes=tuple(probes), schedules=tuple(schedules)), steps
            while plan:
                probe, view = finished(probe.regrow(plan.share, view, None)), view.paid(plan.share)
                plan = probe.plan(view)
            probes[i], schedules[i] = probe, view.schedule
            yield replace(self, probes=tuple(probes), schedules=tuple(schedules)), []

    def with_columns(self, n_levels: np.ndarray) -> Self:
        probes = (probe.restored(probe.state(), probe.model, n_levels) for probe in self.probes)
        return replace(self, probes=tuple(probes))

    def state(self) -> dict[str, Any]:
        probes = [
            {
                "schedule": schedule.state(),
                "model": ensemble_state(probe.model),
                "learner": probe.state(),
            }
            for probe, schedule in zip(self.probes, self.schedules, strict=True)
        ]
        return {
            "probes": probes,
            "sums": saved_array(self.sums, float),
            "products": saved_array(self.products, float),
            "scale": self.scale,
        }

    def restored(self, state: Any, n_levels: np.ndarray) -> Self:
        """`self` has just begun."""
        blank, saved = self.probes[0], checked(state, "probes", list)
        require(len(saved) == len(self.probes), "a probe is missing")
        models = [load_ensemble(checked(part, "model", dict), len(n_levels)) for part in saved]
        pairs = zip(saved, models, strict=True)
        return type(self)(
            tuple(blank.restored(part["learner"], model, n_levels) for part, model in pairs),
            tuple(Schedule.restore(part["schedule"]) for part in saved),
            checked_array(state, "sums", float, self.sums.shape, 0, 2**63),
            checked_array(state, "products", float, self.products.shape, 0, 2**63),
            checked_float(state, "scale", 0),
        )
