"""A dataset is read as the frame that pandas reads from the same files."""

import datetime as dt
import os
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from support.estimators import Subject, fingerprint
from support.processes import run_python

from skforest._data import datasets, spill
from skforest._data.arrow_files import ArrowFiles
from skforest._data.loading import load
from skforest._data.schema import Schema
from skforest._data.sources import open_source

MODEL = Subject("BoostedTreesRegressor")
START = pd.Timestamp("2024-01-01")
WORDS = np.array(["Oslo", "Lima", "Pune", "Ålesund", "a b", "Agra", "Bern", "Köln"], object)
# Each makes a column of whole numbers below 8, in one of three widths.
IN_TEXT = {
    "integers": lambda n, width: pd.Series(n * 9, dtype=["int8", "int32", "int64"][width]),
    "floats": lambda n, width: pd.Series(n / [2, 8, 4][width], dtype=["f4", "f8", "f8"][width]),
    "integers, then floats": lambda n, width: pd.Series(n + 0.5 if width else n),
    "booleans": lambda n, width: pd.Series(n > 3, dtype="boolean"),
    "nullable integers": lambda n, width: pd.Series(n, dtype=["Int16", "UInt8", "Int64"][width]),
    "text": lambda n, width: pd.Series(WORDS[n], dtype=["string", object, "string"][width]),
}
TYPED = IN_TEXT | {
    "floats": lambda n, width: pd.Series(n / 7, dtype=["f4", "f8", "f8"][width]),
    "categories": lambda n, width: pd.Series(WORDS[n], dtype="category"),
    "ordered": lambda n, width: pd.Series(pd.Categorical(WORDS[n], WORDS, ordered=True)),
    "times": lambda n, width: pd.Series(
        START + pd.to_timedelta(n * 1001, unit := ["ms", "us", "ns"][width])
    ).dt.as_unit(unit),
    "zoned": lambda n, width: pd.Series(START + pd.to_timedelta(n, "h")).dt.tz_localize(
        "Etc/GMT-9"
    ),
    "dates": lambda n, width: pd.Series([dt.date(2024, 1, 1 + day) for day in n]),
    "durations": lambda n, width: pd.Series(pd.to_timedelta(n, "min")),
    "periods": lambda n, width: pd.Series(pd.period_range("2020-01", periods=8, freq="M")[n]),
    "intervals": lambda n, width: pd.Series(pd.interval_range(0.0, 8.0)[n]),
    "decimals": lambda n, width: pd.Series([Decimal(int(k)).scaleb(-1 - width) for k in n]),
}
NAMES = ["km", "a.b", "^k.*$", "*", "two words", ".hidden", "naïve", "0", "index"]
INDEXES = ["range", "unnamed", "named", "dask", "two levels"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(datasets, "BATCH_CELLS", 1)
    monkeypatch.setattr(datasets, "MIN_BATCH_ROWS", 25)


def random_parts(rng, kinds, has_widths):
    """Frames with the same columns, of which some may have no rows."""
    names = rng.choice(NAMES, 4, replace=False).tolist()
    makers = [kinds[kind] for kind in rng.choice(list(kinds), 4)]
    parts = []
    for n_rows in rng.permutation([60, 7, rng.choice([0, 40])]):
        numbers = rng.integers(8, size=(4, n_rows or 9))
        columns = [
            make(n, has_widths * int(rng.integers(3)))
            for make, n in zip(makers, numbers, strict=True)
        ]
        part = pd.DataFrame(dict(zip(names, columns, strict=True)))
        for name in names[:2] if has_widths else ():
            part[name] = part[name].where(rng.random(len(part)) > rng.choice([0, 0.3]))
        parts.append(part.assign(y=numbers.sum(axis=0) / 2)[:n_rows])
    return parts


def with_index(part, index, rng):
    numbers = rng.permutation(len(part)) ** 2
    if index == "two levels":
        return part.set_axis(pd.MultiIndex.from_arrays([numbers, numbers], names=["case", None]))
    name = {"named": "case", "dask": "__null_dask_index__"}.get(index)
    return part if index == "range" else part.set_axis(pd.Index(numbers, name=name))


def assert_same_model(dataset, frame):
    X, y = frame.drop(columns="y"), frame["y"]
    found, expected = (
        MODEL.new(n_estimators=3).fit(dataset, "y"),
        MODEL.trained(X, y, n_estimators=3),
    )
    assert fingerprint(found) == fingerprint(expected)
    assert_array_equal(found.predict(X), expected.predict(dataset))


def joined(parts):
    """Columns whose dtypes differ become objects, so that no value changes."""
    parts = [part for part in parts if len(part)]
    odd = [n for n in parts[0] if any(part[n].dtype != parts[0][n].dtype for part in parts)]
    return pd.concat([part.astype(dict.fromkeys(odd, object)) for part in parts])


def without_doubts(model):
    return {path: leaf for path, leaf in fingerprint(model).items() if "doubted" not in path}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("way", ["parquet", "filtered", "union", "feather", "csv", "polars"])
def test_random_files_give_the_model_of_the_frames_that_pandas_reads(way, seed, tmp_path):
    rng = np.random.default_rng([seed, *way.encode()])
    format = way if way in ("feather", "csv") else "parquet"
    # Polars and unions refuse files whose types differ, and polars knows no index by its name.
    kinds = IN_TEXT if way == "csv" else dict(TYPED)
    if way == "polars" and pl.__version__.startswith("1."):
        del kinds["periods"], kinds["intervals"]
    parts = random_parts(rng, kinds, way not in ("polars", "union"))
    index = rng.choice({"csv": INDEXES[:2], "polars": ["range", "dask"]}.get(way, INDEXES))
    parts = [part for part in parts if len(part) or way not in ("polars", "union")]
    paths, read = [tmp_path / f"{at}.{format}" for at in range(len(parts))], []
    for path, part in zip(paths, parts, strict=True):
        part = with_index(part, index, rng)
        if format == "csv":
            part.to_csv(path, index=index != "range", na_rep=rng.choice(["", "NA", "null"]))
            read.append(pd.read_csv(path, index_col=None if index == "range" else 0))
        elif format == "feather":
            part.to_feather(path)
            read.append(pd.read_feather(path))
        else:
            part.to_parquet(path, row_group_size=int(rng.choice([20, 100])))
            read.append(pd.read_parquet(path))
    frame, dataset = joined(read), ds.dataset(tmp_path, format=format)
    if way == "filtered":
        frame, dataset = frame[frame["y"] > 4], dataset.filter(ds.field("y") > 4)
    elif way == "union":
        dataset = ds.dataset([ds.dataset(path) for path in paths])
    elif way == "polars":
        dataset = pl.scan_parquet(paths)
    X, y = frame.drop(columns="y"), frame["y"]
    found, expected = MODEL.new(n_estimators=3), MODEL.new(n_estimators=3)
    assert without_doubts(found.fit(dataset, "y")) == without_doubts(expected.fit(X, y))
    assert_array_equal(found.predict(X), expected.predict(dataset))


def trips(n_rows=40, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"km": rng.integers(1, 9, n_rows), "city": rng.choice(WORDS[:3], n_rows)})
    return frame.assign(y=frame["km"] / 2 + (frame["city"] == "Oslo"))


