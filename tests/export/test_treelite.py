import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.exporting import (
    assert_treelite_matches,
    awkward_frame,
    trained,
    with_unseen_levels,
)

from skforest import to_treelite


@pytest.mark.parametrize("case", ["forest of two outputs", "tree per class", "poisson"])
def test_treelite_predicts_the_same_with_gaps_and_unseen_levels(case):
    model, X = trained(case, *awkward_frame()), with_unseen_levels(awkward_frame(seed=1)[0])
    converted = to_treelite(model)
    assert list(converted.attributes["levels"]) == ["city", "label"]  # sizes are whole numbers
    assert_treelite_matches(model, X, converted)


def test_several_quantiles_are_refused():
    with pytest.raises(ValueError, match="several quantiles"):
        to_treelite(trained("quantiles", *awkward_frame()))


def test_infinite_levels_are_listed_as_text():
    X = pd.DataFrame({"limit": pd.Categorical([-np.inf, 5, np.inf] * 30)})
    model = trained("forest", X, np.arange(90) % 3)
    assert to_treelite(model).attributes["levels"] == {"limit": ["-inf", 5, "inf"]}
    assert_treelite_matches(model, X, to_treelite(model))


@pytest.mark.parametrize("case", ["forest", "poisson"])
def test_absent_entries_of_a_sparse_matrix_are_zeros(case):
    rng = np.random.default_rng(0)
    dense = rng.integers(-2, 3, (500, 3)) * (rng.random((500, 3)) < 0.6) * 1.0
    dense[:, 2] = np.abs(dense[:, 2])
    score, X = dense[:, 0] - dense[:, 1] ** 2 + dense[:, 2] % 2, sparse.csr_matrix(dense)
    model = trained(case, X, score, categorical_features=[2])
    assert_treelite_matches(model, X, to_treelite(model))
    model = trained(case, dense, score, categorical_features=[2])
    assert_treelite_matches(model, X, to_treelite(model, sparse=True))

    dense[::5, 0] = np.nan
    model = trained(case, sparse.csr_matrix(dense), score)
    with pytest.raises(ValueError, match="sparse=False"):
        to_treelite(model)
    assert_treelite_matches(model, dense, to_treelite(model, sparse=False))
