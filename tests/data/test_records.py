"""Dicts are rows, matched by key."""

import datetime as dt
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.estimators import NAMES, Subject, fingerprint, mixed_rows, outputs, reloaded

from skforest import FeatureDeriver, _limits
from skforest._data.cells import Kind
from skforest._data.schema import Schema
from skforest._data.sources import open_source

NAN = np.nan
CELLS = {
    "number": [0.1, 2, True, np.float32(0.3), np.int8(4), Decimal("1.5"), -np.inf, 10**400],
    "city": ["Oslo", "Lima", np.str_("Pune"), b"Agra", "Bern"],
    "shop": [1, 2.0, True, np.int64(7), 2**60, 2**60 + 1],
    "day": [
        dt.date(2024, 1, 1),
        pd.Timestamp("2024-05-01", tz="Asia/Tokyo"),
        np.datetime64("2020"),
    ],
    "wait": [dt.timedelta(1), pd.Timedelta(5, "ms")],
}
GAPS = [None, NAN, pd.NA, pd.NaT]


def learnt(X, categorical_features="from_dtype"):
    source = open_source(X)
    return Schema.blank(source, categorical_features).learn(source)


def extended(schema, X, kept=None):
    return schema.learn(schema.open(X), kept)


def random_records(rng, n_rows):
    def cell(key):
        cells = GAPS if rng.random() < 0.2 else CELLS[key]
        return cells[rng.integers(len(cells))]

    keys = [rng.permutation(list(CELLS))[: rng.integers(1, 6)].tolist() for _ in range(n_rows)]
    return [{key: cell(key) for key in own} for own in keys]


def as_frame(records):
    return pd.DataFrame(
        {key: pd.Series([r.get(key) for r in records], dtype=object) for key in CELLS}
    )


@pytest.mark.filterwarnings("ignore:Most of column")
@pytest.mark.parametrize("seed", range(5))
def test_random_dicts_are_encoded_as_their_long_frame_is(seed):
    rng = np.random.default_rng(seed)
    schema, _ = learnt(as_frame(random_records(rng, 8)), ["shop"])
    records = random_records(rng, 40)
    expected = schema.read(as_frame(records)).values
    assert_array_equal(schema.read(records).values, expected)
    for record, row in zip(records, expected, strict=True):
        assert_array_equal(schema.read(record | {"trace": [1]}).values, [row])
        assert_array_equal(schema.read(as_frame([record])).values, [row])
    for _ in range(2):  # the second time, all is familiar
        (wanted, rows), (schema, table) = (
            extended(schema, X) for X in (as_frame(records), records)
        )
        np.testing.assert_equal(schema.state(), wanted.state())
        assert_array_equal(table.values, rows.values)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("name", NAMES)
def test_dicts_give_the_model_of_their_frame(name, method):
    (X, y), subject = mixed_rows(), Subject(name, method)
    records = X.to_dict("records")
    model, expected = subject.trained(records, y), subject.trained(X, y)
    assert fingerprint(model) == fingerprint(expected)
    assert_array_equal(outputs(model, MappingProxyType(records[3])), outputs(expected, X[3:4]))
    assert model.score(records, y) == expected.score(X, y)


def test_a_new_key_is_a_new_column_unless_its_rows_have_no_weight():
    schema, _ = learnt([{"km": 1}])
    rows = [{"km": 2, "toll": 5}, {"city": "Oslo", "km": 3}, {"city": "Lima"}]
    wider, table = extended(schema, rows, np.array([False, True, True]))
    assert (schema.names, wider.names) == (["km"], ["km", "city"])
    assert wider.kinds.tolist() == [Kind.NUMBER, Kind.TEXT]
    assert_array_equal(table.values, [[3, 1], [NAN, 0]])


