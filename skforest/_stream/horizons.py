"""What `half_life="auto"` means: small forests, the probes, try a ladder of half-lives.

Each probe follows the stream with its own half-life and is scored on rows before it learns them.
"""

import math
from typing import Any

import numpy as np

from skforest._data.rows import Rows
from skforest._forest.learner import ForestLearner
from skforest._forest.settings import ForestSettings
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_array, checked_float, require, saved_array
from skforest._stream.course import Course
from skforest._stream.errors import squared_errors
from skforest._stream.past import Past

HALF_LIVES = (64.0, 256.0, 1024.0, 4096.0, 16384.0, math.inf)
# More and larger trees choose more surely, and cost time in every call.
PROBE = ForestSettings(
    n_estimators=4,
    max_leaf_nodes=4096,
    max_fertile_nodes=64,
    min_samples_split=8,
    smoothing=1.0,
    n_jobs=1,
)
# The half-life of the scores, in rows: shorter follows a change sooner, and chance as well.
MEMORY = 1000
# The share of its loss by which a probe's few trees are lucky or unlucky.
LUCK = 0.02
# A shorter half-life must lead by this many standard errors.
LEAD = 0.5
# Forgetting starts only on a lead so large that chance next to never gives it.
FIRST_LEAD = 3.0


class Horizons:
    def __init__(self, past: Past, n_values: int) -> None:
        self.past = past
        self.probes = [
            Course(ForestLearner(PROBE, past.n_classes, n_values, past.seed), past, 0, half_life)
            for half_life in HALF_LIVES
        ]
        # Decayed sums over rows of each one's losses, and of their products. The model is last.
        size = len(HALF_LIVES) + 1
        self.sums, self.products = np.zeros(size), np.zeros((size, size))
        self.scale = 0.0  # of the losses, which keeps their products finite

    def score(self, block: Rows, model: Course) -> None:
        """Note the losses on rows that nothing has learnt yet."""
        if not self.probes[0].age:
            return
        block, n_classes = self.past.with_class_weights(block), self.past.n_classes
        models = [course.learner.model for course in [*self.probes, model]]
        losses = np.array([squared_errors(m, block, n_classes, 1) for m in models]) * block.weight
        scale = max(self.scale, float(losses.max()))
        if scale > 0:
            left, ratio = 2 ** -(len(block) / MEMORY), self.scale / scale
            losses, self.scale = losses / scale, scale
            self.sums = left * ratio * self.sums + losses.sum(axis=1)
            self.products = (left * ratio) ** 2 * self.products + np.einsum(
                "ik,jk->ij", losses, losses
            )

    def half_life(self, model: Course) -> float:
        """The longest that does not clearly trail the best."""
        best = int(self.sums[:-1].argmin())
        squares = self.products.diagonal() + self.products[best, best] - 2 * self.products[best]
        error = np.sqrt(np.maximum(squares, 0) + (LUCK * self.sums[best]) ** 2)
        lag = np.divide(self.sums - self.sums[best], error, np.zeros_like(error), where=error > 0)
        is_steady = not model.age and lag[-2] < FIRST_LEAD
        half_life = math.inf if is_steady else HALF_LIVES[np.flatnonzero(lag[:-1] <= LEAD)[-1]]
        # The probes never saw the rows of `fit`, which mislead if the model trails the probes.
        holds_fit = model.n_fit_rows and not model.fit_has_faded
        if holds_fit and model.learner.predicts_means and lag[-1] > FIRST_LEAD:
            return min(half_life, model.half_life, max(HALF_LIVES[0], model.n_rows / 4))
        return half_life

    def state(self) -> dict[str, Any]:
        probes = [
            {
                "course": probe.state(),
                "model": ensemble_state(probe.learner.model),
                "learner": probe.learner.state(),
            }
            for probe in self.probes
        ]
        return {
            "probes": probes,
            "sums": saved_array(self.sums, float),
            "products": saved_array(self.products, float),
            "scale": self.scale,
        }

    def load(self, state: Any, n_levels: np.ndarray) -> None:
        self.sums = checked_array(state, "sums", float, self.sums.shape, 0, 2**63)
        self.products = checked_array(state, "products", float, self.products.shape, 0, 2**63)
        self.scale = checked_float(state, "scale", 0)
        past, saved = self.past, checked(state, "probes", list)
        require(len(saved) == len(self.probes), "a probe is missing")
        for probe, part in zip(self.probes, saved, strict=True):
            model = load_ensemble(checked(part, "model", dict), len(n_levels))
            require(model.n_outputs == probe.learner.model.n_outputs, "a probe has other outputs")
            probe.load(part["course"])
            probe.learner = ForestLearner.restore(
                part["learner"], PROBE, past.n_classes, past.seed, model, n_levels
            )
