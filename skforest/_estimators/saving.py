"""An estimator as builtins and arrays, at any point of its stream, and back."""

from typing import TYPE_CHECKING, Any

from skforest._estimators.fitted import Fitted, checked_version
from skforest._estimators.migration import from_format_1, from_format_2, with_present_models
from skforest._estimators.parameters import Parameters, defaults
from skforest._estimators.saved_loss import loaded, to_save
from skforest._estimators.streaming import probe
from skforest._families.forest import Forests
from skforest._saved import checked, require
from skforest._stream.stream import Stream

if TYPE_CHECKING:
    from skforest._estimators.base import TreeEnsemble


def state_of(estimator: "TreeEnsemble") -> dict[str, Any]:
    state = dict(estimator.__dict__)
    if (fitted := state.pop("_fitted", None)) is None:
        return state
    derived = {"_known", *fitted.attributes()}
    state = {name: value for name, value in state.items() if name not in derived}
    if "loss" in state:
        state["loss"] = to_save(state["loss"])
    return state | {"_saved": fitted.state(Parameters.of(estimator))}


def restore(estimator: "TreeEnsemble", state: dict[str, Any]) -> None:
    """A parameter that is newer than the saved model gets its default."""
    attributes = estimator.__dict__
    attributes.update(defaults(type(estimator)) | state)
    if "loss" in state:
        attributes["loss"] = loaded(state["loss"])
    if "_saved" not in state:
        return
    saved = attributes.pop("_saved")
    version, is_forest = checked_version(saved), isinstance(estimator._family, Forests)
    try:
        if version < 3:
            saved = with_present_models(saved, is_forest)
        fitted = Fitted.restore(saved, estimator._tasks, Parameters.of(estimator))
        require(fitted.model.is_averaged == is_forest, "it is of another family")
        if version == 1:
            saved = from_format_1(saved, fitted.schema.n_columns)
        if version < 3:
            saved = from_format_2(saved)
        if saved["stream"] is not None:
            fitted.stream = _restored_stream(estimator, saved, fitted)
    except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"The saved model is damaged: {error!r}") from error
    attributes.update(fitted.attributes(), _fitted=fitted)


def _restored_stream(estimator: "TreeEnsemble", saved: dict[str, Any], fitted: Fitted) -> Stream:
    """With the parameters of its last update, which may not be those that are set now."""
    schema, task, seed = fitted.schema, fitted.task, fitted.seed
    settings = estimator._settings(fitted.parameters)
    learner = estimator._family.learner(settings.own, schema, task, seed, None)
    learner = learner.restored(checked(saved, "learner", dict), fitted.model, schema.n_levels)
    stream_settings = settings.for_stream(task)
    return Stream.restore(
        saved["stream"], learner, stream_settings, schema.n_levels, probe(task, seed)
    )