@pytest.mark.parametrize("read", [Schema.read, extended])
@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ({"KM": 1, "city": "Oslo"}, ValueError, "'KM' and lacks 'km'"),
        ([{"km": 1, "city": "Rome"}] * 20 + [{"City": "Oslo", "km": 1}], ValueError, "'City'"),
        ({"body": "{}"}, ValueError, "none of the model's keys.*'km'"),
        ([{"km": 1}, {}], ValueError, "none of the model's keys"),
        ({"km": "far"}, ValueError, "'km' held numbers"),
        ({"km": 1, "city": 5}, ValueError, "'city' held text"),
        ({"km": [1, 2], "city": "Oslo"}, TypeError, "'km' holds a list"),
        ({"km": [1, 2], "city": ["Oslo", "Lima"]}, TypeError, r"pd\.DataFrame\(X\)"),
        ([{"km": 1}, [1, "Oslo"]], TypeError, "row 1 is a list"),
    ],
)
def test_a_mistake_is_refused(read, X, error, message):
    schema, _ = learnt({"km": 1, "city": "Oslo"})
    with pytest.raises(error, match=message):
        read(schema, X)


def test_keys_that_differ_in_case_are_two_columns_only_if_a_row_has_both():
    with pytest.raises(ValueError, match="'X' and lacks 'x'"):
        learnt([{"x": 1}, {"X": 2}])
    schema, _ = learnt([{"x": 1, "X": None}, {"X": 2}])
    assert_array_equal(schema.read({"X": 3}).values, [[NAN, 3]])


def test_a_level_in_another_case_draws_a_warning():
    schema, _ = learnt({"city": "Oslo"})
    with pytest.warns(UserWarning, match="'OSLO' where 'Oslo'"):
        schema.read({"city": "OSLO"})


def test_a_model_of_an_array_refuses_dicts():
    with pytest.raises(ValueError, match="no names"):
        learnt(np.eye(2))[0].read({"x0": 1})


def test_dicts_that_share_few_keys_are_refused_past_a_limit(monkeypatch):
    monkeypatch.setattr(_limits, "MAX_ABSENT_KEYS", 50)
    with pytest.raises(ValueError, match="DictVectorizer"):
        learnt([{f"word {at}": 1} for at in range(10)])


def test_a_series_in_a_list_is_checked_by_its_labels():
    schema, table = learnt(X := pd.DataFrame({"km": [1.5], "city": ["Oslo"]}))
    assert_array_equal(schema.read([X.iloc[0]]).values, table.values)
    with pytest.raises(ValueError, match="same order"):
        schema.read([X.iloc[0].sort_index()])


def test_one_dict_takes_a_bare_target_and_bare_metadata():
    model, twin = (Subject("BoostedTreesClassifier").new() for _ in range(2))
    beside = {"sample_weight": 2, "offset": 0.5, "groups": "a", "timestamps": dt.date(2024, 1, 1)}
    model.partial_fit({"km": 1}, "late", ["late", "paid"], **beside)
    twin.partial_fit([{"km": 1}], ["late"], ["late", "paid"], **{k: [v] for k, v in beside.items()})
    assert fingerprint(model) == fingerprint(twin)


@pytest.mark.parametrize("name", NAMES)
def test_a_warm_start_learns_a_new_key(name):
    rows, y = [{"km": at % 7} for at in range(100)], np.arange(100) % 2
    model = Subject(name).trained(rows, y, n_estimators=2, warm_start=True)
    rows = [row | {"odd": odd} for row, odd in zip(rows, y.tolist(), strict=True)]
    model = reloaded(model.set_params(n_estimators=12).fit(rows, y))
    assert model.feature_names_in_.tolist() == ["km", "odd"]
    assert_array_equal(outputs(model, rows) > 0.5, y)


def test_the_deriver_gives_dicts_the_columns_that_it_gives_their_frame():
    times = pd.Series(pd.date_range("2024-01-01", periods=600, freq="7h", tz="Asia/Tokyo"))
    X, y = times.to_frame("at").assign(km=1), times.dt.hour < 6
    deriver, records = FeatureDeriver(1, 0), X.to_dict("records")
    expected = FeatureDeriver(1, 0).fit_transform(X, y)
    assert "hour(at)" in expected
    assert deriver.fit_transform(records, y) == expected.to_dict("records")
    (row,) = deriver.transform({"trace": "a41f", "at": times[1]})
    assert row == deriver.transform([X.iloc[1]]).to_dict("records")[0] | {"km": None}
