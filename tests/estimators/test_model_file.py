"""A model file holds what a pickle holds, but for code, and nothing in it is trusted."""

import datetime as dt
import errno
import io
import json
import os
import sys
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from support.estimators import NAMES, Subject, fingerprint, mixed_rows, outputs, reloaded, update
from support.saved import PUBLIC_CLASSES, SAVED, results, rows_for

import skforest
from skforest import FeatureDeriver, RandomForestRegressor, load, save

X, y = mixed_rows()
BOOSTING = Subject("BoostedTreesRegressor")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skf"


def through(model, path):
    save(model, path)
    return load(path)


def edited(path, header=None, members=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    if header:
        header(parsed := json.loads(contents["model.json"]))
        contents["model.json"] = json.dumps(parsed)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (contents | (members or {})).items():
            archive.writestr(name, content)


def npy(array, **claims):
    stream = io.BytesIO()
    header = np.lib.format.header_data_from_array_1_0(array) | claims
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + array.tobytes()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_goes_on_as_if_it_had_never_stopped(name, method, path):
    options = {"coverage": 0.8} if name.endswith("Regressor") else {"class_weight": {0: 2, 1: 1}}
    model = Subject(name, method).trained(X[:150], y[:150], half_life=99, **options)
    loaded = through(model.set_params(max_memory="90MB"), path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert fingerprint(loaded) == fingerprint(model)
    for each in (model, loaded):
        update(each, X[150:], y[150:])
    assert_array_equal(outputs(loaded, X), outputs(model, X))


@pytest.mark.parametrize("cls", PUBLIC_CLASSES, ids=lambda cls: cls.__name__)
def test_an_unfitted_estimator_keeps_its_parameters(cls, path):
    assert vars(through(cls(random_state=3), path)) == vars(cls(random_state=3))


@pytest.mark.filterwarnings("ignore:All the rows are ranked as one query")
@pytest.mark.parametrize(
    "file", sorted(SAVED.glob("format_*/*.skf")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_the_files_of_every_release_predict_as_before_and_go_on_learning(file):
    expected = json.loads(file.with_name("model_files.json").read_text())[file.stem]
    model = load(file)
    rows, targets = rows_for(type(model))
    assert_allclose(results(model, rows), expected, atol=1e-12)
    if hasattr(model, "partial_fit"):
        assert model.partial_fit(rows, targets).n_samples_seen_ == 2 * len(rows)


def test_a_deriver_gives_the_same_columns(path):
    frame, targets = rows_for(FeatureDeriver)
    deriver = FeatureDeriver(1, 0).fit(frame, targets)
    assert deriver.transform(frame).shape[1] > 2
    pd.testing.assert_frame_equal(through(deriver, path).transform(frame), deriver.transform(frame))


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**80, -0.0, 1.0, np.inf, -np.inf, np.nan, "\ud800 é", b"\xff"],
        {0: (1, [2]), (1, "a"): {3}, "$array": {"$tuple": 1}},
        [dt.timedelta(-1, 2, 3), dt.date(2024, 1, 2), dt.datetime(2024, 1, 2, 3, tzinfo=dt.UTC)],
        [np.float32(0.1), np.int8(3), np.bool_(True), np.timedelta64(2, "D"), np.float64("nan")],
        [np.eye(2, 3).T, np.zeros((0, 2), "u1"), np.array(["é"]), np.array([["a", 1]], object)],
    ],
)
def test_ordinary_values_come_back_as_they_were(value, path):
    assert repr(through(RandomForestRegressor(cv=value), path).cv) == repr(value)


def test_pandas_values_come_back_as_plain_ones(path):
    model = RandomForestRegressor(categorical_features=X.columns[:2], half_life=pd.Timedelta("1h"))
    loaded = through(model, path)
    assert loaded.categorical_features.tolist() == ["number", "level"]
    assert loaded.half_life == dt.timedelta(hours=1)


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("cls", [np.random.RandomState, np.random.Generator])
def test_a_random_generator_goes_on_from_where_it_was(cls, bits, path):
    (rng := cls(getattr(np.random, bits)(0))).normal(size=3)
    loaded = through(RandomForestRegressor(random_state=rng), path).random_state
    assert_array_equal(loaded.normal(size=5), rng.normal(size=5))


@pytest.mark.parametrize("labels", [["é", "$"], [False, True], [b"a", b"\xff"], [-1.0, 2.0**60]])
def test_every_kind_of_label_and_level_comes_back(labels, path):
    levels = [[2**70, 0.5, -np.inf, 1], ["", "NaN", "$array", "\0"]]
    frame = pd.DataFrame(
        {("a", at): pd.Series(own * 10, dtype=object) for at, own in enumerate(levels)}
    )
    model = Subject("RandomForestClassifier").new(categorical_features=[("a", 0)])
    loaded = through(model.fit(frame, np.array(labels * 20)), path)
    assert fingerprint(loaded) == fingerprint(model)
    assert_array_equal(loaded.predict(frame), np.array(labels * 20), strict=True)


def squared(y, raw):
    return raw - y, np.ones_like(raw)


@pytest.mark.parametrize("loss", [squared, partial(squared)], ids=["function", "partial"])
def test_code_is_not_stored_and_learning_asks_for_it_again(loss, path):
    model = BOOSTING.new(loss=loss, cv=KFold(2), scoring=get_scorer("r2")).partial_fit(X, y)
    loaded = through(through(model, path), path)
    assert "not stored" in repr(reloaded(loaded).cv)
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"squared.*set_params"):
        loaded.partial_fit(X, y)
    with pytest.raises(ValueError, match=r"KFold.*set_params"):
        clone(loaded).set_params(loss=loss).fit(X, y)
    loaded.set_params(loss=loss)
    assert_array_equal(*(each.partial_fit(X, y).predict(X) for each in (model, loaded)))


