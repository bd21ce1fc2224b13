"""Check the boosted estimators' parameters, one by one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from skforest import _parameters as check
from skforest._boosting.settings import Settings
from skforest._data.schema import Schema
from skforest._limits import MAX_BINS, MAX_DEPTH

AUTO = ("auto",)
STRATEGIES = ("auto", "tree_per_class", "diagonal_hessian", "full_hessian")


def checked_settings(given: Any, losses: tuple[str, ...]) -> Settings:
    """From an estimator that offers `losses`."""
    loss = check.choice("loss", given.loss, losses)
    return Settings(
        loss=loss,
        quantile=_quantile(getattr(given, "quantile", None), loss),
        n_estimators=check.integer("n_estimators", given.n_estimators, 1, also=AUTO),
        learning_rate=check.real("learning_rate", given.learning_rate, closed="neither", also=AUTO),
        max_depth=check.integer("max_depth", given.max_depth, 1, MAX_DEPTH, also=("auto", None)),
        max_leaf_nodes=check.integer("max_leaf_nodes", given.max_leaf_nodes, 2, also=(None,)),
        min_samples_leaf=check.integer("min_samples_leaf", given.min_samples_leaf, 1, also=AUTO),
        max_features=check.count_or_share(
            "max_features", given.max_features, also=("auto", "sqrt", "log2", None)
        ),
        max_bins=check.integer("max_bins", given.max_bins, 2, MAX_BINS, also=AUTO),
        subsample=check.real("subsample", given.subsample, 0, 1, "right", also=AUTO),
        l1_regularization=check.real("l1_regularization", given.l1_regularization),
        l2_regularization=check.real("l2_regularization", given.l2_regularization, also=AUTO),
        min_split_gain=check.real("min_split_gain", given.min_split_gain),
        min_child_weight=check.real("min_child_weight", given.min_child_weight, also=AUTO),
        pruning=check.choice("pruning", given.pruning, ("pre", "post")),
        growing=check.choice("growing", given.growing, ("whole_tree", "layer_by_layer")),
        tree_shape=check.choice("tree_shape", given.tree_shape, ("regular", "oblivious")),
        multiclass_strategy=check.choice(
            "multiclass_strategy", given.multiclass_strategy, STRATEGIES
        ),
        monotonic_cst=_constraints(given.monotonic_cst),
        early_stopping=check.boolean("early_stopping", given.early_stopping, also=AUTO),
        scoring=_scoring(given.scoring),
        tol=check.real("tol", given.tol),
        validation_fraction=_validation_fraction(given.validation_fraction),
        n_iter_no_change=check.integer("n_iter_no_change", given.n_iter_no_change, 1, also=AUTO),
        n_jobs=check.n_jobs(given.n_jobs),
        verbose=check.verbose(given.verbose),
    )


def _quantile(value: Any, loss: str) -> float | None:
    """Other losses let a quantile pass, so that one grid can search over both."""
    return check.real(
        "quantile", value, 0, 1, "neither", also=() if loss == "quantile" else (None,)
    )


def _scoring(value: Any) -> Any:
    is_name = isinstance(value, str) and (value == "loss" or value in get_scorer_names())
    if not (is_name or value is None or callable(value)):
        check.refuse("scoring", value, "'loss', the name of a scorer, a callable or None")
    return value


def _validation_fraction(value: Any) -> float | None:
    if check.is_integer(value):
        return check.integer("validation_fraction", value, 1)
    return check.real("validation_fraction", value, 0, 1, "neither", also=(None,))


def _constraints(value: Any) -> Any:
    if value is None:
        return None
    directions = np.array([*value.values()] if isinstance(value, Mapping) else value, object)
    if directions.ndim != 1 or not all(check.is_real(d) and d in (-1, 0, 1) for d in directions):
        check.refuse("monotonic_cst", value, "None, or a list or a dict by column of -1, 0 and 1")
    return dict(value) if isinstance(value, Mapping) else tuple(map(int, directions))


def with_directions(settings: Settings, schema: Schema) -> Settings:
    """The settings with `monotonic_cst` as one direction for each of the schema's columns."""
    directions = settings.monotonic_cst
    if directions is None:
        return settings
    if isinstance(directions, dict):
        names = schema.names or range(schema.n_columns)
        if unknown := [name for name in directions if name not in names]:
            raise ValueError(f"monotonic_cst names columns that X does not have: {unknown}.")
        directions = tuple(int(directions.get(name, 0)) for name in names)
    if len(directions) != schema.n_columns:
        raise ValueError(
            f"monotonic_cst has {len(directions)} entries, but X has {schema.n_columns} columns."
        )
    for column in schema.levels:
        if directions[column]:
            raise ValueError(
                f"monotonic_cst constrains column {schema.name(column)!r}, which is categorical "
                "and has no order."
            )
    return replace(settings, monotonic_cst=directions)
