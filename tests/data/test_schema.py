import datetime as dt
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skforest import _limits
from skforest._data.cells import FEW_ROWS, Kind
from skforest._data.merging import merged_schema
from skforest._data.schema import Schema
from skforest._data.sources import open_source

NAN = np.nan


def learnt(X, categorical_features="from_dtype", kept=None):
    source = open_source(X)
    return Schema.blank(source, categorical_features).learn(source, kept)


def extended(schema, X):
    return schema.learn(schema.open(X))


class Colour(enum.Enum):
    BLUE = 2
    RED = 1


def in_pandas(dtype):
    return lambda cells: pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})


def in_polars(dtype):
    return lambda cells: pl.DataFrame({"x": pl.Series(cells, dtype=dtype)})


def in_arrow(dtype):
    def table(cells):
        halves = [cells[: len(cells) // 2], cells[len(cells) // 2 :]]
        if dtype == pa.float16():  # which pyarrow 18 makes only of NumPy's
            halves = [[None if x is None else np.float16(x) for x in half] for half in halves]
        return pa.table({"x": pa.chunked_array([pa.array(half, dtype) for half in halves])})

    return table


def in_lists(cells):
    return [[cell] for cell in cells]


TEXT = ["b", None, "a"], [1, NAN, 0]
WHOLE = [3, None, -1], [3, NAN, -1]
REAL = [0.5, None, np.inf], [0.5, NAN, np.inf]
FLAG = [True, None, False], [1, NAN, 0]
LEVEL = [30, None, 10], [1, NAN, 0]
DECIMAL = [Decimal("1.5"), None, Decimal(2)], [1.5, NAN, 2]
MOMENT = [dt.datetime(1970, 1, 2, 0, 0, 1, 5000), None, dt.datetime(1969, 12, 31)]
MOMENT = MOMENT, [86401.005, NAN, -86400]
DAY = [dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)], [86400, NAN, -86400]
SPAN = [dt.timedelta(seconds=1.5), None, dt.timedelta(-1)], [1.5, NAN, -86400]
CLOCK = [dt.time(1, 0, 1), None, dt.time(0)], [3601, NAN, 0]
NOTHING = [None] * 3, [NAN] * 3
EVERY_KIND = [TEXT, WHOLE, REAL, FLAG, DECIMAL, MOMENT, DAY, SPAN, CLOCK, NOTHING]
COLUMNS = [
    *[(form, case) for case in EVERY_KIND for form in (in_lists, in_pandas(object))],
    *[(form, case) for case in EVERY_KIND for form in (in_polars(None), in_pandas(None))],
    *[(in_pandas(dtype), TEXT) for dtype in ("category", "string", "string[pyarrow]")],
    *[(in_pandas(dtype), WHOLE) for dtype in ("Int8", "Int64", "int32[pyarrow]", "Sparse[float]")],
    *[(in_pandas(dtype), REAL) for dtype in ("float16", "Float32", "double[pyarrow]")],
    *[(in_pandas(dtype), FLAG) for dtype in ("boolean", "bool[pyarrow]")],
    *[(in_pandas(f"datetime64[{unit}]"), MOMENT) for unit in ("ms", "us", "ns", "ns, UTC")],
    *[(in_pandas(f"timedelta64[{unit}]"), SPAN) for unit in ("ms", "ns")],
    (in_pandas("timestamp[ms][pyarrow]"), MOMENT),
    (in_pandas("period[D]"), DAY),
    (in_pandas(pd.ArrowDtype(pa.string())), TEXT),
    (in_pandas(pd.CategoricalDtype(["z", "b", "a"], ordered=True)), TEXT),
    (in_pandas(pd.CategoricalDtype([*range(100, 0, -1)])), LEVEL),
    (in_pandas("category"), NOTHING),
    (in_pandas("category"), ([pd.Interval(1, 2), None, pd.Interval(0, 1)], [1, NAN, 0])),
    (in_pandas(object), (["b", pd.NA, pd.NaT], [0, NAN, NAN])),
    (in_pandas(object), ([1, pd.NA, NAN], [1, NAN, NAN])),
    (in_lists, ([Colour.RED, NAN, Colour.BLUE], [1, NAN, 0])),
    (in_lists, ([uuid.UUID(int=2), None, uuid.UUID(int=1)], [1, NAN, 0])),
    (in_lists, ([b"b", None, "a"], [1, NAN, 0])),
    (in_lists, ([10**400, None, -(2**70)], [np.inf, NAN, -(2.0**70)])),
    *[(in_polars(t), TEXT) for t in (pl.Categorical, pl.Enum(["z", "b", "a"]))],
    *[(in_polars(t), NOTHING) for t in (pl.Categorical, pl.String, pl.Int8)],
    *[(in_polars(t), WHOLE) for t in (pl.Int8, pl.Int128)],
    (in_polars(pl.Datetime("ns", "UTC")), MOMENT),
    *[(in_arrow(t), TEXT) for t in (pa.string(), pa.large_string(), pa.string_view())],
    (in_arrow(pa.dictionary(pa.int8(), pa.string())), TEXT),
    (in_arrow(pa.dictionary(pa.int32(), pa.int64())), LEVEL),
    (in_arrow(pa.int16()), WHOLE),
    (in_arrow(pa.float16()), REAL),
    (in_arrow(pa.bool_()), FLAG),
    (in_arrow(pa.decimal128(5, 2)), DECIMAL),
    (in_arrow(pa.timestamp("ms", "UTC")), MOMENT),
    (in_arrow(pa.date32()), DAY),
    (in_arrow(pa.date64()), DAY),
    (in_arrow(pa.duration("us")), SPAN),
    (in_arrow(pa.null()), NOTHING),
    (in_arrow(pa.string()), NOTHING),
]


@pytest.mark.parametrize("copies", [1, FEW_ROWS], ids=["few", "many"])
@pytest.mark.parametrize(("form", "case"), COLUMNS)
def test_a_column_reads_as_its_values_in_any_library_and_dtype(form, case, copies):
    cells, numbers = case
    X = form(cells * copies)
    schema, table = learnt(X)
    for read in (table, schema.read(X), extended(schema, X)[1]):
        assert_array_equal(read.values[:, 0], numbers * copies)
    for cell, number in zip(cells, numbers, strict=True):
        assert_array_equal(schema.read(form([cell])).values, [[number]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_c_ordered_float_array_is_not_copied(dtype):
    X = np.ones((5, 3), dtype)
    schema, table = learnt(X)
    assert table.values is X
    assert schema.read(X).values is X


def test_an_unaligned_array_is_copied():
    X = np.zeros(49, np.uint8)[1:].view(np.float64).reshape(3, 2)
    schema, table = learnt(X)
    assert table.values.flags.aligned
    assert schema.read(X).values.flags.aligned


def test_a_long_frame_and_a_fortran_array_keep_their_rows_across_blocks():
    X = np.random.default_rng(0).normal(size=(1500, 200))
    assert_array_equal(learnt(pd.DataFrame(X))[1].values, X)
    assert_array_equal(learnt(np.asfortranarray(X))[1].values, X)


@pytest.mark.parametrize(("largest", "dtype"), [(2**24, np.float32), (2**24 + 1, np.float64)])
@pytest.mark.parametrize("copies", [1, FEW_ROWS])
def test_a_frame_is_float32_only_if_that_is_exact(largest, dtype, copies):
    X = pd.DataFrame({"n": [-largest, 1], "f": np.float32(0.1), "s": ["a", "b"], "b": True})
    assert learnt(pd.concat([X] * copies))[1].values.dtype == dtype


def test_masked_cells_are_missing():
    X = np.ma.array([[1, 2]], mask=[[False, True]])
    assert_array_equal(learnt(X)[1].values, [[1, NAN]])


def test_new_levels_follow_the_old_in_sorted_order():
    schema, _ = learnt([["m"], ["d"]])
    later, table = extended(schema, [["z"], ["a"], ["m"]])
    assert later.levels == {0: ["d", "m", "a", "z"]}
    assert_array_equal(table.values[:, 0], [3, 2, 1])
    assert_array_equal(table.n_levels, [4])


def test_extending_a_schema_leaves_it_and_its_other_extensions_alone():
    schema, _ = learnt([["a"]])
    first, second = extended(schema, [["b"]])[0], extended(schema, [["c"]])[0]
    assert [s.levels[0] for s in (schema, first, second)] == [["a"], ["a", "b"], ["a", "c"]]
    assert_array_equal(schema.read([["b"], ["c"]]).values, [[NAN], [NAN]])
    assert_array_equal(second.read([["b"], ["c"]]).values, [[NAN], [1]])


def test_rows_that_are_not_kept_add_no_level_and_settle_no_kind():
    schema, table = learnt([["a", None], ["b", 1.0]], kept=np.array([True, False]))
    assert schema.levels == {0: ["a"]}
    assert schema.kinds.tolist() == [Kind.TEXT, Kind.EMPTY]
    assert table.n_rows == 1


def test_a_value_far_down_an_array_settles_its_column():
    X = np.full((500, 2), NAN)
    X[-1, 0] = 1
    assert learnt(X)[0].kinds.tolist() == [Kind.NUMBER, Kind.EMPTY]


def test_past_the_cap_new_levels_are_missing_with_one_warning(monkeypatch, recwarn):
    monkeypatch.setattr(_limits, "MAX_LEVELS", 2)
    schema, table = learnt(pd.DataFrame({"id": ["c", "b", "a"]}))
    assert_array_equal(table.values[:, 0], [NAN, 1, 0])
    schema, table = extended(Schema.restore(schema.state()), pd.DataFrame({"id": ["d", "a"]}))
    assert_array_equal(table.values[:, 0], [NAN, 0])
    assert ["'id' has more than 2 levels" in str(w.message) for w in recwarn] == [True]


@pytest.mark.parametrize("listed", [["b"], [1], [False, True], np.array([1]), pd.Index(["b"])])
def test_categorical_features_takes_names_indices_or_a_mask(listed):
    X = pd.DataFrame({"a": pd.Categorical([7, 5]), "b": [9.0, 2.5]})
    schema, table = learnt(X, listed)
    assert schema.levels == {1: [2.5, 9]}
    assert_array_equal(table.values, [[7, 1], [5, 0]])


@pytest.mark.parametrize("listed", ["auto", ["c"], [2], [-1], [True], [0, "a"], [0.5], 3])
def test_categorical_features_that_fit_no_column_are_refused(listed):
    with pytest.raises(ValueError, match="categorical_features"):
        learnt(pd.DataFrame({"a": [1], "b": [2]}), listed)


def test_a_sparse_categorical_column_has_an_entry_in_every_row():
    X = np.array([[0.0, -2, 1], [3, 0, 0], [0, NAN, 0]])
    schema, table = learnt(sparse.csr_array(X), [1])
    assert schema.levels == {1: [-2, 0]}
    assert_array_equal(table.indices, [1, 2, 0, 1, 1])
    assert_array_equal(table.to_csr().toarray(), learnt(X, [1])[1].values)


def test_a_frame_of_sparse_columns_stays_sparse():
    X = pd.DataFrame(np.eye(3), columns=list("abc")).astype(pd.SparseDtype(float, 0))
    schema, table = learnt(X)
    assert table.is_sparse
    assert schema.names == list("abc")


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("field", "value"), [("indices", 7), ("indices", -1), ("indptr", 9)])
def test_a_sparse_matrix_with_broken_indices_is_refused(layout, field, value):
    X = sparse.eye(3, format=layout)
    getattr(X, field)[1] = value
    with pytest.raises(ValueError, match="ind"):
        learnt(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "Row 1 of X has 1 cells"),
        ([1, 2], ValueError, "Reshape your data"),
        (["a", "b"], ValueError, "2D array"),
        (pd.Series([1, 2]), ValueError, "2D array"),
        (np.zeros((2, 2, 2)), ValueError, "dim 3"),
        (None, ValueError, "2D array"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "more than one column named 'a'"),
        (pd.DataFrame([[1, 2]], columns=["a", 0]), TypeError, "string names"),
        (pl.LazyFrame({"a": [1]}), TypeError, "Collect it"),
        (np.broadcast_to(0.0, (2**31, 1)), ValueError, "limit for one call"),
        (sparse.csr_array((1, 2**31)), ValueError, "columns, and the limit"),
    ],
)
def test_what_is_not_a_table_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        learnt(X)


