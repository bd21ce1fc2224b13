import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.estimators import Subject, plain_rule, reloaded

X = plain_rule(400)[0]
Y = np.column_stack([X[:, 0] > 4, X[:, 1] > 7, (X[:, 0] > 4) | (X[:, 2] > 6)]).astype(int)
each_classifier = pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "BoostedTreesClassifier"]
)


@each_classifier
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_each_label_is_learnt_with_a_probability_of_its_own(name, method):
    model = reloaded(Subject(name, method).trained(X[:150], Y[:150], classes=range(3)))
    model.partial_fit(X[150:300], Y[150:300].astype(bool))
    probabilities = model.predict_proba(X[300:])
    assert probabilities.shape == (100, 3) and 0 <= probabilities.min() <= probabilities.max() <= 1
    assert_array_equal(model.predict(X[300:]), probabilities > 0.5)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.score(X[300:], Y[300:]) > 0.95
    assert model.predict_contributions(X[:2]).shape == (2, 3, 5)


@each_classifier
@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [({}, 2 * Y, "MultiOutputClassifier"), ({"class_weight": "balanced"}, Y, "class_weight")],
)
def test_what_is_not_multi_label_is_refused_by_name(name, parameters, y, message):
    with pytest.raises(ValueError, match=message):
        Subject(name).trained(X, y, **parameters)
