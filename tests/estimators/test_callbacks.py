import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.estimators import Subject, fingerprint, outputs, plain_rule, update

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
