"""What every estimator's stream keeps to, whatever its parameters and however its rows are cut."""

import pickle
import tracemalloc

import numpy as np
import pytest
from support.estimators import fingerprint, reloaded

import skforest

NAMES = [
    name
    for name in skforest.__all__
    if name.startswith(("RandomForest", "BoostedTrees")) and "." not in name
]
CHOICES = {
    "replay_size": ["auto", "auto", 0, 400],
    "half_life": [None, None, 700, "auto"],
    "label_delay": [0, 0, 150],
    "max_depth": [3, 6],
    "max_features": [0.7, 1.0],
    "bootstrap": [False, True],
    "subsample": [0.7, 1.0],
    "class_weight": [None, "balanced"],
    "coverage": [None, None, 0.9],
}
each_stream = pytest.mark.parametrize(("name", "seed"), [(n, s) for n in NAMES for s in range(2)])


def random_model(name, seed, **given):
    rng = np.random.default_rng([seed, NAMES.index(name)])
    model = getattr(skforest, name)(n_estimators=10, n_jobs=1, random_state=seed)
    drawn = {key: values[rng.integers(len(values))] for key, values in CHOICES.items()}
    drawn |= {"learning_rate": 0.4} | given
    return model.set_params(**{k: v for k, v in drawn.items() if k in model.get_params()})


def rows_for(name, n_rows, seed=0):
    """The table, the targets, and a score that the model's predictions should follow."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    score = X[:, 0] + np.sin(2 * X[:, 1])
    y = score + rng.normal(0, 0.3, n_rows)
    if name.endswith("Survival"):
        return X, np.c_[rng.random(n_rows) < 0.8, rng.exponential(np.exp(-2 * y))], score
    return X, y if name.endswith("Regressor") else 1 * (y > 0), score


def streamed(model, X, y, ends):
    """Yield the rows that it has been given, after each call."""
    name = type(model).__name__
    for start, end in zip([0, *ends], ends, strict=False):
        extra = {"classes": [0, 1]} if name.endswith("Classifier") else {}
        if name.endswith("Ranker"):
            extra = {"groups": np.arange(start, end) // 10}
        model.partial_fit(X[start:end], y[start:end], **extra)
        yield end


def random_ends(seed, n_rows):
    sizes = np.random.default_rng(seed).choice([10, 10, 20, 100, 300, 1100], n_rows)
    ends = 100 + sizes.cumsum()
    return [*ends[ends < n_rows].tolist(), n_rows]


def agreement(model, name):
    X, _, score = rows_for(name, 1000, seed=9)
    predicted = model.predict_proba(X)[:, 1] if name.endswith("Classifier") else model.predict(X)
    return np.corrcoef(predicted, score)[0, 1]


@each_stream
def test_each_row_is_counted_once_and_a_checkpoint_changes_nothing(name, seed):
    model, (X, y, _) = random_model(name, seed), rows_for(name, 2500)
    X[1500:, 0] *= -1  # a drift, for the watcher and the corrections to take part
    ends = random_ends(seed, 2200)
    for n_given in streamed(model, X, y, ends):
        assert model.n_samples_seen_ == n_given
    twins = model, reloaded(model)
    for twin in twins:
        list(streamed(twin, X[2200:], y[2200:], [10, 300]))
    assert fingerprint(twins[0]) == fingerprint(twins[1])
    snapshot = model._fitted.stream._now[0].snapshot
    if model.half_life is None and model.replay_size != 0:
        assert snapshot.store.rows().weight.sum() == pytest.approx(2500, rel=0.1)


@each_stream
def test_the_cut_into_calls_hardly_matters(name, seed):
    X, y, _ = rows_for(name, 2400)
    found = []
    for ends in (list(range(100, 2401, 100)), [1200, 2400], random_ends(seed, 2400)):
        # Without a store, boosting grows trees from each call's own rows.
        model = random_model(name, seed, coverage=None, replay_size=["auto", 400][seed])
        list(streamed(model, X, y, ends))
        found.append(agreement(model, name))
    assert min(found) > max(0.7, max(found) - 0.1)


@pytest.mark.parametrize("name", NAMES)
def test_the_ceiling_holds(name):
    ceiling, (X, y, _) = 1_200_000, rows_for(name, 14_000)
    model = random_model(name, 0, max_memory=ceiling, coverage=None, half_life=None, max_depth=8)
    list(streamed(random_model(name, 0, coverage=None), X, y, [200]))  # for what is imported late
    tracemalloc.start()
    try:
        list(streamed(model, X, y, list(range(2000, 14_001, 2000))))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(peak, len(pickle.dumps(model))) < 1.2 * ceiling


@pytest.mark.parametrize("name", NAMES)
def test_without_a_store_no_row_is_kept(name):
    X, y, _ = rows_for(name, 1500)
    list(streamed(model := random_model(name, 0, replay_size=0), X, y, [500, 1000, 1450, 1500]))
    saved = pickle.dumps(model)
    assert np.mean([cell.tobytes() in saved for cell in X[::-5, 0]]) < 0.03
