import copy
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.trees import MIXED, NUMERIC, random_model, random_table, random_tree

from skforest._kernels.common.tree import tree_from_arrays
from skforest._limits import MAX_DEPTH
from skforest._links import IDENTITY, LOG, LOGIT, SOFTMAX
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble

N_COLUMNS = len(MIXED)


def counted_tree(rng, n_leaves, n_classes, smoothing, scale=1.0):
    """A tree whose values are smoothed shares of classes, as a forest's are."""
    arrays = random_tree(rng, n_leaves, NUMERIC).arrays()
    left = arrays["left"]
    sums = scale * np.eye(n_classes)[rng.integers(n_classes, size=(len(left), 2))].sum(axis=1)
    for node in np.flatnonzero(left)[::-1]:
        sums[node] = sums[left[node]] + sums[left[node] + 1]
    weight = sums.sum(axis=1)
    value = sums / weight[:, None]
    for node in np.flatnonzero(left):
        for child in (left[node], left[node] + 1):
            value[child] = (sums[child] + smoothing * value[node]) / (weight[child] + smoothing)
    return tree_from_arrays(arrays | {"value": value, "weight": weight}, smoothing=smoothing)


def bits_of(model):
    trees = [
        [tree.first_output, tree.weight, tree.smoothing, tree.impurity]
        + [array.tobytes() for array in tree.arrays().values()]
        for tree in model.trees
    ]
    return model.link, model.stamp, model.baseline.tobytes(), trees


@pytest.fixture
def model():
    rng = np.random.default_rng(0)
    model = random_model(rng, [1, 2, 40, 9], link=SOFTMAX)
    model.trees += [counted_tree(rng, 200, 3, 0.3), counted_tree(rng, 9, 3, 0, scale=0.1)]
    model.trees[0].impurity, model.stamp = 0.25, 7
    return model


def test_round_trip_keeps_every_bit(model):
    assert bits_of(load_ensemble(ensemble_state(model), N_COLUMNS)) == bits_of(model)


def test_weights_that_a_stream_left_uneven_are_kept():
    rng = np.random.default_rng(1)
    arrays = random_tree(rng, 30).arrays()
    arrays["weight"][::2] = rng.random(30)
    model = Ensemble([0], LOG, [tree_from_arrays(arrays)])
    assert bits_of(load_ensemble(ensemble_state(model), N_COLUMNS)) == bits_of(model)


def test_model_without_trees_round_trips():
    model = Ensemble([0.5], LOGIT)
    assert bits_of(load_ensemble(ensemble_state(model), 1)) == bits_of(model)


def test_state_loads_from_read_only_maps_and_from_the_other_byte_order(model, tmp_path):
    state = ensemble_state(model)
    joblib.dump(state, tmp_path / "state")
    mapped = joblib.load(tmp_path / "state", mmap_mode="r")
    assert bits_of(load_ensemble(mapped, N_COLUMNS)) == bits_of(model)
    state["trees"] = {k: a.astype(a.dtype.newbyteorder(">")) for k, a in state["trees"].items()}
    assert bits_of(load_ensemble(state, N_COLUMNS)) == bits_of(model)


def test_shares_of_classes_are_saved_as_counts():
    tree = counted_tree(np.random.default_rng(2), 1000, 26, smoothing=0.3)
    size = len(pickle.dumps(ensemble_state(Ensemble(np.zeros(26), IDENTITY, [tree]))))
    assert size < tree.array("value").nbytes / 8


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("back", 200, "do not form a tree"),
        ("feature", N_COLUMNS, "'feature' holds a value above"),
        ("threshold", np.nan, "'threshold'"),
        ("levels", 2**40, "set of levels"),
        ("weight", -1, "'weight' holds a value below"),
        ("literals", np.inf, "NaN or infinite"),
        ("first_output", 3, "outputs that the model lacks"),
        ("sizes", 1, "damaged"),
        ("sums", 255, "'literals' is too short"),
        ("sums", 1, "damaged"),
    ],
)
def test_damage_is_named(model, name, value, fault):
    state = ensemble_state(model)
    state["trees"][name][...] = value
    with pytest.raises(ValueError, match=fault):
        load_ensemble(state, N_COLUMNS)


def test_tree_deeper_than_the_limit_is_refused():
    n_nodes = 2 * MAX_DEPTH + 3
    arrays = random_tree(np.random.default_rng(3), MAX_DEPTH + 2, NUMERIC, chain=True).arrays()
    arrays["left"][:] = 0
    arrays["left"][:-1:2] = np.arange(1, n_nodes, 2)
    with pytest.raises(ValueError, match="deeper than"):
        load_ensemble(ensemble_state(Ensemble([0], IDENTITY, [tree_from_arrays(arrays)])), 4)


def test_random_damage_is_refused_or_harmless(model):
    rng = np.random.default_rng(4)
    table, whole, refused = random_table(rng, 300), ensemble_state(model), 0
    for _ in range(400):
        state = copy.deepcopy(whole)
        name = rng.choice(list(state["trees"]))
        array = state["trees"][name]
        if rng.random() < 0.8:
            array.reshape(-1).view(np.uint8)[rng.integers(array.nbytes)] = rng.integers(256)
        else:
            state["trees"][name] = [array[:-1], array.astype(bool), None][rng.integers(3)]
        try:
            loaded = load_ensemble(state, N_COLUMNS)
        except ValueError:
            refused += 1
            continue
        assert loaded.predict(table, 1).shape == (300, 3)
        assert_array_equal(loaded.apply(table, 1) < [tree.n_nodes for tree in loaded.trees], True)
    assert 100 < refused < 400
