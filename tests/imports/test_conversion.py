import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from support.peers import assert_predicts_as

import skforest
from skforest import from_model
from skforest._import import lightgbm as reader

FEW = {"n_estimators": 5, "n_jobs": 1}
QUIET = FEW | {"verbose": -1}


def table(n_rows=500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, n_rows)


def with_levels(levels, **options):
    X, y = table()
    codes = np.arange(len(y)) % len(levels)
    frame = pd.DataFrame({"unit price": X[:, 0], "n": codes % 2})
    frame["kind"] = pd.Categorical.from_codes(codes, levels, **options)
    return frame, y + 3 * np.sin(codes * 2)


@pytest.mark.parametrize("classes", [None, [0], [-1, 1]])
def test_contributions_and_interactions_are_xgboosts(classes):
    X, y = table()
    X[::7, 1] = np.nan
    cls = xgboost.XGBRegressor if classes is None else xgboost.XGBClassifier
    source = cls(**FEW).fit(X, y if classes is None else np.digitize(y, classes))
    model, booster, rows = from_model(source), source.get_booster(), xgboost.DMatrix(X[:30])
    expected = booster.predict(rows, pred_interactions=True)
    assert_allclose(model.predict_interactions(X[:30]), expected, atol=1e-5)
    assert_allclose(model.predict_contributions(X[:30]), expected.sum(axis=-1), atol=1e-5)


def test_contributions_and_importances_are_lightgbms():
    X, y = with_levels(list("abcde"))
    source = lightgbm.LGBMRegressor(importance_type="gain", **QUIET).fit(X, y)
    model, gains = from_model(source), source.feature_importances_
    assert_allclose(model.predict_contributions(X), source.predict(X, pred_contrib=True), atol=1e-9)
    assert_allclose(model.feature_importances_, gains / gains.sum(), atol=1e-5)


def test_a_model_that_stopped_early_ends_where_its_predict_does():
    (X, y), held = table(), [table(seed=1)]
    options = {"n_estimators": 50, "learning_rate": 1, "early_stopping_rounds": 3}
    light = lightgbm.LGBMRegressor(**QUIET | options).fit(
        X, y, eval_X=held[0][0], eval_y=held[0][1]
    )
    extreme = xgboost.XGBRegressor(**options, n_jobs=1).fit(X, y, eval_set=held, verbose=False)
    for source, n_rounds in [(light, light.best_iteration_), (extreme, extreme.best_iteration + 1)]:
        assert from_model(source).n_iter_ == n_rounds < 50
        assert_predicts_as(from_model(source), source, X)
    booster = extreme.get_booster()
    assert_allclose(from_model(booster).predict(X), booster.inplace_predict(X), atol=1e-5)


def test_bare_boosters_are_imported_from_their_files(tmp_path):
    X, y = with_levels(list("abcde"))
    classes = np.digitize(y, [-1, 1])
    lightgbm.LGBMClassifier(**QUIET).fit(X, classes).booster_.save_model(tmp_path / "a")
    booster = lightgbm.Booster(model_file=tmp_path / "a")
    assert_allclose(from_model(booster).predict_proba(X), booster.predict(X))
    source = xgboost.XGBClassifier(enable_categorical=True, **FEW).fit(X, classes)
    source.save_model(tmp_path / "b.json")
    assert_predicts_as(from_model(xgboost.Booster(model_file=tmp_path / "b.json")), source, X)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "scikit-learn"])
def test_an_arrays_codes_are_categories_even_if_no_split_lists_them(library):
    X, y = table()
    X[:, 2] = np.arange(500) % 6
    X[:3, 2], X[3:40, 2] = 40, np.nan
    y = y + 5 * np.isin(X[:, 2], [1, 4]) + 5 * np.isnan(X[:, 2])
    if library == "lightgbm":
        source = lightgbm.LGBMRegressor(**QUIET).fit(X, y, categorical_feature=[2])
    elif library == "xgboost":
        options = {"feature_types": ["q", "q", "c"], "enable_categorical": True}
        source = xgboost.XGBRegressor(**options, **FEW).fit(X, y)
    else:
        source = ensemble.HistGradientBoostingRegressor(max_iter=4, categorical_features=[2])
        source.fit(X, y)
    model = from_model(source, X=X if library == "scikit-learn" else None)
    X[-20:, 2] = 17
    assert_predicts_as(model, source, X)
    assert clone(model).set_params(n_estimators=1).fit(X, y).is_categorical_.tolist() == [0, 0, 1]


def test_lightgbms_columns_are_known_with_spaces_or_underscores():
    X, y = with_levels(list("abc"))
    source = lightgbm.LGBMRegressor(**QUIET).fit(X, y)
    model = from_model(source)
    assert_predicts_as(model, source, X, X.rename(columns={"unit price": "unit_price"}))
    row = X.iloc[0].to_dict()
    with pytest.raises(ValueError, match="unit_price"):
        model.predict(row)
    assert from_model(source, X=X).predict(row) == pytest.approx(source.predict(X[:1]))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="feature names should match"):
        from_model(source, X=X.rename(columns={"n": "m"}))
    with pytest.raises(ValueError, match="X has 2 columns"):
        from_model(source.booster_, X=X[["n", "kind"]])


