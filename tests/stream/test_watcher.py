"""Alarms that can be trusted, and the corrections that answer them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.estimators import Subject, fingerprint, outputs, reloaded, update
from support.streams import loss, rule, stream

from skforest import RandomForestRegressor
from skforest._boosting.regrowth import Regrower
from skforest._boosting.settings import Settings
from skforest._data.classification import Classes
from skforest._data.regions import Condition, inside
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Regression
from skforest._losses.choice import loss_for
from skforest._stream.search import leaning_region
from skforest._stream.watcher import Scored, Watcher


def alarms_of(errors, task=None, delay=0, chunk=100):
    table = Table(np.random.default_rng(1).random((len(errors), 3)), np.zeros(3, np.int32))
    rows = Rows(table, np.zeros((len(errors), 1)), np.ones(len(errors)))
    seen = Scored(rows, errors[:, None], np.arange(len(errors)))
    watcher, alarms = Watcher(task or Regression(1)), []
    for start in range(0, len(errors), chunk):
        watcher, new = watcher.after(seen.take(slice(start, start + chunk)), 4000, delay)
        alarms += new
    return alarms


def shops(n_rows, seed, new_share=0.0):
    X, y = rule(n_rows, seed)
    rng = np.random.default_rng(seed)
    is_new = rng.random(n_rows) < new_share
    names = np.where(is_new, "new", rng.choice(list("abcdef"), n_rows))
    return pd.DataFrame(X).add_prefix("x").assign(shop=names), np.where(is_new, 1, y)


def started(model, start, X, y):
    return model.fit(X, y) if start == "fit" else stream(model, X, y, 1000)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_the_search_finds_a_range_a_level_a_gap_and_a_corner(form):
    rng = np.random.default_rng(0)
    cells = np.c_[rng.random((600, 2)), rng.integers(0, 9, 600)]
    cells[::15, 1], n_levels = np.nan, np.array([0, 0, 9], np.int32)
    table = Table(cells, n_levels)
    table = table if form == "dense" else Table.from_csr(sparse.csr_array(cells), n_levels)
    for region in (
        (),
        (Condition(0, 0.1),),
        (Condition(2, levels=(0, 4)),),
        (Condition(1, np.inf, True, takes_missing=True),),
        (Condition(0, 0.5, True), Condition(2, levels=(3,))),
    ):
        found = leaning_region(table, 6 * inside(region, table) + rng.normal(size=600))
        assert np.mean(inside(found, table) == inside(region, table)) > 0.99


def test_steady_errors_raise_no_alarm():
    rng = np.random.default_rng(0)
    assert not alarms_of(rng.lognormal(0, 1.5, 30_000) - np.exp(1.125))
    assert not alarms_of((rng.random(30_000) < 0.001) - 0.001, Classes(np.arange(2)))


def test_a_lean_that_was_always_there_is_no_drift():
    assert not alarms_of(np.random.default_rng(0).normal(0.5, 1, 8000), chunk=1000)[1:]


def test_one_wild_error_is_no_drift():
    errors = np.random.default_rng(0).normal(size=4000)
    errors[3000] = 1e9
    assert not alarms_of(errors)


@pytest.mark.parametrize("chunk", [7, 100, 3000])
def test_an_alarm_knows_when_a_shift_began(chunk):
    errors = np.random.default_rng(0).normal(size=6000) + (np.arange(6000) >= 3000)
    alarm = alarms_of(errors, chunk=chunk)[0]
    assert alarm.region == ()
    assert abs(alarm.start - 3000) < 50


def test_a_lean_must_outlast_the_delay():
    errors = np.random.default_rng(0).normal(size=6000) + 2 * (np.arange(6000) // 500 == 6)
    assert alarms_of(errors)
    assert not alarms_of(errors, delay=1000)


def test_a_change_of_rule_is_one_drift_point(new):
    X, y = rule(4000)
    model = stream(new(), X, np.append(y[:3000], 1 - y[3000:]), 200)
    assert model.drift_regions_ == ["all rows"]
    assert 3000 < model.drift_points_[0] <= 3300


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_new_level_is_learnt_and_the_others_are_left_be(new, start):
    model, (X, y) = started(new(), start, *shops(8000, 0)), shops(1000, 2)
    before = loss(model, X, y)
    stream(model, *shops(1200, 1, new_share=0.05), 200)
    assert outputs(model, X.assign(shop="new")).mean() > 0.85
    assert loss(model, X, y) < 1.05 * before
    assert set(model.drift_regions_) <= {"shop in {'new'}"}


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_changed_region_is_named_and_outlives_regrowth_and_saving(new, start):
    X, y = rule(10_000)
    y[5000:] = np.where(X[5000:, 3] > 1.3, 1, y[5000:])
    model = stream(started(new(), start, X[:5000], y[:5000]), X[5000:6000], y[5000:6000], 200)
    twin, in_region = reloaded(model), X[X[:, 3] > 1.4]
    assert outputs(model, in_region).mean() > 0.85
    for each in model, twin:
        stream(each, X[6000:], y[6000:], 400)
    assert outputs(model, in_region).mean() > 0.9
    assert model.drift_regions_[0].startswith("x[3] > 1.")
    assert fingerprint(model) == fingerprint(twin)


@pytest.mark.parametrize("replay_size", ["auto", 0])
@pytest.mark.parametrize("name", ["RandomForestRegressor", "BoostedTreesRegressor"])
def test_a_shift_of_all_rows_is_followed(name, replay_size):
    rng = np.random.default_rng(0)
    X = rng.random((7500, 2))
    y = (10 + 5 * X[:, 0] + rng.normal(0, 0.5, 7500)) * np.where(np.arange(7500) < 6000, 1, 1.4)
    model = stream(Subject(name).new(replay_size=replay_size), X, y, 250)
    assert model.predict(X[6000:]).mean() == pytest.approx(y[6000:].mean(), rel=0.05)


def test_a_file_sorted_by_shop_keeps_its_earlier_shops(new):
    X, y = shops(4800, 0)
    X["shop"] = np.repeat(list("abcdef"), 800)
    y = np.where(X["shop"] == "f", 1, y)
    model = stream(new(), X, y, 200)
    assert loss(model, X, y) < 2 * loss(new().fit(X, y), X, y) + 0.01


def test_a_column_that_comes_in_mid_stream_is_learnt_and_saved(new):
    X, y = shops(1500, 0)
    model = update(new(half_life="auto"), X[:600].to_dict("records"), y[:600])
    update(model, X[600:601].to_dict("records"), y[600:601])
    X["flagged"] = np.arange(1500) % 3 == 0
    y[X["flagged"]] = 1
    for rows in np.split(np.arange(600, 1500), 3):
        model = reloaded(update(model, X.iloc[rows].to_dict("records"), y[rows]))
    assert model.feature_names_in_.tolist() == list(X)
    assert outputs(model, X.assign(flagged=True)).mean() > 0.75


def test_one_change_does_not_hide_the_next():
    errors = np.random.default_rng(0).normal(size=11_000)
    errors[4000:4500] *= 4
    errors[7600:8100] *= 2.5
    ends = [alarm.end for alarm in alarms_of(errors) if not alarm.goes_on]
    assert len(ends) == 2
    assert 4000 < ends[0] < 4500
    assert 7600 < ends[1] < 8100


def test_a_large_forest_spreads_a_correction_over_calls_and_can_be_saved_meanwhile():
    X, y = rule(4400)
    y = y + 5.0 * (np.arange(4400) >= 3000)
    model, levels = RandomForestRegressor(100, max_leaf_nodes=16, random_state=0), []
    saved = reloaded(stream(model, X[:3000], y[:3000], 1000))
    for rows in np.split(np.arange(3000, 4400), 14):
        levels.append(model.partial_fit(X[rows], y[rows]).predict(X[:500]).mean())
        saved = reloaded(saved.partial_fit(X[rows], y[rows]))
    assert np.diff(levels).max() < 2.5
    assert levels[-1] == pytest.approx(5.5, abs=0.3)
    assert (saved.predict(X) == model.predict(X)).all()


def test_a_correction_leaves_time_for_the_rows_that_get_rounds_after_it():
    X, y = rule(1000)
    rows = Rows(Table(X, np.zeros(4, np.int32)), 1.0 * y[:, None], np.ones(1000))
    settings = Settings(n_estimators=5, learning_rate=0.1)
    regrower = Regrower(settings, loss_for(Regression(1), settings), 0, np.inf, 50)
    assert list(regrower.whole(rows)) == [4, 3, 2, 1, 0]
    assert list(replace(regrower, later=(rows,)).whole(rows)) == [54, 53, 52, 51, 50]
