"""What the one base promises, whatever the family."""

import sys
import threading
from functools import partial

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support.estimators import Subject, fingerprint, outputs, plain_rule, reloaded, update
from support.saved import PUBLIC_CLASSES

X, y = plain_rule()
BOOSTED = Subject("BoostedTreesRegressor")


def test_no_estimator_is_more_than_three_of_our_classes_deep():
    def depth(cls):
        # The mixin is scikit-learn's, though an empty class stands in for it before 1.9.
        is_ours = cls.__module__.startswith("skforest") and cls.__name__ != "CallbackSupportMixin"
        return 1 + max(map(depth, cls.__bases__)) if is_ours else 0

    assert max(map(depth, PUBLIC_CLASSES)) <= 3


def test_a_warning_points_at_the_users_line(fitter):
    pipeline = make_pipeline(fitter.new(warm_start=True)).fit(X, y)
    with pytest.warns(UserWarning, match="n_estimators") as told:
        pipeline.fit(X, y)
    assert told[0].filename == __file__
    with pytest.warns(DataConversionWarning, match="column-vector") as told:
        Subject("RandomForestClassifier").new().fit(X, y[:, None])
    assert told[0].filename == __file__


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BoostedTreesClassifier"])
def test_a_dict_that_is_edited_in_place_acts_as_one_that_is_set(name):
    weights = {0: 1.0, 1: 1.0}
    edited, set_anew = (
        update(Subject(name).new(class_weight=w), X, y) for w in (weights, dict(weights))
    )
    weights[1] = 30.0
    set_anew.set_params(class_weight=dict(weights))
    assert fingerprint(update(edited, X, y)) == fingerprint(update(set_anew, X, y))


def test_a_parameter_may_be_a_list_of_arrays():
    sets = [np.array([0, 1, 2]), np.array([3])]
    model = reloaded(update(update(BOOSTED.new(interaction_cst=sets), X, y), X, y))
    with pytest.raises(ValueError, match="'interaction_cst' parameter cannot change"):
        update(model.set_params(interaction_cst=[np.array([0]), np.array([1, 2, 3])]), X, y)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "BoostedTreesRegressor"])
def test_a_new_key_is_free_of_the_listed_constraints(name):
    model = Subject(name).new(monotonic_cst=[1]).fit([{"a": a} for a in X[:, 0]], y)
    rows = [{"a": a, "b": b} for a, b in X[:, :2]]
    model = reloaded(update(model, rows, y - X[:, 1]))
    assert model.n_features_in_ == 2
    assert np.diff(model.predict([{"a": a, "b": 3} for a in range(10)])).min() >= -1e-12


def scaled_error(y, raw, scale=1.0):
    return scale * (raw - y), np.full_like(raw, scale)


def closure(scale):
    return lambda y, raw: scaled_error(y, raw, scale)


@pytest.mark.parametrize("make", [closure, lambda scale: partial(scaled_error, scale=scale)])
def test_only_the_same_function_may_be_the_loss_in_mid_stream(make):
    model = update(BOOSTED.new(loss=make(1.0)), X, y)
    update(model.set_params(loss=make(1.0)), X, y)
    for other in make(2.0), lambda y, raw: (np.sign(raw - y), np.ones_like(raw)):
        with pytest.raises(ValueError, match="'loss' parameter cannot change"):
            update(model.set_params(loss=other), X, y)
    assert_array_equal(outputs(reloaded(model), X), outputs(model, X))


@pytest.mark.parametrize("begin", ["fit", "partial_fit"])
def test_rows_without_the_offset_that_earlier_ones_had_are_refused(begin):
    model = reloaded(getattr(BOOSTED.new(warm_start=True), begin)(X, y, offset=X[:, 2]))
    for method in model.partial_fit, model.fit, model.freeze().partial_fit:
        with pytest.raises(ValueError, match="offset"):
            method(X, y)
    assert model.partial_fit(X, y, offset=np.zeros(len(y))).n_samples_seen_ == 2 * len(y)


def test_an_offset_is_routed_unasked():
    offset, halves = 10 * X[:, 2], [(np.arange(100), np.arange(100, 200))]
    model = BOOSTED.new().fit(X[:100], (y + offset)[:100], offset=offset[:100])
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y + offset, cv=halves, params={"offset": offset})
    assert_allclose(scores, model.score(X[100:], (y + offset)[100:], offset=offset[100:]))


@pytest.mark.parametrize("scoring", ["roc_auc", "roc_auc_ovr"])
@pytest.mark.parametrize("name", ["RandomForestClassifier", "BoostedTreesClassifier"])
def test_two_labels_are_not_scored_as_two_classes(name, scoring):
    labels = np.column_stack([y, X[:, 2] > 4])
    model = Subject(name).trained(X[:30], labels[:30])
    expected = roc_auc_score(labels, model.predict_proba(X))
    assert get_scorer(scoring)(model, X, labels) == pytest.approx(expected)


def test_a_label_is_right_whenever_another_thread_adds_a_class():
    labels, row = np.where(y, "b", "c"), np.full((1, 4), 9.0)
    for nth in range(1, 12):
        model = update(Subject("RandomForestClassifier").new(), X, labels, classes=["b", "c"])
        other = threading.Thread(target=update, args=(model, X[:5], labels[:5], None, list("abc")))
        calls = iter(range(1, 1000))

        def switch(frame, event, argument, other=other, calls=calls, nth=nth):
            if event == "call" and next(calls) == nth:
                other.start()
                other.join(0.1)

        sys.setprofile(switch)
        try:
            assert model.predict(row) == ["b"]
        finally:
            sys.setprofile(None)
            other.join()


def test_first_calls_from_two_threads_take_turns(streamer):
    class Slow:
        def __array__(self, dtype=None, copy=None):
            threading.Event().wait(0.05)
            return X

    model = streamer.new()
    threads = [threading.Thread(target=update, args=(model, Slow(), y)) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert model.n_samples_seen_ == 2 * len(y)
