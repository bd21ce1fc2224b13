import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnxruntime import InferenceSession, SessionOptions
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support.exporting import (
    CASES,
    assert_same_outputs,
    awkward_frame,
    seconds,
    trained,
    with_unseen_levels,
)

from skforest import RandomForestRegressor, to_onnx


def run(graph, inputs):
    onnx.checker.check_model(graph, full_check=True)
    options = SessionOptions()
    options.intra_op_num_threads = 1
    return InferenceSession(graph.SerializeToString(), options).run(None, inputs)


def assert_matches(model, X, outputs):
    if is_classifier(model):
        assert_array_equal(outputs[0], model.predict(X))
        assert_same_outputs(outputs[1], model.predict_proba(X), 1e-6)
    else:
        assert_same_outputs(outputs[0], model.predict(X), 1e-6)


@pytest.mark.parametrize("case", CASES)
def test_frame_with_gaps_and_unseen_levels_predicts_the_same(case):
    model, X = trained(case, *awkward_frame()), with_unseen_levels(awkward_frame(seed=1)[0])
    text = {name: X[name].astype(object).fillna("") for name in ("city", "label")}
    columns = X.assign(day=seconds(X["day"]), **text)
    inputs = {name: columns[[name]].to_numpy() for name in columns}
    assert_matches(model, X, run(to_onnx(model), inputs))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_array_with_categorical_columns_is_one_tensor(dtype):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400), rng.choice([-1, 0.5, 7, 30, np.nan], 400)])
    X = X.astype(dtype)
    model = trained("poisson", X, X[:, 0] + (X[:, 1] == 7), categorical_features=[1])
    X[::9, 1], X[::10, 0], X[::11, 0] = 8, np.nan, -np.inf
    outputs = run(to_onnx(model, dtype=dtype), {"X": X})
    assert outputs[0].dtype == dtype
    assert_matches(model, X, outputs)


def test_array_with_text_has_an_input_for_each_column():
    X = np.array([[1.0, "a"], [2.0, "b"], [2.0, "a"]] * 9, object)
    model = trained("forest", X, np.arange(27) % 3)
    assert_matches(model, X, run(to_onnx(model), {"x0": X[:, :1].astype(float), "x1": X[:, 1:]}))


def test_wrong_arguments_are_named():
    with pytest.raises(NotFittedError):
        to_onnx(RandomForestRegressor())
    with pytest.raises(TypeError, match="Of a Pipeline pass the last step"):
        to_onnx(make_pipeline(RandomForestRegressor()))
    with pytest.raises(ValueError, match="dtype must be"):
        to_onnx(RandomForestRegressor(), dtype=int)


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"extra 'onnx'"):
        to_onnx(RandomForestRegressor())
