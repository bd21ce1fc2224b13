import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.estimators import NAMES, Subject, accuracy, outputs, plain_rule

X, y = plain_rule()
SUBJECTS = [Subject(name, method) for name in NAMES for method in ("fit", "partial_fit")]
classifiers = pytest.mark.parametrize("subject", [s for s in SUBJECTS if s.classifies], ids=str)
regressors = pytest.mark.parametrize("subject", [s for s in SUBJECTS if not s.classifies], ids=str)


def smooth(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, n_rows)


TRAIN, TEST = smooth(3000, 0), smooth(1000, 1)


def error(predictions):
    return np.mean((predictions - TEST[1]) ** 2)


@classifiers
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array(["no", "yes"], object),
        np.array([False, True]),
        np.array([-5, 2**40]),
        np.array([3, 200], np.uint8),
        pd.Categorical(["no", "yes"], ["yes", "maybe", "no"]),
    ],
    ids=str,
)
def test_labels_are_given_back_as_they_came(subject, labels):
    predicted = subject.trained(X, labels[y], classes=labels).predict(X)
    assert predicted.dtype == np.asarray(labels).dtype
    assert np.mean(predicted == np.asarray(labels)[y]) > 0.95


@classifiers
def test_a_single_class_is_predicted_with_certainty(subject):
    model = subject.trained(X, ["only"] * len(X), classes=["only"])
    assert_allclose(model.predict_proba(X), np.ones((len(X), 1)))
    assert set(model.predict(X)) == {"only"}


@pytest.mark.parametrize(
    ("target", "weight", "message"),
    [
        (np.nan, 1, "y contains NaN"),
        (None, 1, "y contains NaN"),
        (np.inf, 1, "infinity|label inf"),
        (1, -1, "Negative values"),
        (1, np.nan, "sample_weight contains NaN"),
        (1, np.inf, "sample_weight contains infinity"),
        (1, 0, "All weights are zero"),
    ],
)
def test_bad_targets_and_weights_are_refused_by_cause(subject, target, weight, message):
    with pytest.raises(ValueError, match=message):
        subject.trained(X, [target, *y[1:]], [weight] + [weight != 0] * (len(y) - 1))


def test_a_row_of_weight_zero_has_no_effect(subject):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": np.where(X[:, 2] > 4, "p", "q")})
    noisy = pd.concat([frame[:50].assign(a=4.5, b=1e9, c="new"), frame])
    model = subject.trained(noisy, np.r_[1 - y[:50], y], np.r_[np.zeros(50), np.ones(len(y))])
    assert_array_equal(outputs(model, noisy), outputs(subject.trained(frame, y), noisy))
    assert model.n_samples_seen_ == len(y)


@classifiers
def test_class_weights_act_as_the_weights_of_their_rows(subject):
    flat = np.zeros((len(y), 1))
    for class_weight, odds in [({1: 3}, 3 * y.sum() / (1 - y).sum()), ("balanced", 1)]:
        model = subject.trained(flat, y, class_weight=class_weight)
        assert outputs(model, flat) == pytest.approx(odds / (1 + odds), abs=0.03)
    assert set(subject.trained(X, y, class_weight={0: 0}).predict(X)) == {1}


@regressors
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9), (1e-3, -1e9), (1e90, 0), (1e-90, 0)]
)
def test_the_scale_and_offset_of_targets_cost_no_accuracy(subject, scale, offset):
    plain = error(subject.trained(*TRAIN).predict(TEST[0]))
    model = subject.trained(TRAIN[0], TRAIN[1] * scale + offset)
    assert error((model.predict(TEST[0]) - offset) / scale) < 1.1 * plain
    if 1e-15 < scale < 1e15:  # gains are float32
        assert model.feature_importances_[:2].sum() > 0.9


@regressors
def test_one_huge_outlier_spoils_only_its_own_region(subject):
    target = TRAIN[1].copy()
    target[0] = 1e6
    rows = np.c_[TRAIN[0], np.arange(len(target)) == 0]
    # Boosting starts from the mean, which takes many rounds to wear off.
    options = {"n_estimators": 60, "subsample": 1.0, "max_features": 1.0} if subject.boosts else {}
    model = subject.trained(rows, target, min_samples_leaf=1, **options)
    misses = np.abs(model.predict(np.c_[TEST[0], np.zeros(len(TEST[1]))]) - TEST[1])
    assert np.median(misses) < 0.15


def test_weights_from_a_millionth_to_a_million_cost_little_accuracy(subject):
    weight = 10 ** np.random.default_rng(0).uniform(-6, 6, len(TRAIN[1]))
    model = subject.trained(TRAIN[0], (TRAIN[1] > 0) * 1, weight)
    assert accuracy(model, TEST[0], TEST[1] > 0) > 0.9


@pytest.mark.parametrize("weight", [1e-6, 1e6])
def test_a_common_factor_in_the_weights_costs_little_accuracy(subject, weight):
    model = subject.trained(TRAIN[0], (TRAIN[1] > 0) * 1, np.full(len(TRAIN[1]), weight))
    assert accuracy(model, TEST[0], TEST[1] > 0) > 0.93


def test_one_positive_in_ten_thousand_is_found(subject):
    rows = np.random.default_rng(0).normal(size=(100_000, 2)).astype(np.float32)
    rare = (np.arange(len(rows)) % 10_000 == 5000).astype(int)
    rows[rare == 1, 0] += 8
    options = {"n_estimators": 40, "learning_rate": 0.2} if subject.boosts else {}
    scores = outputs(subject.trained(rows, rare, **options), rows)
    assert np.median(scores[rare == 1]) > 0.3
    assert scores.sum() == pytest.approx(10, rel=0.6)