@pytest.mark.parametrize(
    ("source", "levels", "options"),
    [
        (lightgbm.LGBMRegressor(**QUIET), ["low", "mid", "top"], {"ordered": True}),
        (xgboost.XGBRegressor(enable_categorical=True, **FEW), ["Malmö", "Köln", "Bern"], {}),
        *[
            (ensemble.HistGradientBoostingRegressor(max_iter=4), levels, {})
            for levels in ([-5, 70_000, 300], list("cab"), ["10", "9", "1"], [1.0, 1.5, 0.5])
        ],
    ],
)
def test_categories_that_the_library_has_not_kept_need_rows(source, levels, options):
    X, y = with_levels(levels, **options)
    source.fit(X, y)
    with pytest.raises(ValueError, match="X="):
        from_model(source)
    assert_predicts_as(from_model(source, X=X), source, X, X.astype({"kind": object}))


def test_histogram_boosting_tells_a_rare_category_from_an_unknown_one():
    X, y = with_levels(list("abc"))
    X["kind"] = X["kind"].astype(object).mask(X.index < 40).mask(X.index == 499, "rare")
    labels = np.array(["low", "mid", "top"])[np.digitize(y - 9 * X["kind"].isna(), [-1, 1])]
    source = ensemble.HistGradientBoostingClassifier(
        max_iter=3, categorical_features=["kind"], class_weight="balanced", early_stopping=True
    ).fit(X, labels)
    rows = X[:3].assign(kind=["rare", "unknown", np.nan], **{"unit price": 0.0})
    rare, unknown, _ = source.predict_proba(rows)
    assert not np.allclose(rare, unknown)
    assert_predicts_as(from_model(source, X=X), source, pd.concat([X, rows]))
    for others in X[:300], pd.concat([X, rows]), X.replace({"kind": {"a": "b"}}):
        with pytest.raises(ValueError, match="learnt"):
            from_model(source, X=others)


def test_lightgbm_rounds_an_array_of_integers_to_float32():
    days = 20_240_101 + np.arange(300)[:, None] % 28
    source = lightgbm.LGBMRegressor(min_child_samples=2, **QUIET)
    assert_predicts_as(from_model(source.fit(days, np.sin(days[:, 0]))), source, days)


@pytest.mark.parametrize("source", [lightgbm.LGBMRegressor(**QUIET), xgboost.XGBRegressor(**FEW)])
def test_integer_labels_are_checked_though_the_source_keeps_them_as_text(source):
    X, y = table(100)
    X = pd.DataFrame(X, columns=[7, 5, 6])
    model = from_model(source.fit(X, y))
    assert_predicts_as(model, source, X)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[[5, 6, 7]])


@pytest.mark.parametrize(
    ("source", "parameters"),
    [
        (lightgbm.LGBMClassifier(scale_pos_weight=5, **QUIET), {"class_weight": {0: 1, 1: 5}}),
        (lightgbm.LGBMClassifier(is_unbalance=True, **QUIET), {"class_weight": "balanced"}),
        (xgboost.XGBClassifier(scale_pos_weight=0.3, **FEW), {"class_weight": {0: 1, 1: 0.3}}),
        (
            lightgbm.LGBMRegressor(objective="tweedie", tweedie_variance_power=1, **QUIET),
            {"loss": "poisson"},
        ),
    ],
)
def test_an_import_goes_on_learning_what_its_source_learnt(source, parameters):
    X, y = table(100)
    model = from_model(source.fit(X, (y > 0) * 1))
    assert {name: model.get_params()[name] for name in parameters} == parameters
    assert model.partial_fit(X[:5], (y[:5] > 0) * 1).n_samples_seen_ > 50


@pytest.mark.parametrize(
    ("source", "classes", "reason"),
    [
        (lightgbm.LGBMRegressor(linear_tree=True, **QUIET), None, "linear"),
        (lightgbm.LGBMRegressor(zero_as_missing=True, **QUIET), None, "zero_as_missing"),
        (lightgbm.LGBMRegressor(reg_sqrt=True, **QUIET), None, "reg_sqrt"),
        (lightgbm.LGBMRegressor(objective="binary", **QUIET), [0], "bare booster"),
        (lightgbm.LGBMClassifier(objective="multiclassova", **QUIET), [-1, 1], "multiclassova"),
        (xgboost.XGBRegressor(booster="gblinear", **FEW), None, "linear"),
        (xgboost.XGBRegressor(missing=0, **FEW), None, "0 for missing"),
        (xgboost.XGBClassifier(objective="binary:hinge", **FEW), [0], "binary:hinge"),
        (
            xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9], **FEW),
            None,
            "quantiles may cross",
        ),
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()), None, "init"),
    ],
)
def test_a_model_with_no_counterpart_is_refused_with_the_reason(source, classes, reason):
    X, y = table(200)
    with pytest.raises(ValueError, match=reason):
        from_model(source.fit(X, y if classes is None else np.digitize(y, classes)))


