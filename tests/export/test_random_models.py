"""Random models on random frames predict the same in the runtimes that they are exported to."""

import numpy as np
import pandas as pd
import pytest
from support.exporting import (
    CASES,
    assert_onnx_matches,
    assert_treelite_matches,
    onnx_inputs,
    run_onnx,
    trained,
)

from skforest import to_onnx, to_treelite

N_LEARNT, N_ROWS = 300, 400
ODD_TEXT = ["é", "a\nb", "a\0b", '"', "\\", "nan", "🌲"]
# Each turns codes into the cells of a column.
COLUMNS = {
    "number": lambda codes: codes / 7 - 1,
    "huge": lambda codes: (codes - 2.0) * 1e290,
    "close": lambda codes: 1e9 + codes / 1000,
    "infinite": lambda codes: np.where(codes == 1, np.inf, np.where(codes == 0, -np.inf, codes)),
    "flag": lambda codes: codes % 2 == 0,
    "time": lambda codes: pd.Timestamp("2031-05-06") + pd.to_timedelta(codes, unit="s"),
    "text": lambda codes: [f"level {ODD_TEXT[code % 7]}{code // 7}" for code in codes],
    "whole_levels": lambda codes: pd.Categorical(3 * codes),
    "signed_levels": lambda codes: pd.Categorical(codes / 10 - 0.2),
    "ordered": lambda codes: pd.Categorical([f"grade {c}" for c in codes], ordered=True),
}


def random_frame(rng):
    """The rows past N_LEARNT have levels and gaps that the others may lack."""
    columns, score = {}, rng.normal(2, rng.choice([0, 0.3]), N_ROWS)
    is_new = np.arange(N_ROWS) >= N_LEARNT
    for kind in rng.choice(list(COLUMNS), rng.integers(1, 5), replace=False).tolist():
        n_levels = rng.choice([2, 6, 40, 150])
        codes = rng.integers(n_levels + 2 * is_new)
        is_gap = rng.random(N_ROWS) < np.where(is_new, 0.1, rng.choice([0, 0.2]))
        column = pd.Series(COLUMNS[kind](codes))
        columns[kind] = column if kind == "flag" else column.mask(is_gap)
        score += rng.integers(-1, 2, n_levels + 3)[np.where(is_gap, -1, codes)]
    score[:2] = 0.3, 5  # so that every target has some spread
    return pd.DataFrame(columns), score


def random_parameters(rng, case, X):
    if CASES[case][0].startswith("RandomForest"):
        return {"smoothing": rng.choice([0.0, 2.0]), "n_estimators": int(rng.integers(1, 5))}
    options = {"max_depth": int(rng.integers(1, 6)), "learning_rate": 0.5}
    if case in ("poisson", "huber", "boosting of two classes") and "ordered" in X:
        return options | {"monotonic_cst": {"ordered": 1}}
    return options | {"tree_shape": str(rng.choice(["regular", "oblivious"]))}


@pytest.mark.parametrize("seed", range(2 * len(CASES)))
def test_exports_of_a_random_model_predict_as_it_does(seed):
    rng, case = np.random.default_rng(seed), list(CASES)[seed % len(CASES)]
    X, score = random_frame(rng)
    model = trained(case, X[:N_LEARNT], score[:N_LEARNT], **random_parameters(rng, case, X))
    graph = to_onnx(model)
    assert_onnx_matches(model, X, run_onnx(graph, onnx_inputs(graph, X)))
    if case != "quantiles":
        assert_treelite_matches(model, X, to_treelite(model))
