"""The model that will replace a stream's, grown from the store a few rounds in each call."""

from dataclasses import dataclass, replace
from typing import Any, Self

from skforest._boosting import defaults, fitting, pilot
from skforest._boosting.local import LocalShard
from skforest._boosting.settings import Settings
from skforest._data.rows import Rows
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_float, checked_int


@dataclass(frozen=True)
class Successor:
    model: Ensemble
    n_rounds: int  # that it will have
    learning_rate: float

    @property
    def share_done(self) -> float:
        return fitting.count_rounds(self.model) / self.n_rounds

    def state(self) -> dict[str, Any]:
        plan = {"n_rounds": self.n_rounds, "learning_rate": self.learning_rate}
        return {"model": ensemble_state(self.model), **plan}

    @classmethod
    def restore(cls, state: Any, n_columns: int, most_rounds: int) -> Self:
        return cls(
            load_ensemble(checked(state, "model", dict), n_columns),
            checked_int(state, "n_rounds", 1, most_rounds),
            checked_float(state, "learning_rate", 1e-300, 1e300),
        )


def advanced(
    begun: Successor | None, share: float, rows: Rows, loss: Loss, given: Settings, seed: int
) -> Successor:
    """A successor with `share` of its rounds. A new one is first sized as `fit` would size it."""
    given = replace(given, verbose=0)
    shard = LocalShard(rows, loss, given.n_jobs)
    summary = shard.summary()
    settings = defaults.resolve(given, loss, summary)
    model = None
    if begun is not None:
        model = fitting.first_rounds(begun.model, begun.n_rounds)
        settings = replace(settings, n_estimators=begun.n_rounds, learning_rate=begun.learning_rate)
    elif given.early_stopping is True or pilot.is_needed(given):
        sizing = replace(given, early_stopping="auto") if given.n_estimators == "auto" else given
        sized = fitting.fit(
            LocalShard(rows, loss, given.n_jobs),
            sizing,
            seed,
            on_round=lambda latest: not latest.is_pilot and sizing.n_estimators == "auto",
        )
        settings = sized.settings
        if settings.early_stopping:
            settings = replace(settings, n_estimators=fitting.count_rounds(sized.model))
    bins, extent = fitting.bin_rows(shard, settings)
    n_rounds = settings.n_estimators
    settings = replace(settings, n_estimators=round(share * n_rounds))
    grower = fitting.start(shard, bins, summary, settings, model)
    list(fitting.add_rounds(grower, seed))
    grower.model.extent = extent
    return Successor(grower.model, n_rounds, settings.learning_rate)
