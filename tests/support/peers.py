"""Random models of other libraries, on random rows."""

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import is_classifier

N_LEARNT, N_ROWS = 300, 400
QUIET = {"n_jobs": 1, "verbose": -1}
NUMBERS = {
    "plain": lambda codes: codes / 7 - 1,
    "close by": lambda codes: 1 + codes * 4e-8,  # float32 merges some
    "large": lambda codes: 2.0**24 + codes,
    "tiny": lambda codes: (codes - 2) * 1e-35,
    "flag": lambda codes: codes % 2.0,
}
LEVELS = {
    "text": lambda codes: pd.Categorical([f"level {code}" for code in codes]),
    "ids": lambda codes: pd.Categorical(1000 - 7 * codes),
    "ordered": lambda codes: pd.Categorical([f"grade {code}" for code in codes], ordered=True),
    "codes": lambda codes: pd.Categorical(codes),
}
TARGETS = {
    "number": lambda score: 100 + score,
    "amount": lambda score: np.exp(score / 3),
    "two": lambda score: (score > np.median(score)) * 1,
    "three": lambda score: np.argsort(np.argsort(score)) * 3 // len(score),
    "names": lambda score: np.array(["top", "low", "mid"])[TARGETS["three"](score)],
    "numbers": lambda score: np.column_stack([score, score**2]),
    "labels": lambda score: np.column_stack([score > 0, score % 1 > 0.5, score > 1]) * 1,
}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_frame(rng, levels, has_gaps=True):
    """The rows past N_LEARNT have values, levels and gaps that the others may lack."""
    columns, score = {}, rng.normal(0, 0.3, N_ROWS)
    is_new, kinds = np.arange(N_ROWS) >= N_LEARNT, NUMBERS | {kind: LEVELS[kind] for kind in levels}
    for kind in ["plain", *rng.choice(list(kinds), 4, replace=False).tolist()]:
        n_values = pick(rng, 3, 9, 70)
        codes = rng.integers(n_values + 2 * is_new)
        is_gap = has_gaps & (rng.random(N_ROWS) < np.where(is_new, 0.1, pick(rng, 0, 0.2)))
        columns[kind] = pd.Series(kinds[kind](codes)).mask(is_gap)
        score += rng.normal(size=n_values + 3)[np.where(is_gap, -1, codes)]
    return pd.DataFrame(columns), score


def random_lightgbm(rng):
    """An unfitted estimator, the name of its target, and the kinds of levels that it takes."""
    cls, objective, target, options = pick(
        rng,
        *[("Regressor", name, "number", {}) for name in ("l2", "l1", "huber", "quantile", "mape")],
        *[("Regressor", name, "amount", {}) for name in ("poisson", "gamma", "tweedie")],
        ("Classifier", "binary", "two", {"sigmoid": pick(rng, 1, 0.3)}),
        ("Classifier", "cross_entropy", "two", {}),
        ("Classifier", "multiclass", "two", {"num_class": 2}),
        ("Classifier", "multiclass", "names", {"class_weight": pick(rng, None, "balanced")}),
        ("Ranker", "lambdarank", "three", {}),
    )
    options |= pick(
        rng,
        {},
        {"boosting_type": "dart", "skip_drop": 0},
        {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
        {"use_missing": False},
        {"extra_trees": True},
    )
    options |= {
        "min_child_samples": pick(rng, 1, 20, 200),
        "min_data_per_group": 2,
        "cat_smooth": 1,
    }
    model = getattr(lightgbm, f"LGBM{cls}")(objective=objective, n_estimators=6, **options, **QUIET)
    return model, target, list(LEVELS)


def random_xgboost(rng):
    cls, objective, target, options = pick(
        rng,
        *[("Regressor", f"reg:{name}error", "number", {}) for name in ("squared", "absolute")],
        *[("Regressor", name, "amount", {}) for name in ("count:poisson", "reg:gamma")],
        ("Regressor", "reg:tweedie", "amount", {"tweedie_variance_power": 1.2}),
        ("Regressor", "reg:quantileerror", "number", {"quantile_alpha": 0.3}),
        ("Regressor", "reg:squarederror", "numbers", {}),
        ("Classifier", "binary:logistic", pick(rng, "two", "labels"), {}),
        ("Classifier", pick(rng, "multi:softprob", "multi:softmax"), "three", {}),
        ("Ranker", "rank:ndcg", "three", {}),
    )
    extras = [
        {},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 2, "subsample": 0.7},
        {"tree_method": "approx", "gamma": 1},
    ]
    if target in ("numbers", "labels") or cls == "Classifier":
        extras.append({"multi_strategy": "multi_output_tree"})
    options |= pick(rng, *extras) | {"enable_categorical": True, "n_jobs": 1}
    model = getattr(xgboost, f"XGB{cls}")(objective=objective, n_estimators=5, **options)
    return model, target, [] if "multi_strategy" in options else list(LEVELS)


def random_scikit_learn(rng):
    family = pick(rng, "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
    if family in ("RandomForest", "ExtraTrees"):
        target = pick(rng, "number", "numbers", "two", "names", "labels")
        options = {"n_estimators": 3, "bootstrap": pick(rng, True, False)}
    else:
        losses = {"squared_error": "number", "absolute_error": "number", "quantile": "number"}
        losses["log_loss"] = pick(rng, "two", "names")
        if family == "GradientBoosting":
            losses |= {"huber": "number", "exponential": "two"}
            options = {"n_estimators": 8, "init": pick(rng, None, "zero")}
        else:
            losses |= {"poisson": "amount", "gamma": "amount"}
            options = {
                "max_iter": 8,
                "min_samples_leaf": 3,
                "early_stopping": pick(rng, True, False),
            }
        loss, target = pick(rng, *losses.items())
        options |= {"loss": loss, "n_iter_no_change": 2, "tol": pick(rng, 1e-7, 1)}
        options |= {"quantile": 0.3} if loss == "quantile" and "max_iter" in options else {}
    kind = "Classifier" if target in ("two", "names", "labels") else "Regressor"
    model = getattr(ensemble, family + kind)(random_state=0, **options)
    return model, target, list(LEVELS) if family == "HistGradientBoosting" else []


def outputs(model, X):
    found = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.column_stack([label[:, 1] for label in found]) if isinstance(found, list) else found


def assert_predicts_as(model, source, X, rows=None):
    """`rows` are X in the form that `model` is given."""
    rows, expected = X if rows is None else rows, outputs(source, X)
    tolerance = 2e-5 if isinstance(source, xgboost.XGBModel) else 1e-7
    assert_allclose(outputs(model, rows), expected, rtol=tolerance, atol=tolerance)
    if is_classifier(source) and (labels := source.predict(X)).ndim == 1:
        is_clear = np.diff(np.sort(expected))[:, -1] > 1e-4
        assert_array_equal(model.predict(rows)[is_clear], labels[is_clear])
