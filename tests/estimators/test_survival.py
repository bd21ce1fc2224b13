from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, cross_val_score
from support import survival as twins
from support.estimators import fingerprint, reloaded
from support.survival import NAMES, censored, crossing, new, proportional, survival_at

import skforest

each_family = pytest.mark.parametrize("name", NAMES)
each_method = pytest.mark.parametrize("method", ["fit", "partial_fit"])
X, y = proportional(600)
KINDS = np.array([[0, 1, 1], [1, 1, 1], [2, 1, 1.0]])
TIMES = np.linspace(0.1, 1.5, 8)
TRUTH = np.exp(-np.exp(KINDS[:, :1] - 1) * TIMES)


def learnt(model, method, X, y, size=250, **columns):
    if method == "fit":
        return model.fit(X, y, **columns)
    for first in range(0, len(y), size):
        part = slice(first, first + size)
        model.partial_fit(X[part], y[part], **{k: column[part] for k, column in columns.items()})
    return model


def by_period(X, y, length, first=0, last=None):
    """The rows at risk in each period, cut to it, with their entry."""
    for number in range(first, last or int(y[:, 1].max() / length) + 1):
        start, end = number * length, (number + 1) * length
        event, time = y[y[:, 1] > start].T
        rows = np.c_[event * (time <= end), np.minimum(time, end), np.full(len(time), start)]
        yield X[y[:, 1] > start], rows


@each_family
@each_method
def test_with_no_useful_column_the_curve_is_kaplan_and_meiers(name, method):
    event, time, entry, weight = twins.ragged(500, 0, 30)
    given = {"entry": entry, "sample_weight": weight}
    model = new(name, **({"max_samples": None} if "Forest" in name else {}))
    learnt(model, method, np.zeros((500, 1)), np.c_[event, time], **given)
    times, tolerance = model.unique_times_, 1e-6 if method == "fit" else 0.02
    assert_array_equal(times, np.arange(30))
    curve = model.predict_survival_function([[0]], return_array=True)[0]
    assert_allclose(curve, twins.kaplan_meier(times, event, time, entry, weight), atol=tolerance)
    summed = model.predict_cumulative_hazard_function([[0]])[0].y
    hazards = twins.hazards_at(times, event, time, entry, weight)
    assert_allclose(summed, hazards.cumsum(), rtol=10 * tolerance)


@each_family
@each_method
def test_curves_that_cross_are_near_the_truth(name, method):
    model = learnt(new(name), method, *crossing(3000), size=1000)
    found = survival_at(model, [[0, 0], [1, 0]], TIMES)
    assert_allclose(found, np.exp(-(TIMES ** np.array([[0.6], [2.5]]))), atol=0.09)


@each_family
def test_curves_start_at_one_never_rise_and_come_in_both_forms(name):
    model = new(name).fit(X, y)
    curves, matrix = (model.predict_survival_function(X[:200], flag) for flag in (False, True))
    assert (matrix[:, 0] == 1).all() and (np.diff(matrix) <= 0).all() and (matrix >= 0).all()
    assert_array_equal([curve.y for curve in curves], matrix)
    assert_array_equal(curves[3].x, model.unique_times_)
    assert_array_equal(curves[3](curves[3].x), matrix[3])
    assert reloaded(curves[3])(np.inf) == matrix[3, -1]
    assert (np.diff(model.predict_cumulative_hazard_function(X, return_array=True)) >= 0).all()
    with pytest.raises(ValueError, match="not negative"):
        curves[0](-1)


