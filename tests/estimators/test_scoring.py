import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer
from support.estimators import Subject, mixed_rows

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
