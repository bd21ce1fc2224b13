"""FeatureDeriver finds what trees miss, and nothing else, on every kind of table."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from dateutil import tz
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support.estimators import Subject, fingerprint, leaves_of

from skforest import FeatureDeriver

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def loans(n_rows, seed=0):
    """The target follows a ratio, the local hour, and pairs of levels."""
    rng = np.random.default_rng(seed)
    shop, item = rng.integers(12, size=(2, n_rows))
    when = pd.to_datetime(rng.integers(0, 10**7, n_rows), unit="s", utc=True)
    X = pd.DataFrame(
        {
            "debt": rng.lognormal(size=n_rows),
            "income": rng.lognormal(size=n_rows),
            "when": when.tz_convert("Asia/Kolkata"),
            "shop": pd.Categorical(shop),
            "item": [f"item {n}" for n in item],
        }
    )
    effects = np.random.default_rng(1).normal(size=(12, 12))
    y = 5 * (X["debt"] > X["income"]) + 4 * (X["when"].dt.hour < 9) + 1.5 * effects[shop, item]
    return X, y.to_numpy() + rng.normal(0, 0.3, n_rows)


def new(**parameters):
    return FeatureDeriver(**{"n_jobs": 1, "random_state": 0} | parameters)


X, y = loans(900)
X_NEW, Y_NEW = loans(500, seed=2)


@pytest.fixture(scope="module")
def fitted():
    return new().fit(X, y)


def test_it_finds_a_ratio_an_hour_and_a_pair_of_levels():
    pipeline = make_pipeline(new(), Subject("BoostedTreesRegressor").new()).fit(X, y)
    names = set(pipeline[-1].feature_names_in_)
    assert {"hour(when)", "mean_y(shop & item)"} <= names
    assert {"debt / income", "debt - income"} & names
    assert pipeline.score(X_NEW, Y_NEW) > 0.88
    assert Subject("BoostedTreesRegressor").trained(X, y).score(X_NEW, Y_NEW) < 0.6


def test_noise_and_identifiers_get_no_column_that_knows_the_target():
    n_added = 0
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(size=300)
        derived = new().fit_transform(X[:300].assign(id=pd.Categorical(range(300))), noise)
        added = derived.iloc[:, 6:]
        n_added += added.shape[1] > 0
        assert (added.corrwith(pd.Series(noise)).abs() < 0.25).all()
    assert n_added <= 1


def test_a_frame_keeps_its_columns_and_its_index(fitted):
    frame = X_NEW.set_axis([7] * len(X_NEW))
    before, derived = frame.copy(), fitted.transform(frame)
    pd.testing.assert_frame_equal(derived[list(X)], before)
    pd.testing.assert_frame_equal(frame, before)
    assert list(derived) == list(fitted.get_feature_names_out())
    assert_array_equal(fitted.transform(frame[:1]).iloc[:, 5:], derived.iloc[:1, 5:])


@pytest.mark.parametrize("form", [pl.from_pandas, pa.record_batch])
def test_other_libraries_get_the_same_columns_in_their_own_tables(form, fitted):
    derived = new(categorical_features=["shop"]).fit(form(X), y).transform(form(X_NEW))
    assert isinstance(derived, pl.DataFrame if form is pl.from_pandas else pa.Table)
    expected = fitted.transform(X_NEW)
    pd.testing.assert_frame_equal(derived.to_pandas().iloc[:, 5:], expected.iloc[:, 5:])


def test_the_zone_that_was_learnt_decides_the_hour(fitted):
    in_utc = X_NEW.assign(when=X_NEW["when"].dt.tz_convert("UTC"))
    assert_array_equal(fitted.transform(in_utc)["hour(when)"] // 1, X_NEW["when"].dt.hour)


@pytest.mark.parametrize(
    "zone", ["dateutil/America/Argentina/Cordoba", "dateutil/Europe/Oslo", tz.tzoffset("", -9000)]
)
def test_hours_follow_the_clocks_of_any_librarys_zone(zone):
    times = pd.Series(pd.date_range("2024-03-20", periods=500, freq="h", tz="UTC"))
    local = times.dt.tz_convert(zone)
    derived = new().fit_transform(local.to_frame("t"), local.dt.hour < 6)
    assert_array_equal(derived["hour(t)"] // 1, local.dt.hour)


def test_a_zone_without_a_name_is_reported():
    times = [{"t": t.to_pydatetime().astimezone(tz.tzstr("AAA3BBB"))} for t in X["when"][:9]]
    with pytest.warns(UserWarning, match="no standard name"):
        new().fit(times, y[:9])


def test_excluded_columns_are_read_by_no_derived_one():
    deriver = new(exclude=["debt", "when"]).fit(X, y)
    changed = X_NEW.assign(debt=X_NEW["debt"] * 3, when=X_NEW["when"] + pd.Timedelta(hours=5))
    before, after = (deriver.transform(rows).iloc[:, 5:] for rows in (X_NEW, changed))
    assert "mean_y(shop & item)" in before
    pd.testing.assert_frame_equal(before, after)
    for wrong in ("debt", ["dept"]):
        with pytest.raises((TypeError, ValueError), match="exclude"):
            new(exclude=wrong).fit(X, y)


def test_a_table_sorted_by_a_level_gets_the_means_of_its_own_levels():
    order = np.lexsort([X["item"], X["shop"]])
    derived = new().fit_transform(X.iloc[order], y[order])
    assert np.corrcoef(derived["mean_y(shop & item)"], y[order])[0, 1] > 0.1


def test_a_deriver_saved_in_format_1_transforms_as_it_did():
    path = Path(__file__).parents[1] / "saved" / "deriver_format_1.pickle"
    deriver, expected = pickle.loads(path.read_bytes())
    assert deriver.get_params()["exclude"] is None
    derived = deriver.transform(X_NEW)[:20].iloc[:, 5:]
    assert list(derived) == list(expected)
    np.testing.assert_allclose(derived.T, list(expected.values()), rtol=1e-12)


def test_arrays_and_integer_labels_get_names_and_classes_get_their_means():
    codes = np.random.default_rng(0).integers(24, size=(2000, 2))
    labels = np.random.default_rng(1).choice(["a", "b", "c"], (24, 24))[tuple(codes.T)]
    deriver = new(categorical_features=[0, 1])
    derived = deriver.fit_transform(codes, labels)
    assert "mean_y=c(x0 & x1)" in deriver.get_feature_names_out()
    assert "mean_y=c(p & q)" in deriver.get_feature_names_out(["p", "q"])
    assert_array_equal(derived[:, :2], codes)
    frame = deriver.transform(pd.DataFrame(codes))
    assert list(frame) == list(deriver.get_feature_names_out())
    assert_array_equal(deriver.set_output(transform="polars").transform(codes), frame)


def test_a_name_that_is_taken_is_not_used_twice():
    nameless = new().fit(X[:300].to_numpy(object), y[:300])
    names = nameless.get_feature_names_out(["a", "b", "t", "hour(t)", "c"])
    assert "hour(t)_" in names
    assert len(set(names)) == len(names)


def test_rows_of_weight_zero_and_threads_change_nothing(fitted):
    both, weight = pd.concat([X, X_NEW]), np.repeat([1, 0], [len(X), len(X_NEW)])
    deriver = new(n_jobs=2)
    derived = deriver.fit_transform(both, np.append(y, -Y_NEW), weight)
    assert fingerprint(deriver.set_params(n_jobs=1)) == fingerprint(fitted)
    pd.testing.assert_frame_equal(derived[len(X) :], fitted.transform(X_NEW))


def test_a_pipeline_routes_groups_to_it():
    """A group's mean is its label, but says nothing of a new group."""
    group = np.random.default_rng(0).integers(150, size=900)
    frame, labels = pd.DataFrame({"patient": group, "x": X["debt"]}), group * 7 % 3 == 0
    pipeline = make_pipeline(new(), Subject("RandomForestClassifier").new())
    frame["ward"] = group * 37 % 150
    assert pipeline.fit(frame, labels)[-1].n_features_in_ > 3
    with config_context(enable_metadata_routing=True):
        assert not any(
            "mean" in n for n in pipeline.fit(frame, labels, groups=group)[-1].feature_names_in_
        )


