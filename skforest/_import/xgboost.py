"""XGBoost's estimators and its Booster."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np

from skforest._data.libraries import XGBOOST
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
from skforest._links import SOFTMAX

# For each objective, our nearest loss. It is what the model goes on learning with.
LOSSES = {
    "reg:squarederror": "squared_error",
    "reg:squaredlogerror": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:pseudohubererror": "huber",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    "reg:logistic": "log_loss",
    "binary:logistic": "log_loss",
    "multi:softprob": "log_loss",
    "multi:softmax": "log_loss",
    "rank:ndcg": "ranking",
    "rank:map": "ranking",
    "rank:pairwise": "ranking",
}
# XGBoost keeps no count of the codes in an array's column. Those up to twice the greatest that a
# split lists, and so many more, are taken as known.
SPARE_CODES = 256


def read(model: Any, sample: Sample | None) -> Foreign:
    import xgboost

    is_bare = isinstance(model, xgboost.Booster)
    booster = model if is_bare else model.get_booster()
    document = json.loads(booster.save_raw("json"))
    learner = document["learner"]
    objective = learner["objective"]["name"]
    if learner["gradient_booster"]["name"] == "gblinear":
        refuse("it is a linear model (booster='gblinear'), and has no trees")
    if objective not in LOSSES:
        refuse(f"skforest has no loss or link like that of the objective {objective!r}")
    if not is_bare and model.missing is not None and not math.isnan(model.missing):
        refuse(f"it takes {model.missing} for missing. Pass its bare booster, and give it NaN")

    trees = _without_dart(learner["gradient_booster"])["model"]
    encodings = trees.pop("cats", {}).get("enc")  # which Treelite does not read
    text = json.dumps(document)
    parsed = parse(lambda library: library.frontend.from_xgboost_json(text), rounds_to_float32=True)
    n_rounds = booster.num_boosted_rounds()
    if not is_bare:  # an estimator stops at its best round, and a Booster does not
        n_rounds = min(n_rounds, getattr(model, "best_iteration", n_rounds) + 1)
    del parsed.trees[len(parsed.trees) * n_rounds // max(1, booster.num_boosted_rounds()) :]

    loss, names = LOSSES[objective], booster.feature_names
    task, link = task_and_link(model, loss, len(parsed.baseline), objective.startswith("multi:"))
    parameters = _parameters(loss, json.loads(booster.save_config())["learner"], parsed.n_columns)
    if weight := learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight"):
        parameters["class_weight"] = class_weight(task, _numbers(weight)[0])

    def predict(rows: np.ndarray) -> np.ndarray:
        kind = "margin" if link == SOFTMAX else "value"  # multi:softmax gives only the class
        found = booster.inplace_predict(
            rows, iteration_range=(0, n_rounds), predict_type=kind, validate_features=False
        )
        return SOFTMAX.inverse(found) if link == SOFTMAX else found

    n_rows = _count_rows(parsed, _row_hessian(parsed, objective, parameters))
    return Foreign(
        XGBOOST,
        parsed,
        Ranks(1) if loss == "ranking" else task,
        link,
        predict,
        names,
        _levels(parsed, booster, encodings, sample),
        parameters,
        n_rows,
        rounds_to_float32=True,
    )


def _without_dart(booster: dict[str, Any]) -> dict[str, Any]:
    return booster.get("gbtree", booster)


def _parameters(loss: str, config: dict[str, Any], n_columns: int) -> dict[str, Any]:
    growth, objective = _without_dart(config["gradient_booster"]), config["objective"]
    constraints = _numbers(growth["tree_train_param"]["monotone_constraints"])
    constraints += [0] * (n_columns - len(constraints))
    parameters: dict[str, Any] = {"monotonic_cst": directions(constraints, None)}
    if loss == "quantile":
        quantiles = _numbers(objective["quantile_loss_param"]["quantile_alpha"])
        if len(quantiles) > 1:
            refuse("its quantiles may cross, and skforest would sort them. Fit a model for each")
        parameters["quantile"] = quantiles[0]
    if loss == "tweedie":
        power = objective["tweedie_regression_param"]["tweedie_variance_power"]
        parameters["tweedie_power"] = _numbers(power)[0]
    return parameters | ({} if loss == "ranking" else {"loss": loss})


def _numbers(text: str) -> list[float]:
    """From a list such as "(1,0)". XGBoost holds them in float32."""
    words = text.strip("()[]").split(",")
    return [float(str(np.float32(word))) for word in words if word.strip()]


def _row_hessian(parsed: Parsed, objective: str, parameters: dict[str, Any]) -> float:
    """What a row adds to the cover of the first tree."""
    baseline, n_values = parsed.baseline, parsed.trees[0].value.shape[1] if parsed.trees else 1
    if objective.startswith("multi:"):
        shares = SOFTMAX.inverse(baseline[None])[0]
        hessians = 2 * shares * (1 - shares)
    elif objective.endswith("logistic"):
        hessians = 1 / (2 + 2 * np.cosh(baseline))
    elif objective == "count:poisson":
        hessians = np.exp(baseline + 0.7)  # its default max_delta_step
    elif objective == "reg:tweedie":
        hessians = np.exp(baseline * (2 - parameters["tweedie_power"]))
    else:
        hessians = np.ones(len(baseline))
    return float(hessians[:n_values].sum())


def _count_rows(parsed: Parsed, row_hessian: float) -> float:
    """Estimate the rows, and scale each tree's covers to add up to them, as a stream expects."""
    n_rows = parsed.trees[0].cover[0] / row_hessian if parsed.trees else 0.0
    for tree in parsed.trees:
        tree.cover = tree.cover * (n_rows / tree.cover[0] if tree.cover[0] > 0 and n_rows else 1)
    return n_rows


def _levels(
    parsed: Parsed, booster: Any, encodings: list[Any] | None, sample: Sample | None
) -> dict[int, Levels]:
    listed, levels = parsed.listed(), {}
    declared = {column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"}
    for column in sorted(declared | listed.keys()):
        kept = encodings[column] if encodings else {"values": []}
        has_dtype = sample is not None and column in sample.category_columns
        if kept["values"] and "offsets" not in kept:
            levels[column] = Levels.by_position(kept["values"])
        elif kept["values"] and all(0 <= byte < 128 for byte in kept["values"]):
            text = bytes(kept["values"]).decode()
            levels[column] = Levels.by_position([text[a:b] for a, b in pairwise(kept["offsets"])])
        elif sample and has_dtype:
            levels[column] = Levels.by_position(_checked(sample.categories(column), kept, column))
        elif kept["values"] or (booster.feature_names and not sample):
            # It cuts text beyond ASCII short, and before version 3.1 it kept no categories at all.
            refuse(
                f"XGBoost has not kept the categories of column {column} whole. Pass some rows "
                "of the frame that it learnt, with the same dtypes, as X="
            )
        else:
            greatest = max(
                [0, *listed.get(column, ()), *(sample.distinct(column) if sample else ())]
            )
            levels[column] = Levels.as_given(range(2 * int(greatest) + SPARE_CODES))
    return levels


def _checked(categories: list[Any], kept: dict[str, Any], column: int) -> list[Any]:
    """What XGBoost has kept, if anything, is the beginning of all the categories' bytes."""
    start = bytes(byte % 256 for byte in kept["values"])
    if start and not (
        len(categories) == len(kept["offsets"]) - 1
        and "".join(map(str, categories)).encode().startswith(start)
    ):
        raise ValueError(f"Column {column} of X has other categories than the model learnt.")
    return categories
