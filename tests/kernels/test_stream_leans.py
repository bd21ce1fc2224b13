import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skforest._kernels.stream.leans import FEWEST_ERRORS, leans, usual_errors

RUN_ROWS, FEWEST_ROWS = 25, 75


def rows(n_rows, n_outputs, share, shift=0.0):
    rng = np.random.default_rng(n_rows)
    wave = np.sin(np.arange(n_rows) / 30)[:, None] / 5
    errors = rng.uniform(-0.5, 0.5, (n_rows, n_outputs)) + wave + shift
    return errors, rng.uniform(0.5, 2, n_rows), None if share == 1 else rng.random(n_rows) < share


def moments(errors, weight):
    errors = np.column_stack([errors, np.square(errors).sum(axis=1)])
    shares = (weight / weight.sum())[:, None]
    mean = (shares * errors).sum(axis=0)
    return mean, shares * (errors - mean), 1 / np.square(shares).sum()


def usual_twin(errors, weight, is_in):
    is_known = is_in is None or is_in.sum() >= FEWEST_ERRORS
    chosen = np.flatnonzero(is_in) if is_known and is_in is not None else np.arange(len(weight))
    mean, parts, n_rows = moments(errors[chosen], weight[chosen])
    squares = np.square(parts).sum(axis=0)
    starts = np.flatnonzero(np.diff(chosen // RUN_ROWS, prepend=-1))
    wander = np.square(np.add.reduceat(parts, starts)).sum(axis=0) / squares
    mean[:-1] *= is_known
    wander = np.maximum(wander - np.sqrt(8 / len(starts)), 1)
    return np.array([mean, squares * n_rows, wander, np.full_like(mean, n_rows)])


def leans_twin(errors, weight, is_in, usual, factors):
    errors, weight = (errors, weight) if is_in is None else (errors[is_in], weight[is_in])
    (mean, parts, n_rows), (usual_mean, variance, wander, n_usual) = moments(errors, weight), usual
    variance = np.maximum(np.square(parts).sum(axis=0) * n_rows, variance)
    least = np.dot(factors, np.mean([np.abs(errors), errors, errors**2], axis=1))
    variance[:-1] = np.maximum(variance[:-1], least)
    excess = np.maximum(np.abs(mean) - np.maximum(np.sign(mean) * usual_mean, 0), 0)
    return np.sign(mean) * excess / np.sqrt(variance * wander * (1 / n_rows + 1 / n_usual))


@pytest.mark.parametrize("share", [1, 0.3, 0.05, 0.005])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_what_is_usual_matches_numpy(n_outputs, share):
    some = rows(410, n_outputs, share)
    assert_allclose(usual_errors(*some, RUN_ROWS, FEWEST_ROWS), usual_twin(*some))


@pytest.mark.parametrize("factors", [(0, 0, 0), (1, 0, -1), (0.5, -0.5, 0)])
@pytest.mark.parametrize("shift", [-0.2, 0, 0.2])
@pytest.mark.parametrize("share", [1, 0.3])
def test_leans_match_numpy(share, shift, factors):
    usual, some = usual_twin(*rows(400, 3, 1)), rows(90, 3, share, shift)
    assert_allclose(leans(*some, usual, factors, 6, 9), leans_twin(*some, usual, factors))


def test_too_few_rows_have_nothing_usual_and_no_lean():
    usual = usual_errors(*rows(FEWEST_ROWS - 1, 1, 1), RUN_ROWS, FEWEST_ROWS)
    assert_array_equal(usual, [[0, np.inf], [0, 0], [1, 1], [np.inf, np.inf]])
    assert_array_equal(leans(*rows(5, 1, 1, 3), usual, (0, 0, 0), 6, 9), [0, 0])
    assert_array_equal(leans(np.ones((8, 1)), np.ones(8), None, usual, (0, 0, 0), 6, 9), [9, 0])


def test_a_row_that_does_not_count_may_have_any_error():
    errors, weight, is_in = rows(200, 2, 0.5)
    wild = np.where(is_in[:, None], errors, [np.inf, 1e150])
    usual = usual_errors(errors, weight, is_in, RUN_ROWS, FEWEST_ROWS)
    assert_array_equal(usual_errors(wild, weight, is_in, RUN_ROWS, FEWEST_ROWS), usual)