@each_family
def test_the_risk_is_the_hazard_ratio_even_where_censoring_follows_a_column(name):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 2, (6000, 2)).astype(float)
    times, ends = rng.exponential(np.exp(-table[:, 0])), np.where(table[:, 1], 0.3, 5)
    model = new(name).fit(table, censored(times, ends))
    found = survival_at(model, [[0, 0], [0, 1], [1, 0], [1, 1]], [0.25])[:, 0]
    assert_allclose(found, np.exp(-0.25 * np.exp([0, 0, 1, 1])), atol=0.04)
    risks = model.predict([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert risks[:2].max() < risks[2:].min()


@each_family
def test_heavy_ties_give_each_periods_chance(name):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 2, (3000, 1)).astype(float)
    model = new(name).fit(table, censored(rng.geometric(0.1 + 0.5 * table[:, 0]) - 1, 5))
    truth = np.array([[0.9], [0.4]]) ** np.arange(1, 6)
    assert_allclose(survival_at(model, [[0], [1]], np.arange(5)), truth, atol=0.04)


@each_family
def test_late_entry_corrects_for_those_who_were_never_seen(name):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 3, (8000, 3)).astype(float)
    times, entry = rng.exponential(np.exp(1 - table[:, 0])), rng.uniform(-0.3, 1, 8000).clip(0)
    seen = times > entry
    model = new(name).fit(table[seen], censored(times, 3)[seen], entry=entry[seen])
    assert_allclose(survival_at(model, KINDS, TIMES), TRUTH, atol=0.07)


@each_family
@pytest.mark.parametrize("n_fitted", [0, 2])
def test_a_stream_of_periods_learns_the_curves_of_whole_lives(name, n_fitted):
    (table, lives), model = crossing(2000), new(name)
    if n_fitted:
        model.fit(*map(np.vstack, zip(*by_period(table, lives, 0.1, 0, n_fitted), strict=True)))
    for rows, targets in by_period(table, lives, 0.1, n_fitted, 20):
        model.partial_fit(rows, targets[:, :2], entry=targets[:, 2])
    assert model.unique_times_[-1] == 2
    found = survival_at(model, [[0, 0], [1, 0]], TIMES)
    assert np.abs(found - np.exp(-(TIMES ** np.array([[0.6], [2.5]])))).mean() < 0.075


@each_family
@pytest.mark.parametrize("order", ["censored first", "by time", "short half first"])
def test_a_stream_may_begin_without_events_or_with_the_shortest_times(name, order):
    table, lives = proportional(2000)
    keys = {
        "censored first": np.where(np.arange(2000) < 300, lives[:, 0], 1),
        "by time": lives[:, 1],
        "short half first": lives[:, 1] > np.median(lives[:, 1]),
    }
    rows = np.argsort(keys[order], kind="stable")
    model = new(name).partial_fit(table[rows[:50]], lives[rows[:50]] * [1, 1e7])
    if order == "censored first":
        assert (model.predict_survival_function(table, return_array=True) == 1).all()
    learnt(model, "partial_fit", table[rows[50:]], lives[rows[50:]] * [1, 1e7], size=150)
    assert_allclose(survival_at(model, KINDS, 1e7 * TIMES), TRUTH, atol=0.12)


@each_family
def test_long_lives_after_a_fit_on_the_short_ones_are_not_taken_for_an_early_hazard_of_0(name):
    table, lives = crossing(3000)
    is_short = lives[:, 1] < np.quantile(lives[:, 1], 0.8)
    model = reloaded(new(name).fit(table[is_short], lives[is_short]))
    learnt(model, "partial_fit", table[~is_short], lives[~is_short], size=300)
    found = survival_at(model, [[0, 0], [1, 0]], TIMES)
    assert np.abs(found - np.exp(-(TIMES ** np.array([[0.6], [2.5]])))).mean() < 0.12


@each_family
@pytest.mark.parametrize("given", [{}, {"half_life": "auto"}, {"replay_size": 100}], ids=str)
def test_a_stream_that_is_saved_goes_on_as_if_it_had_not_stopped(name, given, tmp_path):
    model = learnt(new(name, **given), "partial_fit", X[:120], y[:120], size=40)
    skforest.save(model, tmp_path / "model.zip")
    for twin in (twins_ := [reloaded(model), skforest.load(tmp_path / "model.zip"), model]):
        learnt(twin, "partial_fit", X[120:], y[120:], size=160)
    assert fingerprint(twins_[0]) == fingerprint(twins_[1]) == fingerprint(model)
    assert_array_equal(survival_at(model.freeze(), X[:9], TIMES), survival_at(model, X[:9], TIMES))


