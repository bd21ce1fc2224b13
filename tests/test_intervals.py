import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.estimators import Subject, fingerprint, mixed_rows, reloaded

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._intervals import SeenRows, seen


@pytest.fixture(params=["RandomForestRegressor", "BoostedTreesRegressor"])
def new(request):
    return lambda **parameters: Subject(request.param).new(**{"coverage": 0.9} | parameters)


def fanning(n_rows, seed=0):
    """The noise is ten times as large where the second column is high."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 3 * X[:, 0] + rng.normal(size=n_rows) * np.where(X[:, 1] > 0.5, 1, 0.1)


def covered(bounds, y):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_intervals_hold_their_share_of_new_rows_and_follow_the_noise(new, method):
    model, (X, y) = getattr(new(), method)(*fanning(1500)), fanning(4000, seed=1)
    widths = np.diff(model.predict_interval(X))[:, 0]
    assert widths[X[:, 1] > 0.5].mean() > 2.5 * widths[X[:, 1] < 0.5].mean()
    for coverage in 0.9, 0.5:
        bounds = model.set_params(coverage=coverage).predict_interval(X)
        assert covered(bounds, y) == pytest.approx(coverage, abs=0.04)


def test_asking_for_intervals_does_not_change_the_predictions(new):
    X, y = fanning(300)
    assert_array_equal(new().fit(X, y).predict(X), new(coverage=None).fit(X, y).predict(X))


def test_coverage_holds_in_a_stream_whose_noise_grows(new):
    X, y = fanning(5000)
    y += np.linspace(0, 3, len(y)) * np.random.default_rng(1).normal(size=len(y))
    model, bounds = new().fit(X[:1000], y[:1000]), []
    for rows in np.split(np.arange(1000, 5000), 40):
        bounds.append(model.predict_interval(X[rows]))
        model.partial_fit(X[rows], y[rows])
    assert covered(np.concatenate(bounds), y[1000:]) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(
    ("first", "memory"), [("fit", "auto"), ("partial_fit", "auto"), ("partial_fit", "400kB")]
)
def test_further_passes_over_the_same_rows_do_not_narrow_the_intervals(first, memory):
    """Under the low ceiling only a sample of the rows is known."""
    (X, y), (later, truth) = fanning(1200), fanning(2000, 1)
    by_heart = {"n_estimators": 5, "min_samples_leaf": 1, "min_samples_split": 2, "smoothing": 0}
    model = Subject("RandomForestRegressor").new(coverage=0.9, max_memory=memory, **by_heart)
    getattr(model, first)(X, y)
    for seed in range(2):
        model = reloaded(model)
        for rows in np.split(np.random.default_rng(seed).permutation(1200), 4):
            model.partial_fit(X[rows], y[rows])
    assert 0.85 < covered(model.predict_interval(later), truth) < 0.95


def test_the_new_rows_of_windows_that_overlap_still_move_the_intervals(new):
    (X, y), (later, truth) = fanning(2600), fanning(2000, 1)
    y[600:] *= 3
    model = new().fit(X[:600], y[:600])
    for end in range(800, 2601, 200):
        model.partial_fit(X[end - 500 : end], y[end - 500 : end])
    assert 0.85 < covered(model.predict_interval(later), 3 * truth) < 0.95


def test_rows_that_are_equal_by_chance_count_as_new():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(2000, 2)).astype(float)
    rows = Rows(Table(X, np.zeros(2, np.int32)), 1.0 * rng.poisson(X[:, :1]), np.ones(2000))
    assert SeenRows.of(rows.take(slice(500))).after(rows.take(slice(500, None)), 10**6)[1].all()


def test_a_row_is_known_again_in_any_form(monkeypatch):
    monkeypatch.setattr(seen, "BLOCK_CELLS", 50)
    X = np.random.default_rng(0).choice([0, -0.0, np.nan, 1, 2.5, -1], (200, 24))
    X[7], y, levels = 0, np.ones((200, 1)), np.zeros(24, np.int32)
    rows = Rows(Table(X, levels), y, y[:, 0])
    known = SeenRows.of(rows.take(slice(60))).merged(SeenRows.of(rows.take(slice(40, 100))))
    for table in Table(X.astype("f4"), levels), Table.from_csr(sparse.csr_array(X), levels):
        assert_array_equal(known.after(Rows(table, y, y[:, 0]), 10**6)[1], np.arange(200) >= 100)


def test_coverage_holds_when_labels_come_late(new):
    """The level keeps rising, so a model errs more on rows that lie further ahead."""
    X, delay = np.arange(2200.0)[:, None], 200
    y = X[:, 0] / 500 + np.random.default_rng(0).normal(0, 0.1, 2200)
    model, bounds = new().set_params(label_delay=delay).fit(X[:300], y[:300]), []
    for rows in np.split(np.arange(300, 2000), 34):
        bounds.append(model.predict_interval(X[rows + delay]))
        model = reloaded(model) if rows[0] == 1500 else model
        model.partial_fit(X[rows], y[rows])
    late = np.concatenate(bounds[-20:])
    assert covered(late, y[1200:]) > 0.85
    assert np.diff(late).mean() < 1.5


def test_intervals_hold_for_new_groups(new):
    """A patient's visits share one error, which the spread must not learn by heart."""
    rng = np.random.default_rng(0)
    traits, patient = rng.normal(size=(3300, 3)), np.repeat(np.arange(300), 8)
    level = traits[:, 0] + rng.normal(size=3300)
    X = traits[patient] + 0.1 * rng.normal(size=(2400, 3))
    model = new().fit(X, level[patient], groups=patient)
    assert covered(model.predict_interval(traits[300:]), level[300:]) > 0.85


