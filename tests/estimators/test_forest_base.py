import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from support.estimators import mixed_rows, plain_rule

from skforest import RandomForestClassifier, RandomForestRegressor, export_frame


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_forest_is_the_mean_of_its_trees(method):
    X, y = mixed_rows()
    classes = {"classes": np.unique(y)} if method == "partial_fit" else {}
    model = getattr(RandomForestClassifier(4, random_state=0), method)(X, y, **classes)
    assert len(model) == len(model.estimators_) == 4
    assert_allclose(np.mean([t.predict_proba(X) for t in model], axis=0), model.predict_proba(X))
    assert_array_equal(model[-1].apply(X), model.apply(X)[:, -1:])
    assert [tree.n_nodes_[0] for tree in model.estimators_[1:3]] == model.n_nodes_[1:3].tolist()
    with pytest.raises(IndexError):
        model[4]


def test_a_tree_is_an_estimator_of_its_own():
    X, y = plain_rule()
    model = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    before, tree = model.predict(X), pickle.loads(pickle.dumps(model.estimators_[1]))
    assert (tree.n_estimators, hasattr(tree, "oob_score_")) == (1, False)
    assert_array_equal(tree.predict(X), model[1].predict(X))
    model[1].set_params(oob_score=False).partial_fit(X, -y)
    assert_array_equal(model.predict(X), before)


def test_other_libraries_take_a_forest_for_one_object():
    X, y = plain_rule()
    model = RandomForestRegressor(3)
    assert model
    assert not hasattr(model, "estimators_")
    with pytest.raises(NotFittedError):
        len(model)
    grid = {"forest": [RandomForestRegressor(2), model.fit(X, y)]}
    search = GridSearchCV(Pipeline([("forest", model)]), grid, cv=2).fit(X, y)
    assert search.cv_results_["param_forest"].tolist() == grid["forest"]
    assert [tree.n_estimators for tree in np.array(model.estimators_)] == [1, 1, 1]


@pytest.mark.parametrize("constant", [False, True])
def test_decision_path_marks_each_leaf_and_its_ancestors(constant):
    X, y = mixed_rows()
    model = RandomForestRegressor(3, random_state=0).fit(X, y * (not constant))
    (indicator, starts), leaves = model.decision_path(X), model.apply(X)
    assert_array_equal(np.diff(starts), model.n_nodes_)
    parent = export_frame(model)["parent"].fillna(-1).to_numpy()
    expected = np.zeros(indicator.shape)
    for (row, tree), node in np.ndenumerate(leaves):
        while node >= 0:
            expected[row, starts[tree] + node] = 1
            node = parent[starts[tree] + node]
    assert_array_equal(indicator.toarray(), expected)
    assert indicator.has_canonical_format
