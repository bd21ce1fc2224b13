import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GroupKFold, PredefinedSplit

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._holdout import folds, given_folds, held_counts, sample, tamed


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rows_of(X, y=None, is_sparse=False, **columns):
    n_levels = np.zeros(X.shape[1], np.int32)
    table = Table.from_csr(sparse.csr_array(X), n_levels) if is_sparse else Table(X, n_levels)
    y = X.sum(axis=1) if y is None else y
    return Rows(table, y.astype(float)[:, None], np.ones(len(X)), **columns)


def leak(fold, unit):
    """The share of held-out rows whose unit also has a learnt row."""
    return np.isin(unit[fold.held_out], unit[fold.learnt]).mean()


@pytest.mark.parametrize(("n_rows", "share"), [(2, 0.2), (60, 0.1), (1000, 0.037), (5000, 0.7)])
def test_one_fold_parts_the_rows_at_the_share(n_rows, share, rng):
    (fold,) = folds(rows_of(rng.random((n_rows, 3))), 0, share=share)
    assert len(fold.held_out) == max(1, round(share * n_rows))
    assert sorted([*fold.learnt, *fold.held_out]) == list(range(n_rows))


def test_one_row_gives_no_fold():
    assert folds(rows_of(np.ones((1, 2))), 0) == []


@pytest.mark.parametrize(("n_rows", "n_folds"), [(3, 3), (61, 5), (2000, 3), (5000, 1)])
def test_few_rows_get_several_folds_that_hold_out_no_row_twice(n_rows, n_folds, rng):
    found = folds(rows_of(rng.random((n_rows, 3))), 0, enough=1000)
    held_out = np.concatenate([fold.held_out for fold in found])
    assert len(found) == n_folds
    assert len(set(held_out)) == len(held_out) >= min(n_rows, 1000)


def test_time_stamps_hold_out_the_latest_rows_and_learn_only_earlier_ones(rng):
    time = rng.integers(50, size=300).astype(float)
    found = folds(rows_of(rng.random((300, 2)), time=time), 0, enough=1000)
    assert len(found) == 2
    assert time[found[0].held_out].max() == time.max()
    assert all(time[fold.learnt].max() < time[fold.held_out].min() for fold in found)


@pytest.mark.parametrize("is_timed", [False, True])
def test_groups_stay_whole(is_timed, rng):
    group = rng.integers(40, size=600) * 10**12
    rows = rows_of(rng.random((600, 2)), group=group, time=rng.random(600) if is_timed else None)
    for fold in folds(rows, 0, enough=600, whole_groups=True):
        assert leak(fold, group) == 0
        assert 90 < len(fold.held_out) < 150


def test_a_group_with_most_of_the_rows_leaves_a_fold(rng):
    rows = rows_of(rng.random((100, 2)), group=(np.arange(100) > 90).astype(np.int64))
    assert all(len(folds(rows, seed)) == 1 for seed in range(5))


@pytest.mark.parametrize("n_units", [40, 400])
def test_neighbours_that_resemble_each_other_stay_together(n_units, rng):
    unit = np.repeat(np.arange(n_units), rng.integers(8, 16, n_units))
    X = rng.normal(size=(n_units, 3))[unit] + rng.normal(0, 0.02, (len(unit), 3))
    assert np.mean([leak(fold, unit) for fold in folds(rows_of(X), 0, enough=10**6)]) < 0.2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scattered_copies_stay_together_in_dense_and_sparse_tables_alike(dtype, rng):
    original = rng.integers(500, size=2000)
    X = (rng.random((500, 12)) * (rng.random((500, 12)) < 0.7)).astype(dtype)[original]
    (fold,), (twin,) = (folds(rows_of(X, is_sparse=form), 0) for form in (False, True))
    assert leak(fold, original) == 0
    np.testing.assert_array_equal(fold.held_out, twin.held_out)


