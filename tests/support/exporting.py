"""Models for the exporters to convert, and rows that try every way through them."""

import numpy as np
import pandas as pd

import skforest

SMALL = {"n_estimators": 6, "min_samples_leaf": 2, "random_state": 0}


def awkward_frame(n_rows=400, seed=0):
    """Every kind of column, and a score that depends on all of them."""
    rng = np.random.default_rng(seed)
    city, shop, size = (rng.integers(n, size=n_rows) for n in (4, 90, 3))
    price, day = rng.normal(size=n_rows), rng.integers(100, size=n_rows)
    gaps = rng.random((3, n_rows)) < 0.1
    frame = pd.DataFrame(
        {
            "price": np.where(gaps[0], np.nan, 1e9 + price),
            "city": np.where(gaps[1], None, np.array(["Oslo", "São Paulo", "a\nb", "$"])[city]),
            "label": pd.Categorical(np.where(gaps[2], None, [f"shop {i}" for i in shop])),
            "size": pd.Categorical(10 * size + 5),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, unit="D"),
            "empty": np.nan,
        }
    )
    return frame, price + city % 2 + (shop % 3 == 0) + (size == 1) + day / 50 + gaps.sum(axis=0)


def with_unseen_levels(frame):
    others = np.arange(len(frame)) % 7 == 0
    return frame.assign(
        city=frame["city"].mask(others, "Lima"),
        size=frame["size"].astype(float).mask(np.roll(others, 1), 6.0),
    )


def seconds(column):
    return (column - pd.Timestamp(0)).dt.total_seconds()


def _classes(score, labels):
    return np.array(labels)[np.argsort(np.argsort(score)) * len(labels) // len(score)]


# By name: the estimator, its parameters, and how to make its target from a score.
CASES = {
    "forest": ("RandomForestRegressor", {}, lambda s: 1e12 + s),
    "forest of two outputs": ("RandomForestRegressor", {}, lambda s: np.column_stack([s, s * s])),
    "forest of two classes": ("RandomForestClassifier", {}, lambda s: s > 2),
    "forest of three classes": ("RandomForestClassifier", {}, lambda s: _classes(s, list("abé"))),
    "one class": ("RandomForestClassifier", {}, lambda s: _classes(s, [7])),
    "tiny targets": ("BoostedTreesRegressor", {}, lambda s: 1e-60 * s),
    "poisson": ("BoostedTreesRegressor", {"loss": "poisson"}, np.exp),
    "boosting of two classes": ("BoostedTreesClassifier", {}, lambda s: _classes(s, [3, 8])),
    "tree per class": (
        "BoostedTreesClassifier",
        {"multiclass_strategy": "tree_per_class"},
        lambda s: _classes(s, [1, 2, 3]),
    ),
    "vector leaves": (
        "BoostedTreesClassifier",
        {"multiclass_strategy": "diagonal_hessian"},
        lambda s: _classes(s, [1, 2, 3]),
    ),
}


def trained(case, X, score, **parameters):
    name, settings, target = CASES[case]
    return getattr(skforest, name)(**SMALL, **settings, **parameters).fit(X, target(score))


def assert_same_outputs(found, expected, tolerance):
    """Relative to the spread of the outputs, so that no offset or scale hides a fault."""
    allowed = tolerance * np.ptp(expected) + 16 * np.spacing(np.abs(expected).max())
    np.testing.assert_allclose(found, expected, rtol=0, atol=allowed)
