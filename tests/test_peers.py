"""Another library's names get errors that name ours, and the manual lists the same ones."""

import ast
import re
from inspect import signature
from pathlib import Path

import pytest

import skforest
from skforest import BoostedTreesClassifier, RandomForestClassifier, _peers

PAGE = (Path(__file__).parents[1] / "docs/migrating.md").read_text("utf-8")
X, y = [[0.0], [1.0]], [0, 1]


def table_rows(*headings):
    """For each row under these headings: the code in its first cell, and that in its others."""
    for section in PAGE.split("\n## "):
        if section.startswith(headings):
            for ours, theirs in re.findall(r"^\| `(.*?)`.*?\|(.*)$", section, re.MULTILINE):
                yield ours, re.findall("`(.*?)`", theirs)


def test_the_manual_lists_the_names_that_the_errors_know():
    rows = table_rows("Boosting's parameters", "Boosting's arguments", "river")
    listed = {(ours, name) for ours, names in rows for name in names if name.isidentifier()}
    assert listed == {(ours, name) for ours, names in _peers.NAMES.items() for name in names}
    needless = re.search(r"one way only:(.*?)\n\n", PAGE, re.DOTALL)[1]
    assert tuple(re.findall("`(.*?)`", needless)) == _peers.NEEDLESS


def test_the_manual_lists_the_values_that_the_errors_know():
    listed = {}
    for ours, theirs in table_rows("Boosting's values"):
        name, value = ours.split("=")
        listed.setdefault(name, {})[ast.literal_eval(value)] = tuple(map(ast.literal_eval, theirs))
    assert listed == _peers.VALUES


def test_each_of_our_names_exists_and_none_of_theirs_does():
    classes = BoostedTreesClassifier, skforest.BoostedTreesRegressor, RandomForestClassifier
    offered = {
        name
        for cls in classes
        for name in [*dir(cls), *signature(cls).parameters, *signature(cls.fit).parameters]
    }
    theirs = {name for names in _peers.NAMES.values() for name in names}
    assert _peers.NAMES.keys() - {"set_callbacks"} <= offered
    assert offered.isdisjoint({*theirs, *_peers.NEEDLESS})


def test_one_error_names_all_that_a_script_must_change():
    advice = "use max_leaf_nodes.*use loss. For that, write loss='log_loss'.*device is not needed"
    theirs = {"num_leaves": 31, "objective": "binary", "device": "cpu"}
    with pytest.raises(TypeError, match=advice):
        BoostedTreesClassifier(**theirs)
    model = BoostedTreesClassifier()
    with pytest.raises(ValueError, match=advice):
        model.set_params(max_depth=2, **theirs)
    assert model.max_depth == "auto"


def test_the_errors_for_a_peers_arguments_and_values_name_ours():
    with pytest.raises(TypeError, match="eval_set, use X_val, and y_val"):
        BoostedTreesClassifier().fit(X, y, eval_set=[(X, y)])
    with pytest.raises(TypeError, match="use predict_contributions"):
        BoostedTreesClassifier().predict(X, pred_contrib=True)
    with pytest.raises(TypeError, match="use decision_function"):
        BoostedTreesClassifier().predict_proba(X, raw_score=True)
    with pytest.raises(TypeError, match="Give verbose to the constructor"):
        BoostedTreesClassifier().fit(X, y, verbose=False)
    with pytest.raises(TypeError, match="use quantile or huber_delta or l1_regularization"):
        skforest.BoostedTreesRegressor(alpha=0.9)
    with pytest.raises(ValueError, match="write max_depth=None"):
        RandomForestClassifier(max_depth=-1).fit(X, y)


def test_no_advice_names_what_the_estimator_lacks():
    with pytest.raises(TypeError, match="unexpected keyword argument 'reg_lambda'"):
        RandomForestClassifier(reg_lambda=1)
    with pytest.raises(ValueError, match="Invalid parameter 'colour'"):
        RandomForestClassifier().set_params(colour=1)


def test_public_classes_carry_the_public_modules_name():
    classes = [
        found for name in skforest.__all__ if isinstance(found := getattr(skforest, name), type)
    ]
    assert {cls.__module__ for cls in classes} == {"skforest"}
