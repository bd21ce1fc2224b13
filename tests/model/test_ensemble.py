import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.trees import MIXED, plain_raw, random_model, random_table

from skforest._kernels.common.tree import Tree
from skforest._links import IDENTITY, LOGIT, SOFTMAX
from skforest._model.ensemble import Ensemble


@pytest.fixture
def model():
    return random_model(np.random.default_rng(0), [12] * 6, link=SOFTMAX)


@pytest.fixture
def table():
    return random_table(np.random.default_rng(1), 120)


def test_stages_add_up_to_the_whole(model, table):
    raw = model.raw(table, 1, slice(2))
    model.add_raw(table, slice(2, None), raw, 1)
    assert_array_equal(raw, plain_raw(model, table))
    assert_array_equal(model.link.inverse(raw), model.predict(table, 1))


def test_raw_scores_of_the_wrong_shape_are_refused(model, table):
    with pytest.raises(ValueError, match="shape"):
        model.add_raw(table, slice(None), np.zeros((120, 2)), 1)


def test_model_without_trees_predicts_its_baseline(table):
    model = Ensemble([0.0], LOGIT)
    assert_array_equal(model.predict(table, 2), np.full((120, 2), 0.5))
    assert model.apply(table, 2).shape == (120, 0)


def test_importances_are_shares_of_weighted_gain(model):
    gains = sum(
        tree.weight * np.bincount(tree.array("feature"), tree.array("gain"), len(MIXED))
        for tree in model.trees
    )
    assert_allclose(model.importances(len(MIXED)), gains / gains.sum())
    assert_array_equal(Ensemble([0], IDENTITY, [Tree(1)]).importances(2), [0, 0])


@pytest.mark.parametrize("copied", [Ensemble.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_shares_nothing(model, table, copied):
    before, twin = model.predict(table, 1), copied(model)
    model.trees[0].weight, model.baseline[0] = 9, 9
    assert_array_equal(twin.predict(table, 1), before)


def test_rounds_may_differ_in_length():
    model = Ensemble([0, 0], SOFTMAX, [Tree(2), Tree(1, 0), Tree(1, 1), Tree(2)])
    assert (model.n_rounds, model.round_ends) == (3, [1, 3, 4])
    assert model.rounds == [slice(0, 1), slice(1, 3), slice(3, 4)]
    assert [len(model.first_rounds(n).trees) for n in range(5)] == [0, 1, 3, 4, 4]


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (([], IDENTITY), "baseline"),
        (([0, 0], LOGIT), "baseline"),
        (([0], IDENTITY, [Tree(2)]), "outputs that the model lacks"),
        (([0, 0], IDENTITY, [Tree(1, 1), Tree(1, 0)]), "each output in turn"),
        (([0, 0], IDENTITY, [Tree(1)]), "last round"),
        (([0], IDENTITY, [], True), "not the mean"),
        (([0], IDENTITY, [Tree(1), Tree(1)], True), "not the mean"),
    ],
)
def test_invalid_model_is_refused(arguments, fault):
    with pytest.raises(ValueError, match=fault):
        Ensemble(*arguments)
