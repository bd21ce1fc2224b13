"""Random models of other libraries predict as they did, and are ordinary estimators afterwards."""

import pickle

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from support import peers
from support.exporting import assert_onnx_matches, onnx_inputs, run_onnx
from support.peers import N_LEARNT, assert_predicts_as, outputs

from skforest import export_frame, from_model, to_onnx

MAKERS = peers.random_lightgbm, peers.random_xgboost, peers.random_scikit_learn
WITHOUT_GAPS = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor


def on_thresholds(model, X, rng):
    """X with its numbers on the model's thresholds and next to them, in float64 and in float32."""
    nodes, X = export_frame(model).dropna(subset="threshold"), X.copy()
    for name, splits in nodes[nodes["threshold"].abs() < 1e30].groupby("feature"):
        exact = splits["threshold"].to_numpy()
        pool = [
            np.nextafter(values, values + side)
            for values in (exact, exact.astype(np.float32))
            for side in (-np.inf, 0, np.inf)
        ]
        X[name if name in X else name.replace("_", " ")] = rng.choice(np.concatenate(pool), len(X))
    return X


def fit(source, X, y):
    if "Ranker" not in type(source).__name__:
        return source.fit(X, y)
    return source.fit(X, y, group=[20] * (len(y) // 20))


@pytest.mark.parametrize("seed", range(18))
def test_a_random_model_is_imported_whole(seed):
    rng = np.random.default_rng(seed)
    source, target, levels = MAKERS[seed % 3](rng)
    X, score = peers.random_frame(rng, levels, has_gaps=not isinstance(source, WITHOUT_GAPS))
    y = peers.TARGETS[target](score)
    fit(source, X[:N_LEARNT], y[:N_LEARNT])
    try:
        model = from_model(source)
    except ValueError as error:
        assert "X=" in str(error)
        model = from_model(source, X=X[:N_LEARNT])

    as_values = X.astype({name: object for name in levels if name in X})
    assert_predicts_as(model, source, X, as_values)
    assert_predicts_as(model, source, on_thresholds(model, X, rng))
    graph = to_onnx(model)
    assert_onnx_matches(model, X, run_onnx(graph, onnx_inputs(graph, X)))
    parts = model.predict_contributions(X[:20])
    assert_allclose(model.predict_interactions(X[:20]).sum(axis=-1), parts, atol=1e-9)

    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    queries = {"groups": np.arange(100) // 20} if "Ranker" in type(source).__name__ else {}
    n_rows = model.n_samples_seen_
    for learner in (model, loaded):
        learner.partial_fit(X[N_LEARNT:], y[N_LEARNT:], **queries)
    assert model.n_samples_seen_ == n_rows + 100
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    if not (queries and isinstance(source, xgboost.XGBModel)):  # whose covers count pairs
        assert 150 < n_rows < 400
