import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support.estimators import Subject, fingerprint, outputs, plain_rule, reloaded, update

callback = pytest.importorskip("sklearn.callback")
X, y = plain_rule()


class Recorder:
    def __init__(self, last=None, error=None):
        self.events, self.predictions, self.last, self.error = [], [], last, error

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin " + context.task_name)

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.events.append("end " + context.task_name)
        self.predictions.append(outputs(fitted_estimator, X))
        if self.error:
            raise self.error
        return len(self.predictions) == self.last


def test_the_callbacks_of_a_model_saved_in_format_2_are_still_called(fitter):
    state = fitter.new().set_callbacks(recorder := Recorder()).__getstate__()
    del state["_has_callbacks"]
    (model := fitter.new()).__setstate__(state)
    model.fit(X, y)
    assert "end fit" in recorder.events


def test_a_callback_sees_each_step_and_can_make_one_the_last(fitter):
    recorder, step = Recorder(last=3), "round" if fitter.boosts else "tree"
    fixed = {"n_candidates": 8}
    model = fitter.new(**fixed).set_callbacks(recorder).fit(X, y)
    steps = [f"begin {step}", f"end {step}"] * 3
    assert recorder.events == ["setup", "begin fit", *steps, "end fit", "teardown"]
    assert_array_equal(outputs(model, X), recorder.predictions[2])
    assert_array_equal(
        recorder.predictions[1], outputs(fitter.trained(X, y, n_estimators=2, **fixed), X)
    )
    assert update(
        model.set_callbacks().set_params(n_estimators=3), X, y
    ).n_samples_seen_ == 2 * len(y)


def test_a_callback_that_raises_is_torn_down_and_the_model_is_kept(fitter):
    model, recorder = fitter.trained(X, y), Recorder(error=InterruptedError())
    before = fingerprint(model)
    with pytest.raises(InterruptedError):
        model.set_callbacks(recorder).fit(X, 1 - y)
    assert recorder.events[-1] == "teardown"
    assert fingerprint(model.set_callbacks()) == before


class AtEnd(Recorder):
    def __init__(self, look):
        super().__init__()
        self.look, self.seen = look, []

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.seen.append(self.look(context, fitted_estimator))


def test_an_error_at_the_very_end_of_the_fit_still_leaves_the_model(fitter):
    model = fitter.trained(X, y)
    before = fingerprint(model)
    with pytest.raises(ZeroDivisionError):
        model.set_callbacks(AtEnd(lambda context, _: 1 / (context.task_name != "fit"))).fit(
            X, 1 - y
        )
    assert fingerprint(model.set_callbacks()) == before


def test_the_model_so_far_has_nothing_of_an_earlier_fit_and_can_be_saved(fitter):
    model = fitter.trained(pd.DataFrame(X, columns=list("abcd")), y, n_estimators=2)
    model.set_callbacks(watcher := AtEnd(lambda _, so_far: reloaded(so_far))).fit(X[:, :2], y)
    assert not any(hasattr(so_far, "feature_names_in_") for so_far in watcher.seen)
    assert_array_equal(outputs(watcher.seen[-1], X[:, :2]), outputs(model, X[:, :2]))


def test_a_callback_reads_the_validation_scores_so_far():
    model = Subject("BoostedTreesRegressor").new(n_estimators=4, early_stopping="auto")
    watcher = AtEnd(lambda _, so_far: so_far.validation_score_)
    model.set_callbacks(watcher).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    for n_rounds, scores in enumerate(watcher.seen[:4], 1):
        assert_array_equal(scores, model.validation_score_[: n_rounds + 1])


def test_intervals_are_those_of_a_model_that_a_callback_has_stopped():
    model = Subject("BoostedTreesRegressor").new(learning_rate=0.1, coverage=0.9)
    target = X[:, 0] + np.random.default_rng(0).normal(0, 0.1, len(X))
    low, high = model.set_callbacks(Recorder(last=2)).fit(X, target).predict_interval(X).T
    assert np.mean((low <= target) & (target <= high)) > 0.85


def test_a_clone_keeps_the_callbacks_and_a_frozen_copy_does_not():
    model = Subject("RandomForestRegressor").new().set_callbacks(recorder := Recorder())
    frozen = clone(model).fit(X, y).freeze()
    assert recorder.events.count("setup") == 1
    frozen.fit(X, y)
    assert recorder.events.count("setup") == 1


def test_the_monitor_scores_the_rows_with_their_offset():
    monitor, offset = callback.ScoringMonitor(scoring="r2"), X[:, 2]
    model = Subject("BoostedTreesRegressor").new(n_estimators=3).set_callbacks(monitor)
    model.fit(X, y + offset, offset=offset)
    [logged] = [entry["r2"] for entry in monitor.get_logs().data if entry["task_name"] == "fit"]
    assert logged == pytest.approx(model.score(X, y + offset, offset=offset))


def test_a_call_to_partial_fit_is_one_task(streamer):
    recorder = Recorder()
    update(streamer.new().set_callbacks(recorder), X, y)
    assert recorder.events == ["setup", "begin partial_fit", "end partial_fit", "teardown"]


def test_the_pilots_rounds_are_not_reported():
    recorder = Recorder()
    model = Subject("BoostedTreesRegressor").new(n_estimators="auto", early_stopping="auto")
    assert model.set_callbacks(recorder).fit(X, y).n_iter_ == recorder.events.count("end round")


def test_scikit_learns_monitor_logs_a_rising_score():
    monitor = callback.ScoringMonitor(scoring="r2")
    Subject("BoostedTreesRegressor").new(n_estimators=5).set_callbacks(monitor).fit(X, y)
    scores = [entry["r2"] for entry in monitor.get_logs().data if entry["task_name"] == "round"]
    assert len(scores) == 5 and (np.diff(scores) > 0).all()
