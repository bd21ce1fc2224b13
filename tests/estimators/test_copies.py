"""Clones, frozen copies, subclasses and warm starts."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support.estimators import Subject, outputs, plain_rule, reloaded

from skforest import BoostedTreesClassifier, BoostedTreesRegressor

X, y = plain_rule()


class Priced(BoostedTreesRegressor):
    def __init__(self, currency="EUR", max_depth=2):
        super().__init__(n_estimators=3, max_depth=max_depth, random_state=0)
        self.currency = currency

    def fit(self, X, y):
        self.dearest_ = y.max()
        return super().fit(X, y)

    def predict(self, X):
        return super().predict(X).round(2)


def test_a_subclass_keeps_its_parameters_attributes_and_methods():
    model = Priced("CHF").fit(X, y).partial_fit(X, y)
    for twin in model, model.freeze(), reloaded(model):
        assert (type(twin), twin.currency, twin.dearest_) == (Priced, "CHF", 1)
        assert twin.score(X, y) == model.score(X, y)


def test_a_metadata_request_does_not_carry_the_model_into_a_copy(streamer):
    with sklearn.config_context(enable_metadata_routing=True):
        model = streamer.learn(streamer.new().set_fit_request(sample_weight=True), X, y)
        plain = streamer.trained(X, y)
        for copy in clone, lambda model: model.freeze():
            assert copy(model).get_metadata_routing().consumes("fit", ["sample_weight"])
            assert len(pickle.dumps(copy(model))) < len(pickle.dumps(copy(plain))) + 2000


def test_a_warm_start_draws_as_one_fit_would_even_from_a_generator(fitter):
    def new(n_estimators):
        generator = np.random.RandomState(0)
        sampled = {"subsample" if fitter.boosts else "max_samples": 0.5, "n_candidates": 4}
        return fitter.new(n_estimators=n_estimators, random_state=generator, **sampled)

    model = reloaded(new(3).set_params(warm_start=True).fit(X, y))
    assert_array_equal(
        outputs(model.set_params(n_estimators=6).fit(X, y), X), outputs(new(6).fit(X, y), X)
    )


def test_a_warm_start_that_can_add_no_round_says_so():
    model = Subject("BoostedTreesClassifier").trained(X, y, warm_start=True)
    with pytest.warns(UserWarning, match="n_estimators"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="n_estimators"):
        model.set_params(n_estimators=2).fit(X, y)


def test_a_saved_model_gets_the_defaults_of_parameters_that_are_newer_than_it():
    state = BoostedTreesClassifier(n_estimators=2).fit(X, y).__getstate__()
    del state["interaction_cst"]
    model = BoostedTreesClassifier.__new__(BoostedTreesClassifier)
    model.__setstate__(state)
    assert clone(model).interaction_cst is None
