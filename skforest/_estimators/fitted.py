"""All that an estimator has learnt, and its saved form."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.targets import ClassTargets, Targets
from skforest._estimators.changes import same
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_array, checked_int, require, saved_array
from skforest._stream.policy import Stream

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Fitting:
    """What `fit` hands a family, beside the batch."""

    settings: Any
    schema: Schema
    targets: Targets
    seed: int
    warm: Ensemble | None  # a copy of the model to add trees to
    kept: np.ndarray  # a mask over the caller's rows, of those in the batch
    validation: Rows | None  # with class weights applied


@dataclass(slots=True)
class Fitted:
    """One object, so that a reader on another thread never pairs parts of different models."""

    schema: Schema
    targets: Targets
    model: Ensemble
    parameters: dict[str, Any]  # as they were at the last fit or update
    seed: int  # for the stream
    n_fit_rows: int = 0
    class_totals: np.ndarray | None = None  # of the rows of fit, before class weights
    stream: Stream | None = None

    @property
    def n_rows(self) -> int:
        return self.n_fit_rows + (0 if self.stream is None else self.stream.n_rows)

    def frozen(self) -> "Fitted":
        """A copy without the stream, as if `fit` had learnt all its rows."""
        with self.model.lock:
            totals = self.class_totals
            if self.stream is not None and self.targets.n_classes:
                totals = np.array(self.stream.class_totals)
            learnt = self.schema, self.targets, self.model.copy(), dict(self.parameters)
            return Fitted(*learnt, self.seed, self.n_rows, totals)

    def attributes(self) -> dict[str, Any]:
        """Those that scikit-learn reads."""
        attributes: dict[str, Any] = {"n_features_in_": self.schema.n_columns}
        if self.schema.names is not None:
            attributes["feature_names_in_"] = np.array(self.schema.names, object)
        if isinstance(self.targets, ClassTargets):
            attributes |= {"classes_": self.targets.classes, "n_classes_": self.targets.n_classes}
        return attributes | {"n_outputs_": self.targets.n_outputs}

    def state(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """`parameters` are the estimator's, which saves them. Only earlier values are kept here."""
        with self.model.lock:
            totals, stream = self.class_totals, self.stream
            earlier = {k: v for k, v in self.parameters.items() if not same(v, parameters[k])}
            return {
                "format_version": FORMAT_VERSION,
                "schema": self.schema.state(),
                "targets": self.targets.state(),
                "model": ensemble_state(self.model),
                "parameters": earlier,
                "seed": self.seed,
                "n_fit_rows": self.n_fit_rows,
                "class_totals": None if totals is None else saved_array(totals, np.float64),
                # Copied, since the stream may be learning again before the state is written.
                "stream": stream and copy.deepcopy(stream.state()),
                "learner": stream and copy.deepcopy(stream.learner.state()),
            }

    @classmethod
    def restore(cls, state: Any, kind: type[Targets], parameters: dict[str, Any]) -> Self:
        """Without the stream, whose learner only the estimator can make."""
        earlier = checked(state, "parameters", dict)
        parameters = {name: earlier.get(name, now) for name, now in parameters.items()}
        schema = Schema.restore(checked(state, "schema", dict))
        targets = kind.restore(checked(state, "targets", dict))
        model = load_ensemble(checked(state, "model", dict), schema.n_columns)
        n_predicted = 2 if model.link == "logit" else model.n_outputs
        n_wanted = targets.n_classes or targets.n_outputs
        require(n_predicted == n_wanted, "the trees and the targets differ in their outputs")
        totals = None
        if state["class_totals"] is not None:
            shape = (targets.n_classes,)
            totals = checked_array(state, "class_totals", np.float64, shape, finite=True)
            require(bool((totals >= 0).all()), "a class has a negative weight")
        seed, n_fit_rows = checked_int(state, "seed"), checked_int(state, "n_fit_rows")
        return cls(schema, targets, model, parameters, seed, n_fit_rows, totals)


def check_version(state: Any) -> None:
    version = checked_int(state, "format_version", 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this skforest reads formats up to "
            f"{FORMAT_VERSION}. Upgrade skforest to load it."
        )
