import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simd import on_path
from support.trees import NUMERIC, plain_raw, random_model, random_table, random_tree

from skforest import BoostedTreesRegressor
from skforest._kernels.common import cpu
from skforest._kernels.predict.lookup import Lookup
from skforest._model import programs
from skforest._model.programs import Programs
from skforest._model.sweep import Sweep

NEEDS_VECTORS = pytest.mark.skipif(cpu.get_path() == "plain", reason="Sweeps need vectors.")


@pytest.fixture
def eager(monkeypatch):
    """Programs are compiled at the first call that they make quicker."""
    for name in "WALKS_PER_SURVEY", "COMPILED_PROGRAM", "COMPILED_SPLIT", "COMPILED_VALUE":
        monkeypatch.setattr(programs, name, 0)


@pytest.mark.parametrize(
    ("n_rows", "kind"), [(1, Lookup), pytest.param(64, Sweep, marks=NEEDS_VECTORS)]
)
def test_a_program_waits_until_the_rows_repay_it_and_is_then_kept(n_rows, kind):
    rng = np.random.default_rng(0)
    trees, kept = random_model(rng, [30] * 60, NUMERIC).trees, Programs()
    table = random_table(rng, n_rows, NUMERIC)
    found = [kept.best(trees, table) for _ in range(6000 // n_rows)]
    assert found[0] is None
    assert found[-1] is found[-2]
    assert isinstance(found[-1], kind)


def test_only_plain_c_does_without_sweeps(eager):
    rng = np.random.default_rng(1)
    model, table = random_model(rng, [30] * 30), random_table(rng, 300)
    for name in cpu.PATHS:
        with on_path(name):
            assert (Programs().best(model.trees, table) is None) == (name == "plain")


@pytest.mark.parametrize("n_levels", [NUMERIC, (0, 5, 40), (0, 2000)])
def test_batches_of_any_size_and_threads_get_the_same_scores(eager, n_levels):
    rng = np.random.default_rng(2)
    model = random_model(rng, [20] * 20, n_levels)
    for n_rows in 1, 300, 0, 2, 13, 32, 33, 100, 1:
        table = random_table(rng, n_rows, n_levels)
        assert_array_equal(model.raw(table, 2), plain_raw(model, table))


@pytest.mark.parametrize("n_rows", [1, 300])
def test_a_program_is_renewed_when_a_tree_is_replaced_reweighted_or_dropped(eager, n_rows):
    rng = np.random.default_rng(3)
    model, table = random_model(rng, [30] * 30, NUMERIC, 1), random_table(rng, n_rows, NUMERIC)
    model.raw(table, 1)
    weight, model.trees[3] = model.trees[3].weight, random_tree(rng, 30, NUMERIC)
    model.trees[3].weight = weight
    assert_array_equal(model.raw(table, 1), plain_raw(model, table))
    model.trees[0].weight = 2
    assert_array_equal(model.raw(table, 1), plain_raw(model, table))
    model.trees.pop()
    assert_array_equal(model.raw(table, 1), plain_raw(model, table))


def test_a_request_follows_a_stream(eager):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(900, 3))
    estimator, request = BoostedTreesRegressor(n_estimators=10, random_state=0), X[:1]
    for rows in np.split(X, 6):
        estimator.partial_fit(rows, rows[:, 0] * rows[:, 1])
        model, table = estimator._model, estimator._schema.read(request, estimator)
        assert_array_equal(model.raw(table, 1), plain_raw(model, table))


def test_trees_too_large_for_a_program_are_not_kept_alive(eager):
    rng = np.random.default_rng(5)
    trees, kept = [random_tree(rng, 5000, NUMERIC)], Programs()
    before = sys.getrefcount(trees[0])
    assert kept.best(trees, random_table(rng, 1000, NUMERIC)) is None
    after = sys.getrefcount(trees[0])
    assert after == before
