"""What a stream promises, in both families."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from support.estimators import NAMES, Subject, outputs, update
from support.streams import Y_NEW, loss, n_stored, rule, stream


@pytest.mark.parametrize(("n_rows", "chunk"), [(200, 1), (3000, 100), (3000, 3000)])
def test_one_pass_is_nearly_as_good_as_fit(new, n_rows, chunk):
    X, y = rule(n_rows)
    model = stream(new(), X, y, chunk)
    assert loss(model) < 1.2 * loss(new().fit(X, y))
    assert model.n_samples_seen_ == n_rows


@pytest.mark.parametrize("replay_size", [0, 600])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_model_learns_more_than_its_store_holds(new, replay_size, form):
    X, y = rule(6000)
    model = stream(new(replay_size=replay_size), form(X), y, 300)
    assert loss(model) < 0.95 * loss(new().fit(X[:600], y[:600]))


def test_size_levels_off(new):
    X, y = rule(24_000)
    model = new(replay_size=500, max_leaf_nodes=16)
    chunks = np.split(np.arange(len(y)), 12)
    sizes = [len(pickle.dumps(update(model, X[rows], y[rows]))) for rows in chunks]
    assert max(sizes[6:]) < 1.1 * max(sizes[:6])


@pytest.mark.parametrize("replay_size", [0, 100, 1000])
def test_every_call_changes_the_model(new, replay_size):
    X, y = rule(520)
    model = stream(new(replay_size=replay_size), X[:500], y[:500], 100)
    for row in X[500:, None]:
        before = outputs(model, row)
        assert outputs(update(model, row, (before < 0.5).astype(int)), row) != before


def test_three_rows_are_enough_to_start_on(new):
    X, y = rule(2000)
    model = update(new(), X[:3], y[:3])
    assert np.isfinite(outputs(model, X)).all()
    assert loss(stream(model, X[3:], y[3:], 250)) < 1.2 * loss(new().fit(X, y))


@pytest.mark.parametrize("by", ["column", "target"])
def test_a_sorted_stream_ends_about_as_well_as_a_random_sample_of_its_stores_size(new, by):
    X, y = rule(6000)
    order = np.argsort(X[:, 0] if by == "column" else y, kind="stable")
    model = stream(new(replay_size=600), X[order], y[order], 300)
    assert loss(model) < 1.2 * loss(new().fit(X[:600], y[:600]))


def test_a_rare_class_stays_calibrated(new):
    rng = np.random.default_rng(0)
    X_new, chances = rng.random((20_000, 2)), 0
    for _ in range(5):  # a stream has only a hundred rare rows, and the latest count most
        X = rng.random((100_000, 2))
        y = ((X[:, 0] > 0.99) & (rng.random(len(X)) < 0.1)).astype(int)
        model = stream(new(replay_size=5000, min_samples_leaf=20), X, y, 10_000)
        chances += outputs(model, X_new) / 5
    is_at_risk = X_new[:, 0] > 0.99
    assert chances[is_at_risk].mean() == pytest.approx(0.1, rel=0.2)
    assert chances[~is_at_risk].mean() < 0.0003


def test_an_update_after_fit_forgets_nothing(new):
    X, y = rule(3010)
    model = new().fit(X[:3000], y[:3000])
    before = loss(model)
    assert loss(stream(model, X[3000:], y[3000:], 2)) < 1.02 * before
    assert model.n_samples_seen_ == 3010


def test_updates_after_fit_learn_a_region_and_a_level_on_a_spent_budget(new):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 3, 3000), "kind": rng.choice(["a", "b", "c"], 3000)})
    y = ((X.x % 2 > 1) ^ (X.kind == "c")).to_numpy(int)
    is_old = ((X.x < 2) & (X.kind != "c")).to_numpy()
    model = new(max_leaf_nodes=24).fit(X[is_old], y[is_old])
    stream(model, X[~is_old], y[~is_old], 200)
    is_right = (outputs(model, X) > 0.5) == y
    assert min(is_right[is_old].mean(), is_right[~is_old].mean()) > 0.9


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("half_life", [300, "auto"])
def test_a_half_life_follows_a_change(new, half_life, start):
    X, y = rule(6000)
    model = new(half_life=half_life)
    model = (
        model.fit(X[:4000], y[:4000]) if start == "fit" else stream(model, X[:4000], y[:4000], 500)
    )
    stream(model, X[4000:], 1 - y[4000:], 250)
    assert loss(model, y=1 - Y_NEW) < 0.16
    # Once the rows of fit have faded, what is left is a steady stream.
    assert model.half_life_ < 5000 or (half_life, start) == ("auto", "fit")


def test_auto_forgets_nothing_of_a_steady_stream(new):
    assert stream(new(half_life="auto"), *rule(4000), 250).half_life_ == np.inf


def test_a_search_over_the_half_life_says_that_fit_ignores_it(new):
    with pytest.warns(UserWarning, match="half_life.*progressive"):
        GridSearchCV(new(), {"half_life": [50, None]}, cv=2).fit(*rule(100))


def test_the_stream_loss_is_on_rows_not_yet_learnt(new):
    X, y = rule(2000)
    model = stream(new(), X[:1800], y[:1800], 200)
    before, actual = outputs(model, X[1800:]), y[1800:]
    expected = log_loss(actual, before) if is_classifier(model) else np.mean((before - actual) ** 2)
    n_rows, losses = update(model, X[1800:], y[1800:]).stream_loss_.T
    np.testing.assert_array_equal(n_rows, range(400, 2001, 200))
    assert losses[-1] < losses[0]
    assert losses[-1] == pytest.approx(expected)


@pytest.mark.parametrize("name", NAMES[::2])
def test_balanced_weights_follow_the_counts_so_far(name):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (4000, 1)), (rng.random(4000) < 0.1).astype(int)
    model = stream(Subject(name).new(class_weight="balanced"), X, y, 200)
    np.testing.assert_allclose(outputs(model, [[0], [1]]), 0.5, atol=0.07)


def test_a_smaller_store_takes_effect_in_mid_stream(new):
    X, y = rule(4100)
    model = stream(new(), X[:4000], y[:4000], 2000)
    update(model.set_params(replay_size=100), X[4000:], y[4000:])
    assert 80 <= n_stored(model) <= 100