@each_family
@each_method
def test_the_model_does_not_depend_on_the_threads(name, method):
    table, lives = proportional(25_000)
    one, two = (
        learnt(new(name, n_estimators=3, n_jobs=n), method, table, lives, 20_000) for n in (1, 2)
    )
    assert_array_equal(survival_at(one, X[:30], TIMES), survival_at(two, X[:30], TIMES))


@each_family
@pytest.mark.parametrize("replay_size", [0, 300])
def test_a_stream_past_its_store_keeps_its_curves_when_the_intervals_move(name, replay_size):
    model = learnt(new(name, replay_size=replay_size), "partial_fit", *proportional(4000), size=400)
    assert np.abs(survival_at(model, KINDS, TIMES) - TRUTH).mean() < 0.05


@each_family
def test_every_form_of_the_rows_gives_the_same_model(name):
    expected = survival_at(new(name).fit(X, y), KINDS, TIMES)
    records = np.rec.fromarrays([y[:, 0] > 0, y[:, 1]], names="dead,days")
    frame = pd.DataFrame(records)
    for targets in (
        records,
        frame,
        frame.convert_dtypes(),
        records.tolist(),
        np.c_[y, 0 * y[:, 0]],
    ):
        assert_array_equal(survival_at(new(name).fit(X, targets), KINDS, TIMES), expected)
    weighted = new(name).fit(np.r_[X, X[:9]], np.r_[y, y[:9] * [1, 99]], np.arange(609) < 600)
    assert_array_equal(survival_at(weighted, KINDS, TIMES), expected)
    in_seconds = new(name).fit(X, y * [1, 2**25])
    assert_allclose(survival_at(in_seconds, KINDS, 2**25 * TIMES), expected)