def test_a_module_that_the_file_names_is_not_imported(path):
    save(BOOSTING.trained(X, y, loss=squared), path)
    edited(path, lambda h: h["parameters"].update(loss={"$not_stored": ["this", "s"]}))
    assert len(load(path).predict(X)) == len(X)
    assert "this" not in sys.modules


def test_equal_models_give_equal_files(path):
    save(BOOSTING.trained(X, y), path)
    first = path.read_bytes()
    save(load(path), path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    "model", [make_pipeline(FeatureDeriver()), type("Own", (RandomForestRegressor,), {})()]
)
def test_only_the_public_classes_are_saved(model, path):
    with pytest.raises(TypeError, match="own estimators"):
        save(model, path)
    assert not path.exists()


@pytest.mark.parametrize("step", [(np, "save"), (os, "fsync"), (os, "replace")])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_other(error, step, path, monkeypatch):
    def fail(*arguments, **keywords):
        raise error

    save(BOOSTING.new(), path)
    before = path.read_bytes()
    monkeypatch.setattr(*step, fail)
    with pytest.raises(type(error)):
        save(BOOSTING.trained(X, y), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="has neither by default")
def test_saving_keeps_a_link_and_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    save(BOOSTING.new(), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert load(path).n_estimators == BOOSTING.new().n_estimators


@pytest.mark.skipif(sys.platform == "win32", reason="has no such pipes")
def test_saving_replaces_nothing_but_a_file(path):
    os.mkfifo(path)
    with pytest.raises(OSError, match="only be saved as a file"):
        save(BOOSTING.new(), path)
    assert path.is_fifo()


def test_a_cut_or_a_flipped_bit_is_refused_or_changes_nothing(path):
    save(model := BOOSTING.trained(X, y, n_estimators=2), path)
    content, rng, n_refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial, at in enumerate(rng.integers(len(content), size=150)):
        spoilt = bytearray(content[:at] if trial < 20 else content)
        if trial >= 20:
            spoilt[at] ^= 1 << rng.integers(8)
        path.write_bytes(spoilt)
        try:
            assert fingerprint(load(path)) == fingerprint(model)
        except ValueError as error:
            n_refused += "model.skf" in str(error)
    assert n_refused > 100


def with_parameter(value):
    return lambda header: header["parameters"].update(random_state=value)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"header": lambda h: h.update(format_version=2, state={"$new": 1})}, "Upgrade"),
        ({"header": lambda h: h["state"].update(format_version=99)}, "Upgrade"),
        ({"header": lambda h: h["parameters"].update(novelty=1)}, "'novelty'.*upgrade"),
        ({"header": lambda h: h.update(estimator="os.system")}, "'os.system'"),
        ({"header": lambda h: h["attributes"].update(predict=1)}, "'predict'"),
        ({"header": lambda h: h["state"].pop("model")}, "damaged"),
        ({"header": with_parameter({"$array": "arrays/0.npy"})}, "missing"),
        ({"header": with_parameter({"$generator": {"state": {"pos": 10**6}}})}, "generator"),
        ({"members": {"model.json": "[" * 100_000}}, "damaged"),
        ({"members": {"arrays/0.npy": npy(np.zeros(1), descr="|O")}}, "holds object"),
        ({"members": {"arrays/0.npy": npy(np.zeros(1), shape=(10**12,))}}, "size is wrong"),
        ({"compression": zipfile.ZIP_LZMA}, "plain zip"),
    ],
)
def test_a_file_that_is_not_as_specified_is_refused_by_name(edit, message, path):
    save(BOOSTING.trained(X, y, n_estimators=2), path)
    edited(path, **edit)
    with pytest.raises(ValueError, match=f"model.skf.*{message}"):
        load(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda state: state["baggings"][0].update(end_tree=2**40),
        lambda state: state["baggings"][0].update(keep_rate=1e18),
        lambda state: state["model"].update(is_averaged=False),
    ],
)
def test_a_forest_that_no_fit_could_give_is_refused(edit, path):
    save(RandomForestRegressor(2, bootstrap=True).fit(X, y), path)
    edited(path, lambda header: edit(header["state"]))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_compressed_file_is_loaded_up_to_a_limit(path, monkeypatch):
    monkeypatch.setattr(skforest._limits, "MAX_UNPACKED_BYTES", 10**5)
    save(BOOSTING.trained(X, y, n_estimators=2), path)
    edited(path, compression=zipfile.ZIP_DEFLATED)
    assert load(path).n_samples_seen_ == len(y)
    edited(path, members={"arrays/0.npy": bytes(10**7)}, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="would unpack"):
        load(path)
