import numpy as np
import pytest
import treelite
from sklearn.base import is_classifier
from support.exporting import (
    CASES,
    assert_same_outputs,
    awkward_frame,
    seconds,
    trained,
    with_unseen_levels,
)

from skforest import to_treelite


@pytest.mark.parametrize("case", CASES)
def test_treelite_predicts_the_same_with_gaps_and_unseen_levels(case):
    model, X = trained(case, *awkward_frame()), with_unseen_levels(awkward_frame(seed=1)[0])
    converted = treelite.Model.deserialize_bytes(to_treelite(model).serialize_bytes())
    levels = converted.attributes["levels"]
    assert list(levels) == ["city", "label"]  # sizes are whole numbers, and given as they are
    codes = {
        name: X[name].astype(object).map({level: code for code, level in enumerate(known)})
        for name, known in levels.items()
    }
    matrix = X.assign(day=seconds(X["day"]), **codes).to_numpy(np.float64)
    found = treelite.gtil.predict(converted, matrix, nthread=1).reshape(len(X), -1)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    if case == "boosting of two classes":
        expected = expected[:, 1]
    # Treelite's softmax passes through float32.
    assert_same_outputs(found, expected.reshape(len(X), -1), 1e-6)
