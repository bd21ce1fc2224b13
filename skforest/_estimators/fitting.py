"""The steps of `fit`. Nothing is assigned until the call can no longer fail."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from skforest import _parameters
from skforest._data import disk
from skforest._data.datasets import is_dataset
from skforest._estimators.callbacks import Watched, watching
from skforest._estimators.fitted import Fitted, require_offset
from skforest._estimators.parameters import Parameters, same
from skforest._families.base import Fitting, Grown
from skforest._families.calibration import calibrate, wants_intervals
from skforest._families.settings import Settings
from skforest._families.training import Given, Request, Training
from skforest._intervals import Intervals
from skforest._warnings import is_called_from, warn

if TYPE_CHECKING:
    from skforest._estimators.base import TreeEnsemble


def fit(estimator: "TreeEnsemble", given: Given, validation: Given | None = None) -> None:
    family, parameters = estimator._family, Parameters.of(estimator)
    settings = estimator._settings(parameters)
    if settings.stream.half_life is not None and is_called_from("sklearn.model_selection"):
        warn(
            "half_life acts only in partial_fit, so a search or a cross-validation gives the same "
            "score for every value of it. Tune it by progressive validation, as the manual's page "
            "on streams shows."
        )
    request = Request(given, validation, settings)
    if warm := (settings.warm_start and estimator._fitted) or None:
        warm.parameters.refuse_changes(parameters, family.fixed_after_fit, "with warm_start")
        require_offset(warm, given)
        if not is_dataset(given.X):
            given = replace(given, source=warm.schema.open(given.X, estimator))
        request = Request(given, validation, settings, warm.schema, warm.task)

    # No variable here holds the rows, or a traceback that is kept would keep their files too.
    with ExitStack() as stack:
        new_run = partial(_Run, estimator, parameters, settings, warm=warm)
        fitted, attributes = new_run(stack.enter_context(family.read(request))).watched()
    estimator.__dict__ = fitted.held_by(estimator.__dict__, attributes | disk.unmapped(attributes))


@dataclass(frozen=True)
class _Run:
    """One fit, from the point at which its rows are read."""

    estimator: "TreeEnsemble"
    parameters: Parameters
    settings: Settings[Any]
    training: Training
    warm: Fitted | None

    def watched(self) -> tuple[Fitted, dict[str, Any]]:
        if not self.estimator._has_callbacks:
            return self.learn()
        n_steps = self.settings.own.n_estimators
        n_steps = None if n_steps == "auto" else n_steps
        return watching(self.estimator, "fit", n_steps, self.given, self.learn)

    def learn(self, watched: Watched | None = None) -> tuple[Fitted, dict[str, Any]]:
        family = self.estimator._family
        has_intervals = wants_intervals(family, self.settings, self.training.task)
        on_step = partial(self._report, watched) if watched else None
        fitting = Fitting(self.settings.own, self.seed, self.start, on_step, self._as_estimator)
        grown = family.fit(self.training, fitting)
        fitted = self._as_fitted(grown, self._intervals(grown) if has_intervals else None)
        if watched:
            watched.end(lambda: self._snapshot(grown, fitted.frozen()))
        return fitted, grown.attributes

    @property
    def given(self) -> Given:
        assert self.training.given is not None
        return self.training.given

    @cached_property
    def start(self) -> Grown | None:
        if self.warm is None:
            return None
        return Grown(self.warm.model, self.estimator.__dict__, baggings=self.warm.current_baggings)

    @cached_property
    def seed(self) -> int:
        """A warm start draws as the fit before it did, so it holds out and bags the same rows."""
        random_state, warm = self.parameters["random_state"], self.warm
        if (
            warm
            and warm.fit_seed is not None
            and same(warm.parameters["random_state"], random_state)
        ):
            return warm.fit_seed
        return _parameters.seed(random_state)

    def _intervals(self, grown: Grown) -> Intervals:
        """After a warm start, the replicas' first trees may have learnt the held-out rows.

        That would make their errors too small. So the intervals are no narrower than those of a
        model that has not: replicas grown afresh or, if it learnt more rows, the earlier model.
        """
        family, training, warm = self.estimator._family, self.training, self.warm
        replicas = partial(
            calibrate, family, training, grown.settings, self.seed, grown.model.n_rounds
        )
        if warm is None:
            return replicas()
        earlier = warm.intervals if warm.n_rows > training.n_rows else None
        floor = earlier.without_rows() if earlier else replicas()
        own = replicas(self.start)
        seen = own.seen.merged(warm.intervals.seen) if warm.intervals else own.seen
        return replace(own.no_narrower_than(floor, self.settings.coverage), seen=seen)

    def _as_fitted(self, grown: Grown, intervals: Intervals | None = None) -> Fitted:
        training = self.training
        return Fitted(
            training.schema,
            training.task,
            grown.model,
            self.parameters,
            seed=int(np.random.SeedSequence(self.seed).generate_state(1)[0]),
            n_fit_rows=training.n_rows,
            class_totals=training.class_totals,
            fit_seed=self.seed,
            baggings=grown.baggings,
            intervals=intervals,
            has_offset=self.given.metadata.get("offset") is not None,
        )

    def _as_estimator(self, grown: Grown) -> "TreeEnsemble":
        return self.estimator._holding(self._as_fitted(grown), grown.attributes)

    def _report(self, watched: Watched, _: int, so_far: Any) -> bool:
        return watched.step(self.estimator._family.step_name, lambda: self._snapshot(so_far()))

    def _snapshot(self, grown: Grown, fitted: Fitted | None = None) -> dict[str, Any]:
        """What a callback gets. A scorer passes no offset, so the copy adds it for the fit's X."""
        holding = partial(self.estimator._holding, fitted or self._as_fitted(grown))
        X, offset = self.given.X, self.given.metadata.get("offset")
        if offset is None:
            return vars(holding(grown.attributes))
        raw = partial(holding({})._raw, X, offset)
        return vars(holding(grown.attributes | {"_known": (X, raw)}))