@each_family
@each_method
def test_sparse_rows_dicts_and_frames_with_levels_and_gaps_are_learnt(name, method):
    levels = np.array(["low", None, "high"])[X[:, 0].astype(int)]
    frame = pd.DataFrame({"level": levels, "number": np.where(X[:, 1], X[:, 2], np.nan)})
    for table in (sparse.csr_array(X), frame, frame.to_dict("records")):
        model = learnt(new(name), method, table, y, size=300, groups=np.arange(600) // 3)
        assert model.score(table, y) > 0.66
        assert model.feature_importances_.argmax() == 0


@each_family
def test_a_column_of_many_levels_is_learnt_though_every_row_has_its_event(name):
    rng = np.random.default_rng(0)
    shop, effect = rng.integers(400, size=6000), rng.normal(size=400)
    frame = pd.DataFrame({"shop": pd.Categorical(shop)})
    lives = censored(rng.exponential(np.exp(-effect[shop])), np.inf)
    assert new(name).fit(frame[:5000], lives[:5000]).score(frame[5000:], lives[5000:]) > 0.67


@each_family
def test_a_fit_from_disk_is_that_of_the_frame(name):
    pa, datasets = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.dataset")
    frame = pd.DataFrame(X, columns=list("abc"))
    lives = frame.assign(dead=y[:, 0] > 0, days=y[:, 1], start=y[:, 1] * (X[:, 2] / 4))
    dataset = datasets.dataset(pa.Table.from_pandas(lives))
    model = new(name).fit(dataset, ["dead", "days"], entry="start")
    plain = new(name).fit(frame, y, entry=lives["start"])
    assert_array_equal(survival_at(model, dataset, TIMES), survival_at(plain, frame, TIMES))
    score = model.score(dataset, ["dead", "days"], entry="start")
    assert score == plain.score(frame, y, entry=lives["start"])


@each_family
@each_method
def test_a_monotonic_constraint_holds_for_the_risk(name, method):
    rng = np.random.default_rng(0)
    table = rng.random((900, 2))
    lives = censored(rng.exponential(np.exp(-2 * table[:, 0] - np.sin(12 * table[:, 0]))), 1)
    model = learnt(new(name, monotonic_cst=[1, 0]), method, table, lives, size=200)
    line = np.c_[np.linspace(0, 1, 60), np.full(60, 0.5)]
    assert (np.diff(model.predict(line)) >= -1e-12).all()
    assert np.ptp(model.predict(line)) > 0.3
    if "Boosted" in name:
        assert (np.diff(survival_at(model, line, TIMES), axis=0) <= 1e-12).all()


@each_family
@pytest.mark.parametrize("monotonic_cst", [None, [1, 0, 0]])
def test_explanations_and_exports_are_of_the_risk(name, monotonic_cst):
    model = new(name, monotonic_cst=monotonic_cst).fit(X, y)
    risk = model.predict(X[:50])
    assert_allclose(model.predict_contributions(X[:50]).sum(axis=1), risk, atol=1e-9)
    assert_allclose(model.predict_interactions(X[:50]).sum(axis=(1, 2)), risk, atol=1e-9)
    assert "x[0]" in skforest.export_text(model)
    treelite, runtime = pytest.importorskip("treelite"), pytest.importorskip("onnxruntime")
    exported = treelite.gtil.predict(skforest.to_treelite(model), X[:50])
    assert_allclose(exported.ravel(), risk, atol=1e-6)
    session = runtime.InferenceSession(skforest.to_onnx(model).SerializeToString())
    given = session.get_inputs()[0]
    rows = X[:50].astype(np.float32 if "float" in given.type else np.float64)
    assert_allclose(session.run(None, {given.name: rows})[0].ravel(), risk, atol=1e-5)


@each_family
def test_the_automatic_choices_learn_a_signal_and_no_noise(name):
    rng = np.random.default_rng(0)
    quick = {"n_estimators": 20} if "Forest" in name else {"learning_rate": 0.2}
    table = np.c_[X, rng.random((600, 2))]
    model = getattr(skforest, name)(random_state=0, **quick).fit(table, y)
    rows = np.c_[KINDS.repeat(30, axis=0), rng.random((90, 2))]
    assert np.abs(survival_at(model, rows, TIMES) - TRUTH.repeat(30, axis=0)).mean() < 0.06
    again = getattr(skforest, name)(random_state=0, **quick | model.params_).fit(table, y)
    assert_array_equal(again.predict(rows), model.predict(rows))


def test_a_forest_scores_its_rows_out_of_bag():
    model = new("RandomForestSurvival", n_estimators=30, oob_score=True).fit(X, y)
    expected = twins.concordance(*y.T, np.zeros(600), model.oob_prediction_, np.ones(600))
    assert 0.65 < model.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["loss", None])
def test_boosting_stops_early_on_validation_rows(scoring):
    X_val, y_val = proportional(300, 1)
    entry = y_val[:, 1] / 4
    model = new("BoostedTreesSurvival", n_estimators=300, n_iter_no_change=3, scoring=scoring)
    model.fit(X, y, X_val=X_val, y_val=y_val, entry_val=entry)
    assert model.n_iter_ < 100
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    if scoring is None:
        assert model.validation_score_[-1] == pytest.approx(model.score(X_val, y_val, entry=entry))


@each_family
def test_a_warm_start_adds_trees_for_the_same_intervals(name):
    model = new(name, warm_start=True).fit(X[:100], y[:100])
    model.set_params(n_estimators=4 * model.n_estimators).fit(*proportional(2000, 1))
    assert_allclose(survival_at(model, KINDS, TIMES), TRUTH, atol=0.12)


@each_family
def test_the_entry_reaches_fit_and_score_by_routing_or_as_a_column(name):
    entry = y[:, 1] * X[:, 2] / 4
    scores = cross_val_score(new(name), X, np.c_[y, entry], cv=2)
    with config_context(enable_metadata_routing=True):
        assert_array_equal(cross_val_score(new(name), X, y, cv=2, params={"entry": entry}), scores)


