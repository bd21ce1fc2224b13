import numpy as np
import pandas as pd
import pytest
from support.exporting import CASES, awkward_frame, trained

from skforest import BoostedTreesRegressor, RandomForestClassifier, export_text


def stump(X, y):
    settings = {"max_depth": 1, "min_samples_leaf": 1, "subsample": 1.0, "early_stopping": False}
    return BoostedTreesRegressor(n_estimators=1, random_state=0, **settings).fit(X, y)


def branches(text):
    return [line.removeprefix("|--- ") for line in text.splitlines() if line.startswith("|--- ")]


@pytest.mark.parametrize("case", CASES)
def test_every_branch_and_leaf_has_a_line(case):
    model = trained(case, *awkward_frame())
    tree = model._model.trees[-1]
    lines = export_text(model, -1, max_depth=None).splitlines()
    assert len(lines) == tree.n_nodes - 1 + tree.n_leaves


def test_names_and_levels_stay_on_one_line():
    X = pd.DataFrame({'cost\nin "$"': ["a\nb"] * 20 + ["c", "d"] * 20})
    found = branches(export_text(stump(X, [0] * 20 + [1] * 40)))
    expected = ["""cost\\nin "$" in {'a\\nb'}""", """cost\\nin "$" not in {'a\\nb'} or missing"""]
    assert sorted(found) == expected


def test_times_are_written_as_dates():
    X = pd.DataFrame({"day": pd.to_datetime(["2024-03-01"] * 30 + ["2024-03-03"] * 10)})
    left, right = branches(export_text(stump(X, [0] * 30 + [1] * 10)))
    assert (left, right) == ("day <= 2024-03-02 or missing", "day > 2024-03-02")


def test_large_thresholds_keep_their_whole_part():
    X = np.array([[1_700_000_000.0]] * 30 + [[1_700_000_001.0]] * 10)
    model = stump(X, [0] * 30 + [1] * 10)
    assert branches(export_text(model))[1] == "x[0] > 1700000000.5"
    assert branches(export_text(model, feature_names=["id"]))[1] == "id > 1700000000.5"


def test_forest_leaves_show_classes_and_a_cut_is_marked():
    X = np.arange(4.0)[:, None]
    model = RandomForestClassifier(1, random_state=0).fit(X.repeat(9, 0), list("aaab" * 9))
    assert export_text(model, max_depth=0).startswith("|--- a: 75.0%, b: 25.0% (weight 36")
    model.fit(X.repeat(9, 0), np.repeat(list("abab"), 9))
    assert "splits further" in export_text(model, max_depth=1)


@pytest.mark.parametrize(
    "wrong", [{"tree": 1}, {"max_depth": -1}, {"feature_names": ["a", "b"]}, {"precision": 0}]
)
def test_wrong_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        export_text(stump([[0], [1]], [0, 1]), **wrong)


def test_one_boosted_tree_shows_what_it_adds():
    X, y = np.arange(40.0)[:, None], np.repeat([100.0, 102.0], 20)
    model = BoostedTreesRegressor(n_estimators=1, learning_rate=1, l2_regularization=0).fit(X, y)
    assert "value -1 " in export_text(model)