def folder_of(path, *frames):
    for at, frame in enumerate(frames):
        frame.to_parquet(path / f"{at}.parquet")
    return path


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups"])
@pytest.mark.parametrize("gap", [0, 30], ids=["first", "later"])
def test_a_null_in_a_dictionary_beside_x_is_refused(argument, gap, tmp_path):
    cells = [1, 2] * 20 if argument == "sample_weight" else ["a", "b"] * 20
    cells[gap] = None
    column = pa.chunked_array([pa.array(cells).dictionary_encode()])
    table = pa.table({"x": range(40), "y": [0, 1] * 20} | {argument: column})
    ds.write_dataset(table, tmp_path, format="feather")
    model, names = Subject("RandomForestClassifier").new(), table.column_names[1:]
    with pytest.raises(ValueError, match="missing"):
        model.fit(ds.dataset(tmp_path, format="feather"), **{name: name for name in names})
    with pytest.raises(ValueError, match="missing"):
        model.fit(table.select(["x"]), **{name: table[name] for name in names})


def test_an_index_is_left_out_though_the_first_file_saved_it_as_a_range(tmp_path):
    first, second = trips().rename_axis("trip"), trips().rename_axis("trip").iloc[[5, 1, 9, 2]]
    dataset = ds.dataset(folder_of(tmp_path, first, second))
    assert_same_model(dataset, pd.concat([first, second]))


