"""What frames bring beside their values: labels, chunks, sparse columns and text of all kinds."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.estimators import Subject, accuracy, fingerprint, outputs, plain_rule, reloaded

from skforest import RandomForestRegressor
from skforest._data.schema import Schema
from skforest._data.sources import open_source

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, y = plain_rule(120, 3)
FOREST = Subject("RandomForestRegressor")


@pytest.mark.parametrize("labels", [[1, 2, 0], [("a", 1), ("a", 2), ("b", 1)]])
def test_labels_that_are_not_text_are_labels_all_the_same(subject, labels):
    frame = pd.DataFrame(X, columns=pd.Index(labels))
    model = subject.trained(frame, y, categorical_features=labels[1:2])
    assert model.is_categorical_.tolist() == [False, True, False]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_a_constraint_follows_an_integer_label():
    frame = pd.DataFrame(X, columns=[2, 1, 0])
    model = Subject("BoostedTreesRegressor").trained(frame, y, monotonic_cst={2: -1})
    line = pd.DataFrame({2: np.arange(10), 1: 5, 0: 5})
    assert (np.diff(model.predict(line)) <= 0).all()


def test_arrow_gives_one_model_however_it_is_chunked(subject):
    hues = [[None, "red", "blue", "pink"][int(n) % 4] for n in X[:, 0]]
    days = pa.array(X[:, 1].astype("M8[D]"))
    pieces = [pa.array(part).dictionary_encode("encode") for part in (hues[:7], hues[7:])]
    forms = [
        pa.table({"hue": hues, "day": days}),
        pa.record_batch({"hue": hues, "day": days}),
        pa.table({"hue": pa.chunked_array(pieces), "day": days}),
    ]
    first, *others = (subject.trained(form, y) for form in forms)
    assert list(others[0].feature_names_in_) == ["hue", "day"]
    for other, form in zip(others, forms[1:], strict=True):
        assert_array_equal(outputs(other, form), outputs(first, forms[0]))


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table, pd.DataFrame])
def test_huge_identifiers_stay_apart_in_a_column_with_gaps(frame):
    ids = [None, 2**55, 2**55 + 1] * 30
    rows = frame({"id": pd.array(ids, "Int64") if frame is pd.DataFrame else ids})
    model = FOREST.trained(rows, [0, 0, 1] * 30, categorical_features=["id"])
    assert accuracy(model, rows, [0, 0, 1] * 30) == 1


def test_sparse_columns_among_dense_ones_stay_sparse_and_keep_their_values():
    frame = pd.get_dummies(X[:, 0], prefix="is", sparse=True, dtype=float)
    frame = frame.assign(size=X[:, 1], hue=np.where(X[:, 2] > 4, "red", "blue"))
    dense = frame.astype({name: float for name in frame if name.startswith("is")})
    source = open_source(frame)
    assert Schema.blank(source, None).learn(source)[1].is_sparse
    model = FOREST.trained(frame, y)
    assert_array_equal(model.predict(frame), model.predict(dense))
    assert accuracy(model, frame, y) > 0.9


def test_levels_that_are_mostly_unseen_draw_a_warning(subject):
    frame = pd.DataFrame({"size": X[:, 0], "hue": np.where(y, "Red", "Blue")})
    model = subject.trained(frame, y)
    model.predict(frame.assign(hue=frame["hue"].where(X[:, 2] > 2, "Pink")))
    model.predict(frame.assign(hue=None))
    with pytest.warns(UserWarning, match="'hue'.*'RED' where 'Red'"):
        model.predict(frame[:1].assign(hue="RED"))
    with pytest.warns(UserWarning, match="'hue'.*identifiers"):
        model.predict(frame.assign(hue=[f"no. {n}" for n in range(len(frame))]))


@pytest.mark.parametrize("pattern", ["order {} came a day late", "订单{}的包裹晚到了一天"])
def test_free_text_draws_a_warning_and_names_do_not(subject, pattern):
    frame = pd.DataFrame({"name": [f"Ana Silva{n}" for n in range(len(y))]})
    frame["note"] = [pattern.format(n) for n in range(len(y))]
    with pytest.warns(UserWarning, match="'note'.*free text.*Vectorizer") as caught:
        subject.trained(frame, y)
    assert len(caught) == 1
    subject.trained(frame, y, categorical_features=["note"])


@pytest.mark.parametrize(
    ("written", "above", "advice", "reading"),
    [
        ({"sep": "\t"}, "", r"sep='\t'", {"sep": "\t"}),
        ({"decimal": ","}, "", "decimal=", {"decimal": ","}),
        ({}, "Survey of 2024,,\n", "skiprows=", {"skiprows": 1}),
    ],
)
def test_the_advice_on_a_misread_file_works_when_followed(written, above, advice, reading):
    frame = pd.DataFrame(X + 0.5, columns=list("abc"))
    text = above + frame.to_csv(index=False, **written)
    misread = pd.read_csv(io.StringIO(text))[-len(y) :]
    with warnings.catch_warnings(record=True, action="always") as caught:
        FOREST.trained(misread, y)
    assert caught
    assert all(advice in str(warning.message) for warning in caught)
    model = FOREST.trained(pd.read_csv(io.StringIO(text), **reading), y)
    assert fingerprint(model) == fingerprint(FOREST.trained(frame, y))


@pytest.mark.parametrize(
    ("rows", "targets", "message"),
    [
        ("orders.csv", "sold", "dataset"),
        ({"a": [1, 2]}, [0, 1], "DataFrame"),
        (pd.DataFrame({"a": [1, 2], "sold": [0, 1]}), "sold", "Pass that column as y"),
        ([[1], [2]], ["1,5", "2"], "'1,5'.*decimal="),
    ],
)
def test_a_near_miss_is_told_what_to_pass(rows, targets, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FOREST.trained(rows, targets)


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        (np.array([{"a": 1}, {"a": 2}]), "list of dicts"),
        (np.rec.fromarrays([[1, 2]], names="a"), "array of records"),
        (["Oslo", "Rome"], "begins with 'Oslo'"),
        (iter([[1], [2]]), "got a list_iterator"),
    ],
)
def test_what_is_not_a_table_is_refused_with_advice(X, advice):
    with pytest.raises(ValueError, match=advice):
        RandomForestRegressor(1).fit(X, [0, 1])


def test_a_model_with_nan_among_its_column_labels_loads_again():
    X = pd.DataFrame(np.eye(2), columns=[0.5, np.nan])
    model = RandomForestRegressor(1).fit(X, [0, 1])
    assert (reloaded(model).predict(X) == model.predict(X)).all()


def test_an_unused_category_of_another_kind_does_no_harm():
    X = pd.DataFrame({"grade": pd.Categorical(["a", "b"] * 20, categories=["a", "b", 0])})
    assert RandomForestRegressor(1).fit(X, [0, 1] * 20).score(X, [0, 1] * 20) > 0.9
