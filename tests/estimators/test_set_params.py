"""A parameter changed in mid-stream takes effect or is refused by name."""

import numpy as np
import pytest
from support.estimators import accuracy, fingerprint, outputs, plain_rule, reloaded, update

X, y = plain_rule(1200)
y = np.where(np.arange(len(y)) % 11 == 0, 1 - y, y)
CHANGES = {
    "bootstrap": True,
    "categorical_features": [0],
    "class_weight": {0: 5},
    "criterion": "entropy",
    "growing": "layer_by_layer",
    "half_life": 100,
    "l1_regularization": 1.0,
    "l2_regularization": 50.0,
    "learning_rate": 0.05,
    "loss": "absolute_error",
    "max_bins": 4,
    "max_depth": 2,
    "max_features": 1,
    "max_features_per_tree": 0.5,
    "max_fertile_nodes": 1,
    "max_leaf_nodes": 3,
    "max_samples": 0.3,
    "max_step": 0.01,
    "learning_rate_growth": 3.0,
    "warmup_fraction": 1.0,
    "min_child_weight": 30.0,
    "min_samples_leaf": 40,
    "min_samples_split": 80,
    "min_split_gain": 3.0,
    "monotonic_cst": [-1, 0, 0, 0],
    "n_candidates": 1,
    "n_estimators": 3,
    "random_state": 1,
    "replay_size": 30,
    "smoothing": 30.0,
    "split_after_samples": 10,
    "subsample": 0.3,
    "tree_shape": "oblivious",
}


def continued(model):
    for start in range(200, len(y), 250):
        update(model, X[start : start + 250], y[start : start + 250])
    return model


def test_a_change_takes_effect_or_is_refused_by_name(streamer):
    # A forest's slots matter only past the store, and boosting's rounds change only within it.
    begun = streamer.trained(X[:200], y[:200], replay_size=2000 if streamer.boosts else 500)
    unchanged = outputs(continued(reloaded(begun)), X)
    for name in CHANGES.keys() & begun.get_params():
        model = reloaded(begun).set_params(**{name: CHANGES[name]})
        twin = reloaded(model)
        try:
            continued(model)
        except ValueError as refusal:
            assert name in str(refusal)
            model.set_params(**{name: getattr(begun, name)})
            assert fingerprint(model) == fingerprint(begun), name
            assert np.array_equal(outputs(continued(model), X), unchanged), name
        else:
            assert not np.array_equal(outputs(model, X), unchanged), name
            assert np.array_equal(outputs(continued(twin), X), outputs(reloaded(model), X)), name


def test_a_change_after_fit_is_refused_by_name_or_leaves_a_sound_model(fitter):
    fitted = fitter.trained(X[:200], y[:200])
    for name in CHANGES.keys() & fitted.get_params():
        model = reloaded(fitted).set_params(**{name: CHANGES[name]})
        try:
            update(model, X[200:400], y[200:400])
        except ValueError as refusal:
            assert name in str(refusal)
        assert accuracy(reloaded(model), X, y) > 0.65, name


def test_threads_and_equal_values_may_be_set_freely(streamer):
    model = streamer.trained(X[:200], y[:200], categorical_features=[2])
    expected = outputs(continued(reloaded(model)), X)
    model.set_params(n_jobs=2, categorical_features=np.array([2]), random_state=np.int64(0))
    assert np.array_equal(outputs(continued(model), X), expected)


def test_a_model_with_an_invalid_parameter_still_predicts_and_saves(streamer):
    model = streamer.trained(X, y)
    expected = outputs(model, X)
    model = reloaded(model.set_params(min_samples_leaf="many"))
    with pytest.raises(ValueError, match="min_samples_leaf"):
        update(model, X, y)
    assert np.array_equal(outputs(model, X), expected)


def test_a_warm_start_refuses_other_columns_and_other_kinds_of_column(fitter):
    model = fitter.trained(X, y, warm_start=True).set_params(n_estimators=30)
    with pytest.raises(ValueError, match="3 features"):
        model.fit(X[:, :3], y)
    with pytest.raises(ValueError, match="categorical_features"):
        model.set_params(categorical_features=[0]).fit(X, y)
