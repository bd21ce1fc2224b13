"""Rounds that must prove themselves: they are kept as far as they help rows held out from them."""

from dataclasses import dataclass, replace

import numpy as np

from skforest._boosting import defaults, fitting
from skforest._boosting.local import LocalShard
from skforest._boosting.settings import Settings
from skforest._boosting.stopping import History, loss_scorer
from skforest._data.rows import Rows
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# One row in this many is held out. It has been learnt all the same, by refreshing the leaves.
HELD_OUT_EVERY = 5
FEWEST_ROWS = 20
PATIENCE = 10


@dataclass(frozen=True)
class Trial:
    learnt: Rows
    held_out: Rows
    loss: Loss
    settings: Settings
    seed: int

    @classmethod
    def on(cls, rows: Rows, loss: Loss, given: Settings, seed: int) -> "Trial":
        is_held = np.random.default_rng(seed).permutation(len(rows)) % HELD_OUT_EVERY == 0
        learnt, held_out = rows.take(np.flatnonzero(~is_held)), rows.take(np.flatnonzero(is_held))
        settings = defaults.resolve(given, loss, LocalShard(learnt, loss, 1).summary())
        return cls(learnt, held_out, loss, replace(settings, verbose=0), seed)

    def extended(self, base: Ensemble, most_rounds: int, anchors: Rows | None) -> Ensemble:
        """A model of the trees of `base`, which are not copied, and then those that help."""
        settings = replace(self.settings, n_estimators=most_rounds)
        rows = self.learnt if anchors is None else Rows.concatenate([anchors, self.learnt])
        shard = LocalShard(rows, self.loss, settings.n_jobs, validation=self.held_out)
        model = Ensemble(base.baseline, base.link, list(base.trees))
        bins, extent = fitting.bin_rows(shard, settings)
        history = History(loss_scorer(shard), False, True, PATIENCE)
        grower = fitting.start(shard, bins, shard.summary(), settings, model)
        list(fitting.add_rounds(grower, self.seed, history))
        model = fitting.first_rounds(grower.model, fitting.count_rounds(base) + history.best_round)
        model.extent = extent
        return model

    def score(self, model: Ensemble) -> float:
        """The loss on the held-out rows."""
        table = self.held_out.table
        raw = model.raw(table, thread_count(self.settings.n_jobs, model.work(table)))
        return float((self.loss.values(self.held_out, raw) * self.held_out.weight).sum())
