import sys
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support.exporting import (
    assert_onnx_matches,
    awkward_frame,
    onnx_inputs,
    run_onnx,
    trained,
    with_unseen_levels,
)

from skforest import (
    BoostedTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    to_onnx,
    to_treelite,
)


def assert_exports(model, X, **options):
    graph = to_onnx(model, **options)
    inputs = onnx_inputs(graph, X, options.get("missing_text", ""))
    assert_onnx_matches(model, X, run_onnx(graph, inputs))


def with_effects(levels, n_rows=400):
    codes = np.arange(n_rows) % len(levels)
    return pd.DataFrame({"item": pd.Categorical(np.array(levels, object)[codes])}), codes * 1.0


@pytest.mark.parametrize("case", ["forest", "forest of three classes", "tiny targets"])
def test_frame_with_gaps_and_unseen_levels_predicts_the_same(case):
    model = trained(case, *awkward_frame())
    with (
        pytest.warns(match="'label' is called 'label_'") if is_classifier(model) else nullcontext()
    ):
        assert_exports(model, with_unseen_levels(awkward_frame(seed=1)[0]))


def test_leaves_that_tie_in_their_first_output_stay_apart():
    X, codes = with_effects(list("abcdefghi"))
    assert_exports(RandomForestClassifier(5, smoothing=0, random_state=0).fit(X, codes), X)


def test_a_set_of_thousands_of_levels_is_searched_in_few_steps():
    X, codes = with_effects(range(3000), 60_000)
    model = BoostedTreesRegressor(n_estimators=1, max_depth=1, max_bins=4000).fit(X, codes % 2)
    (trees,) = [n for n in to_onnx(model).graph.node if n.op_type == "TreeEnsembleRegressor"]
    lists = {attribute.name: list(attribute.ints) for attribute in trees.attribute}
    layer, depth = {0}, 0
    while layer := {lists[f"nodes_{s}nodeids"][n] for n in layer for s in ("true", "false")} - {0}:
        depth += 1
    assert len(lists["nodes_nodeids"]) > 1000
    assert depth < 20
    assert_exports(model, X[:3000])


def test_levels_in_float32_are_matched_or_refused():
    X, codes = with_effects([0.1, 0.2, 0.3, np.inf])
    assert_exports(trained("poisson", X, codes), X, dtype=np.float32)
    with pytest.raises(ValueError, match=r"'item'.*float64"):
        to_onnx(trained("poisson", *with_effects([2**24, 2**24 + 1])), dtype=np.float32)
    with pytest.raises(ValueError, match=r"'item'.*as text"):
        to_onnx(trained("poisson", *with_effects([2**60, 2**60 + 1])))


def test_float32_is_refused_if_it_changes_values_that_are_split():
    rng = np.random.default_rng(0)
    day = rng.integers(60, size=400)
    X = pd.DataFrame({"day": 20240101.0 + day, "price": rng.integers(50, size=400) / 8})
    model = trained("poisson", X, np.sin(day) + X["price"] / 9)
    for rows in (None, X):
        with pytest.raises(ValueError, match=r"'day'.*float64"):
            to_onnx(model, dtype=np.float32, X=rows)
    X = X.assign(day=day, unused=0.1)
    assert_exports(trained("poisson", X, np.sin(day) + X["price"] / 9), X, dtype=np.float32)


def test_float32_is_allowed_for_rows_that_keep_their_leaves():
    X = pd.DataFrame({"price": np.arange(400) % 40 + 0.99})
    model = trained("poisson", X, np.sin(X["price"]))
    with pytest.raises(ValueError, match="X="):
        to_onnx(model, dtype=np.float32)
    graph = to_onnx(model, dtype=np.float32, X=X)
    assert_onnx_matches(model, X, run_onnx(graph, onnx_inputs(graph, X)))


