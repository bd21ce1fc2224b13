import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.survival import NAMES, new, proportional, survival_at

import skforest.dask

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize("name", NAMES)
def test_partitions_sorted_by_time_give_about_the_curves_of_one_machine(name):
    X, y = proportional(900)
    frame = pd.DataFrame(np.c_[X, y, y[:, 1] * X[:, 2] / 8], columns=[*"abc", "e", "t", "entry"])
    frame, times = frame.sort_values(["e", "t"], ignore_index=True), [0.2, 0.5, 1]
    lazy = dd.from_pandas(frame, npartitions=4)
    given = {"n_estimators": 5} if "Forest" in name else {"n_estimators": 2, "max_features": 1.0}
    model, plain = new(name, skforest.dask, **given), new(name, **given)
    model.fit(lazy[[*"abc"]], lazy[["e", "t"]], entry=lazy["entry"])
    plain.fit(rows := frame[[*"abc"]], frame[["e", "t"]], entry=frame["entry"])
    local = model.to_local()
    gaps = survival_at(local, rows, times) - survival_at(plain, rows, times)
    assert np.abs(gaps).mean() < (0.05 if "Forest" in name else 1e-3)

    matrix = model.predict_survival_function(lazy[[*"abc"]], True)
    assert isinstance(matrix, da.Array)
    assert_array_equal(matrix.compute(), local.predict_survival_function(rows, True))
    curves = model.predict_cumulative_hazard_function(lazy[[*"abc"]]).compute()
    assert curves[-1](1) == local.predict_cumulative_hazard_function(rows)[-1](1)
    score = model.score(lazy[[*"abc"]], lazy[["e", "t"]], entry=lazy["entry"])
    assert_allclose(score, local.score(rows, frame[["e", "t", "entry"]]))
