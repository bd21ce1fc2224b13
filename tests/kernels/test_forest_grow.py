from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support import forests
from support.simd import same_on_every_path

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._forest.grower import ForestGrower, empty_trees, tree_seeds
from skforest._forest.settings import ForestSettings
from skforest._kernels.forest.grow import grow


def grown(batch, n_classes, chunk=None, smoothing=0.0, changes=None, **given):
    """One tree and its growth, from all the rows at once or chunk by chunk."""
    settings = ForestSettings(1, **given)
    shape = forests.shape_for(batch, n_classes, settings)
    rules = settings.rules(shape, len(batch))
    if chunk:
        rules = rules.for_blocks(max_slots=10_000, wait=20, stale_after=500)
    rules = replace(rules, **(changes or {}))
    grower = ForestGrower.of(
        empty_trees(1, shape.n_values, smoothing), tree_seeds(0, 1), settings, shape
    )
    for start in range(0, len(batch), chunk or len(batch)):
        rows = batch.take(slice(start, start + (chunk or len(batch))))
        grower.learn(rows, rules, 1, None if chunk else forests.packed(rows, n_classes))
    return grower.trees[0], grower.growths[0]


@pytest.mark.parametrize(("n_classes", "criterion"), [(0, "gini"), (3, "gini"), (3, "entropy")])
@pytest.mark.parametrize("form", forests.FORMS)
def test_each_node_describes_the_rows_that_reach_it(form, n_classes, criterion):
    batch = forests.mixed_batch(4200, n_classes, form, weighted=True)
    tree, _ = grown(batch, n_classes, smoothing=2.0, criterion=criterion, min_samples_split=60)
    nodes, reaches = tree.arrays(), forests.rows_by_node(tree, forests.cells(batch.table))
    y, is_entropy = forests.targets(batch, n_classes), criterion == "entropy"
    weight, sums = reaches @ batch.weight, reaches @ (y * batch.weight[:, None])
    values = sums / weight[:, None]
    for node, parent in list(enumerate(forests.parents(tree)))[1:]:
        values[node] = (sums[node] + 2 * values[parent]) / (weight[node] + 2)
    impurity = np.array([forests.impurity(y[r], batch.weight[r], is_entropy) for r in reaches])
    is_split = nodes["left"] > 0
    left = nodes["left"][is_split]

    np.testing.assert_allclose(nodes["weight"], weight)
    np.testing.assert_allclose(nodes["value"], values, atol=1e-12)
    gains = impurity[is_split] - impurity[left] - impurity[left + 1]
    np.testing.assert_allclose(nodes["gain"][is_split], gains, rtol=1e-5, atol=1e-9)
    assert tree.impurity == pytest.approx(impurity[~is_split].sum() / weight[0] / batch.y.shape[1])
    assert reaches[is_split].sum(axis=1).min() >= 60
    assert ((reaches.sum(axis=1) < 60) | (impurity < 1e-9))[~is_split].all()


@pytest.mark.parametrize("chunk", [1, 7, 200])
@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("form", ["float32", "sparse"])
def test_the_leaves_of_a_stream_count_every_row_once(form, n_classes, chunk):
    batch = forests.mixed_batch(400, n_classes, form, weighted=True)
    tree, _ = grown(batch, n_classes, chunk)
    is_leaf = tree.array("left") == 0
    weight, values = tree.array("weight")[is_leaf], tree.array("value")[is_leaf]
    assert tree.n_leaves > 10
    expected = forests.statistics(batch, n_classes).sum(axis=0)[1:]
    np.testing.assert_allclose([weight.sum(), *weight @ values], expected)


def test_children_inherit_the_rows_that_their_parents_slot_counted():
    batch = forests.mixed_batch(250, 0)
    batch.table.values[np.isnan(batch.table.values)] = 0
    tree, _ = grown(batch, 0, 10, changes={"wait": 10**6, "max_depth": 1})
    reaches = forests.rows_by_node(tree, batch.table.values)[1:]
    assert tree.n_leaves == 2
    np.testing.assert_allclose(tree.array("weight")[1:], reaches.sum(axis=1))
    np.testing.assert_allclose(tree.array("value")[1:], [batch.y[r].mean(axis=0) for r in reaches])


@pytest.mark.parametrize("chunk", [None, 50])
def test_growth_keeps_to_its_limits(chunk):
    batch = forests.mixed_batch(2000, 0)
    assert grown(batch, 0, chunk, max_depth=4)[0].depth == 4
    assert grown(batch, 0, chunk, max_leaf_nodes=37)[0].n_leaves == 37
    tree, _ = grown(batch, 0, chunk, min_samples_leaf=25)
    assert tree.array("weight").min() >= 25


def test_a_small_budget_is_spent_on_the_best_leaves():
    batch = forests.mixed_batch(2000, 0)
    x = batch.table.values[:, 0] = np.arange(2000.0)
    batch.y[:] = np.where(x < 1000, 0.001 * x, 1000 + x)[:, None]
    tree, _ = grown(batch, 0, max_leaf_nodes=20)
    reaches = forests.rows_by_node(tree, batch.table.values)[tree.array("left") == 0]
    assert reaches[:, :900].any(axis=1).sum() <= 2  # the root may cut them