@pytest.mark.parametrize(("n_columns", "noise"), [(2, 1e-4), (5, 1e-2), (100, 1e-3)])
@pytest.mark.parametrize("n_units", [50, 3000])
def test_scattered_near_copies_stay_together(n_units, n_columns, noise, rng):
    original = rng.permutation(np.arange(3 * n_units) // 3)
    X = rng.normal(size=(n_units, n_columns))[original]
    X += rng.normal(0, noise, X.shape)
    y = rng.normal(size=n_units)[original] + rng.normal(0, noise, len(X))
    assert leak(folds(rows_of(X, y), 0)[0], original) < 0.05


def test_copies_are_found_beside_gaps_and_a_column_that_numbers_the_rows(rng):
    original = rng.integers(500, size=1500)
    X = np.where(rng.random((500, 6)) < 0.1, np.nan, rng.random((500, 6)))[original]
    X[:, 0] = rng.permutation(1500)
    assert leak(folds(rows_of(X, original % 2), 0)[0], original) == 0


def test_a_row_so_common_that_it_will_come_again_is_on_both_sides(rng):
    X = np.vstack([np.zeros((300, 4)), np.repeat(rng.random((500, 4)), 2, axis=0)])
    (fold,) = folds(rows_of(rng.permutation(X)), 0)
    assert len(fold.held_out) == pytest.approx(260, abs=2)


@pytest.mark.parametrize("key", [0, 1, 3])
def test_a_sorted_table_is_held_out_row_by_row(key, rng):
    X = rng.normal(size=(3000, 1)) + rng.normal(0, 0.1, (3000, 4))  # the columns follow each other
    X[:, 3] = X[:, 3].round(1)
    (fold,) = folds(rows_of(X[X[:, key].argsort()]), 0)
    assert np.isin(fold.held_out + 1, fold.held_out).mean() < 0.3


def test_readings_in_time_are_held_out_in_runs(rng):
    X = np.column_stack([np.arange(3000), rng.normal(size=(3000, 3)).cumsum(axis=0)])
    (fold,) = folds(rows_of(X, rng.normal(size=3000)), 0)
    assert np.isin(fold.held_out + 1, fold.held_out).mean() > 0.9


def test_runs_hide_no_level(rng):
    shop = np.arange(3000) // 10
    rows = rows_of(np.column_stack([shop, rng.random((300, 3))[shop]]), rng.random(3000))
    assert leak(folds(rows, 0)[0], shop) < 0.5
    rows.table.n_levels[0] = 300
    assert leak(folds(rows, 0)[0], shop) == 1


def test_a_sample_keeps_copies_together(rng):
    original = rng.permutation(np.arange(6000) // 4)
    drawn = sample(rows_of(rng.random((1500, 4))[original], original), 1000, 0)
    assert set(np.unique(drawn.y, return_counts=True)[1]) == {4}


def test_only_the_counts_of_a_frequency_table_are_parted(rng):
    cells = np.indices((8, 8)).reshape(2, -1).T.astype(float)
    table = rows_of(np.tile(cells, (2, 1)), np.arange(128) // 64).scaled(rng.integers(1, 99, 128))
    assert held_counts(table, 0.2, 0, "auto").sum() == pytest.approx(table.weight.sum() / 5, 0.1)
    for y in (rng.normal(size=64), rng.integers(2, size=64)):
        assert held_counts(rows_of(cells, y).scaled(table.weight[:64]), 0.2, 0, "auto") is None
    shares = table.scaled(0.003)  # these cannot be parted, so a cell stays on one side
    assert held_counts(shares, 0.2, 0, "auto") is None
    assert leak(folds(shares, 0)[0], np.arange(128) % 64) == 0


def test_only_a_few_far_targets_are_wild(rng):
    X, y = rng.random((1000, 1)), rng.normal(size=1000)
    assert tamed(rows_of(X, np.r_[1e9, -1e9, y[2:]])).y.max() < 9
    for learnable in (np.r_[np.full(8, 1e9), y[8:]], np.r_[1e9, np.zeros(999)], y):
        np.testing.assert_array_equal(tamed(rows_of(X, learnable)).y[:, 0], learnable)


def test_rows_that_are_equal_by_chance_are_on_both_sides(rng):
    X = rng.integers(4, size=(1000, 2)).astype(float)
    assert leak(folds(rows_of(X), 0)[0], X @ [4, 1]) == 1


def test_equal_rows_with_their_own_targets_are_on_both_sides(rng):
    shop = rng.integers(50, size=1000)
    rows = rows_of(rng.random((50, 6))[shop], rng.random(1000))
    assert leak(folds(rows, 0)[0], shop) == 1


def test_every_class_of_a_sorted_table_is_on_both_sides(rng):
    strata = np.repeat(np.arange(50), 40)
    for fold in folds(rows_of(rng.random((2000, 2))), 0, strata=strata, enough=2000):
        assert np.bincount(strata[fold.learnt], minlength=50).min() >= 24
        assert len(set(strata[fold.held_out])) >= 48


def test_a_rare_class_is_spread_over_the_folds_and_a_single_row_is_learnt(rng):
    strata = rng.permutation(np.repeat([0, 1, 3], [2979, 20, 1]))
    for fold in folds(rows_of(rng.random((3000, 2))), 0, strata=strata, enough=3000):
        assert 2 <= (strata[fold.held_out] == 1).sum() <= 7
        assert 3 in strata[fold.learnt]


def test_a_splitter_gets_the_groups(rng):
    group = rng.integers(9, size=90)
    found = folds(rows_of(rng.random((90, 2)), group=group), 0, cv=GroupKFold(3))
    assert [leak(fold, group) for fold in found] == [0, 0, 0]


def test_a_splitter_numbers_the_rows_before_some_are_dropped(rng):
    kept = np.array([True, False, True, True, False, True])
    given = given_folds(PredefinedSplit([-1, -1, -1, 0, 0, 0]), np.zeros(6), kept=kept)
    (fold,) = folds(rows_of(rng.random((4, 2))), 0, cv=given)
    assert (fold.learnt.tolist(), fold.held_out.tolist()) == ([0, 1], [2, 3])


@pytest.mark.parametrize("cv", [[([0, 1], [7])], [([0, 1], [])], []])
def test_splits_that_cannot_be_used_are_refused(cv):
    with pytest.raises(ValueError, match="cv "):
        given_folds(cv, np.zeros(4))
