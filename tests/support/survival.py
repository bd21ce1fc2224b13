"""Simulated times to an event, and plain twins of what is estimated from them."""

import numpy as np

import skforest

NAMES = ["RandomForestSurvival", "BoostedTreesSurvival"]
SMALL = {
    "RandomForestSurvival": {"n_estimators": 10, "min_samples_split": 60, "smoothing": 5.0},
    "BoostedTreesSurvival": {"n_estimators": 20, "learning_rate": 0.25, "max_depth": 2},
}


def new(name, module=skforest, **parameters):
    return getattr(module, name)(**{"random_state": 0, **SMALL[name], **parameters})


def censored(times, ends):
    return np.column_stack([times <= ends, np.minimum(times, ends)])


def proportional(n_rows, seed=0):
    """X of whole numbers, and y. The hazard is exp(X[:, 0] - 1), and a third are censored."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (n_rows, 3)).astype(float)
    return X, censored(rng.exponential(np.exp(1 - X[:, 0])), rng.uniform(0, 4, n_rows))


def crossing(n_rows, seed=0):
    """X and y. With X[:, 0] at 0 the times are Weibull of shape 0.6, and at 1 of shape 2.5."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (n_rows, 2)).astype(float)
    return X, censored(rng.weibull(0.6 + 1.9 * X[:, 0]), rng.uniform(0, 5, n_rows))


def survival_at(model, X, times):
    return np.array([curve(times) for curve in model.predict_survival_function(X)])


def hazards_at(times, event, time, entry, weight):
    at_risk = (time >= times[:, None]) & ((entry < times[:, None]) | (entry == 0))
    return ((time == times[:, None]) * event) @ weight / np.maximum(at_risk @ weight, 1e-300)


def kaplan_meier(at, event, time, entry, weight):
    times = np.unique(np.append(time, 0))
    curve = np.cumprod(1 - hazards_at(times, event, time, entry, weight))
    return curve[times.searchsorted(at, "right") - 1]


def concordance(event, time, entry, risk, weight):
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    is_pair = (event[:, None] == 1) & outlasts & ((entry < time[:, None]) | (entry == 0))
    pairs = is_pair * weight * weight[:, None]
    return (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()


def ragged(n_rows, seed, n_times=12):
    """Events, times, entries and weights, with ties and times of 0."""
    rng = np.random.default_rng(seed)
    time = rng.integers(n_times, size=n_rows).astype(float)
    entry = np.floor(time * rng.random(n_rows)) * (rng.random(n_rows) < 0.5)
    return 1.0 * (rng.random(n_rows) < 0.6), time, entry, rng.uniform(0.1, 3, n_rows)
