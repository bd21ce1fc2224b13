import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simd import same_on_every_path
from support.trees import MIXED, NUMERIC, plain_raw, random_model, random_table, random_tree

from skforest._kernels.predict import scores as predict
from skforest._kernels.predict.lookup import MOST_LEAVES
from skforest._model import sweep
from skforest._model.sweep import compile_sweep


def swept(model, table, n_threads=1):
    program = compile_sweep(model.trees)
    arguments = model.trees, program, table, model.baseline, "identity", n_threads
    return same_on_every_path(lambda: predict.scores(*arguments))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("n_levels", [NUMERIC, MIXED, (3, 70), (0,)])
@pytest.mark.parametrize("sizes", [[1], [2, 1, 2], [20, 9], [256, 257, 64, 600]])
def test_sweep_matches_numpy(sizes, n_levels, gaps, dtype):
    rng = np.random.default_rng(0)
    model = random_model(rng, sizes, n_levels)
    table = random_table(rng, 600, n_levels, gaps=gaps, dtype=dtype)
    assert_array_equal(swept(model, table, 2), plain_raw(model, table))


def test_sweep_follows_a_long_chain():
    rng = np.random.default_rng(1)
    model, table = random_model(rng, []), random_table(rng, 300)
    model.trees.append(random_tree(rng, 400, chain=True))
    assert_array_equal(swept(model, table), plain_raw(model, table))


@pytest.mark.parametrize("n_rows", [1, 7, 32, 33, 64, 65, 128, 129, 161, 255, 257])
def test_sweep_takes_any_number_of_rows(n_rows):
    rng = np.random.default_rng(4)
    model = random_model(rng, [5, 30, 300], MIXED)
    table = random_table(rng, n_rows, MIXED, gaps=0.1)
    assert_array_equal(swept(model, table), plain_raw(model, table))


@pytest.mark.parametrize("n_leaves", [8, 9, 16, 17, 255, 512, 513, MOST_LEAVES])
def test_sweep_ranks_every_leaf(n_leaves):
    rng = np.random.default_rng(5)
    model, table = random_model(rng, [n_leaves], NUMERIC), random_table(rng, 2000, NUMERIC)
    assert_array_equal(swept(model, table), plain_raw(model, table))


def test_too_many_thresholds_are_left_to_the_walk(monkeypatch):
    monkeypatch.setattr(sweep, "MOST_SLICES", 20)
    assert compile_sweep(random_model(np.random.default_rng(6), [50] * 3, NUMERIC).trees) is None
