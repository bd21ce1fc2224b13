import pickle

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from dask_ml.wrappers import Incremental
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from support.clusters import FRAME, NEW, Y_NEW, lazy, loss, new, y
from support.estimators import NAMES, Subject, outputs, plain_rule, update

import skforest.dask
from skforest.dask import _forest

pytestmark = pytest.mark.usefixtures("client")
everyone = pytest.mark.parametrize("name", NAMES)


@everyone
def test_sorted_and_empty_partitions_give_about_the_model_of_one_machine(name):
    order = np.lexsort([FRAME["level"], y])
    frame, target = FRAME.iloc[order], y[order]
    model = new(name).fit(*lazy(frame, target, cuts=[0, 300, 300, 1100, 2400]))
    plain = Subject(name).new(**model.get_params()).fit(frame, target)
    assert loss(model) < 1.06 * loss(plain)
    assert model.n_samples_seen_ == len(y)
    assert_array_equal(model.is_categorical_, plain.is_categorical_)


@pytest.mark.parametrize(
    "options",
    [
        {"subsample": 0.5, "pruning": "post"},
        {"growing": "layer_by_layer", "tree_shape": "oblivious"},
        {"multiclass_strategy": "tree_per_class", "class_weight": "balanced"},
        {"multiclass_strategy": "full_hessian", "class_weight": {"c1": 0, "c2": 3}},
    ],
    ids=str,
)
def test_boosting_on_exact_bins_is_that_of_one_machine(options):
    X, _ = plain_rule(900)
    labels = np.char.add("c", ((X[:, 0] + X[:, 1] * X[:, 2]) % 3).astype(int).astype(str))
    weight = np.where(np.arange(900) < 300, 0, X[:, 3])
    options = options | {"n_estimators": 4, "max_features": 1.0}
    model = new("BoostedTreesClassifier", **options)
    model.fit(da.from_array(X, (300, 2)), da.from_array(labels, 100), da.from_array(weight))
    plain = Subject("BoostedTreesClassifier").new(**model.get_params()).fit(X, labels, weight)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-9)


def test_quantiles_are_merged():
    X = np.random.default_rng(0).random((3000, 2))
    target = np.sort(X[:, 0] + np.random.default_rng(1).exponential(size=3000))
    model = new("BoostedTreesRegressor", loss="quantile", quantile=0.8, n_estimators=5)
    model.fit(da.from_array(X, (700, 2)), da.from_array(target))
    assert np.mean(target <= model.predict(X)) == pytest.approx(0.8, abs=0.02)


def test_a_pilot_sizes_the_model_and_validation_rows_stop_it():
    model = new("BoostedTreesRegressor", n_estimators="auto", early_stopping="auto", max_depth=2)
    model.set_params(learning_rate=0.9, n_iter_no_change=2).fit(*lazy(FRAME, y))
    assert 2 < model.n_iter_ < 100
    X_val, y_val = lazy(NEW, Y_NEW, cuts=[0, 0, 500])
    model.fit(*lazy(FRAME, y), X_val=X_val, y_val=y_val)
    assert len(model.validation_score_) == model.n_iter_ + 1 < 100
    assert -model.validation_score_[-1] == pytest.approx(loss(model) / 2)


@pytest.mark.parametrize("name", NAMES[1::2])
def test_sparse_chunks_and_several_outputs(name):
    X, target = plain_rule(600)
    targets = np.c_[target, X[:, 2]]
    lazy_X = da.from_array(X, (200, 4)).map_blocks(sparse.csr_array)
    model = new(name).fit(lazy_X, da.from_array(targets))
    assert model.predict(lazy_X).shape == targets.shape
    assert model.score(lazy_X, da.from_array(targets)) == pytest.approx(model.score(X, targets))
    assert model.score(X, targets) > 0.85


@pytest.mark.parametrize("name", NAMES[:2])
def test_every_row_counts_once_in_every_tree(name, monkeypatch):
    monkeypatch.setattr(_forest, "CELLS_PER_ROUND", 2000)
    order = np.argsort(y)
    model = new(name, replay_size=300).fit(*lazy(FRAME.iloc[order], y[order]))
    for tree in model._model.trees:
        assert tree.array("weight")[tree.array("left") == 0].sum() == pytest.approx(len(y))
    assert loss(model) < loss(Subject(name).new().fit(FRAME[:300], y[:300]))


@everyone
def test_predictions_are_lazy_and_to_local_gives_the_plain_estimator(name):
    model = new(name, n_estimators=3).fit(*lazy(FRAME, y))
    local, (X, target) = model.to_local(), lazy(NEW, Y_NEW, cuts=[0, 0, 400])
    assert type(local) is getattr(skforest, name)
    assert b"dask" not in pickle.dumps(local)
    methods = "predict", "predict_proba", "decision_function", "apply", "predict_contributions"
    for method in [method for method in methods if hasattr(local, method)]:
        assert_array_equal(getattr(model, method)(X).compute(), getattr(local, method)(NEW))
    weight = X["a"].abs()
    assert model.score(X, target, weight) == pytest.approx(local.score(NEW, Y_NEW, NEW["a"].abs()))

    before = outputs(model, NEW)
    assert update(local, NEW, Y_NEW).n_samples_seen_ == len(y) + len(Y_NEW)
    assert_array_equal(outputs(model, NEW), before)
    with pytest.raises(NotImplementedError, match="to_local"):
        update(model, NEW, Y_NEW)


@pytest.mark.parametrize(
    ("name", "option"),
    [(NAMES[0], "oob_score"), (NAMES[1], "warm_start"), (NAMES[2], "scoring")],
)
def test_an_unsupported_parameter_is_refused_by_name(name, option):
    model = new(name, **{option: "accuracy" if option == "scoring" else True})
    with pytest.raises(ValueError, match=f"{option}.*on a cluster"):
        clone(model).fit(*lazy(FRAME, y))


def test_bad_input_names_its_cause_and_costs_no_model():
    model, (X, target) = new("BoostedTreesRegressor", n_estimators=2), lazy(FRAME, y)
    before = model.fit(X, target).predict(NEW)
    with pytest.raises(TypeError, match="X must be a Dask"):
        model.fit(FRAME, y)
    with pytest.raises(ValueError, match="partitions"):
        model.fit(X, dd.from_pandas(pd.Series(y), npartitions=2))
    with pytest.raises(ValueError, match="all weights are zero"):
        model.fit(X, target, target * 0)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, target.where(X["a"] < 2))
    with pytest.raises(ValueError, match="gamma"):
        model.set_params(loss="gamma").fit(X, target)
    assert_array_equal(model.predict(NEW), before)


@everyone
def test_the_plain_estimators_work_in_incremental_and_under_joblib(name):
    subject, (X, target) = Subject(name), plain_rule(600)
    declared = {"classes": [0, 1]} if subject.classifies else {}
    wrapped = Incremental(subject.new(), shuffle_blocks=False)
    wrapped.fit(da.from_array(X, (200, 4)), da.from_array(target, 200), **declared)
    assert wrapped.estimator_.n_samples_seen_ == 600
    assert np.mean((wrapped.predict(da.from_array(X)).compute() > 0.5) == target) > 0.95

    search = GridSearchCV(subject.new(), {"max_depth": [1, 5]}, cv=2, n_jobs=2)
    with joblib.parallel_config(backend="dask"):
        assert search.fit(X, target).best_params_ == {"max_depth": 5}