def test_merged_schemas_equal_the_schema_of_all_the_rows():
    X = pd.DataFrame({"s": [None, "q", "b", "q"], "n": [NAN, NAN, 1, 2], "k": [5, 3, 5, 1]})
    parts = [learnt(part, ["k"])[0] for part in (X[:1], X[1:2], X[2:])]
    np.testing.assert_equal(merged_schema(parts).state(), learnt(X, ["k"])[0].state())


def test_schemas_that_disagree_on_a_column_are_not_merged():
    parts = [learnt(pd.DataFrame({"zip": [cell]}))[0] for cell in (2139, "x")]
    with pytest.raises(ValueError, match=r"'zip'.*dtype=str"):
        merged_schema(parts)


@pytest.mark.parametrize("n_rows", [1, 4, 5, 17, 5000])
def test_a_frame_of_many_dtypes_is_read_alike_at_any_length(n_rows):
    values = np.random.default_rng(0).integers(2, size=(n_rows, 45))
    dtypes = [float] * 15 + ["int32"] * 7 + [bool, "Int64", object] + [float] * 20
    X = pd.DataFrame(values).astype(dict(enumerate(dtypes)))
    assert_array_equal(learnt(X)[1].values, values)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_column_needs_float64_once_float32_would_change_a_value(form):
    schema, _ = learnt(form([[0.5, NAN, np.inf, 0.1]]))
    assert schema.needs_float64.tolist() == [False, False, False, True]
    schema, _ = extended(schema, form([[1, 1, 1, 1.0]]))
    later = np.array([[2**24 + 1, 1, 1e300, 1]])
    assert schema.as_it_stands(later) is None
    later, _ = extended(schema, form(later))
    assert Schema.restore(later.state()).needs_float64.tolist() == [True, False, True, True]
    assert schema.needs_float64.sum() == 1


@pytest.mark.parametrize("n_rows", [4, 17, 300])
def test_a_small_frame_of_numbers_and_text_is_read_as_a_long_one_is(n_rows):
    n = np.arange(1000) % 7
    text = np.array(["a", "b", None, "c", "d", "e", "f"], object)[n]
    X = pd.DataFrame(
        {
            "id": 2**60 + n,
            "narrow": np.where(n == 3, NAN, n / 7).astype("f4"),
            "flag": n > 2,
            "objects": pd.Series(text, dtype=object),
            "strings": pd.Series(text, dtype="string"),
            "category": pd.Categorical(text),
        }
    )
    schema, table = learnt(X, ["id"])
    assert schema.n_levels[0] == 7
    np.testing.assert_array_equal(schema.read(X[:n_rows]).values, table.values[:n_rows])
    if n_rows > 7:
        np.testing.assert_equal(learnt(X[:n_rows], ["id"])[0].state(), schema.state())