def test_intervals_are_those_of_the_rounds_that_early_stopping_keeps():
    stops = {"early_stopping": True, "scoring": "r2", "tol": 0.5, "n_iter_no_change": 1}
    model = Subject("BoostedTreesRegressor").new(coverage=0.9, learning_rate=0.1, **stops)
    (X, y), (later, truth) = fanning(600), fanning(2000, 1)
    assert model.fit(X, 1000 * y).n_iter_ < 3
    assert covered(model.predict_interval(later), 1000 * truth) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("first", "second"),
    [(slice(30), slice(900)), (slice(900), slice(900)), (slice(600), slice(600, 900))],
    ids=["more rows", "the same rows", "other rows"],
)
def test_intervals_hold_after_a_warm_start(new, first, second):
    (X, y), (later, truth) = fanning(900), fanning(2000, 1)
    model = new(n_estimators=12, warm_start=True).fit(X[first], y[first])
    model.set_params(n_estimators=14).fit(X[second], y[second])
    assert 0.85 < covered(model.predict_interval(later), truth) < 0.96


def test_intervals_follow_the_bias_that_a_warm_start_keeps():
    (X, y), (later, truth) = fanning(900), fanning(2000, 1)
    model = Subject("RandomForestRegressor").new(n_estimators=12, coverage=0.9, warm_start=True)
    model.fit(X, y + 10).set_params(n_estimators=14).fit(X[:400], y[:400])
    assert 0.8 < covered(model.predict_interval(later), truth) < 0.97


def test_one_wild_target_widens_no_interval():
    (X, y), robust = fanning(800), {"loss": "absolute_error", "coverage": 0.9}
    clean, dirty = (
        np.diff(Subject("BoostedTreesRegressor").trained(X, target, **robust).predict_interval(X))
        for target in (y, np.append(y[:-1], 1e6))
    )
    assert dirty.mean() < 1.2 * clean.mean()


def test_intervals_are_narrow_again_soon_after_a_bad_day():
    (X, y), rows = fanning(4600), np.split(np.arange(1000, 4600), 18)
    model = Subject("BoostedTreesRegressor").new(loss="absolute_error", coverage=0.9)
    model.fit(X[:1000], y[:1000])
    for day, today in enumerate(rows):
        model.partial_fit(X[today], y[today] - 100 * (day == 2))
    needed = 2 * np.quantile(np.abs(model.predict(X) - y), 0.9)
    assert needed < 4
    assert np.median(np.diff(model.predict_interval(X))) < 2 * needed


