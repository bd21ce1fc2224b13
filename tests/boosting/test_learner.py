"""Boosted streams, in the ways that they differ from a forest's."""

import numpy as np
import pytest
from support.boosting import classes_of
from support.estimators import update

from skforest import BoostedTreesClassifier, BoostedTreesRegressor
from skforest._data.rows import Rows
from skforest._losses.choice import loss_for

RNG = np.random.default_rng(0)
X = RNG.random((6000, 3))
y = RNG.gamma(8, np.exp(2 * X[:, 0] * X[:, 1] + X[:, 2]) / 8)
SMALL = {"n_estimators": 30, "learning_rate": 0.3, "max_depth": 3, "random_state": 0}


def streamed(model, target, first=0):
    for start in range(first, 4000, 200):
        update(model, X[start : start + 200], target[start : start + 200], classes=range(3))
    return model


def held_out_loss(model, target):
    table = model._schema.read(X[4000:])
    rows = Rows(table, model._task.encode(target[4000:]), np.ones(table.n_rows))
    return (
        loss_for(model._task, model._family.own_settings(model, model._tasks[0]))
        .values(rows, model._model.raw(table, 1))
        .mean()
    )


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "absolute_error"},
        {"loss": "quantile", "quantile": 0.8},
        {"loss": "poisson"},
        {"loss": "gamma"},
        {"tree_shape": "oblivious", "growing": "layer_by_layer", "pruning": "post"},
        {"multiclass_strategy": "tree_per_class"},
        {"multiclass_strategy": "diagonal_hessian"},
        {"multiclass_strategy": "full_hessian"},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
def test_every_loss_and_strategy_learns_more_than_its_store_holds(options):
    kind, target = BoostedTreesRegressor, y
    if "multiclass_strategy" in options:
        kind, target = BoostedTreesClassifier, classes_of(y, 3)
    model = streamed(kind(**SMALL, **options, replay_size=400), target)
    on_store = kind(**SMALL, **options).fit(X[:400], target[:400])
    assert held_out_loss(model, target) < held_out_loss(on_store, target)
    assert model.n_iter_ <= SMALL["n_estimators"]


def test_a_streamed_quantile_keeps_its_coverage():
    model = BoostedTreesRegressor(**SMALL, loss="quantile", quantile=0.8, replay_size=400)
    covered = y[4000:] <= streamed(model, y).predict(X[4000:])
    assert covered.mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("n_fitted", [0, 1000])
def test_updates_keep_a_monotonic_constraint_that_the_rows_defy(n_fitted):
    model = BoostedTreesRegressor(**SMALL, monotonic_cst=[1, 0, 0], replay_size=400)
    target = np.where(np.arange(len(y)) < 2000, y, y - 10 * X[:, 0])
    if n_fitted:
        model.fit(X[:n_fitted], target[:n_fitted])
    grid = np.repeat(X[:100], 21, axis=0)
    grid[:, 0] = np.tile(np.linspace(0, 1, 21), 100)
    assert np.diff(streamed(model, target, n_fitted).predict(grid).reshape(100, 21)).min() >= 0


def test_early_stopping_withholds_no_row_and_ends_no_stream():
    model = streamed(BoostedTreesRegressor(early_stopping=True, random_state=0), y)
    assert model._model.trees[0].array("weight")[0] == pytest.approx(4000)


def test_calls_too_small_to_grow_trees_from_draw_a_warning():
    model = BoostedTreesRegressor(replay_size=0)
    with pytest.warns(UserWarning, match="replay_size"):
        for start in range(0, 1000, 10):
            model.partial_fit(X[start : start + 10], y[start : start + 10])
