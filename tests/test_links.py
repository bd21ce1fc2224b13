import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from skforest._links import LINKS

INVERSES = {
    "identity": lambda raw: raw,
    "log": np.exp,
    "logit": lambda raw: expit(raw * [-1, 1]),
    "logit_each": expit,
    "softmax": lambda raw: softmax(raw, axis=1),
    "sorted": np.sort,
}


@pytest.mark.parametrize("name", LINKS)
def test_a_link_turns_raw_scores_into_outputs_by_its_formula(name):
    raw = np.random.default_rng(0).normal(size=(20, 1 if name == "logit" else 3))
    assert_allclose(LINKS[name].inverse(raw), INVERSES[name](raw))