def test_an_index_can_be_named_as_the_groups(tmp_path):
    dataset = ds.dataset(folder_of(tmp_path, trips().set_index("city")))
    assert MODEL.new().fit(dataset, "y", groups="city").feature_names_in_.tolist() == ["km"]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([True, False], [2, 5]),
        ([None, None], ["a", "b"]),
        ([START.date()] * 2, [START + pd.Timedelta(hours=1), START + pd.Timedelta(hours=2)]),
    ],
)
def test_a_later_file_loses_nothing_to_the_type_of_the_first(first, later, tmp_path):
    parts = [trips().assign(km=first * 20), trips(seed=1).assign(km=later * 20, y=[0, 9.0] * 20)]
    assert_same_model(ds.dataset(folder_of(tmp_path, *parts)), joined(parts))


def test_a_file_with_no_rows_need_not_agree_with_the_others(tmp_path):
    folder = folder_of(tmp_path, trips(), pd.DataFrame(), pd.DataFrame({"km": [], "city": []}))
    assert_same_model(ds.dataset(folder), trips())


@pytest.mark.parametrize(
    ("later", "fields"),
    [
        (trips().assign(city=np.nan), None),
        (trips().assign(km=0.1), {"km": "float32", "city": "string", "y": "double"}),
        (trips().assign(km="2.5"), {"km": "double", "y": "double"}),
        (trips().drop(columns="km"), {"km": "int64", "city": "string", "y": "double"}),
        (trips().assign(toll=1), {"km": "int64", "toll": "int64", "y": "double"}),
    ],
)
def test_a_given_schema_is_obeyed(later, fields, tmp_path):
    folder = folder_of(tmp_path, trips(), later)
    schema = pa.schema(fields) if fields else pq.read_schema(folder / "0.parquet")
    dataset = ds.dataset(folder, schema=schema)
    assert_same_model(dataset, dataset.to_table().to_pandas(ignore_metadata=True))


@pytest.mark.parametrize("later", [trips().drop(columns="km"), trips().assign(toll=1)])
@pytest.mark.parametrize("is_filtered", [False, True])
def test_parts_of_a_union_must_have_the_same_columns(later, is_filtered, tmp_path):
    paths = sorted(folder_of(tmp_path, trips(), later).iterdir())
    union = ds.dataset([ds.dataset(path) for path in paths])
    with pytest.raises(ValueError, match=r"only one of them has the column '(km|toll)'"):
        MODEL.new().fit(union.filter(ds.field("y") > 0) if is_filtered else union, "y")


def test_old_time_stamps_are_read_in_the_unit_that_is_asked_for(tmp_path):
    frame = trips().assign(
        km=np.array(["9999-12-31", "2024-01-01"] * 20, "M8[us]"), y=[0, 1.0] * 20
    )
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table(frame), tmp_path / "0.parquet", **options)
    format = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
    assert_same_model(ds.dataset(tmp_path, format=format), frame)


@pytest.mark.parametrize("is_filtered", [False, True])
def test_a_csv_column_may_get_its_type_after_the_first_block(is_filtered, tmp_path):
    frame = trips(300).assign(toll=[1] * 200 + [0.5] * 100, city=[None] * 250 + ["Oslo"] * 50)
    frame.to_csv(tmp_path / "0.csv", index=False, float_format="%g")
    format = ds.CsvFileFormat(read_options=pyarrow.csv.ReadOptions(block_size=500))
    dataset = ds.dataset(tmp_path, format=format)
    if is_filtered:
        dataset, frame = dataset.filter(ds.field("km") > 2), frame[frame["km"] > 2]
    assert_same_model(dataset, frame)
    with open(tmp_path / "0.csv", "a") as file:
        file.write("3,Oslo,1,free\n")
    with pytest.raises(ValueError, match="'free'"):
        MODEL.new().fit(dataset, "y")


@pytest.mark.parametrize(
    ("cell", "parse"),
    [
        ("2024-01-0{}", pd.to_datetime),
        ("2024-01-01T0{}:30:00+02:00", pd.to_datetime),
        ("0{}:30:00", pd.to_timedelta),
    ],
)
def test_times_that_only_arrow_parses_are_refused_with_a_remedy_that_works(cell, parse, tmp_path):
    trips().assign(km=trips()["km"].map(cell.format)).to_csv(tmp_path / "0.csv", index=False)
    dataset, frame = ds.dataset(tmp_path, format="csv"), pd.read_csv(tmp_path / "0.csv")
    X, message = frame.drop(columns="y"), f"'km'.*pd.read_csv leaves.*pd.{parse.__name__}"
    model = MODEL.new(n_estimators=3).fit(dataset, "y")
    for rows in X, X[:1]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows)
    with pytest.raises(ValueError, match=message):
        model.fit(X.astype({"km": "category"}), frame["y"]).predict(dataset)
    assert_same_model(dataset, frame.assign(km=parse(frame["km"])))


