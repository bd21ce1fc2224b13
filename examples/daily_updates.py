"""Tune a pipeline on history, pickle it, and then update it with each day's rows.

It needs pandas.
"""

import pickle

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skforest import BoostedTreesClassifier

USAGE = ["calls", "texts", "data"]
rng = np.random.default_rng(0)


def customers(n_rows, plans):
    activity = rng.normal(size=n_rows)
    X = pd.DataFrame(activity[:, None] + rng.normal(0, 0.3, (n_rows, 3)), columns=USAGE)
    X["plan"] = rng.choice(plans, n_rows)
    X["age"] = np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 80, n_rows))
    risk = X["plan"].map({"basic": 1, "family": -1, "student": 4}) - 2 * activity
    return X, np.where(risk + rng.logistic(size=n_rows) > 1, "leaves", "stays")


columns = make_column_transformer((PCA(1), USAGE), remainder="passthrough")
pipeline = Pipeline([("columns", columns), ("trees", BoostedTreesClassifier(random_state=0))])
search = GridSearchCV(pipeline, {"trees__max_depth": [2, 4]}, scoring="neg_log_loss", cv=3)
search.fit(*customers(2000, ["basic", "family"]))
print("Tuned:", search.best_params_)
saved = pickle.dumps(search.best_estimator_)

# A plan is launched that the history never saw, so the first score warns of an unknown level.
students = customers(2000, ["student"])
for day in range(6):
    pipeline = pickle.loads(saved)
    print(f"Day {day}: accuracy on students {pipeline.score(*students):.3f}")
    X, y = customers(300, ["basic", "family", "student"])
    pipeline[-1].partial_fit(pipeline[:-1].transform(X), y)
    saved = pickle.dumps(pipeline)
