import copy
import pickle
import re
from functools import reduce
from operator import getitem

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.estimators import (
    accuracy,
    fingerprint,
    leaves_of,
    mixed_rows,
    outputs,
    plain_rule,
    reloaded,
    update,
)
from support.saved import FORMS, SAVED, saved_models

X, y = mixed_rows()


def loaded(model, state):
    twin = object.__new__(type(model))
    twin.__setstate__(state)
    return twin


def through_joblib(model, folder):
    joblib.dump(model, folder / "model")
    return joblib.load(folder / "model", mmap_mode="r")


def through_skops(model, folder):
    io = pytest.importorskip("skops.io")
    data = io.dumps(model)
    untrusted = io.get_untrusted_types(data=data)
    assert [name.rpartition(".")[2] for name in untrusted] == [type(model).__name__]
    return io.loads(data, trusted=untrusted)


def through_the_other_byte_order(model, folder):
    state = copy.deepcopy(model.__getstate__())
    for path, leaf in list(leaves_of(state)):
        if isinstance(leaf, np.ndarray):
            reduce(getitem, path[:-1], state)[path[-1]] = leaf.astype(leaf.dtype.newbyteorder())
    return loaded(model, state)


@pytest.mark.parametrize(
    "carry",
    [through_joblib, through_skops, through_the_other_byte_order, lambda m, _: copy.deepcopy(m)],
)
def test_a_saved_model_predicts_the_same_and_goes_on_learning(subject, carry, tmp_path):
    model = subject.trained(X, y, n_estimators=3)
    twin = carry(model, tmp_path)
    assert_array_equal(outputs(twin, X), outputs(model, X))
    assert_array_equal(twin.feature_names_in_, X.columns)
    assert_array_equal(outputs(update(twin, X, y), X), outputs(update(model, X, y), X))


def test_an_unfitted_estimator_pickles(fitter):
    assert vars(reloaded(fitter.new())) == vars(fitter.new())


@pytest.mark.parametrize(
    "options",
    [{}, {"replay_size": 0}, {"replay_size": 50, "half_life": 100}, {"half_life": "auto"}],
    ids=str,
)
def test_pickling_between_updates_is_the_same_as_never_stopping(subject, options):
    steady, stopped = (subject.trained(X[:30], y[:30], **options) for _ in range(2))
    for start, stop in [(30, 31), (31, 34), (34, 120), (120, 121), (0, 200), (5, 50)]:
        update(steady, X[start:stop], y[start:stop])
        stopped = update(reloaded(stopped), X[start:stop], y[start:stop])
    assert_array_equal(outputs(stopped, X), outputs(steady, X))
    assert fingerprint(stopped) == fingerprint(steady)


def test_the_state_is_builtins_and_arrays_of_fixed_width_and_byte_order(subject):
    model = subject.trained(
        X,
        np.array(["a", "b"], object)[y] if subject.classifies else y,
        classes=["a", "b"],
        half_life="auto",
    )
    for path, leaf in leaves_of(model.__getstate__()):
        if type(leaf) is np.ndarray:
            assert leaf.dtype.kind in "fiub" and leaf.dtype.str[0] in "<|", path
        else:
            assert type(leaf) in (int, float, bool, str, type(None)), path


def test_a_frozen_copy_predicts_the_same_and_holds_no_rows(streamer):
    rows, target = plain_rule()
    rows[:, 3] = np.random.default_rng(0).random(len(rows))
    model = streamer.trained(rows, target)
    before, frozen = fingerprint(model), model.freeze()
    assert_array_equal(outputs(frozen, rows), outputs(model, rows))
    assert frozen.n_samples_seen_ == len(rows)
    in_stream, shipped = pickle.dumps(model), pickle.dumps(frozen)
    assert all(value.tobytes() in in_stream for value in rows[:, 3])
    assert sum(value.tobytes() in shipped for value in rows[:, 3]) <= 2  # the ends of its range
    update(frozen, rows, 1 - target)
    assert fingerprint(model) == before


def test_a_newer_format_is_refused(fitter):
    model = fitter.trained(X, y)
    state = model.__getstate__()
    state["_saved"]["format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade skforest"):
        loaded(model, state)


