"""A rule to learn from a stream, and ways to feed and score a model on it."""

import numpy as np
from scipy.special import expit
from support.estimators import outputs, update


def rule(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    chance = expit(6 * (X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2])))
    return X, (rng.random(n_rows) < chance).astype(int)


X_NEW, Y_NEW = rule(3000, seed=1)


def loss(model, X=X_NEW, y=Y_NEW):
    return np.mean(np.square(outputs(model, X) - y))


def n_stored(model):
    return model._fitted.stream._now[0].snapshot.store.n_rows


def stream(model, X, y, chunk):
    for start in range(0, len(y), chunk):
        update(model, X[start : start + chunk], y[start : start + chunk])
    return model
