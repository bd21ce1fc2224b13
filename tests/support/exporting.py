"""Models for the exporters to convert, and rows that try every way through them."""

import numpy as np
import pandas as pd
import treelite
from numpy.testing import assert_array_equal
from onnx.checker import check_model
from onnxruntime import InferenceSession, SessionOptions
from sklearn.base import is_classifier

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


def _labels(score):
    return np.column_stack([score > 1, score > 3, score % 1 > 0.5]).astype(int)


def _squared_error(y, raw):
    return raw - y, np.ones_like(raw)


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
    "huber": ("BoostedTreesRegressor", {"loss": "huber"}, np.exp),
    "tweedie": ("BoostedTreesRegressor", {"loss": "tweedie"}, lambda s: np.maximum(s - 2, 0)),
    "own loss": ("BoostedTreesRegressor", {"loss": _squared_error}, np.exp),
    "quantiles": ("BoostedTreesRegressor", {"loss": "quantile", "quantile": [0.4, 0.5]}, np.exp),
    "forest of labels": ("RandomForestClassifier", {}, _labels),
    "boosting of labels": ("BoostedTreesClassifier", {}, _labels),
    "ranker": ("BoostedTreesRanker", {}, lambda s: _classes(s, [0, 1, 2])),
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
    queries = {"groups": np.arange(len(score)) // 20} if case == "ranker" else {}
    model = getattr(skforest, name)(**SMALL | settings | parameters)
    return model.fit(X, target(score), **queries)


def predicted(model, X, **keywords):
    return (model.predict_proba if is_classifier(model) else model.predict)(X, **keywords)


def run_onnx(graph, inputs):
    check_model(graph, full_check=True)
    options = SessionOptions()
    options.intra_op_num_threads = 1
    return InferenceSession(graph.SerializeToString(), options).run(None, inputs)


def onnx_inputs(graph, X, missing_text=""):
    """A frame's columns as the manual says to feed them."""
    inputs = {}
    for declared, name in zip(graph.graph.input, X, strict=False):
        kind = declared.type.tensor_type.elem_type
        if kind == 8:
            cells = X[name].astype(object).fillna(missing_text).to_numpy()
        else:
            cells = _numbers(X[name]).astype(np.float32 if kind == 1 else np.float64)
        inputs[declared.name] = cells[:, None]
    return inputs


def _numbers(column):
    return (seconds(column) if column.dtype.kind == "M" else column).astype(float).to_numpy()


def assert_onnx_matches(model, X, outputs, **keywords):
    expected = predicted(model, X, **keywords)
    assert outputs[-1].shape == expected.shape
    assert_same_outputs(outputs[-1], expected, 1e-6)
    if is_classifier(model):
        labels = model.predict(X, **keywords)
        if labels.ndim == 2:
            is_clear = np.abs(expected - 0.5) > 1e-6
        else:
            is_clear = (expected > expected.max(axis=1, keepdims=True) - 1e-6).sum(axis=1) == 1
        assert_array_equal(outputs[0][is_clear], labels[is_clear])


def assert_treelite_matches(model, X, converted):
    """A frame is given to Treelite as the manual says, and a matrix as it is."""
    matrix, converted = X, treelite.Model.deserialize_bytes(converted.serialize_bytes())
    if isinstance(X, pd.DataFrame):
        places = {
            name: X[name].astype(object).map(_places(levels, X[name]))
            for name, levels in converted.attributes["levels"].items()
        }
        matrix = np.column_stack([_numbers(places.get(name, X[name])) for name in X])
    expected = predicted(model, X).reshape(X.shape[0], -1)
    found = treelite.gtil.predict(converted, matrix, nthread=1).reshape(X.shape[0], -1)
    # Of two classes it may give the second, and its softmax passes through float32.
    assert_same_outputs(found, expected[:, -found.shape[1] :], 1e-6)


def _places(levels, column):
    is_text = any(isinstance(cell, str) for cell in column)
    return {
        level if is_text or not isinstance(level, str) else float(level): place
        for place, level in enumerate(levels)
    }


def assert_same_outputs(found, expected, tolerance):
    """Relative to the spread of the outputs, so that no offset or scale hides a fault."""
    allowed = tolerance * np.ptp(expected) + 16 * np.spacing(np.abs(expected).max())
    np.testing.assert_allclose(found, expected, rtol=0, atol=allowed)
