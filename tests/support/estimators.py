"""One way to build, train and compare all four estimators."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import skforest

NAMES = [
    "RandomForestClassifier",
    "RandomForestRegressor",
    "BoostedTreesClassifier",
    "BoostedTreesRegressor",
]
# Small enough to be quick, and strong enough to learn a plain rule from a hundred rows.
SMALL_FOREST = {"n_estimators": 8}
SMALL_BOOSTING = {
    "n_estimators": 20,
    "learning_rate": 0.4,
    "min_samples_leaf": 2,
    "early_stopping": False,
}


@dataclass(frozen=True)
class Subject:
    """An estimator and the method that trains it. Targets are 0 or 1, which suits both tasks."""

    name: str
    method: str = "fit"

    def __str__(self):
        return f"{self.name}.{self.method}"

    @property
    def classifies(self):
        return self.name.endswith("Classifier")

    @property
    def boosts(self):
        return self.name.startswith("Boosted")

    def new(self, **parameters):
        small = SMALL_BOOSTING if self.boosts else SMALL_FOREST
        return getattr(skforest, self.name)(**{"random_state": 0, **small, **parameters})

    def learn(self, model, X, y, sample_weight=None, classes=(0, 1)):
        if self.method == "fit":
            return model.fit(X, y, sample_weight=sample_weight)
        return update(model, X, y, sample_weight, classes)

    def trained(self, X, y, sample_weight=None, classes=(0, 1), **parameters):
        return self.learn(self.new(**parameters), X, y, sample_weight, classes)


def update(model, X, y, sample_weight=None, classes=(0, 1)):
    declared = {"classes": classes} if is_classifier(model) else {}
    return model.partial_fit(X, y, sample_weight=sample_weight, **declared)


def outputs(model, X):
    """The prediction; for a classifier, the probability of its last class."""
    return model.predict_proba(X)[:, -1] if is_classifier(model) else model.predict(X)


def accuracy(model, X, y):
    return np.mean((outputs(model, X) > 0.5) == np.asarray(y))


def plain_rule(n_rows=200, n_columns=4, seed=0):
    """Whole numbers that every dtype holds exactly, and a target that two of them decide."""
    X = np.random.RandomState(seed).randint(0, 10, (n_rows, n_columns)).astype(np.float64)
    return X, (X[:, 0] + X[:, 1] > 9).astype(int)


def mixed_rows():
    """Numbers, levels, gaps and dates. The committed saved models were made from these rows."""
    X, y = plain_rule()
    frame = pd.DataFrame(
        {
            "number": np.where(X[:, 2] == 0, np.nan, X[:, 0] / 3),
            "level": [None if value == 0 else f"level {value:.0f}" for value in X[:, 1]],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 3], unit="D"),
        }
    )
    return frame, y


def leaves_of(state, path=()):
    """Every array and scalar in a saved state, by its path."""
    if isinstance(state, dict | list | tuple):
        for key, value in state.items() if isinstance(state, dict) else enumerate(state):
            yield from leaves_of(value, (*path, key))
    else:
        yield path, state


def fingerprint(model):
    """Equal for two estimators only if all that they would save is equal, bit for bit."""
    return {
        path: (leaf.dtype.str, leaf.shape, leaf.tobytes())
        if isinstance(leaf, np.ndarray)
        else repr(leaf)
        for path, leaf in leaves_of(model.__getstate__())
    }


def reloaded(model):
    return pickle.loads(pickle.dumps(model))
