import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer
from support.estimators import Subject, mixed_rows

from skforest import BoostedTreesClassifier, BoostedTreesRegressor

X, y = mixed_rows()
y = np.where(np.arange(len(y)) % 7, y, 1 - y)
STOPS = {"n_estimators": 4, "early_stopping": True}


@pytest.mark.parametrize(
    ("name", "scoring"),
    [("BoostedTreesClassifier", s) for s in ("roc_auc", "accuracy", "neg_log_loss", "f1")]
    + [("BoostedTreesRegressor", f"neg_{s}_error") for s in ("mean_absolute", "mean_squared")]
    + [("BoostedTreesRegressor", s) for s in ("r2", "neg_root_mean_squared_error")],
)
def test_the_watched_score_is_what_the_scorer_gives_for_the_model(name, scoring):
    weight = np.linspace(0, 2, 80)
    model = Subject(name).new(**STOPS, scoring=scoring)
    model.fit(X[:120], y[:120], X_val=X[120:], y_val=y[120:], sample_weight_val=weight)
    expected = get_scorer(scoring)(model, X[120:], y[120:], sample_weight=weight)
    assert_allclose(model.validation_score_[-1], expected)


@pytest.mark.parametrize(
    "form", [lambda X: X, lambda X: X.to_numpy().tolist()], ids=["frame", "list"]
)
def test_a_scorer_that_is_a_function_gets_the_callers_own_rows(form):
    rows, weight, calls = X.assign(day=np.arange(len(X))), np.arange(len(y)) % 5 > 0, []

    def scorer(model, given, target):
        assert type(given) is type(form(rows))
        frame = pd.DataFrame(given, columns=rows.columns)
        numbers = frame["day"].to_numpy()
        assert weight[numbers].all() and (target == y[numbers]).all()
        assert frame["level"].dropna().str.startswith("level").all()
        assert_allclose(model.predict(given), model.predict(form(frame.copy())))
        calls.append(len(numbers))
        return len(calls)

    Subject("BoostedTreesRegressor").new(**STOPS, scoring=scorer).fit(form(rows), y, weight)
    assert sum(calls[:2]) == weight.sum()


def test_a_score_that_is_undefined_for_the_first_constant_still_chooses_the_rounds():
    def correlation(model, X, y):
        predicted = model.predict(X)
        return np.corrcoef(predicted, y)[0, 1] if np.ptp(predicted) else np.nan

    X = np.random.default_rng(0).random((300, 3))
    model = BoostedTreesRegressor(scoring=correlation, learning_rate=0.5, cv=2, random_state=0)
    assert model.fit(X, X.sum(axis=1)).score(X, X.sum(axis=1)) > 0.95


def test_a_scorer_that_returns_nan_is_an_error():
    model = BoostedTreesRegressor(early_stopping=True, scoring=lambda model, X, y: np.nan)
    with pytest.raises(ValueError, match="scoring returned NaN"):
        model.fit(np.arange(50)[:, None], np.arange(50))


def test_the_loss_stands_in_for_a_named_score_that_is_undefined():
    X = np.arange(50)[:, None]
    model = BoostedTreesClassifier(n_estimators=20, scoring="roc_auc")
    with pytest.warns(UserWarning, match="undefined on the held-out rows"):
        model.fit(X, X[:, 0] > 25, X_val=X[:5], y_val=[False] * 5)
    assert model.n_iter_ == 20
