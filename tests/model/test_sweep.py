import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simd import on_path, same_on_every_path
from support.trees import MIXED, NUMERIC, plain_raw, random_model, random_table, random_tree

from skforest._kernels.common import cpu
from skforest._kernels.predict import scores as predict
from skforest._links import SOFTMAX
from skforest._model.sweep import Sweeps, compile_trees

pytestmark = pytest.mark.skipif(cpu.get_path() == "plain", reason="Sweeps need vectors.")


def swept(model, table, n_threads=1):
    program = compile_trees(model.trees)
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


def test_program_waits_until_the_rows_repay_it_and_is_then_kept():
    rng = np.random.default_rng(2)
    trees, table, sweeps = random_model(rng, [30] * 30).trees, random_table(rng, 150), Sweeps()
    programs = [sweeps.program(trees, table) for _ in range(30)]
    assert programs[0] is None
    assert programs[-1] is programs[-2] is not None


def test_program_is_renewed_when_a_tree_is_replaced_or_reweighted():
    rng = np.random.default_rng(3)
    model, table = random_model(rng, [30] * 30), random_table(rng, 4000)
    model.raw(table, 1)
    model.trees[3] = random_tree(rng, 30)
    model.trees[3].weight = model.trees[2].weight
    assert_array_equal(model.raw(table, 1), plain_raw(model, table))
    model.trees[0].weight = 2
    assert_array_equal(model.raw(table, 1), plain_raw(model, table))


@pytest.mark.parametrize("n_rows", [1, 7, 32, 33, 64, 65, 128, 129, 161, 255, 257])
def test_sweep_takes_any_number_of_rows(n_rows):
    rng = np.random.default_rng(4)
    model = random_model(rng, [5, 30, 300], MIXED)
    table = random_table(rng, n_rows, MIXED, gaps=0.1)
    assert_array_equal(swept(model, table), plain_raw(model, table))


def test_only_plain_c_does_without_sweeps():
    rng = np.random.default_rng(4)
    model, table = random_model(rng, [30] * 30, link=SOFTMAX), random_table(rng, 4000)
    for name in cpu.PATHS:
        with on_path(name):
            assert (Sweeps().program(model.trees, table) is None) == (name == "plain")
    same_on_every_path(lambda: model.predict(table, 1))
