import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.exporting import awkward_frame, seconds, trained

from skforest import export_frame


def leaf_of(nodes, row):
    node = nodes[0]
    while node["left"] is not None:
        cell = row[node["feature"]]
        if pd.isna(cell):
            goes_left = node["missing_left"]
        else:
            goes_left = (
                cell in node["levels"] if node["levels"] is not None else cell <= node["threshold"]
            )
        child = nodes[node["left"] if goes_left else node["right"]]
        assert (child["parent"], child["depth"]) == (node["node"], node["depth"] + 1)
        node = child
    return node


@pytest.mark.parametrize("case", ["forest of three classes", "huber", "tree per class"])
def test_following_the_frame_gives_the_leaves_and_the_raw_scores(case):
    X, score = awkward_frame()
    model = trained(case, X, score)
    frame, rows = export_frame(model), X[:40].assign(day=seconds(X["day"])).to_dict("records")
    trees = [nodes.to_dict("records") for _, nodes in frame.groupby("tree")]
    leaves = [pd.DataFrame([leaf_of(nodes, row) for nodes in trees]) for row in rows]
    assert [list(found["node"]) for found in leaves] == model.apply(X[:40]).tolist()
    total = np.mean if case.startswith("forest") else np.sum
    raw = [total(found.filter(like="value").to_numpy(), axis=0) for found in leaves]
    expected = model.predict_contributions(X[:40]).sum(axis=-1).reshape(40, -1)
    assert_allclose(np.add(raw, frame.attrs["baseline"]), expected, atol=1e-9)

    gains = frame["gain"].clip(lower=0).groupby(frame["feature"]).sum().reindex(list(X)).fillna(0)
    assert_allclose(gains / gains.sum(), model.feature_importances_)


def test_columns_without_names_are_numbers_and_outputs_are_named_for_classes():
    X = np.arange(60.0).reshape(30, 2)
    frame = export_frame(trained("forest of three classes", X, X[:, 0]))
    assert set(frame["feature"].dropna()) == {0, 1}
    assert list(frame)[-3:] == ["value_a", "value_b", "value_é"]