@pytest.mark.parametrize(
    ("rows", "targets", "message"),
    [
        (sparse.eye(3).tocsr(), [1, 2, 3], "sparse"),
        (X, None, "requires y"),
        (X, np.append(y[1:], np.nan), "NaN"),
        (X, y[1:], "inconsistent"),
    ],
)
def test_a_refused_call_leaves_it_as_it_was(rows, targets, message, fitted):
    before = fingerprint(fitted)
    with pytest.raises((TypeError, ValueError), match=message):
        fitted.fit(rows, targets)
    assert fingerprint(fitted) == before


def test_it_is_saved_as_builtins_and_arrays(fitted):
    for loaded in (
        pickle.loads(pickle.dumps(fitted)),
        skops.io.loads(skops.io.dumps(fitted), trusted=[FeatureDeriver]),
    ):
        pd.testing.assert_frame_equal(loaded.transform(X_NEW), fitted.transform(X_NEW))


def test_a_damaged_or_newer_state_is_refused_at_load(fitted):
    good = fitted.__getstate__()
    paths = [
        path for path, _ in leaves_of(good) if path[1:2] in [("recipes",), ("format_version",)]
    ]
    for *parents, key in paths:
        state = entry = copy.deepcopy(good)
        if parents[-1] == "columns":
            parents, key = parents[:-1], "columns"
        for parent in parents:
            entry = entry[parent]
        was = entry[key]
        entry[key] = {np.ndarray: np.zeros((3, 3)), tuple: (0, 99), str: "No/Such"}.get(
            type(was), 99
        )
        with pytest.raises(ValueError, match=r"damaged|Upgrade"):
            FeatureDeriver().__setstate__(state)


@pytest.mark.filterwarnings("default::RuntimeWarning")
@estimator_checks.parametrize_with_checks([new()])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_scikit_learns_checks_of_names_and_output_pass(check):
    getattr(estimator_checks, check)("FeatureDeriver", new())
