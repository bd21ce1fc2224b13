import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.trees import MIXED, NUMERIC, plain_raw, random_model, random_table, random_tree

from skforest._kernels.predict import scores as predict
from skforest._kernels.predict.lookup import MOST_LEAVES
from skforest._links import LOGIT
from skforest._model.lookup import compile_lookup

FEW_LEVELS = (0, 5, 0, 40, 70, 0)


def looked_up(model, table, link="identity"):
    program = compile_lookup(model.trees)
    assert program is not None
    return predict.scores(model.trees, program, table, model.baseline, link, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("n_levels", [NUMERIC, FEW_LEVELS, (3, 1), (0,)])
@pytest.mark.parametrize("sizes", [[1], [2, 1, 2], [6] * 33, [300, 9]])
def test_lookup_matches_numpy(sizes, n_levels, n_outputs, dtype):
    rng = np.random.default_rng(0)
    model = random_model(rng, sizes, n_levels, n_outputs)
    table = random_table(rng, 200, n_levels, dtype=dtype)
    assert_array_equal(looked_up(model, table), plain_raw(model, table))


def test_levels_that_no_set_has_go_right():
    rng = np.random.default_rng(1)
    model, table = random_model(rng, [20] * 5, FEW_LEVELS), random_table(rng, 200, MIXED)
    assert_array_equal(looked_up(model, table), plain_raw(model, table))


def test_the_link_is_undone_and_scores_can_be_added():
    rng = np.random.default_rng(2)
    model = random_model(rng, [9] * 5, NUMERIC, 1, LOGIT)
    table = random_table(rng, 7, NUMERIC)
    assert_array_equal(looked_up(model, table, "logit"), LOGIT.inverse(plain_raw(model, table)))
    raw = np.tile(model.baseline, (7, 1))
    predict.add_raw(model.trees, compile_lookup(model.trees), table, raw, 1)
    assert_array_equal(raw, plain_raw(model, table))


@pytest.mark.parametrize("chain", [False, True])
def test_the_largest_tree_is_looked_up_and_a_larger_one_refused(chain):
    rng = np.random.default_rng(3)
    model, table = random_model(rng, []), random_table(rng, 300, NUMERIC)
    model.trees.append(random_tree(rng, MOST_LEAVES, NUMERIC, chain=chain))
    assert_array_equal(looked_up(model, table), plain_raw(model, table))
    with pytest.raises(ValueError, match="too many leaves"):
        compile_lookup([random_tree(rng, MOST_LEAVES + 1, NUMERIC)])


def test_sets_of_very_many_levels_are_left_to_the_walk():
    assert compile_lookup(random_model(np.random.default_rng(4), [9] * 3, (2000,)).trees) is None
