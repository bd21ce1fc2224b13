import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GroupKFold, PredefinedSplit

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._holdout import folds, given_folds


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
