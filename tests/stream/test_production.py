"""Time stamps, late labels, new classes, a memory ceiling, and checkpoints at any moment."""

import pickle
import signal
from datetime import timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from support.estimators import Subject, fingerprint, outputs, reloaded, update
from support.streams import X_NEW, Y_NEW, loss, n_stored, rule, stream

from skforest import BoostedTreesRanker, BoostedTreesRegressor
from skforest._boosting import fitting
from skforest._stream import stream as module

START = np.datetime64("2025-01-01T00")


def update_at(model, X, y, hours):
    classes = {"classes": [0, 1]} if is_classifier(model) else {}
    return model.partial_fit(X, y, timestamps=START + hours, **classes)


def test_rows_that_come_late_are_as_old_as_their_time_stamps(new):
    X, y = rule(3000)
    model = new(half_life=timedelta(days=10), label_delay=timedelta(hours=5))
    update_at(model, X[:1500], y[:1500], 5000 + np.arange(1500) // 10)
    for rows in np.split(np.arange(1500, 3000), 5):
        update_at(model, X[rows], 1 - y[rows], rows // 10)
    assert loss(model) < 0.13
    for rows in np.split(np.arange(1500, 3000), 5):
        update_at(model, X[rows], 1 - y[rows], 9000 + rows // 10)
    assert loss(model, y=1 - Y_NEW) < 0.13
    assert reloaded(model).half_life_ == timedelta(days=10)


@pytest.mark.parametrize("name", ["half_life", "label_delay"])
def test_a_length_of_time_needs_time_stamps(new, name):
    with pytest.raises(ValueError, match=f"{name}.*timestamps"):
        update(new(**{name: timedelta(days=1)}), *rule(50))


@pytest.mark.parametrize(
    "bad",
    [
        {"max_memory": "lots"},
        {"max_memory": "10kB"},
        {"max_memory": "2MB", "replay_size": 10**6},
        {"label_delay": -1},
        {"label_delay": timedelta(days=-1)},
        {"half_life": 0},
        {"half_life": timedelta(0)},
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name_and_costs_nothing(new, bad):
    X, y = rule(50)
    model = update(new(), X, y)
    before = outputs(model, X)
    with pytest.raises(ValueError, match=next(iter(bad))):
        update(model.set_params(**bad), X, y)
    assert model.n_samples_seen_ == 50
    assert_array_equal(outputs(model, X), before)


def test_a_stream_keeps_to_its_ceiling_and_still_learns(new):
    X, y = rule(30_000)
    model = stream(new(max_memory="600kB"), X, y, 3000)
    assert 1000 < n_stored(model) < 15_000
    assert len(pickle.dumps(model)) < 600_000
    assert loss(model) < loss(new().fit(X[:2000], y[:2000]))


def test_auto_does_not_chase_errors_that_pass_before_the_labels_come():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    y = X[:, 0] + np.repeat(rng.normal(size=16), 250)
    model = Subject("RandomForestRegressor").new(n_estimators=2, half_life="auto")
    assert stream(clone(model), X[:2000], y[:2000], 100).half_life_ < 500
    assert stream(model.set_params(label_delay=500), X, y, 200).half_life_ > 2000


def test_updates_with_a_time_stamp_among_the_columns_beat_the_stale_model(new):
    X, y = rule(6000)
    X[:, 3] = np.arange(len(y))
    model = new().fit(X[:3000], y[:3000])
    stale = loss(model, X[5000:], y[5000:])
    assert loss(stream(model, X[3000:5000], y[3000:5000], 100), X[5000:], y[5000:]) < 1.01 * stale


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("old", [["c"], ["a", "c"], ["a", "c", "d"]], ids=len)
@pytest.mark.parametrize("kind", ["forest", "tree_per_class", "diagonal_hessian"])
def test_classes_can_be_added(kind, old, start):
    X = np.random.default_rng(0).random((1200, 2))
    y = np.array(list("abcd"))[(4 * X[:, 0]).astype(int)]
    model = Subject("RandomForestClassifier").new()
    if kind != "forest":
        model = Subject("BoostedTreesClassifier").new(multiclass_strategy=kind)
    first = np.flatnonzero(np.isin(y[:300], old))
    getattr(model, start)(X[first], y[first], **({} if start == "fit" else {"classes": old}))
    with pytest.raises(ValueError, match="'b'"):
        model.partial_fit(X[:1], ["b"])
    before = model.predict(X[first])
    model.partial_fit(X[first[:1]], y[first[:1]], classes=list("abcd"))
    assert np.mean(model.predict(X[first]) == before) > 0.97
    for rows in np.split(np.arange(300, 1200), 3):
        model = reloaded(model).partial_fit(X[rows], y[rows])
    assert model.classes_.tolist() == list("abcd")
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("n_old", [2, 3])
def test_stored_offsets_stay_with_their_classes_when_one_is_added(n_old):
    """The offsets tell the classes apart, so the trees must not learn that from X as well."""
    rng = np.random.default_rng(0)
    y = rng.integers(1, n_old + 1, 600)
    X, offset = y[:, None] + rng.random((600, 1)), 20.0 * np.eye(n_old + 1)[y]
    old = offset[:, 1:] if n_old > 2 else offset[:, 2] - offset[:, 1]
    model = Subject("BoostedTreesClassifier").new()
    model.partial_fit(X[:500], y[:500], classes=np.unique(y), offset=old[:500])
    model.partial_fit(X[500:501], y[500:501], offset=old[500:501])  # it waits for more rows
    model.partial_fit(X[501:], y[501:], classes=np.arange(n_old + 1), offset=offset[501:])
    model = reloaded(model).partial_fit(X, y, offset=offset)
    assert_array_equal(model.predict(X, offset=offset), y)
    assert np.ptp(model.predict_proba(X), axis=0).max() < 0.1


def test_a_checkpoint_in_the_middle_of_a_regrowth_changes_nothing(new):
    X, y = rule(1200)
    steady, stopped = (new(n_estimators=6, replay_size=400, label_delay=50) for _ in range(2))
    for rows in np.split(np.arange(1200), 24):
        update(steady, X[rows], y[rows])
        stopped = reloaded(update(stopped, X[rows], y[rows]))
    assert fingerprint(stopped) == fingerprint(steady)


def test_a_boosted_regrowth_is_spread_over_calls(monkeypatch):
    X, y = rule(6000)
    model = BoostedTreesRegressor(n_estimators=60, learning_rate=0.1, max_depth=2, random_state=0)
    stream(model, X[:3000], y[:3000], 3000)
    grow, counts = fitting.add_rounds, []

    def counted(*arguments):
        for latest in grow(*arguments):
            counts[-1] += 1
            yield latest

    monkeypatch.setattr(fitting, "add_rounds", counted)
    for rows in np.split(np.arange(3000, 5000), 20):
        counts.append(0)
        model.partial_fit(X[rows], y[rows])
    assert sum(counts) == 60
    assert max(counts) < 15


def test_an_error_before_the_commit_leaves_the_model_as_it_was(new, monkeypatch):
    X, y = rule(900)
    model, untouched = (stream(new(), X[:600], y[:600], 300) for _ in range(2))
    handler = signal.getsignal(signal.SIGINT)

    def fail(*_):
        assert signal.getsignal(signal.SIGINT) is handler
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(module, "commit", fail)
        update(model, X[600:], y[600:])
    assert fingerprint(model) == fingerprint(untouched)
    assert fingerprint(update(model, X, y)) == fingerprint(update(untouched, X, y))


def test_the_shortcut_for_bare_arrays_makes_the_same_model_and_keeps_no_view(new):
    X, y = rule(260)
    bare, weighted = (update(new(), X[:200], y[:200]) for _ in range(2))
    buffer = np.empty((1, 4))
    for row in range(200, 260):
        buffer[:] = X[row]
        update(bare, buffer, y[row : row + 1])
        update(weighted, X[row : row + 1], y[row : row + 1], np.ones(1))
    assert fingerprint(bare) == fingerprint(weighted)


def test_a_stream_tells_what_auto_chose():
    X, y = rule(300)
    boosted = update(BoostedTreesRegressor(loss="huber", learning_rate=0.5), X, y)
    forest = update(Subject("RandomForestRegressor").new(), X, y)
    assert boosted.params_["n_estimators"] == boosted.n_iter_
    assert boosted.params_["huber_delta"] > 0
    assert set(forest.params_) == {"min_samples_split", "smoothing"}
    for model in boosted, forest:
        assert reloaded(model).params_ == model.freeze().params_ == model.params_
        assert loss(clone(model).set_params(**model.params_).fit(X, y)) < 0.25


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber"},
        {"loss": "tweedie"},
        {"loss": "quantile", "quantile": [0.2, 0.5, 0.8]},
        {"loss": lambda y, raw: (raw - y, np.ones_like(raw))},
    ],
    ids=["huber", "tweedie", "quantiles", "function"],
)
def test_an_offset_is_kept_through_the_store(options):
    rng = np.random.default_rng(0)
    X, offset = rng.random((3000, 2)), rng.normal(size=3000)
    link = np.exp if options["loss"] == "tweedie" else np.asarray
    y = link(X[:, 0] + offset + rng.normal(0, 0.1, 3000))
    model = BoostedTreesRegressor(n_estimators=20, learning_rate=0.3, replay_size=500, **options)
    for rows in np.split(np.arange(3000), 10):
        model.partial_fit(X[rows], y[rows], offset=offset[rows])
    middle = np.median(model.predict(X).reshape(len(X), -1), axis=1)
    assert np.abs(middle / link(1 + X[:, 0]) - link(X[:, 0]) / link(1 + X[:, 0])).mean() < 0.04


def test_a_ranker_learns_past_its_store_from_queries_whose_names_recur():
    X, queries = X_NEW, np.arange(3000) // 10 % 30
    y = np.digitize(X[:, 0] + X[:, 1], [0, 1, 2])
    model = BoostedTreesRanker(n_estimators=20, learning_rate=0.3, replay_size=600)
    for rows in np.split(np.arange(2700), 9):
        model.partial_fit(X[rows], y[rows], groups=queries[rows])
    assert model.score(X[2700:], y[2700:], groups=queries[2700:]) > 0.95
    groups = model._fitted.stream._now[0].snapshot.store.rows().group
    assert set(np.unique(groups, return_counts=True)[1]) == {10}


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BoostedTreesClassifier"])
def test_several_labels_are_learnt_past_the_store(name):
    model, labels = Subject(name).new(replay_size=500), (X_NEW[:, :3] > 0).astype(int)
    for rows in np.split(np.arange(2500), 5):
        model.partial_fit(X_NEW[rows], labels[rows])
    assert model.score(X_NEW[2500:], labels[2500:]) > 0.85


def test_rows_and_trees_that_are_asked_for_overrule_only_the_default_ceiling():
    X, y = rule(100)
    model = BoostedTreesRegressor(n_estimators=10**6, early_stopping=True, replay_size=10**9)
    assert model.partial_fit(X, y).n_samples_seen_ == 100
    with pytest.raises(ValueError, match="max_memory"):
        clone(model).set_params(max_memory="1GB").partial_fit(X, y)


def test_more_columns_than_the_ceiling_has_room_for_are_refused(new):
    X = sparse.csr_array(sparse.eye(50, 2**18))
    with pytest.raises(ValueError, match=r"max_memory.*columns"):
        update(new(max_memory="10MB"), X, np.arange(50) % 2)


@pytest.mark.parametrize("n_wrong", [1, 100], ids=["one row", "one call"])
def test_a_time_stamp_from_the_future_does_not_move_the_present(new, n_wrong):
    X, y = rule(2000)
    model = new(half_life=timedelta(days=10))
    for day, rows in enumerate(np.split(np.arange(2000), 20)):
        hours = np.full(100, 24 * day)
        hours[: n_wrong * (day == 17)] += 24 * 365
        update_at(model, X[rows], y[rows], hours)
    assert loss(model) < 0.13


@pytest.mark.parametrize("stamps", [1.7e18 + np.zeros(50), 1e6 * np.arange(50)], ids=["ns", "pace"])
def test_time_stamps_in_another_unit_are_refused(stamps):
    model = BoostedTreesRegressor(half_life=timedelta(days=1))
    with pytest.raises(ValueError, match="timestamps"):
        model.partial_fit(*rule(50), timestamps=stamps)
