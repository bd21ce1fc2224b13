"""All that an estimator has learnt, and its saved form."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skforest._data.schema import Schema
from skforest._data.tasks import Task
from skforest._estimators.parameters import Parameters
from skforest._estimators.saved_loss import loaded, to_save
from skforest._families.training import Given
from skforest._forest.out_of_bag import Bagging
from skforest._intervals import Intervals
from skforest._model.ensemble import Ensemble
from skforest._model.locks import Locks
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_array, checked_int, require, saved_array
from skforest._stream.stream import Stream

FORMAT_VERSION = 3
# The attributes that one fit or update may set and the next not.
OPTIONAL = {"feature_names_in_", "oob_score_", "oob_prediction_", "oob_decision_function_"}


@dataclass(slots=True)
class Fitted:
    """One object, so that a reader on another thread never pairs parts of different models."""

    schema: Schema
    task: Task
    model: Ensemble
    parameters: Parameters  # as they were at the last fit or update
    seed: int  # for the stream
    n_fit_rows: int = 0
    class_totals: np.ndarray | None = None  # of the rows of fit, before class weights
    fit_seed: int | None = None  # for a warm start
    intervals: Intervals | None = None
    has_offset: bool = False  # whether rows were learnt with one
    stream: Stream | None = None
    baggings: list[Bagging] = field(default_factory=list)  # as in `Grown`
    locks: Locks = field(init=False)

    def __post_init__(self) -> None:
        self.locks = Locks(self.model.lock)

    @property
    def n_rows(self) -> int:
        return self.n_fit_rows + (0 if self.stream is None else self.stream.n_rows)

    @property
    def current_baggings(self) -> list[Bagging]:
        """They describe the trees of `fit`, so an update ends them."""
        return self.baggings if self.stream is None else []

    def frozen(self) -> "Fitted":
        """A copy without the stream, as if `fit` had learnt all its rows."""
        with self.locks.updating:
            totals = self.class_totals if self.stream is None else self.stream.class_totals
            return replace(
                self,
                model=self.model.copy(),
                n_fit_rows=self.n_rows,
                class_totals=totals,
                intervals=self.intervals and self.intervals.without_rows(),
                stream=None,
                baggings=self.current_baggings,
            )

    def attributes(self) -> dict[str, Any]:
        """Those that scikit-learn reads."""
        attributes: dict[str, Any] = {"n_features_in_": self.schema.n_columns}
        if self.schema.names is not None:
            attributes["feature_names_in_"] = np.array(self.schema.names, object)
        return attributes | self.task.attributes()

    def held_by(self, state: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
        """An estimator's `__dict__` with this in place of what it had learnt."""
        others = {name: value for name, value in state.items() if name not in OPTIONAL}
        return others | attributes | self.attributes() | {"_fitted": self}

    def state(self, parameters: Parameters) -> dict[str, Any]:
        """`parameters` are the estimator's, which saves them. Only earlier values are kept here."""
        with self.locks.updating:
            totals, stream = self.class_totals, self.stream
            earlier = self.parameters.unlike(parameters)
            return {
                "format_version": FORMAT_VERSION,
                "schema": self.schema.state(),
                "targets": self.task.state(),
                "model": ensemble_state(self.model),
                "parameters": {name: to_save(value) for name, value in earlier.items()},
                "seed": self.seed,
                "fit_seed": self.fit_seed,
                "baggings": [bagging._asdict() for bagging in self.current_baggings],
                "intervals": self.intervals and self.intervals.state(),
                "has_offset": self.has_offset,
                "n_fit_rows": self.n_fit_rows,
                "class_totals": None if totals is None else saved_array(totals, np.float64),
                "stream": stream and stream.state(),
                "learner": stream and stream.learner.state(),
            }

    @classmethod
    def restore(cls, state: Any, tasks: tuple[type[Task], ...], parameters: Parameters) -> Self:
        """Without the stream, whose learner only the estimator can make."""
        earlier = checked(state, "parameters", dict)
        parameters = Parameters(
            {k: loaded(earlier.get(k, now)) for k, now in parameters.given.items()}
        )
        schema = Schema.restore(checked(state, "schema", dict))
        targets = checked(state, "targets", dict)
        by_name = {task.name: task for task in tasks}
        task = by_name[targets.get("task", tasks[0].name)].restore(targets)
        model = load_ensemble(checked(state, "model", dict), schema.n_columns)
        n_wanted = (task.for_forest if model.is_averaged else task).n_values
        n_predicted = model.link.n_values(model.n_outputs)
        require(n_predicted == n_wanted, "the trees and the targets differ in their outputs")
        totals = None
        if state["class_totals"] is not None:
            shape = (task.n_values,)
            totals = checked_array(state, "class_totals", np.float64, shape, finite=True)
            require(bool((totals >= 0).all()), "a class has a negative weight")
        seed, n_fit_rows = checked_int(state, "seed"), checked_int(state, "n_fit_rows")
        fit_seed = None if state.get("fit_seed") is None else checked_int(state, "fit_seed")
        intervals = None
        if state.get("intervals") is not None:
            intervals = Intervals.restore(state["intervals"], schema.n_levels)
        learnt = n_fit_rows, totals, fit_seed, intervals, checked(state, "has_offset", bool)
        baggings = [Bagging.restore(each, len(model.trees)) for each in state.get("baggings", ())]
        return cls(schema, task, model, parameters, seed, *learnt, baggings=baggings)


def checked_version(state: Any) -> int:
    version = checked_int(state, "format_version", 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this skforest reads formats up to "
            f"{FORMAT_VERSION}. Upgrade skforest to load it."
        )
    return version


def require_offset(fitted: Fitted, given: Given) -> None:
    if fitted.has_offset and given.metadata.get("offset") is None:
        raise ValueError(
            "The model learnt its rows with an offset, so these need offset= too. If theirs is "
            "really 0, pass zeros."
        )