def test_slots_go_to_the_most_impure_leaves_and_none_to_pure_ones():
    batch = forests.mixed_batch(1000, 3)
    for max_slots in (5, 10_000):
        tree, growth = grown(batch, 3, 1000, changes={"max_slots": max_slots}, min_samples_split=20)
        leaves, slots, *_ = growth.dump(tree.n_nodes)
        impure = np.flatnonzero(leaves["impurity"])
        assert 5 < len(impure) < tree.n_leaves
        most = impure[np.argsort(-leaves["impurity"][impure], kind="stable")][:max_slots]
        assert sorted(slots["leaf"]) == sorted(most)


def test_a_stale_leaf_gives_up_its_slot():
    batch = forests.mixed_batch(3000, 0)
    batch.table.values[:, 0] = batch.y[:, 0] = np.arange(3000.0)  # rows never return to a leaf
    changes = {"max_slots": 3, "stale_after": 200}
    tree, growth = grown(batch, 0, 100, changes=changes, min_samples_split=40)
    assert growth.dump(tree.n_nodes)[1]["opened"].min() > 2000


def test_a_leafs_earlier_rows_decay_with_age():
    settings, batch = ForestSettings(1, min_samples_split=100), forests.mixed_batch(20, 0)
    shape = forests.shape_for(batch, 0, settings)
    grower = ForestGrower.of(empty_trees(1, 2, 0), tree_seeds(0, 1), settings, shape)
    for age, rows in [(0.0, slice(10)), (2.0, slice(10, None))]:
        grower.learn(batch.take(rows), replace(settings.rules(shape, 20), age=age), 1)
    expected = np.average(batch.y, 0, np.repeat([0.25, 1], 10))
    np.testing.assert_allclose(grower.trees[0].array("value")[0], expected)


@pytest.mark.parametrize("chunk", [None, 100])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("form", forests.FORMS)
def test_every_path_grows_the_same_bits(form, n_classes, weighted, chunk):
    batch = forests.mixed_batch(1500, n_classes, form, weighted)
    same_on_every_path(lambda: grown(batch, n_classes, chunk)[0].arrays())


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("max_leaf_nodes", [None, 700])
@pytest.mark.parametrize("form", ["float32", "sparse"])
def test_threads_that_share_trees_grow_the_same_bits(form, max_leaf_nodes, n_classes):
    batch = forests.mixed_batch(20_000, n_classes, form)
    settings = ForestSettings(2, max_leaf_nodes=max_leaf_nodes, min_samples_split=20)
    shape, copy = forests.shape_for(batch, n_classes, settings), forests.packed(batch, n_classes)
    found = []
    for n_threads in (1, 5):
        g = ForestGrower.of(empty_trees(2, shape.n_values, 1), tree_seeds(0, 2), settings, shape)
        grow(g.trees, g.growths, g.seeds, batch, copy, settings.rules(shape, 20_000), n_threads)
        found.append([tree.arrays() for tree in g.trees])
    np.testing.assert_equal(*found)
    assert max_leaf_nodes in (None, g.trees[0].n_leaves)


def test_large_leaves_are_parted_exactly_whatever_the_range_of_a_column(simd_path):
    batch = forests.mixed_batch(9000, 0)
    X = batch.table.values
    X[:, 2] = np.exp(20 * batch.y[:, 0])  # most values share their 16-bit key
    X[:4, 0] = np.inf, -np.inf, 1e38, -1e38
    tree, _ = grown(batch, 0, min_samples_split=300)
    np.testing.assert_array_equal(tree.array("weight"), forests.rows_by_node(tree, X).sum(axis=1))


def test_a_sparse_tree_that_splits_on_dummies_knows_where_its_rows_are():
    rng = np.random.default_rng(0)
    level = rng.integers(40, size=4200)
    X = np.hstack([rng.random((4200, 3)), np.eye(40)[level]])
    y = 5 * X[:, :3].sum(axis=1) + 0.3 * rng.normal(size=40)[level]
    table = Table.from_csr(sparse.csr_array(X), np.zeros(43, np.int32))
    tree, _ = grown(Rows(table, y[:, None], np.ones(4200)), 0, min_samples_split=20)
    np.testing.assert_array_equal(tree.array("weight"), forests.rows_by_node(tree, X).sum(axis=1))


def test_a_split_that_is_given_up_leaves_the_classes_in_order():
    batch = forests.mixed_batch(3000, 3)
    tree, _ = grown(batch, 3, min_samples_leaf=120, split_after_samples=20)
    reaches = forests.rows_by_node(tree, batch.table.values)
    np.testing.assert_array_equal(tree.array("weight"), reaches.sum(axis=1))
    assert tree.n_leaves > 12 and reaches.sum(axis=1).min() >= 120


def test_slots_keep_to_the_bytes_that_the_leaves_leave_free():
    batch = forests.mixed_batch(2000, 0)
    limits = {"max_bytes": 80_000, "leaf_bytes": 200}
    tree, growth = grown(batch, 0, 100, changes=limits, min_samples_split=10)
    slots = growth.dump(tree.n_nodes)[1]
    assert 75_000 < slots.nbytes + 200 * tree.n_leaves <= 80_000
    assert tree.n_leaves > 1.5 * len(slots)


def test_a_streams_values_keep_to_their_bounds():
    batch, bounds = forests.mixed_batch(500, 0), np.array([[0, -1], [1, 0.5]])
    values = grown(batch, 0, 50, changes={"bounds": bounds})[0].array("value")
    np.testing.assert_array_equal([values.min(axis=0), values.max(axis=0)], bounds)
