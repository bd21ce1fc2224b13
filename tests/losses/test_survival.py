import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import survival as twins
from support.simd import same_on_every_path

from skforest._data.rows import Rows
from skforest._data.survival import Survival
from skforest._data.table import Table
from skforest._losses.survival import STIFFNESS, Hazard

N_ROWS = 300  # more than one of the kernel's blocks
EVENT, TIME, ENTRY, WEIGHT = twins.ragged(N_ROWS, 0, 40)
ROWS = Rows(Table(np.empty((N_ROWS, 0)), np.empty(0, np.int32)), np.c_[EVENT, TIME, ENTRY], WEIGHT)
TASK = Survival.learn(None).after(ROWS).for_fit()
LOSS = Hazard(TASK)
RAW = np.random.default_rng(1).normal(size=(N_ROWS, LOSS.n_outputs))


def test_the_loss_is_the_poisson_deviance_of_a_row_for_each_interval():
    expected = TASK.clock.exposures(ENTRY, TIME) * LOSS.by_interval(RAW)
    seen = EVENT[:, None] * (TASK.clock.interval(TIME)[:, None] == np.arange(expected.shape[1]))
    deviance = expected - seen * (1 + np.log(np.where(seen, expected, 1)))
    assert_allclose(LOSS.values(ROWS, RAW), deviance.sum(axis=1))
    gradients, hessians = LOSS.derivatives(ROWS, RAW)
    assert_allclose(gradients, np.c_[(expected - seen).sum(axis=1), expected - seen], atol=1e-12)
    assert_allclose(hessians, np.c_[expected.sum(axis=1), STIFFNESS * expected])


def test_every_path_gives_the_same_bits():
    same_on_every_path(lambda: (LOSS.derivatives(ROWS, RAW), LOSS.values(ROWS, RAW)))


def test_the_best_constant_of_other_rows_than_the_clocks_has_next_to_no_gradient():
    weight = WEIGHT * (1 + 3 * EVENT * (TIME > 20))
    start = LOSS.best_constant(TASK.totals(ROWS.y, weight) / weight.sum(), N_ROWS)
    gradients = LOSS.derivatives(ROWS, np.tile(start, (N_ROWS, 1)))[0]
    assert np.average(gradients, 0, weight) == pytest.approx(0, abs=2e-3)


def test_a_correction_leaves_the_intervals_that_its_rows_never_saw():
    late = ROWS.take(np.flatnonzero(TASK.clock.cuts[1] < TIME))
    late.y[:, 2] = TASK.clock.cuts[1]
    before, after = LOSS.by_interval(RAW), LOSS.by_interval(LOSS.confined([RAW], late)[0])
    assert_allclose(after[:, :2], 1)
    assert_allclose(after[:, 2], before[:, 2])
    assert_allclose(LOSS.confined([RAW], ROWS)[0], RAW, atol=1e-9)
