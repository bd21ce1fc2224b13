import pickle

import dask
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
from sklearn.model_selection import GridSearchCV, KFold
from support.clusters import FRAME, NEW, Y_NEW, chunked, lazy, loss, new, y
from support.estimators import NAMES, Subject, outputs, plain_rule, update

import skforest.dask
from skforest.dask import _forest

pytestmark = pytest.mark.usefixtures("client")
each_family = pytest.mark.parametrize("name", [NAMES[1], NAMES[2]])
SMALL = {"n_estimators": 2, "max_depth": 3, "max_features": 1.0, "random_state": 0}


@each_family
def test_sorted_and_empty_partitions_give_about_the_model_of_one_machine(name):
    order = np.lexsort([FRAME["level"], y])
    frame, target = FRAME.iloc[order], y[order]
    model = new(name).fit(*lazy(frame, target, cuts=[0, 300, 300, 1100]))
    plain = Subject(name).new(**model.get_params()).fit(frame, target)
    assert loss(model) < 1.06 * loss(plain)
    assert model.n_samples_seen_ == len(y)
    assert_array_equal(model.is_categorical_, plain.is_categorical_)


@pytest.mark.parametrize(
    "options",
    [
        {"growing": "layer_by_layer", "tree_shape": "oblivious", "class_weight": "balanced"},
        {"multiclass_strategy": "full_hessian", "class_weight": {"c1": 0}, "subsample": 0.5},
    ],
    ids=str,
)
def test_boosting_on_exact_bins_is_that_of_one_machine(options):
    X, _ = plain_rule(900)
    labels = np.char.add("c", ((X[:, 0] + X[:, 1] * X[:, 2]) % 3).astype(int).astype(str))
    weight = np.where(np.arange(900) < 300, 0, X[:, 3])
    options = options | {"n_estimators": 2, "max_features": 1.0}
    model = new("BoostedTreesClassifier", **options)
    model.fit(da.from_array(X, (300, 2)), da.from_array(labels, 450), da.from_array(weight))
    plain = Subject("BoostedTreesClassifier").new(**model.get_params()).fit(X, labels, weight)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-9)


def test_a_pilot_sizes_the_model_and_validation_rows_stop_it():
    model = new("BoostedTreesRegressor", n_estimators="auto", early_stopping="auto", max_depth=2)
    model.set_params(learning_rate=0.9, n_iter_no_change=1, tol=0.003).fit(*lazy(FRAME, y))
    assert 1 < model.n_iter_ == model.params_["n_estimators"] < 100
    X_val, y_val = lazy(NEW, Y_NEW, cuts=[0, 0, 500])
    model.fit(*lazy(FRAME, y), X_val=X_val, y_val=y_val)
    assert len(model.validation_score_) == model.n_iter_ + 1 < 100
    assert -model.validation_score_[-1] == pytest.approx(loss(model) / 2)


@pytest.mark.parametrize(
    "limit",
    [{"ccp_alpha": 0.01}, {"min_impurity_decrease": 0.01}, {"min_weight_fraction_leaf": 0.1}],
    ids=str,
)
def test_scikit_learns_limits_give_a_forest_about_the_size_of_one_machines(limit):
    limit = limit | {"class_weight": "balanced_subsample", "min_samples_split": 2}
    model = new("RandomForestClassifier", **limit).fit(*lazy(FRAME, y))
    plain = Subject("RandomForestClassifier").new(**model.get_params()).fit(FRAME, y)
    assert 0.5 < model.n_leaves_.sum() / plain.n_leaves_.sum() < 2
    assert outputs(model, NEW).mean() == pytest.approx(outputs(plain, NEW).mean(), abs=0.02)


def test_a_monotone_forest_and_its_trees():
    X = np.random.default_rng(0).random((600, 2))
    counts = np.round(5 + 3 * X[:, 0] + np.sin(20 * X[:, 0]) + X[:, 1])
    model = new("RandomForestRegressor", monotonic_cst=[1, 0], criterion="poisson")
    model.fit(*chunked(X, counts))
    line = np.column_stack([np.linspace(0, 1, 200), np.full(200, 0.5)])
    found = model.predict(line)
    assert np.diff(found).min() >= -1e-12 and np.ptp(found) > 2
    assert_allclose(np.mean([tree.predict(line) for tree in model.estimators_], axis=0), found)
    pairs = model.predict_interactions(*chunked(line, size=100))
    assert_allclose(pairs.compute(), model.predict_interactions(line))
    with pytest.raises(ValueError, match="at least 0"):
        model.fit(*chunked(X, counts - 6))
    with pytest.raises(ValueError, match="monotonic_cst has 1 entries"):
        model.set_params(monotonic_cst=[1]).fit(*chunked(X, counts))


