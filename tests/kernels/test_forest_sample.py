import numpy as np
import pytest
from scipy import stats
from support import forests

from skforest._kernels.forest.sample import bagged_rows, sampled_rows


def test_a_large_leaf_is_scored_on_a_sample_without_repeats():
    batch = forests.mixed_batch(5000, 3)
    rows, _ = sampled_rows(batch, 250, 0)
    assert len(set(rows)) == len(rows) == 250


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_sample_holds_a_rare_class_and_weights_the_common_one_back(is_packed):
    batch = forests.mixed_batch(64_000, 2)
    batch.y[:] = np.arange(len(batch))[:, None] % 3200 == 17
    rows, weight = sampled_rows(batch, 250, 0, forests.packed(batch, 2) if is_packed else None)
    assert batch.y[rows].sum() == 20
    assert len(rows) < 500
    assert weight.sum() == pytest.approx(len(batch), rel=0.01)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_a_tree_takes_each_row_by_its_chance(bootstrap):
    batch = forests.mixed_batch(40_000, 0, weighted=True)
    rows, weight = bagged_rows(5, 0.7, bootstrap, batch.weight)
    times = np.zeros(len(batch), int)
    times[rows] = np.round(weight / batch.weight[rows])
    law = stats.poisson(0.7) if bootstrap else stats.bernoulli(0.7)
    shares = np.bincount(times, minlength=4)[:4] / len(batch)
    np.testing.assert_allclose(shares, law.pmf(range(4)), atol=0.01)
