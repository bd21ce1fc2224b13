import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skforest._data.classification import Classes
from skforest._data.metadata import read_weights
from skforest._data.tasks import Regression, balanced_weights


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("labels", [["b", "a"], [True, False], [7, -3], [5, 2], [2.0, 1.0]])
def test_labels_get_the_code_of_their_sorted_place(labels, form, copies):
    y = form(labels * copies)
    targets = Classes.learn(y)
    assert_array_equal(targets.encode(y), [[1], [0]] * copies)
    restored = Classes.restore(targets.state()).classes
    assert restored.dtype == targets.classes.dtype
    assert list(map(repr, restored.tolist())) == list(map(repr, labels[::-1]))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None], "missing"),
        (["a", np.nan], "missing"),
        (pd.array([1, None], "Int64"), "missing"),
        (pd.Series([1.0, np.nan] * 20, name="paid"), "'paid'.* NaN"),
        ([1.0, np.inf], "infinity"),
        (["a", 1], "mixes numbers"),
        ([0.5, 1.0], "continuous"),
        (np.arange(5000), "limit is 4,096"),
        (np.array(["2024-01-01"], "M8[ns]"), "Unknown label type"),
        (np.zeros((3, 2)), "1d array"),
    ],
)
def test_unusable_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        Classes.learn(y)


def test_classes_may_be_repeated_in_any_order_but_not_taken_away():
    targets = Classes.learn([1, 2])
    for classes in ([2, 1], {1, 2}, np.array([1.0, 2.0]), range(1, 3), pd.Series([2, 1, 2])):
        assert targets.extended(classes) is targets
    with pytest.raises(ValueError, match="not the same"):
        targets.extended([1, 3])


@pytest.mark.parametrize("weights", ["even", {"c": 2}, {"a": -1}, {"a": np.nan}, {"a": 0, "b": 0}])
def test_unusable_class_weights_are_refused(weights):
    with pytest.raises(ValueError, match="class_weight"):
        Classes.learn(["a", "b"]).class_weights(weights)


def test_balanced_weights_even_out_the_classes_that_have_rows():
    assert_array_equal(balanced_weights(np.array([6.0, 0, 2])) * [6, 0, 2], [4, 0, 4])


@pytest.mark.parametrize(
    ("y", "message"),
    [(["1.5", "n/a"], "'n/a'"), ([1, None], "missing"), ([1e200], "limit"), ([[1, 2]], "shape")],
)
def test_unusable_numbers_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        Regression(1).encode(y)


def test_one_weight_serves_every_row():
    assert_array_equal(read_weights(2, 3), [2, 2, 2])
