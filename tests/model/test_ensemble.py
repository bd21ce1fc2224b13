import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.trees import MIXED, plain_raw, random_model, random_table

from skforest._kernels.common.tree import Tree
from skforest._model.ensemble import Ensemble


@pytest.fixture
def model():
    return random_model(np.random.default_rng(0), [12] * 6, link="softmax")


@pytest.fixture
def table():
    return random_table(np.random.default_rng(1), 120)


def test_stages_add_up_to_the_whole(model, table):
    raw = model.raw(table, 1, slice(2))
    model.add_raw(table, slice(2, None), raw, 1)
    assert_array_equal(raw, plain_raw(model, table))
    assert_array_equal(model.inverse_link(raw), model.predict(table, 1))


def test_raw_scores_of_the_wrong_shape_are_refused(model, table):
    with pytest.raises(ValueError, match="shape"):
        model.add_raw(table, slice(None), np.zeros((120, 2)), 1)


def test_model_without_trees_predicts_its_baseline(table):
    model = Ensemble([0.0], "logit")
    assert_array_equal(model.predict(table, 2), np.full((120, 2), 0.5))
    assert model.apply(table, 2).shape == (120, 0)


def test_importances_are_shares_of_weighted_gain(model):
    gains = sum(
        tree.weight * np.bincount(tree.array("feature"), tree.array("gain"), len(MIXED))
        for tree in model.trees
    )
    assert_allclose(model.importances(len(MIXED)), gains / gains.sum())
    assert_array_equal(Ensemble([0], "identity", [Tree(1)]).importances(2), [0, 0])


@pytest.mark.parametrize("copied", [Ensemble.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_shares_nothing(model, table, copied):
    before, twin = model.predict(table, 1), copied(model)
    model.trees[0].weight, model.baseline[0] = 9, 9
    assert_array_equal(twin.predict(table, 1), before)
