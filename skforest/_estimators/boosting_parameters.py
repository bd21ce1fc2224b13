"""Check the boosted estimators' parameters, one by one."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from skforest import _parameters as check
from skforest._boosting.settings import Settings
from skforest._data.schema import Schema
from skforest._limits import MAX_BINS, MAX_DEPTH, MAX_INTERACTION_SETS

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
        warmup_fraction=check.real("warmup_fraction", given.warmup_fraction, 0, 1, also=AUTO),
        max_step=check.real("max_step", given.max_step, closed="neither", also=("auto", None)),
        pruning=check.choice("pruning", given.pruning, ("pre", "post")),
        growing=check.choice("growing", given.growing, ("whole_tree", "layer_by_layer")),
        tree_shape=check.choice("tree_shape", given.tree_shape, SHAPES),
        multiclass_strategy=check.choice(
            "multiclass_strategy", getattr(given, "multiclass_strategy", "auto"), STRATEGIES
        ),
        monotonic_cst=_constraints(given.monotonic_cst),
        interaction_cst=_interactions(given.interaction_cst),
        early_stopping=check.boolean("early_stopping", given.early_stopping, also=AUTO),
        scoring=_scoring(getattr(given, "scoring", "loss")),
        tol=check.real("tol", given.tol),
        validation_fraction=_validation_fraction(given.validation_fraction),
        n_iter_no_change=check.integer("n_iter_no_change", given.n_iter_no_change, 1, also=AUTO),
        cv=check.cv(given.cv),
        n_jobs=check.n_jobs(given.n_jobs),
        verbose=check.verbose(given.verbose),
    )


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | Mapping)


def _quantile(value: Any, loss: Any) -> Any:
    """Other losses let a quantile pass, so that one grid can search over both."""
    if not _is_list(value):
        also = () if loss == "quantile" else (None,)
        return check.real("quantile", value, 0, 1, "neither", also=also)
    shares = tuple(check.real("quantile", share, 0, 1, "neither") for share in value)
    if not shares or (np.diff(shares) <= 0).any():
        check.refuse("quantile", value, "a float, or a list of floats in rising order")
    return shares


def _huber_delta(value: Any) -> Any:
    if _is_list(value):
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


def _constraints(value: Any) -> Any:
    if value is None:
        return None
    directions = np.array([*value.values()] if isinstance(value, Mapping) else value, object)
    if directions.ndim != 1 or not all(check.is_real(d) and d in (-1, 0, 1) for d in directions):
        check.refuse("monotonic_cst", value, "None, or a list or a dict by column of -1, 0 and 1")
    return dict(value) if isinstance(value, Mapping) else tuple(map(int, directions))


def _interactions(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value in ("pairwise", "no_interactions")):
        return value
    if not (_is_list(value) and all(map(_is_list, value))):
        expected = "None, 'pairwise', 'no_interactions', or a list of lists of columns"
        check.refuse("interaction_cst", value, expected)
    return tuple(map(tuple, value))


def with_columns(settings: Settings, schema: Schema) -> Settings:
    """The settings with their constraints and datetimes as places of the schema's columns."""
    directions = column_directions(settings.monotonic_cst, schema)
    for column in schema.categorical:
        if directions and directions[column]:
            raise ValueError(
                f"monotonic_cst constrains column {schema.name(column)!r}, which is categorical "
                "and has no order. Give it an ordered dtype, or convert it to numbers."
            )
    return replace(
        settings,
        monotonic_cst=directions,
        interaction_cst=_column_sets(settings.interaction_cst, schema),
        datetimes=schema.datetimes,
    )


def _column_sets(given: Any, schema: Schema) -> tuple[tuple[int, ...], ...] | None:
    """As in scikit-learn, the columns that no set names make a set of their own."""
    if given is None:
        return None
    columns = range(schema.n_columns)
    if isinstance(given, str):
        size = min(2 if given == "pairwise" else 1, len(columns))
        if math.comb(len(columns), size) > MAX_INTERACTION_SETS:
            raise ValueError(
                f"interaction_cst={given!r} makes more sets of these {len(columns):,} columns "
                f"than the limit, {MAX_INTERACTION_SETS:,}."
            )
        return tuple(combinations(columns, size))
    sets = [set(schema.positions(listed, "interaction_cst")) for listed in given]
    sets.append(set(columns).difference(*sets))
    return tuple(tuple(sorted(found)) for found in sets if found)


def column_directions(given: Any, schema: Schema) -> tuple[int, ...] | None:
    """`monotonic_cst` as one direction for each of the schema's columns."""
    if isinstance(given, dict):
        by_place = dict(zip(schema.positions(given, "monotonic_cst"), given.values(), strict=True))
        return tuple(int(by_place.get(column, 0)) for column in range(schema.n_columns))
    if given is not None and len(given) != schema.n_columns:
        raise ValueError(
            f"monotonic_cst has {len(given)} entries, but X has {schema.n_columns} columns."
        )
    return given