def damage(state, rng):
    """Spoil or drop one entry, or one element of one array. Return where."""
    paths = {}  # one of each sort, or the trees' many arrays would crowd out the rest
    for path, _ in leaves_of(state["_saved"]):
        paths.setdefault(tuple(key for key in path if isinstance(key, str)), []).append(path)
    sort = list(paths.values())[rng.integers(len(paths))]
    path = sort[rng.integers(len(sort))]
    holder, key = reduce(getitem, path[:-1], state["_saved"]), path[-1]
    if isinstance(holder, tuple):
        holder = reduce(getitem, path[:-2], state["_saved"])[path[-2]] = list(holder)
    leaf, action = holder[key], rng.integers(8)
    if action == 0:
        del holder[key]
    elif action == 1 or not isinstance(leaf, np.ndarray) or not leaf.size:
        others = [None, -1, 0, 1, 3, 10**6, 2**62, 2**70, -0.5, np.nan, np.inf, "x", [], np.ones(2)]
        holder[key] = others[rng.integers(len(others))]
    elif action == 2:
        holder[key] = [leaf[:-1], np.concatenate([leaf, leaf]), leaf[None]][rng.integers(3)]
    else:
        values = [0, 1, 2, -1, 100, 2**31 - 1, 2**62]
        values += [np.nan, np.inf, -np.inf, 0.5, 1e300] if leaf.dtype.kind == "f" else []
        with np.errstate(over="ignore"):
            value = np.array(values[rng.integers(len(values))]).astype(leaf.dtype)
        leaf.flat[rng.integers(leaf.size)] = value
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["frame", "sparse"])
def test_a_damaged_state_is_refused_or_safe_to_use(subject, form):
    seed = list(f"{subject} {form}".encode())  # so that the cases try different damage
    rows, options = X, {"n_estimators": 3, "replay_size": 60, "half_life": "auto"}
    if form == "sparse":
        rows = sparse.csr_array(plain_rule()[0] // 3)
        options |= {"categorical_features": [1], "half_life": None}
    model, rng, refusals = subject.trained(rows, y, **options), np.random.default_rng(seed), 0
    if subject.method == "partial_fit":
        update(model, rows[:9], y[:9])
    for _ in range(60):
        state = copy.deepcopy(model.__getstate__())
        print(damage(state, rng))
        try:
            twin = loaded(model, state)
        except ValueError:
            refusals += 1
            continue
        try:
            assert len(twin.predict(rows)) == len(y)
            twin.predict_contributions(rows[:5])
            update(twin, rows, y).apply(rows)
        except ValueError as error:  # the damage made it a model of other columns or classes
            assert re.search("olumn|feature|class|output|offset|damaged", str(error))
    assert refusals > 20


def test_counts_hold_past_two_to_the_31_rows(subject):
    model = update(subject.trained(X, y, replay_size=100), X, y)
    state = model.__getstate__()
    state["_saved"]["stream"]["snapshot"]["schedule"]["n_rows"] += 2**31 - 500
    model = loaded(model, state)
    for _ in range(3):
        model = reloaded(update(model, X, y))
    assert model.n_samples_seen_ == 2**31 + 500
    assert accuracy(model, X, y) > 0.85


@pytest.mark.parametrize("stage", ["frozen", "stream"])
def test_the_first_saved_models_still_work(fitter, stage):
    folder = SAVED / "format_1"
    model = pickle.loads((folder / f"{fitter.name}_{stage}.pickle").read_bytes())
    assert_allclose(outputs(model, X), np.loadtxt(folder / f"{fitter.name}.txt"), atol=1e-12)
    assert update(model, X, y).n_samples_seen_ == 2 * len(y)
    assert accuracy(model, X, y) > 0.8


@pytest.mark.parametrize("version", sorted(f.name[7:] for f in SAVED.glob("format_*")))
def test_models_of_every_format_and_stage_predict_as_before_and_go_on_learning(fitter, version):
    for (form, stage), (saved, predicted) in saved_models(version, fitter.name).items():
        model, (rows, target) = pickle.loads(saved), FORMS[form]()
        for twin in model, reloaded(model):
            assert_allclose(outputs(twin, rows), predicted, atol=1e-12, err_msg=f"{form} {stage}")
        assert update(model, rows, target).n_samples_seen_ == 2 * len(target)
        assert accuracy(model, rows, target) > 0.7, (form, stage)
