"""LightGBM's estimators and its Booster."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from skforest._data.libraries import LIGHTGBM
from skforest._data.tasks import Ranks
from skforest._import.foreign import (
    Foreign,
    Levels,
    Sample,
    class_weight,
    directions,
    task_and_link,
)
from skforest._import.trees import Parsed, parse, refuse

# For each objective, our nearest loss. It is what the model goes on learning with.
LOSSES = {
    "regression": "squared_error",
    "custom": "squared_error",
    "regression_l1": "absolute_error",
    "mape": "absolute_error",
    "huber": "huber",
    "fair": "huber",
    "quantile": "quantile",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "binary": "log_loss",
    "cross_entropy": "log_loss",
    "multiclass": "log_loss",
    "lambdarank": "ranking",
    "rank_xendcg": "ranking",
}
# In predicting, LightGBM reads a value of at most this size as 0.
ZERO = float(np.float32(1e-35))
# Of the ways to match lists of categories with columns, no more are tried.
MOST_MATCHINGS = 10_000


def read(model: Any, sample: Sample | None) -> Foreign:
    import lightgbm

    # The text stops at the best round, as `predict` does, and has every parameter under one name.
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    booster = lightgbm.Booster(model_str=booster.model_to_string())
    header, given = booster.dump_model(num_iteration=1), booster.params
    objective, *words = header.get("objective", "custom").split()
    options = dict(word.partition(":")[::2] for word in words)
    _check(objective, options, given, header)

    parsed = parse(
        lambda treelite: treelite.frontend.from_lightgbm(booster), rounds_to_float32=False
    )
    n_rounds = booster.current_iteration() if header["average_output"] else 1
    parsed.scale(float(options.get("sigmoid", 1)) / n_rounds)
    for tree in parsed.trees[: header["num_class"]]:  # the first round holds the baseline
        parsed.baseline[tree.first_output] += tree.value[0, 0]
        tree.value = tree.value - tree.value[0, 0]
    for tree in parsed.trees:
        is_at_zero = (tree.left != 0) & (tree.threshold >= -ZERO) & (tree.threshold < ZERO)
        sides = np.where(tree.threshold < 0, np.nextafter(-ZERO, -1), ZERO)
        tree.threshold = np.where(is_at_zero, sides, tree.threshold)

    loss, names = LOSSES[objective], header["feature_names"]
    task, link = task_and_link(model, loss, header["num_class"], objective == "multiclass")
    parameters: dict[str, Any] = {} if loss == "ranking" else {"loss": loss}
    parameters["monotonic_cst"] = directions(header["monotone_constraints"], names)
    if loss == "quantile":
        parameters["quantile"] = given.get("alpha", 0.9)
    if loss == "tweedie":
        parameters["tweedie_power"] = given.get("tweedie_variance_power", 1.5)
    if objective == "binary":
        weights = class_weight(task, float(given.get("scale_pos_weight", 1)))
        parameters["class_weight"] = "balanced" if given.get("is_unbalance") else weights
    has_names = names != [f"Column_{column}" for column in range(len(names))]
    return Foreign(
        LIGHTGBM,
        parsed,
        Ranks(1) if loss == "ranking" else task,
        link,
        lambda rows: np.asarray(booster.predict(rows, num_threads=1)),
        names if has_names else None,
        _levels(parsed, header, given, sample),
        parameters,
        n_rows=max((tree.cover[0] for tree in parsed.trees), default=0),
        rounds_to_float32=False,
    )


def _check(
    objective: str, options: dict[str, str], given: dict[str, Any], header: dict[str, Any]
) -> None:
    if given.get("linear_tree"):
        refuse("its leaves are linear models (linear_tree=True), and skforest's are constants")
    if given.get("zero_as_missing"):
        refuse("it takes 0 for missing (zero_as_missing=True). Fit it with NaN for those zeros")
    if objective not in LOSSES or "sqrt" in options:
        found = "reg_sqrt=True" if "sqrt" in options else f"the objective {objective!r}"
        refuse(f"skforest has no link like that of {found}")
    if objective == "custom" and header["num_class"] > 1:
        refuse("its objective is a function, so it is not known what its scores mean")


def _levels(
    parsed: Parsed, header: dict[str, Any], given: dict[str, Any], sample: Sample | None
) -> dict[int, Levels]:
    """A category that no split lists goes the way of missing values, known or not."""
    ranges = [header["feature_infos"].get(name) for name in header["feature_names"]]
    known = {column: set(numbers) for column, numbers in parsed.listed().items()}
    for column in given.get("categorical_feature", ()):
        known.setdefault(column, set())
    for column, found in enumerate(ranges):
        if found and found["values"]:
            known.setdefault(column, set()).update(n for n in found["values"] if n >= 0)
    levels = {column: Levels.as_given(sorted(numbers)) for column, numbers in known.items()}
    if lists := header["pandas_categorical"]:
        columns = sample.category_columns if sample else _owners(lists, sorted(known), ranges)
        if len(columns) != len(lists):
            raise ValueError(
                f"X has {len(columns)} columns of category dtype, but the model has {len(lists)}."
            )
        levels |= dict(zip(columns, map(Levels.by_position, lists), strict=True))
    return levels


def _owners(lists: list[list[Any]], categorical: list[int], ranges: list[Any]) -> list[int]:
    """LightGBM keeps the categories of a frame's columns in order, but not which columns they are.

    They are usually the `categorical` ones. But it splits an ordered dtype's codes as numbers, and
    a column of integers may have been declared categorical.
    """

    def may_hold(column: int, n_levels: int) -> bool:
        if not (found := ranges[column]):  # it is constant, or nearly so
            return True
        ends = found["min_value"], found["max_value"]
        return all(end == int(end) and -bool(found["values"]) <= end < n_levels for end in ends)

    most = max(map(len, lists))
    others = [c for c in range(len(ranges)) if c not in categorical and may_hold(c, most)]
    sure, unsure = (categorical, others) if len(lists) >= len(categorical) else ([], categorical)
    matchings = []
    if math.comb(len(unsure), len(lists) - len(sure)) <= MOST_MATCHINGS:
        for chosen in combinations(unsure, len(lists) - len(sure)):
            columns = sorted([*sure, *chosen])
            if all(map(may_hold, columns, map(len, lists))):
                matchings.append(columns)
    if len(matchings) != 1:
        refuse(
            "LightGBM has not kept which of its columns had a category dtype. Pass some rows of "
            "the frame that it learnt as X="
        )
    return matchings[0]