def test_float32_is_refused_once_a_stream_has_learnt_finer_values():
    X = np.arange(200.0)[:, None]
    model = RandomForestRegressor(2, random_state=0).partial_fit(X, X[:, 0])
    to_onnx(model, dtype=np.float32)
    with pytest.raises(ValueError, match="float64"):
        to_onnx(model.partial_fit(X + 0.1, X[:, 0]), dtype=np.float32)


@pytest.mark.parametrize("size", [1e-60, 1e60])
@pytest.mark.parametrize("loss", ["squared_error", "gamma"])
def test_float32_is_refused_for_predictions_beyond_its_range(size, loss):
    X = np.arange(100.0)[:, None]
    model = BoostedTreesRegressor(loss=loss, n_estimators=3).fit(X, size * (1 + X[:, 0]))
    with pytest.raises(ValueError, match="cannot hold predictions"):
        to_onnx(model, dtype=np.float32)
    assert_allclose(run_onnx(to_onnx(model), {"X": X})[0], model.predict(X), rtol=2e-7)


@pytest.mark.parametrize("sign", [1, -1, [1, -1]])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(5, smoothing=0, min_samples_split=2),
        BoostedTreesRegressor(n_estimators=40, learning_rate=0.9, min_samples_leaf=1),
    ],
    ids=["forest", "boosting"],
)
def test_small_predictions_keep_their_digits_beside_large_ones(model, sign):
    X = np.random.default_rng(0).random((400, 2))
    y = np.resize(sign, 2)[(X[:, 1] > 0.5) * 1] * 10 ** (10 * X[:, 0] - 2)
    model.set_params(random_state=0).fit(X, y)
    assert_allclose(run_onnx(to_onnx(model), {"X": X})[0], model.predict(X), rtol=2e-6)


def test_each_output_keeps_its_digits_whatever_the_size_of_the_others():
    X = np.random.default_rng(0).random((100, 2))
    model = RandomForestRegressor(2, random_state=0).fit(X, X * [1e60, 1e-60])
    assert_allclose(run_onnx(to_onnx(model), {"X": X})[0], model.predict(X), rtol=1e-6)


def test_probabilities_of_labels_are_clipped_as_the_model_clips_them():
    X, score = awkward_frame()
    model = trained("forest of labels", X[["price"]], score)
    model._model.baseline += 0.2
    assert_exports(model, X[["price"]])
    with pytest.raises(ValueError, match="clips"):
        to_treelite(model)


def test_the_empty_string_as_a_level_needs_another_word_for_missing():
    X, codes = with_effects(["", "late", None])
    model = trained("forest", X, codes)
    with pytest.raises(ValueError, match=r"'item'.*missing_text"):
        to_onnx(model)
    assert_exports(model, X, missing_text="?")


def test_offsets_are_an_input_of_boosted_trees():
    X, score = awkward_frame()
    model, offset = trained("poisson", X, score), np.linspace(-1, 1, len(X))[:, None]
    graph = to_onnx(model, offset=True)
    outputs = run_onnx(graph, onnx_inputs(graph, X) | {"offset": offset})
    assert_onnx_matches(model, X, outputs, offset=offset)
    with pytest.raises(ValueError, match="offset"):
        to_onnx(trained("forest", X, score), offset=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_array_with_categorical_columns_is_one_tensor(dtype):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400), rng.choice([-1, 0.5, 7, 30, np.nan], 400)])
    X = X.astype(dtype)
    model = trained("poisson", X, X[:, 0] + (X[:, 1] == 7), categorical_features=[1])
    X[::9, 1], X[::10, 0], X[::11, 0] = 8, np.nan, -np.inf
    outputs = run_onnx(to_onnx(model, dtype=dtype), {"X": X})
    assert outputs[0].dtype == dtype
    assert_onnx_matches(model, X, outputs)


def test_array_with_text_has_an_input_for_each_column():
    X = np.array([[1.0, "a"], [2.0, "b"], [2.0, "a"]] * 9, object)
    model = trained("forest", X, np.arange(27) % 3)
    assert_onnx_matches(
        model, X, run_onnx(to_onnx(model), {"x0": X[:, :1].astype(float), "x1": X[:, 1:]})
    )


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
