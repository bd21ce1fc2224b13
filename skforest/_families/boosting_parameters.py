"""Check the boosted estimators' parameters, one by one."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from skforest import _parameters as check
from skforest._boosting.settings import Settings
from skforest._data.schema import Schema
from skforest._families import constraints
from skforest._limits import MAX_BINS, MAX_DEPTH

AUTO = ("auto",)
SHAPES = ("auto", "regular", "oblivious", "mixed")
STRATEGIES = ("auto", "tree_per_class", "projected", "diagonal_hessian", "full_hessian")


def checked_settings(given: Any, losses: list[str]) -> Settings:
    """From an estimator that offers `losses`. A parameter that it lacks has its default."""
    loss = getattr(given, "loss", losses[0])
    if not (callable(loss) or (isinstance(loss, str) and loss in losses)):
        check.refuse("loss", loss, f"one of {', '.join(map(repr, losses))}, or a function")
    return Settings(
        loss=loss,
        quantile=_quantile(getattr(given, "quantile", None), loss),
        huber_delta=_huber_delta(getattr(given, "huber_delta", "auto")),
        tweedie_power=check.real(
            "tweedie_power", getattr(given, "tweedie_power", 1.5), 1, 2, "neither"
        ),
        n_estimators=check.integer("n_estimators", given.n_estimators, 1, also=AUTO),
        learning_rate=check.real("learning_rate", given.learning_rate, closed="neither", also=AUTO),
        max_depth=check.integer("max_depth", given.max_depth, 1, MAX_DEPTH, also=("auto", None)),
        max_leaf_nodes=check.integer("max_leaf_nodes", given.max_leaf_nodes, 2, also=(None,)),
        min_samples_leaf=check.integer("min_samples_leaf", given.min_samples_leaf, 1, also=AUTO),
        max_features=check.count_or_share(
            "max_features", given.max_features, also=("auto", "sqrt", "log2", None)
        ),
        n_candidates=check.integer("n_candidates", given.n_candidates, 1, also=("auto", None)),
        max_bins=check.integer("max_bins", given.max_bins, 2, MAX_BINS, also=AUTO),
        subsample=check.real("subsample", given.subsample, 0, 1, "right", also=AUTO),
        l1_regularization=check.real("l1_regularization", given.l1_regularization),
        l2_regularization=check.real("l2_regularization", given.l2_regularization, also=AUTO),
        min_split_gain=check.real("min_split_gain", given.min_split_gain),
        min_child_weight=check.real("min_child_weight", given.min_child_weight, also=AUTO),
        learning_rate_growth=check.real(
            "learning_rate_growth", given.learning_rate_growth, closed="neither", also=AUTO
        ),
        warmup_fraction=check.real("warmup_fraction", given.warmup_fraction, 0, 1, also=AUTO),
        max_step=check.real("max_step", given.max_step, closed="neither", also=("auto", None)),
        pruning=check.choice("pruning", given.pruning, ("pre", "post")),
        growing=check.choice("growing", given.growing, ("whole_tree", "layer_by_layer")),
        tree_shape=check.choice("tree_shape", given.tree_shape, SHAPES),
        multiclass_strategy=check.choice(
            "multiclass_strategy", getattr(given, "multiclass_strategy", "auto"), STRATEGIES
        ),
        monotonic_cst=constraints.checked_directions(given.monotonic_cst),
        interaction_cst=constraints.checked_interactions(given.interaction_cst),
        early_stopping=check.boolean("early_stopping", given.early_stopping, also=AUTO),
        scoring=_scoring(getattr(given, "scoring", "loss")),
        tol=check.real("tol", given.tol),
        validation_fraction=_validation_fraction(given.validation_fraction),
        n_iter_no_change=check.integer("n_iter_no_change", given.n_iter_no_change, 1, also=AUTO),
        cv=check.cv(given.cv),
        n_jobs=check.n_jobs(given.n_jobs),
        verbose=check.verbose(given.verbose),
    )


def _quantile(value: Any, loss: Any) -> Any:
    """Other losses let a quantile pass, so that one grid can search over both."""
    if not check.is_list(value):
        also = () if loss == "quantile" else (None,)
        return check.real("quantile", value, 0, 1, "neither", also=also)
    shares = tuple(check.real("quantile", share, 0, 1, "neither") for share in value)
    if not shares or (np.diff(shares) <= 0).any():
        check.refuse("quantile", value, "a float, or a list of floats in rising order")
    return shares


def _huber_delta(value: Any) -> Any:
    if check.is_list(value):
        return tuple(check.real("huber_delta", delta, closed="neither") for delta in value)
    return check.real("huber_delta", value, closed="neither", also=AUTO)


def _scoring(value: Any) -> Any:
    is_name = isinstance(value, str) and (value == "loss" or value in get_scorer_names())
    if not (is_name or value is None or callable(value)):
        check.refuse("scoring", value, "'loss', the name of a scorer, a callable or None")
    return value


def _validation_fraction(value: Any) -> float | None:
    if check.is_integer(value):
        return check.integer("validation_fraction", value, 1)
    return check.real("validation_fraction", value, 0, 1, "neither", also=(None,))


def with_columns(settings: Settings, schema: Schema) -> Settings:
    """The settings with their constraints as places of the schema's columns."""
    return replace(
        settings,
        monotonic_cst=constraints.ordered_directions(settings.monotonic_cst, schema),
        interaction_cst=constraints.column_sets(settings.interaction_cst, schema),
    )