def test_sparse_chunks_and_several_outputs():
    X, target = plain_rule(600)
    targets = np.c_[target, X[:, 2]]
    lazy_X = da.from_array(X, (300, 4)).map_blocks(sparse.csr_array)
    model = new(NAMES[3], learning_rate=1.0).fit(lazy_X, da.from_array(targets))
    assert model.predict(lazy_X).shape == targets.shape
    assert model.score(lazy_X, da.from_array(targets)) == pytest.approx(model.score(X, targets))
    assert model.score(X, targets) > 0.75


def test_every_row_counts_once_in_every_tree(monkeypatch):
    monkeypatch.setattr(_forest, "CELLS_PER_ROUND", 3000)
    name, order = NAMES[0], np.argsort(y)
    model = new(name, replay_size=300).fit(*lazy(FRAME.iloc[order], y[order]))
    for tree in model._model.trees:
        assert tree.array("weight")[tree.array("left") == 0].sum() == pytest.approx(len(y))
    assert loss(model) < loss(Subject(name).new().fit(FRAME[:300], y[:300]))


def test_predictions_are_lazy_and_to_local_gives_the_plain_estimator():
    model = new(name := NAMES[2], n_estimators=1).fit(*lazy(FRAME, y))
    local, (X, target) = model.to_local(), lazy(NEW, Y_NEW, cuts=[0, 0, 400])
    assert type(local) is getattr(skforest, name)
    assert b"dask" not in pickle.dumps(local)
    methods = "predict", "predict_proba", "decision_function", "apply", "predict_contributions"
    for method in methods:
        assert_array_equal(getattr(model, method)(X).compute(), getattr(local, method)(NEW))
    weight = X["a"].abs()
    assert model.score(X, target, weight) == pytest.approx(local.score(NEW, Y_NEW, NEW["a"].abs()))

    before = outputs(model, NEW)
    assert update(local, NEW, Y_NEW).n_samples_seen_ == len(y) + len(Y_NEW)
    assert_array_equal(outputs(model, NEW), before)
    with pytest.raises(NotImplementedError, match="to_local"):
        update(model, NEW, Y_NEW)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        (NAMES[0], "oob_score", True),
        (NAMES[1], "warm_start", True),
        (NAMES[2], "scoring", "accuracy"),
        (NAMES[3], "cv", KFold()),
    ],
)
def test_an_unsupported_parameter_is_refused_by_name(name, option, value):
    with pytest.raises(ValueError, match=f"{option}.*on a cluster"):
        clone(new(name, **{option: value})).fit(*lazy(FRAME, y))


def counts(y, raw):
    return np.exp(raw) - y, np.exp(raw)