@each_family
def test_the_scorers_of_scikit_survival_drive_a_search(name):
    metrics = pytest.importorskip("sksurv.metrics")
    records = np.array(np.rec.fromarrays([y[:, 0] * (y[:, 1] < 2) > 0, y[:, 1].clip(0, 2)]))
    for scorer in (
        metrics.as_integrated_brier_score_scorer,
        metrics.as_cumulative_dynamic_auc_scorer,
    ):
        grid = {"estimator__min_samples_leaf": [1000, 5]}
        search = GridSearchCV(scorer(new(name), TIMES), grid, cv=2, error_score="raise")
        assert search.fit(X, records).best_index_ == 1


@each_family
@each_method
@pytest.mark.parametrize(
    ("targets", "entry", "message"),
    [
        ([[1, 2], [0, -1]], None, "time must not be negative"),
        ([[1, 2], [0, np.nan]], None, "time contains NaN"),
        ([[1, 2], [0, np.inf]], None, "time contains infinity"),
        ([[1, 2], [None, 1]], None, "event contains NaN"),
        ([[2.5, 1], [3, 0]], None, "must be 0 or 1, but it holds 2.5. The time comes second"),
        ([1, 2], None, "two columns"),
        (
            pd.DataFrame({"e": [1, 0], "t": pd.to_timedelta([1, 2], "D")}),
            None,
            "time must hold num",
        ),
        ([[1, 2], [0, 1]], [0, 3], "row 1 has the entry 3 and the time 1"),
        ([[1, 2], [0, 1]], [0, -1], "entry must not be negative"),
        ([[1, 2], [0, 1]], [0, np.nan], "entry contains NaN"),
        ([[1, 2], [0, 1]], [0], r"entry.shape == \(1,\)"),
        ([[1, 2, 0], [0, 1, 0]], [0, 0], "leave entry= out"),
    ],
)
def test_bad_targets_are_refused_by_name_and_nothing_is_lost(name, method, targets, entry, message):
    model = new(name, n_estimators=2).fit(X[:30], y[:30])
    before = fingerprint(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(X[:2], targets, entry=entry)
    assert fingerprint(model) == before


@each_family
def test_a_fit_needs_an_event_that_has_weight(name):
    with pytest.raises(ValueError, match="no event"):
        new(name).fit(X, y, sample_weight=1 - y[:, 0])


@each_family
@each_method
@pytest.mark.parametrize(
    "lives", [[[1, 0, 0]], [[1, 3, 0]] * 9, [[1, 0, 0], [0, 5, 0]] * 5, [[1, 2, 2], [0, 1, 1]] * 5]
)
def test_degenerate_times_give_proper_curves(name, method, lives):
    model = learnt(getattr(skforest, name)(n_estimators=9), method, X[: len(lives)], lives, size=3)
    curves = model.predict_survival_function(X, return_array=True)
    assert ((curves >= 0) & (curves <= 1)).all() and np.isfinite(model.predict(X)).all()


@each_family
def test_the_parameters_are_the_regressors_but_for_those_of_its_loss(name):
    own, theirs = (
        signature(getattr(skforest, cls)).parameters.keys()
        for cls in (name, name.replace("Survival", "Regressor"))
    )
    of_the_loss = {"criterion", "loss", "quantile", "huber_delta", "tweedie_power"}
    of_the_loss |= {"ccp_alpha", "min_impurity_decrease"}  # amounts of squared error
    assert own == theirs - of_the_loss - {"coverage", "multiclass_strategy"}


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_targets_may_be_a_table_of_another_library(library):
    module, columns = pytest.importorskip(library), {"dead": y[:, 0] > 0, "days": y[:, 1]}
    make = module.DataFrame if library == "polars" else module.table
    model = new(NAMES[0], n_estimators=2)
    assert_array_equal(model.fit(X, make(columns)).predict(X), model.fit(X, y).predict(X))
    with pytest.raises(ValueError, match="event contains NaN"):
        model.fit(X[:2], make({"dead": [True, None], "days": [1, 2]}))
