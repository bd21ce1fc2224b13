import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.trees import MIXED, NUMERIC, plain_raw, random_model, random_table, random_tree

from skforest._kernels.common import cpu
from skforest._kernels.predict import scores as predict
from skforest._links import SOFTMAX
from skforest._model.sweep import Sweeps, compile_trees

pytestmark = pytest.mark.skipif(not cpu.is_vectorised(), reason="Sweeps need AVX2.")


def swept(model, table, n_threads=1):
    program = compile_trees(model.trees)
    return predict.scores(model.trees, program, table, model.baseline, "identity", n_threads)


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


def test_portable_kernels_give_the_same_bits():
    rng = np.random.default_rng(4)
    model, table = random_model(rng, [30] * 30, link=SOFTMAX), random_table(rng, 4000)
    assert Sweeps().program(model.trees, table) is not None
    vectorised = model.predict(table, 1)
    cpu.set_vectorised(False)
    try:
        assert Sweeps().program(model.trees, table) is None
        assert_array_equal(model.predict(table, 1), vectorised)
    finally:
        cpu.set_vectorised(True)