@pytest.mark.parametrize(
    ("name", "options", "target", "metadata"),
    [
        ("Regressor", {"loss": "tweedie"}, "count", ["offset", "sample_weight"]),
        ("Regressor", {"loss": "huber", "interaction_cst": "no_interactions"}, "count", []),
        ("Regressor", {"loss": counts}, "count", []),
        ("Classifier", {}, "labels", ["offset"]),
        ("Ranker", {}, "count", ["groups", "sample_weight"]),
    ],
)
def test_every_loss_learns_and_scores_as_on_one_machine(name, options, target, metadata):
    X, _ = plain_rule(600)
    target = {"count": X[:, 0] * X[:, 1] // 20, "labels": (X[:, :3] > 4).astype(int)}[target]
    known = {"offset": X[:, 2] / 9, "sample_weight": 1 + X[:, 3], "groups": np.arange(600) // 10}
    given = {key: known[key] for key in metadata}
    spread = dict(zip(given, chunked(*given.values()), strict=True))
    model = getattr(skforest.dask, f"BoostedTrees{name}")(**SMALL, **options)
    model.fit(*chunked(X, target), **spread)
    plain = model._local_type(**SMALL, **options).fit(X, target, **given)
    offsets = [{key: some[key] for key in some if key == "offset"} for some in (spread, given)]
    found = model.predict(*chunked(X), **offsets[0]).compute()
    assert_allclose(found, plain.predict(X, **offsets[1]), atol=1e-6)
    assert model.score(*chunked(X, target), **spread) == pytest.approx(
        plain.score(X, target, **given)
    )
    assert model.params_.get("huber_delta") == plain.params_.get("huber_delta")


def test_several_quantiles_and_a_forest_of_labels():
    X, _ = plain_rule(600)
    target = X[:, 0] + np.random.default_rng(0).normal(size=600)
    model = new(NAMES[3], loss="quantile", quantile=[0.2, 0.8], n_estimators=2)
    model.fit(*chunked(X, target))
    assert model.score(*chunked(X, target)) == pytest.approx(model.score(X, target))
    assert_allclose(np.mean(target[:, None] <= model.predict(X), axis=0), [0.2, 0.8], atol=0.12)
    labels = (X[:, :2] > 4).astype(int)
    assert new(NAMES[0]).fit(*chunked(X, labels)).score(*chunked(X, labels)) > 0.99


def test_a_query_in_two_partitions_is_refused():
    X, target, groups = chunked(*plain_rule(600), np.arange(600) // 7)
    with pytest.raises(ValueError, match="several partitions"):
        skforest.dask.BoostedTreesRanker(**SMALL).fit(X, target, groups=groups)


@pytest.mark.parametrize("column", ["timestamps", "groups"])
def test_the_latest_rows_or_whole_groups_are_held_out_across_partitions(column):
    """Each group, like each stretch of time, has a target of its own that no other tells."""
    key = np.arange(900) // 15 if column == "timestamps" else np.arange(900) % 60
    target = np.random.default_rng(0).normal(size=60)[key]
    X, lazy_target, lazy_key = chunked(key[:, None], target, key)
    model = new(NAMES[3], max_depth=8, n_estimators=1, learning_rate=1.0, early_stopping=True)
    model.set_params(l2_regularization=0).fit(X, lazy_target, **{column: lazy_key})
    unlearnt = np.unique(key[np.abs(model.predict(key[:, None]) - target) > 1e-3])
    assert model.validation_score_[-1] < -0.1 < model.train_score_[-1]
    assert column == "groups" or set(unlearnt) >= set(range(55, 60))


def test_intervals_cover_their_share():
    model = new(NAMES[1], n_estimators=5, max_samples=2900, coverage=0.8).fit(
        *lazy(FRAME, FRAME["a"] + y)
    )
    bounds = model.predict_interval(lazy(NEW, Y_NEW)[0]).compute()
    target = (NEW["a"] + Y_NEW).to_numpy()
    assert np.mean(target == target.clip(*bounds.T)) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_chunks_give_sparse_contributions(n_classes):
    X, _ = plain_rule(600)
    rows, target = chunked(X, X[:, 0] % n_classes)
    model = new(NAMES[0], n_estimators=2, max_depth=3).fit(rows, target)
    (found,) = dask.compute(model.predict_contributions(rows.map_blocks(sparse.csr_array)))
    found = found.toarray() if n_classes == 2 else np.stack([m.toarray() for m in found], axis=1)
    assert_allclose(found, model.predict_contributions(X), atol=1e-12)


@each_family
def test_a_callback_can_end_the_fit(name):
    pytest.importorskip("sklearn.callback")

    class Second:
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            return context.task_id == 1

    assert len(new(name).set_callbacks(Second()).fit(*lazy(FRAME, y))._model.trees) == 2


def test_bad_input_names_its_cause_and_costs_no_model():
    model, (X, target) = new("BoostedTreesRegressor", n_estimators=1), lazy(FRAME, y)
    before = model.fit(X, target).predict(NEW)
    with pytest.raises(TypeError, match="X must be a Dask"):
        model.fit(FRAME, y)
    with pytest.raises(ValueError, match="partitions"):
        model.fit(X, dd.from_pandas(pd.Series(y), npartitions=3))
    with pytest.raises(ValueError, match="all weights are zero"):
        model.fit(X, target, target * 0)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, target.where(X["a"] < 2))
    with pytest.raises(ValueError, match="gamma"):
        model.set_params(loss="gamma").fit(X, target)
    assert_array_equal(model.predict(NEW), before)


def test_the_plain_estimators_work_in_incremental_and_under_joblib():
    subject, (X, target) = Subject(NAMES[0]), plain_rule(600)
    wrapped = Incremental(subject.new(), shuffle_blocks=False)
    wrapped.fit(da.from_array(X, (200, 4)), da.from_array(target, 200), classes=[0, 1])
    assert wrapped.estimator_.n_samples_seen_ == 600
    assert np.mean((wrapped.predict(da.from_array(X)).compute() > 0.5) == target) > 0.95

    search = GridSearchCV(subject.new(), {"max_depth": [1, 5]}, cv=2, n_jobs=2)
    with joblib.parallel_config(backend="dask"):
        assert search.fit(X, target).best_params_ == {"max_depth": 5}