def test_without_a_store_the_intervals_keep_no_row_and_still_hold():
    X, y = fanning(3000)
    model, bounds = Subject("RandomForestRegressor").new(coverage=0.9, replay_size=0), []
    for rows in np.split(np.arange(3000), 30):
        bounds += [model.predict_interval(X[rows])] if rows[0] >= 1000 else []
        model.partial_fit(X[rows], y[rows])
    assert covered(np.concatenate(bounds), y[1000:]) == pytest.approx(0.9, abs=0.03)
    assert model.__getstate__()["_saved"]["intervals"]["window"] is None


def test_intervals_keep_within_max_memory_and_still_hold():
    X, y = fanning(5000)
    X = np.hstack([X, np.random.default_rng(1).random((5000, 60))])
    model = Subject("RandomForestRegressor").new(n_estimators=3, coverage=0.9, max_memory="1MB")
    for rows in np.split(np.arange(4000), 8):
        model.partial_fit(X[rows], y[rows])
    assert len(pickle.dumps(model)) < 1_000_000  # a window of all the rows takes three times that
    assert 0.83 < covered(model.predict_interval(X[4000:]), y[4000:]) < 0.97
    model.set_params(coverage=0.99).partial_fit(X[4000:], y[4000:])
    assert np.isfinite(model.predict_interval(X[:1])).all()
    with pytest.raises(ValueError, match="max_memory is 1,000,000 bytes"):
        model.set_params(replay_size=5000).partial_fit(X[:9], y[:9])


def test_intervals_end_when_a_stream_goes_on_without_coverage(new):
    model = new().partial_fit(*fanning(100)).set_params(coverage=None).partial_fit(*fanning(100, 1))
    with pytest.raises(ValueError, match="before the model learns"):
        model.set_params(coverage=0.9).predict_interval(fanning(1)[0])


def test_too_few_rows_promise_nothing(new):
    X, y = fanning(60)
    model = new().partial_fit(X[:1], y[:1])
    assert_array_equal(model.predict_interval(X[:1]), [[-np.inf, np.inf]])
    for rows in np.split(np.arange(60), 12):
        model.partial_fit(X[rows], y[rows])
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize("form", ["frame", "sparse"])
def test_pickling_changes_nothing_and_freezing_drops_the_rows(new, form):
    X, y = mixed_rows()
    X = X if form == "frame" else sparse.csr_array(np.nan_to_num(X[["number"]].to_numpy()))
    steady, stopped = (new().fit(X[:80], y[:80]) for _ in range(2))
    for start in range(80, 200, 15):
        steady.partial_fit(X[start : start + 15], y[start : start + 15])
        stopped = reloaded(stopped).partial_fit(X[start : start + 15], y[start : start + 15])
    assert fingerprint(stopped) == fingerprint(steady)
    frozen = steady.freeze()
    assert_array_equal(frozen.predict_interval(X), stopped.predict_interval(X))
    assert frozen.__getstate__()["_saved"]["intervals"]["window"] is None


def test_intervals_of_counts_follow_the_exposure_and_stay_above_zero():
    rng = np.random.default_rng(0)
    X, offset = rng.random((3000, 2)), rng.uniform(0, 5, 3000)
    y = rng.poisson(np.exp(offset + X[:, 0]))
    model = Subject("BoostedTreesRegressor").new(loss="poisson", coverage=0.9)
    model.fit(X[:1500], y[:1500], offset=offset[:1500])
    bounds = model.predict_interval(X[1500:], offset=offset[1500:])
    assert covered(bounds, y[1500:]) == pytest.approx(0.9, abs=0.04)
    assert bounds.min() >= 0


def test_intervals_that_were_not_asked_for_or_have_no_meaning_are_refused(new):
    X, y = fanning(50)
    with pytest.raises(ValueError, match="coverage"):
        new(coverage=None).fit(X, y).set_params(coverage=0.9).predict_interval(X)
    for method in "fit", "partial_fit":
        for model, target in (new(), X), (new(coverage=90), y):
            with pytest.raises(ValueError, match="coverage"):
                getattr(model, method)(X, target)
