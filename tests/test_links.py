import numpy as np
import pytest
from numpy.testing import assert_allclose

from skforest._links import LINKS, LOGIT


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_forward_gives_raw_scores_for_the_outputs(link):
    outputs = link.inverse(np.random.default_rng(0).normal(size=(20, 1 if link == LOGIT else 3)))
    assert_allclose(link.inverse(link.forward(outputs)), outputs)
