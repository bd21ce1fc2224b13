"""Kinds of ordinary table on which the automatic choices must give a good model."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skforest import (
    BoostedTreesClassifier,
    BoostedTreesRanker,
    BoostedTreesRegressor,
    RandomForestRegressor,
    _holdout,
)

QUICK = {"n_estimators": 40, "learning_rate": 0.3}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def regressor(**parameters):
    return BoostedTreesRegressor(n_jobs=1, random_state=0, **parameters)


def classifier(**parameters):
    return BoostedTreesClassifier(n_jobs=1, random_state=0, **parameters)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
def test_each_target_is_learnt_whatever_the_scale_of_the_others(loss, rng):
    X = rng.random((1200, 6))
    y = np.column_stack([1e-4 * np.exp(np.sin(7 * X[:, 0])), 1e5 * rng.uniform(1, 2, 1200)])
    model = regressor(loss=loss, learning_rate=0.3, cv=2).fit(X[:800], y[:800])
    assert r2_score(y[800:, 0], model.predict(X[800:])[:, 0]) > 0.85


@pytest.mark.parametrize("growing", ["whole_tree", "layer_by_layer"])
def test_the_unit_of_one_target_changes_no_prediction(growing, rng):
    X = rng.random((300, 3))
    y, units = X[:, :2] + rng.normal(0, 0.1, (300, 2)), [1, 2**20]
    model = regressor(n_estimators=5, growing=growing)
    assert_allclose(model.fit(X, y * units).predict(X) / units, model.fit(X, y).predict(X), 1e-3)


def test_a_wild_target_reaches_no_median(rng):
    X = rng.random((200, 1))
    y = np.where(X[:, 0] == X.max(), 1e6, -X[:, 0])
    model = regressor(loss="absolute_error", n_estimators=20, learning_rate=0.5).fit(X, y)
    assert model.predict(X).max() < 1


@pytest.mark.parametrize("penalty", ["l1_regularization", "min_split_gain"])
def test_a_penalty_is_in_the_targets_own_units(penalty, rng):
    X = rng.random((400, 1))
    y = np.column_stack([1e-3 * (X[:, 0] > 0.5), np.tile([-1, 1], 200)])
    X[1::2] = X[::2]  # so that no split helps the second target
    model = regressor(n_estimators=3, **{penalty: 1.0}).fit(X, y)
    assert np.ptp(model.predict(X)[:, 0]) == 0
    assert np.ptp(model.set_params(**{penalty: 1e-9}).fit(X, y).predict(X)[:, 0]) > 1e-4


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_small_amounts_are_fitted_beside_large_ones(loss, rng):
    X = rng.random((2000, 3))
    is_large = X[:, 0] = X[:, 0] < 0.3
    mean = np.where(is_large, 3e4 * (1 + X[:, 1]), 0.5 + 6 * X[:, 2])
    found = regressor(loss=loss, validation_fraction=0.3).fit(X, rng.poisson(mean)).predict(X)
    assert r2_score(mean[~is_large], found[~is_large]) > 0.7


def test_a_few_dozen_rows_teach_a_plain_rule(rng):
    X = rng.normal(size=(550, 6))
    y = 2.0 * (X[:, 3] > 0.5) + rng.normal(0, 0.2, 550)
    assert regressor().fit(X[:50], y[:50]).score(X[50:], y[50:]) > 0.7


def test_a_table_of_frequencies_is_learnt_as_its_observations(rng):
    cells = np.indices((3, 3)).reshape(2, -1).T
    ill = rng.integers(30, 370, 9)
    X, y, counts = np.tile(cells, (2, 1)), np.repeat([1, 0], 9), np.r_[ill, 400 - ill]
    found = classifier().fit(X, y, sample_weight=counts).predict_proba(cells)[:, 1]
    assert_allclose(found, ill / 400, atol=0.05)


def stores(rng, effects, rows_each):
    store = rng.permutation(np.arange(rows_each * len(effects)) % len(effects))
    X = pd.DataFrame({"store": pd.Categorical(store), "size": rng.normal(size=len(store))})
    return X, effects[store] + X["size"] / 2 + rng.normal(0, 0.5, len(store))


@pytest.mark.parametrize(("n_levels", "rows_each"), [(400, 4), (7000, 5)])
def test_many_levels_with_a_few_rows_each_are_learnt(n_levels, rows_each, rng):
    effects = rng.normal(size=n_levels)
    model = regressor(n_estimators=8, learning_rate=0.5, max_depth=3, max_features=1.0)
    assert model.fit(*stores(rng, effects, rows_each)).score(*stores(rng, effects, 1)) > 0.7


def test_rare_levels_that_do_not_differ_are_never_split(rng):
    X, y = stores(rng, np.zeros(1000), 3)
    assert regressor(**QUICK).fit(X, y).feature_importances_[0] == 0


def test_how_common_a_level_is_tells_about_levels_never_seen(rng):
    """Customers who come once behave otherwise than those who come twice or thrice."""
    visits = rng.integers(1, 4, 900)
    customer = np.repeat(np.arange(900), visits)
    y = (visits[customer] == 1) + rng.normal(0, 1, len(customer))
    model = regressor(**QUICK).fit(pd.DataFrame({"customer": pd.Categorical(customer)}), y)
    with pytest.warns(UserWarning, match="customer"):
        strangers = model.predict(pd.DataFrame({"customer": pd.Categorical(range(900, 1100))}))
    assert_allclose(strangers, 1, atol=0.25)


@pytest.mark.parametrize("known", ["neighbours", "copies", "near copies", "groups"])
def test_rows_that_repeat_each_other_do_not_make_the_model_overconfident(known):
    assert np.median([loss_after_repeats(known, seed) for seed in range(3)]) < 0.69


def loss_after_repeats(known, seed):
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(2150, 3))
    y = traits[:, 0] + rng.logistic(size=2150) > 0
    unit = np.repeat(np.arange(150), 10)
    if known != "neighbours":
        unit = rng.permutation(unit)
    X = traits[unit] + (known != "copies") * rng.normal(0, 0.01, (1500, 3))
    model = classifier().fit(X, y[unit], groups=unit if known == "groups" else None)
    return log_loss(y[150:], model.predict_proba(traits[150:]))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (regressor, {}),
        (regressor, {"loss": "huber", "learning_rate": 0.3, "n_iter_no_change": 5}),
        (regressor, {"early_stopping": True, "learning_rate": 0.5}),
        (classifier, {"max_leaf_nodes": 5}),
        (BoostedTreesRanker, {"n_jobs": 1, "random_state": 0}),
    ],
)
def test_the_chosen_parameters_give_the_same_model_again(make, options, rng):
    X = rng.normal(size=(300, 4))
    y, groups = np.digitize(X[:, 0] + rng.normal(size=300), [-1, 1]), np.arange(300) // 6
    model = make(cv=GroupKFold(2), **options).fit(X, y, groups=groups)
    again = clone(model).set_params(**model.params_).fit(X, y, groups=groups)
    outputs = "predict_proba" if make is classifier else "predict"
    assert_array_equal(getattr(again, outputs)(X), getattr(model, outputs)(X))
    assert again.params_ == {}


def test_giving_one_parameter_the_value_it_took_changes_no_other(rng):
    X = rng.normal(size=(400, 4))
    y = X[:, 0] + rng.normal(size=400)
    chosen = regressor(cv=2).fit(X, y).params_
    for name in ("max_bins", "max_features", "max_depth", "tree_shape", "l2_regularization"):
        given = {name: chosen[name]}
        assert regressor(cv=2, **given).fit(X, y).params_ | given == chosen


@pytest.mark.parametrize("name", ["groups", "timestamps"])
def test_metadata_reaches_the_hold_out_through_a_pipeline_and_a_search(name, monkeypatch, rng):
    X, found, folds = rng.normal(size=(120, 2)), [], _holdout.folds

    def watched(rows, *arguments, **options):
        made = folds(rows, *arguments, **options)
        found.extend((rows.group if name == "groups" else rows.time, fold) for fold in made)
        return made

    monkeypatch.setattr(_holdout, "folds", watched)
    steps = make_pipeline(StandardScaler(), regressor(n_estimators=2, early_stopping=True))
    splitter = GroupKFold(2) if name == "groups" else KFold(2)
    search = GridSearchCV(steps, {"boostedtreesregressor__max_depth": [2]}, cv=splitter)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, X[:, 0], **{name: rng.permutation(120) // 4})
    assert [len(column) for column, _ in found] == [60, 60, 120]
    for column, (learnt, held_out) in found:
        assert not np.isin(column[held_out], column[learnt]).any()
        assert name == "groups" or column[held_out].min() > column[learnt].max()


def test_a_splitter_decides_what_the_pilot_can_learn(rng):
    """A wave in time can be learnt for the rows in between, and not for those to come."""
    time = np.arange(600.0)[:, None]
    y = np.sign(np.sin(time[:, 0] / 10)) + rng.normal(0, 0.3, 600)
    ahead = regressor(cv=TimeSeriesSplit(3)).fit(time, y)
    between = regressor(cv=KFold(2, shuffle=True, random_state=0)).fit(time, y)
    assert 3 * ahead.n_iter_ < between.n_iter_


@pytest.mark.parametrize(("n_rows", "n_columns", "least"), [(5000, 30_000, 10), (100, 30_000, 1)])
def test_leaves_are_larger_among_very_many_columns_if_the_rows_allow(n_rows, n_columns, least):
    rng = np.random.default_rng(0)
    cells = np.arange(n_rows), rng.integers(n_columns, size=n_rows)
    X = sparse.csr_array((np.ones(n_rows), cells), (n_rows, n_columns))
    model = BoostedTreesRegressor(n_estimators=1).fit(X, rng.random(n_rows))
    assert model.params_["min_samples_leaf"] == least


def test_a_holiday_in_the_last_rows_does_not_become_the_rule(rng):
    time = pd.date_range("2024-01-01", periods=400, freq="D")
    X = pd.DataFrame({"time": time, "weekday": time.day_of_week})
    y = (time.day_of_week < 5) + rng.normal(0, 0.01, 400)
    y[294] = 0  # the last Monday that is learnt
    model = regressor(**QUICK, l2_regularization=0.1).fit(X[:300], y[:300])
    assert model.predict(X[301::7]).min() > 0.4


def test_a_datetime_is_split_as_the_same_numbers_are(rng):
    days = np.r_[np.arange(390), np.full(10, 2_900_000)]  # the last are in the year 9909
    y = (days > 384) + (days > 390) + rng.normal(0, 0.01, 400)
    tables = [pd.DataFrame({"end": t}) for t in (days.astype("M8[D]").astype("M8[s]"), days)]
    dates, numbers = (regressor(**QUICK).fit(X, y).predict(X) for X in tables)
    assert_allclose(dates, numbers)
    assert_allclose(dates, y, atol=0.1)


@pytest.mark.parametrize("family", [BoostedTreesRegressor, RandomForestRegressor])
def test_noisy_means_of_cells_are_smoothed_though_their_weights_are_whole(family, rng):
    X, sizes = np.indices((7, 7, 7)).reshape(3, -1).T, rng.integers(1, 30, 343)
    y = X[:, 0] / 2 + 5 * rng.normal(size=343) / np.sqrt(sizes)
    found = family(n_jobs=1, random_state=0).fit(X, y, sample_weight=sizes).predict(X)
    assert r2_score(X[:, 0] / 2, found) > 0.7


def test_rows_too_few_to_judge_a_model_are_learnt(rng):
    X, y = np.indices((5, 4)).reshape(2, -1).T, rng.normal(size=20)
    assert regressor().fit(X, y).score(X, y) > 0.85


def test_a_table_sorted_by_an_identifier_teaches_its_levels(rng):
    effects = rng.normal(size=200)
    X, y = stores(rng, effects, 8)
    order = X["store"].argsort().to_numpy()
    assert regressor().fit(X.iloc[order], y.iloc[order]).score(*stores(rng, effects, 2)) > 0.7


@pytest.mark.parametrize("family", [BoostedTreesRegressor, RandomForestRegressor])
def test_copies_do_not_vouch_for_their_levels(family, rng):
    X = pd.DataFrame(rng.integers([30, 400, 400, 400], size=(2800, 4))).astype("category")
    y = rng.normal(size=30)[X[0]] + rng.normal(size=2800)
    model = family(n_jobs=1, random_state=0)
    once, thrice = (
        model.fit(X.iloc[rows], y[rows]).score(X[800:], y[800:])
        for rows in (np.arange(800), rng.permutation(2400) // 3)
    )
    assert thrice > once - 0.04