def test_a_difference_that_no_reader_foresees_is_found(monkeypatch):
    X, y = table()
    monkeypatch.setattr(reader, "_check", lambda *_: None)
    with pytest.raises(ValueError, match="do not predict what LightGBM does"):
        from_model(lightgbm.LGBMRegressor(zero_as_missing=True, **QUIET).fit(X.round(), y))


def test_sparse_rows_are_read_as_the_source_reads_them_or_refused():
    X, y = table()
    X = sparse.csr_matrix(X * (X > 0))
    source = lightgbm.LGBMRegressor(**QUIET).fit(X, y)
    assert_predicts_as(from_model(source), source, X)
    source = xgboost.XGBRegressor(**FEW).fit(X, y)
    with pytest.raises(ValueError, match="NaN for those entries"):
        from_model(source).predict(X)
    assert_predicts_as(from_model(source), source, X, np.where(X.toarray(), X.toarray(), np.nan))
    frame = pd.DataFrame(X.toarray()).astype(pd.SparseDtype(float, 0))  # XGBoost makes it dense
    with warnings.catch_warnings(action="ignore"):
        assert_predicts_as(from_model(source.fit(frame, y)), source, frame)


@pytest.mark.parametrize(
    "source",
    [
        lightgbm.LGBMRegressor(monotone_constraints=[1, 0, 0], **QUIET),
        xgboost.XGBRegressor(monotone_constraints=(1,), **FEW),
        ensemble.HistGradientBoostingRegressor(monotonic_cst=[1, 0, 0], max_iter=5),
        ensemble.RandomForestRegressor(5, monotonic_cst=[1, 0, 0], random_state=0),
    ],
)
def test_a_monotone_model_stays_monotone_as_it_learns(source):
    model, (X, y) = from_model(source.fit(*table())), table(seed=1)
    model.partial_fit(X, y + np.sin(5 * X[:, 0]))
    line = np.column_stack([np.linspace(-3, 3, 200), np.ones((200, 2))])
    assert np.diff(model.predict(line)).min() >= -1e-9


@pytest.mark.parametrize(
    "source",
    [
        lightgbm.LGBMRegressor(learning_rate=0.5, **QUIET),
        xgboost.XGBRegressor(**FEW),
        ensemble.RandomForestRegressor(10, random_state=0),
    ],
)
def test_an_imported_model_learns_a_change(source):
    (X, y), (new, truth) = table(2000), table(seed=1)
    model, truth = from_model(source.fit(X[:500], y[:500])), truth + 3 * (new[:, 1] > 0)
    before = source.predict(new)
    model.set_params(n_estimators=10, n_jobs=1)
    for rows in np.split(np.arange(500, 2000), 5):
        model.partial_fit(X[rows], y[rows] + 3 * (X[rows, 1] > 0))
    assert np.square(model.predict(new) - truth).mean() < 0.3 * np.square(before - truth).mean()
    assert_array_equal(source.predict(new), before)


def test_an_imported_model_can_be_saved_and_given_more_rounds(tmp_path):
    X, y = with_levels(list("abc"))
    source = lightgbm.LGBMRegressor(**QUIET).fit(X, y)
    skforest.save(from_model(source), tmp_path / "model")
    model = skforest.load(tmp_path / "model")
    assert_predicts_as(model, source, X)
    assert model.set_params(warm_start=True, n_estimators=40).fit(X, y).n_iter_ == 40
    assert model.score(X, y) > source.score(X, y)


def test_only_a_source_that_rounds_to_float32_vouches_for_such_a_graph():
    X, y = table()
    skforest.to_onnx(from_model(xgboost.XGBRegressor(**FEW).fit(X, y)), dtype=np.float32)
    with pytest.raises(ValueError, match="float64"):
        skforest.to_onnx(from_model(lightgbm.LGBMRegressor(**QUIET).fit(X, y)), dtype=np.float32)


def test_wrong_arguments_are_named(monkeypatch):
    for source in (
        ensemble.ExtraTreesRegressor(),
        lightgbm.LGBMRegressor(),
        xgboost.XGBRegressor(),
    ):
        with pytest.raises(NotFittedError):
            from_model(source)
    with pytest.raises(TypeError, match="Of a Pipeline pass the last step"):
        from_model(make_pipeline(ensemble.ExtraTreesRegressor()))
    monkeypatch.setitem(sys.modules, "treelite", None)
    with pytest.raises(ImportError, match="extra 'treelite'"):
        from_model(ensemble.ExtraTreesRegressor(2).fit(*table()))
