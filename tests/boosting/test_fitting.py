import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, mean_absolute_error
from support.boosting import PLAIN, classes_of, small_table

from skforest import BoostedTreesClassifier, BoostedTreesRegressor

X, y = make_friedman1(2000, noise=1, random_state=0)
TRAIN, TEST = (X[:1000], y[:1000]), (X[1000:], y[1000:])
VALIDATION = {"X_val": TEST[0], "y_val": TEST[1]}


@pytest.mark.parametrize(
    ("loss", "n_classes"),
    [("squared_error", 0), ("poisson", 0), ("gamma", 0), ("log_loss", 2), ("log_loss", 3)],
)
def test_matching_settings_give_scikit_learns_model(loss, n_classes):
    table, signal = small_table(1500)
    target = classes_of(signal, n_classes) if n_classes else np.exp(signal / 3)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(table))
    shared = {"loss": loss, "max_leaf_nodes": 8, "min_samples_leaf": 20, "l2_regularization": 1.0}
    own = PLAIN | shared | {"n_estimators": 10, "learning_rate": 0.1, "max_depth": None}
    if n_classes:
        ours = BoostedTreesClassifier(**own, multiclass_strategy="tree_per_class")
        theirs, method = HistGradientBoostingClassifier(max_iter=10, **shared), "predict_proba"
    else:
        ours = BoostedTreesRegressor(**own)
        theirs, method = HistGradientBoostingRegressor(max_iter=10, **shared), "predict"
    found, expected = (getattr(m.fit(table, target, weight), method)(table) for m in (ours, theirs))
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_quantile_model_covers_its_share_of_new_rows(share):
    rng = np.random.default_rng(0)
    table = rng.random((12_000, 2))
    target = 3 * table[:, 0] + rng.exponential(0.2 + table[:, 1])
    model = BoostedTreesRegressor(loss="quantile", quantile=share, max_depth=3, random_state=0)
    model.set_params(n_jobs=1)
    covered = target[6000:] <= model.fit(table[:6000], target[:6000]).predict(table[6000:])
    for half in (table[6000:, 1] < 0.5, table[6000:, 1] >= 0.5):
        assert covered[half].mean() == pytest.approx(share, abs=0.03)


def test_the_defaults_learn_every_row_and_beat_scikit_learns():
    model = BoostedTreesRegressor(n_jobs=1, random_state=0).fit(*TRAIN)
    assert model.score(*TEST) > HistGradientBoostingRegressor().fit(*TRAIN).score(*TEST)
    assert model._model.trees[0].array("weight")[0] == len(TRAIN[1])
    assert len(model.train_score_) == model.n_iter_ + 1


def test_the_pilot_stops_before_noise_is_learnt():
    noise = np.random.default_rng(0).normal(size=len(y))
    model = BoostedTreesRegressor(n_jobs=1, random_state=0).fit(X[:1000], noise[:1000])
    assert model.score(X[1000:], noise[1000:]) > -0.03


def test_what_the_user_sets_is_obeyed():
    model = BoostedTreesRegressor(n_estimators=7, max_depth=2, random_state=0).fit(*TRAIN)
    assert model.n_iter_ == 7
    assert max(tree.depth for tree in model._model.trees) == 2
    assert (
        BoostedTreesRegressor(learning_rate=0.3, cv=2, n_jobs=1).fit(*TRAIN).learning_rate_ == 0.3
    )


@pytest.mark.parametrize("options", [{}, {"n_estimators": 1, "learning_rate": 1.0, "max_depth": 1}])
def test_drawn_thresholds_do_not_blur_a_sharp_step(options):
    table = np.random.default_rng(0).integers(0, 200, (2000, 1))
    model = BoostedTreesRegressor(**options, n_jobs=1, random_state=0)
    assert model.fit(table, table[:, 0] > 77).score(table, table[:, 0] > 77) > 0.999


@pytest.mark.parametrize("held_out", [VALIDATION, {}], ids=["X_val", "share"])
def test_early_stopping_keeps_the_best_round(held_out):
    options = {"n_estimators": 500, "learning_rate": 0.5, "n_iter_no_change": 4}
    model = BoostedTreesRegressor(**options, early_stopping=True, random_state=0)
    model.fit(*TRAIN, **held_out)
    assert len(model.train_score_) == len(model.validation_score_) == model.n_iter_ + 1 < 500
    assert model.validation_score_.argmax() == model.n_iter_
    assert model._model.trees[0].array("weight")[0] == (1000 if held_out else 900)
    assert model.set_params(tol=1e3).fit(*TRAIN, **held_out).n_iter_ == 4


def test_a_scorer_gets_the_validation_rows_and_their_weights():
    weight = np.random.default_rng(0).random(1000)
    model = BoostedTreesRegressor(n_estimators=5, scoring="neg_mean_absolute_error")
    model.fit(*TRAIN, **VALIDATION, sample_weight_val=weight)
    stages = model.staged_predict(TEST[0])
    expected = [-mean_absolute_error(TEST[1], stage, sample_weight=weight) for stage in stages]
    assert_allclose(model.validation_score_[1:], expected)


def test_a_classifiers_scorer_sees_its_labels():
    labels = np.array(["low", "mid", "high"])[classes_of(y, 3)]
    model = BoostedTreesClassifier(n_estimators=5, scoring=None)
    model.fit(X[:1000], labels[:1000], X_val=X[1000:], y_val=labels[1000:])
    assert model.validation_score_[-1] == accuracy_score(labels[1000:], model.predict(X[1000:]))


def test_a_warm_start_gives_the_model_that_one_fit_would():
    options = PLAIN | {"subsample": 0.7, "max_features": 0.5, "random_state": 0}
    whole = BoostedTreesRegressor(**options | {"n_estimators": 8}).fit(*TRAIN)
    warm = BoostedTreesRegressor(**options, warm_start=True).fit(*TRAIN)
    assert_allclose(warm.set_params(n_estimators=8).fit(*TRAIN).predict(X), whole.predict(X))


@pytest.mark.parametrize("strategy", ["tree_per_class", "diagonal_hessian"])
def test_each_stage_is_the_model_of_so_many_rounds(strategy):
    labels, options = classes_of(y, 3), PLAIN | {"multiclass_strategy": strategy}
    model = BoostedTreesClassifier(**options).fit(X, labels)
    shorter = BoostedTreesClassifier(**options | {"n_estimators": 2}).fit(X, labels)
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == 3
        assert_array_equal(stages[1], getattr(shorter, method)(X))
        assert_array_equal(stages[2], getattr(model, method)(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": [1] + 9 * [0]}, "monotonic_cst"),
        ({"multiclass_strategy": "full_hessian", "l1_regularization": 1}, "l1_regularization"),
    ],
)
def test_a_combination_without_a_meaning_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        BoostedTreesClassifier(**options).fit(X, classes_of(y, 3))


def test_verbose_shows_the_loss_and_the_default_is_silent(capsys):
    BoostedTreesRegressor(n_estimators=3).fit(*TRAIN)
    assert capsys.readouterr() == ("", "")
    BoostedTreesRegressor(n_estimators=3, verbose=1).fit(*TRAIN)
    assert "loss=" in capsys.readouterr().err


def test_early_stopping_cannot_hold_out_every_row():
    model = BoostedTreesRegressor(early_stopping=True, validation_fraction=30)
    with pytest.raises(ValueError, match="validation_fraction"):
        model.fit(np.eye(30), np.arange(30.0))