def test_a_filtered_dataset_does_not_fetch_its_row_groups_ahead(tmp_path):
    table = pa.table({"x": np.random.default_rng(0).random(800_000)})
    pq.write_table(table, tmp_path / "0.parquet", row_group_size=100_000, use_dictionary=False)
    dataset = ds.dataset(tmp_path).filter(ds.field("x") > 0.5)
    files = ArrowFiles(dataset)

    def held():
        return pa.system_memory_pool().bytes_allocated() + pa.total_allocated_bytes()

    def peak():
        before = held()
        return max(held() - before for _ in files.scan(["x"], 10_000))

    # Arrow's reader gets further ahead whenever this thread is made to wait for a core.
    assert min(peak() for _ in range(5)) < 0.7 * table.nbytes
    assert dataset.format.default_fragment_scan_options.equals(ds.ParquetFragmentScanOptions())


def test_the_options_of_a_csv_format_are_obeyed(tmp_path):
    frame = trips().assign(city=["NA", "Köln", None, "02139"] * 10)
    frame.to_csv(tmp_path / "0.csv", index=False, sep=";", na_rep="?", encoding="latin1")
    format = ds.CsvFileFormat(
        pyarrow.csv.ParseOptions(delimiter=";"),
        convert_options=pyarrow.csv.ConvertOptions(null_values=["?"]),
        read_options=pyarrow.csv.ReadOptions(encoding="latin1"),
    )
    assert_same_model(ds.dataset(tmp_path, format=format), frame)


@pytest.mark.filterwarnings("error")
def test_folders_that_are_not_read_as_a_column_draw_a_warning(tmp_path):
    trips().to_parquet(folder := tmp_path / "run=1", partition_cols=["city"])
    with pytest.warns(UserWarning, match="no column 'city'.*partitioning='hive'"):
        MODEL.new().fit(ds.dataset(folder), "y")
    model = MODEL.new().fit(ds.dataset(folder, partitioning="hive"), "y")
    with pytest.raises(ValueError, match="partitioning='hive'"):
        model.predict(ds.dataset(folder))
    MODEL.new().fit(ds.dataset(folder / "city=Oslo"), "y")


def test_periods_are_times_in_a_process_that_has_not_met_any(tmp_path):
    folder_of(tmp_path, trips().assign(km=pd.period_range("2020-01", periods=40, freq="M")))
    kinds = run_python(f"""
        import pyarrow.dataset as ds
        from skforest._data import datasets, sources, cells
        (batch,) = datasets.open_dataset(ds.dataset({str(tmp_path)!r})).batches(["km"], {{}})
        print(cells.typed(sources.open_source(batch).columns[0], "km").kind.name)
    """)
    assert kinds.strip() == "DATETIME"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_open_files_do_not_grow_with_the_columns_of_text(tmp_path, monkeypatch):
    def n_open():
        return len(os.listdir("/proc/self/fd"))

    rng, counts, real = np.random.default_rng(0), [], spill.mmap.mmap
    columns = {f"c{at}": rng.choice(WORDS, 600) for at in range(30)}
    frame = pd.DataFrame(columns | {"y": rng.random(600), "w": np.arange(600) % 3})
    monkeypatch.setattr(datasets, "MIN_BATCH_ROWS", 100)
    monkeypatch.setattr(spill, "MIN_MAPPED_BYTES", 1000)
    monkeypatch.setattr(spill.mmap, "mmap", lambda *a: counts.append(n_open()) or real(*a))
    dataset, before = ds.dataset(folder_of(tmp_path, frame)), n_open()
    blank = Schema.blank(open_source(frame[list(columns)]), None)
    with spill.spilling(0):
        source, _ = load(datasets.open_dataset(dataset), list(columns), {}, blank, 0, 0)
        _, table = blank.learn(source, kept := frame["w"].to_numpy() > 0)
    assert 0 < max(counts) - before < 15
    assert_array_equal(table.values, blank.learn(open_source(frame[list(columns)]), kept)[1].values)
