"""A dataset on disk gives what the same rows give in memory, and leaves no file behind."""

import contextlib
import errno
import os
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from support.estimators import NAMES, Subject, fingerprint, outputs
from support.processes import run_python

from skforest import BoostedTreesRanker
from skforest._data import datasets, spill

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
FOREST, BOOSTING = Subject("RandomForestClassifier"), Subject("BoostedTreesRegressor")
N_ROWS = 900


def sorted_orders():
    """Sorted by the target. Its levels, its gaps and its need of float64 all turn up late."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "price": rng.integers(0, 40, N_ROWS) / 4,
            "city": rng.choice(["Pune", "Oslo", "Lima", None], N_ROWS),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, N_ROWS), "D"),
        }
    )
    frame["y"] = ((frame["price"] > 5) ^ (frame["city"] == "Lima")).astype(int)
    frame = frame.sort_values("y", kind="stable", ignore_index=True)
    frame.loc[700::7, ["price", "city"]] = [0.1, "Agra"]
    frame.loc[801::9, "price"] = np.nan
    frame["note"] = [None] * 600 + ["late", "paid"] * 150
    frame["count"] = pd.array([*range(N_ROWS - 1), None], "Int64")
    return frame


ORDERS = sorted_orders()
X, y = ORDERS.drop(columns="y"), ORDERS["y"]


@pytest.fixture(autouse=True)
def small_batches_and_files(monkeypatch):
    monkeypatch.setattr(datasets, "BATCH_CELLS", 1)
    monkeypatch.setattr(spill, "MIN_MAPPED_BYTES", 20_000)


def written(frame, folder, format="parquet", **options):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for part, start in enumerate(range(0, len(frame), 300)):
        name = f"{part}-{{i}}.{format}"
        ds.write_dataset(
            table[start : start + 300],
            folder,
            format=format,
            basename_template=name,
            existing_data_behavior="overwrite_or_ignore",
            **options,
        )
    return ds.dataset(folder, format=format)


def temporary_files():
    """The deleted files that this process still has open or mapped."""
    with open("/proc/self/maps") as maps:
        found = {line.split(None, 5)[-1].strip() for line in maps}
    for handle in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{handle}"))
    return {path for path in found if path.endswith("(deleted)")}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("library", ["arrow", "polars"])
def test_a_dataset_gives_the_model_and_the_predictions_of_its_rows(name, library, tmp_path):
    dataset, subject = written(ORDERS, tmp_path), Subject(name)
    dataset = pl.scan_parquet(tmp_path) if library == "polars" else dataset
    model, expected = subject.new().fit(dataset, "y"), subject.trained(X, y)
    assert fingerprint(model) == fingerprint(expected)
    assert model.score(dataset, "y") == model.score(dataset, y) == expected.score(X, y)
    for method in ["predict", "predict_log_proba", "decision_function", "apply"]:
        if hasattr(model, method):
            assert_array_equal(getattr(model, method)(dataset), getattr(expected, method)(X))
    assert_array_equal(model.predict_contributions(dataset), expected.predict_contributions(X))
    if subject.boosts:
        assert_array_equal([*model.staged_predict(dataset)], [*expected.staged_predict(X)])


@pytest.mark.parametrize("subject", [FOREST, BOOSTING], ids=str)
def test_rows_that_overflow_into_files_give_the_same_model(subject, tmp_path, monkeypatch):
    frame = pd.concat([ORDERS] * 4, ignore_index=True)
    mapped, real = [], spill.mmap.mmap
    monkeypatch.setattr(spill.mmap, "mmap", lambda *a: mapped.append(a) or real(*a))
    settings = {"max_memory": 60_000, "n_estimators": 3, "max_leaf_nodes": 20}
    model = subject.new(**settings).fit(written(frame, tmp_path), "y")
    frame = ds.dataset(tmp_path).to_table()
    expected = subject.trained(frame.drop_columns("y"), frame["y"], **settings)
    assert len(mapped) > 3
    assert fingerprint(model) == fingerprint(expected)


@pytest.mark.parametrize("format", ["csv", "feather"])
def test_other_formats_are_read(format, tmp_path):
    frame = ORDERS[["price", "day", "y"]]
    model = BOOSTING.new().fit(written(frame, tmp_path, format), "y")
    expected = BOOSTING.trained(frame[["price", "day"]], y)
    assert_array_equal(
        model.predict(frame[["price", "day"]]), expected.predict(X[["price", "day"]])
    )


@pytest.mark.parametrize("as_levels", [False, True])
@pytest.mark.filterwarnings("ignore:Most of column")
def test_partitions_are_columns_and_a_filter_drops_rows(as_levels, tmp_path):
    frame = ORDERS.assign(week=np.arange(N_ROWS) % 2)
    options = {"partitioning_flavor": "hive", "max_rows_per_group": 20}
    written(frame, tmp_path, partitioning=["week", "city"], **options)
    whole = ds.dataset(tmp_path, partitioning=ds.HivePartitioning.discover(as_levels))
    dataset = whole.filter((ds.field("count") > 150) & (ds.field("week") == 1))
    model, table = FOREST.new().fit(dataset, "y"), dataset.to_table()
    assert model.n_samples_seen_ == len(table) == 374
    assert fingerprint(model) == fingerprint(FOREST.trained(table.drop_columns("y"), table["y"]))
    assert len(model.predict(whole)) == N_ROWS


def test_a_large_row_group_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "BATCH_CELLS", 50_000)
    table = pa.table({"x": np.arange(2e6)})
    options = {"row_group_size": len(table), "compression": None, "use_dictionary": False}
    pq.write_table(table, tmp_path / "all.parquet", **options)
    pools = {
        pool.backend_name: pool for pool in (pa.default_memory_pool(), pa.system_memory_pool())
    }

    def held():
        return sum(pool.bytes_allocated() for pool in pools.values())

    before, batches = held(), datasets.open_dataset(ds.dataset(tmp_path)).batches(["x"], {})
    assert max(held() for _ in batches) - before < table.nbytes / 4


def test_the_index_that_pandas_writes_is_no_feature(tmp_path):
    ORDERS.sample(500, random_state=0).to_parquet(tmp_path / "orders.parquet")
    assert list(FOREST.new().fit(ds.dataset(tmp_path), "y").feature_names_in_) == list(X)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], pd.Categorical(["b", "a"])])
def test_labels_come_back_as_they_were_stored(labels, tmp_path):
    labels = pd.Series(labels)[y].to_numpy()
    dataset = written(X.assign(y=labels), tmp_path)
    found, expected = FOREST.new().fit(dataset, "y"), FOREST.trained(X, labels)
    assert found.classes_.dtype == expected.classes_.dtype
    assert_array_equal(found.predict(dataset), expected.predict(X))


def test_metadata_and_several_targets_are_given_by_name(tmp_path):
    rng = np.random.default_rng(0)
    beside = {
        "sample_weight": rng.integers(0, 3, N_ROWS),
        "offset": rng.normal(size=N_ROWS),
        "groups": rng.choice([f"shop {n}" for n in range(40)], N_ROWS),
        "timestamps": X["day"][::-1].to_numpy(),
    }
    dataset = written(ORDERS.assign(**beside), tmp_path)
    names = {name: name for name in beside}
    settings = {"early_stopping": True, "coverage": 0.8, "n_estimators": 4}
    model = BOOSTING.new(**settings).fit(dataset, "y", **names)
    expected = BOOSTING.new(**settings).fit(X, y, **beside)
    assert_array_equal(model.validation_score_, expected.validation_score_)
    for method in ("predict", "predict_interval"):
        wanted = getattr(expected, method)(X, offset=beside["offset"])
        for offset in ("offset", beside["offset"]):
            assert_array_equal(getattr(model, method)(dataset, offset=offset), wanted)
    assert model.score(dataset, "y", "sample_weight", offset="offset") == expected.score(
        X, y, beside["sample_weight"], offset=beside["offset"]
    )

    dataset = written(ORDERS.assign(query=beside["groups"]), tmp_path / "ranks")
    ranker = BoostedTreesRanker(n_estimators=3, random_state=0)
    score = ranker.fit(dataset, "y", groups="query").score(dataset, "y", groups="query")
    assert score == ranker.fit(X, y, groups=beside["groups"]).score(X, y, groups=beside["groups"])

    dataset = written(ORDERS.assign(z=1 - y), tmp_path / "two")
    for subject in (FOREST, BOOSTING):
        found = subject.new().fit(dataset, ["y", "z"]).predict(dataset)
        assert_array_equal(found, subject.new().fit(X, np.c_[y, 1 - y]).predict(X))


def test_validation_rows_a_scorer_and_a_warm_start_take_a_dataset(tmp_path):
    def scorer(model, rows, y):
        seen.append(rows.column_names)
        return model.score(rows, y)

    dataset, seen, table = written(ORDERS, tmp_path), [], pa.table(X)
    settings = {"n_estimators": 3, "early_stopping": True, "scoring": scorer, "warm_start": True}
    model, expected = BOOSTING.new(**settings), BOOSTING.new(**settings)
    for n_rounds in (3, 5):
        model.set_params(n_estimators=n_rounds).fit(dataset, "y", X_val=dataset, y_val="y")
        expected.set_params(n_estimators=n_rounds).fit(table, y, X_val=table, y_val=y)
    assert_array_equal(model.validation_score_, expected.validation_score_)
    assert all(names == list(X) for names in seen)


def test_listed_and_ordered_columns_keep_their_levels(tmp_path):
    sizes = pd.Categorical.from_codes(y * 2, ["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame({"id": 2**60 + X["count"].fillna(0) % 5, "size": sizes})
    frame.assign(y=y).to_parquet(tmp_path / "all.parquet")
    settings = {"categorical_features": ["id"], "monotonic_cst": {"size": 1}}
    model = BOOSTING.new(**settings).fit(ds.dataset(tmp_path), "y")
    assert fingerprint(model) == fingerprint(BOOSTING.trained(frame, y, **settings))


def test_types_are_widened_to_hold_every_file(tmp_path):
    for part, cells in enumerate([[None] * 40, [1] * 40, [1.5] * 40]):
        pq.write_table(pa.table({"x": cells, "y": [part] * 40}), tmp_path / f"{part}.parquet")
    dataset = ds.dataset(tmp_path).filter(ds.field("y") > 0)
    model = FOREST.new().fit(dataset, "y")
    assert model.n_samples_seen_ == 80
    assert model.score(dataset, "y") == 1


def damaged(path):
    content = bytearray(path.read_bytes())
    content[4:600] = bytes(596)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: ORDERS.drop(columns="city").to_parquet(path), r"1-0\.parquet.*'city'"),
        (lambda path: ORDERS.assign(extra=1).to_parquet(path), r"1-0\.parquet.*'extra'"),
        (lambda path: ORDERS.assign(price="1,5").to_parquet(path), r"1-0\.parquet.*'price'"),
        (lambda path: ORDERS.assign(y=None).to_parquet(path), "'y'.*missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), r"1-0\.parquet.*cannot be read"),
        (damaged, r"1-0\.parquet.*cannot be read"),
    ],
    ids=["lacks", "extra", "type", "no_target", "truncated", "damaged"],
)
def test_a_bad_file_is_named_and_the_model_stays(spoil, message, tmp_path):
    dataset = written(ORDERS, tmp_path)
    model = FOREST.trained(X, y)
    before = fingerprint(model)
    spoil(tmp_path / "1-0.parquet")
    with pytest.raises(ValueError, match=message):
        model.fit(dataset, "y")
    if "extra" not in message:  # polars 1.30 passes over a column that the first file lacks
        with pytest.raises(ValueError):
            model.fit(pl.scan_parquet(tmp_path), "y")
    assert fingerprint(model) == before


def test_missing_columns_and_rows_are_refused_by_name(tmp_path):
    dataset = written(ORDERS, tmp_path)
    with pytest.raises(ValueError, match="y names the column 'label'"):
        FOREST.new().fit(dataset, "label")
    with pytest.raises(ValueError, match="no rows"):
        FOREST.new().fit(dataset.filter(ds.field("y") > 1), "y")
    with pytest.raises(ValueError, match=r"now missing.*'city'"):
        FOREST.trained(X, y).predict(pl.scan_parquet(tmp_path).drop("city"))
    with pytest.raises(TypeError, match="batches one by one"):
        FOREST.new().partial_fit(dataset, "y", classes=[0, 1])


def test_a_forest_keeps_its_trees_within_max_memory_and_says_so(tmp_path):
    noise = np.random.default_rng(0).normal(size=N_ROWS)
    forest = Subject("RandomForestRegressor").new(max_memory="100kB", min_samples_split=2)
    with pytest.warns(UserWarning, match="max_memory"):
        forest.fit(written(X.assign(y=noise), tmp_path), "y")
    assert 10 < forest.n_leaves_.max() < 100


def test_verbose_shows_reading_and_growing(tmp_path, capsys):
    BOOSTING.new(verbose=1).fit(written(ORDERS, tmp_path), "y")
    shown = capsys.readouterr().err
    assert f"reading: {N_ROWS}row" in shown
    assert "boosting" in shown


@on_linux
@pytest.mark.filterwarnings("ignore:Some rows were learnt by every tree")
@pytest.mark.parametrize("n_files", [0, 5, 20, None], ids=["first", "reading", "growing", "enough"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_no_file_outlives_a_fit_however_it_ends(n_files, error, tmp_path, monkeypatch):
    def temporary_file(*arguments, **options):
        made.append(True)
        if n_files is not None and len(made) > n_files:
            raise type(error)(*error.args)
        return real(*arguments, **options)

    dataset = written(pd.concat([ORDERS] * 4), tmp_path)
    model = FOREST.new(max_memory=60_000, max_leaf_nodes=6, bootstrap=True, oob_score=True)
    model.set_params(n_estimators=20).fit(X, y)
    before, files, made, real = fingerprint(model), temporary_files(), [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", temporary_file)
    if n_files is None:
        assert len(model.fit(dataset, "y").oob_decision_function_) == 4 * N_ROWS
    else:
        with pytest.raises(type(error)) as failure:
            model.fit(dataset, "y")
        assert failure.type is KeyboardInterrupt or "TMPDIR" in str(failure.value)
        assert fingerprint(model) == before
    assert temporary_files() <= files
    assert np.isfinite(outputs(model, X)).all()


@on_linux
def test_memory_does_not_grow_with_the_rows(tmp_path):
    rng = np.random.default_rng(0)
    part = pa.table({f"x{n}": rng.integers(0, 50, 50_000) / 7 for n in range(10)})
    part = part.append_column("y", pa.array(np.where(part["x0"].to_numpy() > 3, "high", "low")))
    pq.write_table(part, tmp_path / "part.parquet")
    grown = run_python(f"""
        import pyarrow.dataset as ds, threading
        from support.estimators import Subject

        def private():
            return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) * 1024

        def watch():
            while not done.wait(0.005):
                sizes.append(private())

        def fit(n_parts):
            for name in ("RandomForestClassifier", "BoostedTreesClassifier"):
                model = Subject(name).new(n_estimators=1, max_depth=3, max_memory="40MB", n_jobs=1)
                model.fit(ds.dataset([{str(tmp_path / "part.parquet")!r}] * n_parts), "y")

        fit(1)
        sizes, done = [private()], threading.Event()
        threading.Thread(target=watch).start()
        try:
            fit(12)  # 53 MB
        finally:
            done.set()
        print(max(sizes) - sizes[0])
    """)
    assert int(grown) < 40e6
