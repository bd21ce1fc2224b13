import numpy as np
import pytest
from support import survival as twins

from skforest._data.concordance import concordance


@pytest.mark.parametrize("seed", range(5))
def test_the_index_is_that_of_counting_every_pair(seed):
    event, time, entry, weight = twins.ragged(150, seed)
    entry[:10] = time[:10]  # never at risk
    risk = np.random.default_rng(seed).integers(20, size=150) - time
    given = event, time, entry, risk, weight
    assert concordance(*given) == pytest.approx(twins.concordance(*given))


def test_the_index_is_that_of_scikit_survival():
    metrics = pytest.importorskip("sksurv.metrics")
    event, time, _, risk = twins.ragged(200, 0)
    theirs = metrics.concordance_index_censored(event > 0, time, risk.round(1))[0]
    assert concordance(event, time, 0 * time, risk.round(1), np.ones(200)) == pytest.approx(theirs)


def test_without_a_pair_the_index_is_undefined():
    with pytest.warns(UserWarning, match="undefined"):
        assert np.isnan(concordance(np.zeros(3), np.arange(3.0), *np.zeros((2, 3)), np.ones(3)))
