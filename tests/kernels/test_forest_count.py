from dataclasses import replace

import numpy as np
import pytest
from support import forests

from skforest._kernels.forest.candidates import draw_candidates
from skforest._kernels.forest.choose import choose_split
from skforest._kernels.forest.count import count_rows
from skforest._kernels.forest.types import SAW_MISSING


def counted(batch, rules, pieces=(0, 3, 700)):
    slot, rows = forests.empty_slot(rules), np.arange(len(batch), dtype=np.int32)
    draw_candidates(slot, batch, rules, 0)
    for piece in np.split(rows, pieces)[1:]:
        count_rows(slot, batch, piece, rules)
    return slot


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("form", forests.FORMS)
def test_counts_are_sums_over_the_rows_that_go_left(form, n_classes, weighted, simd_path):
    batch = forests.mixed_batch(1000, n_classes, form, weighted)
    slot = counted(batch, forests.rules_for(batch, n_classes, n_candidates=20))
    X, statistics = forests.cells(batch.table), forests.statistics(batch, n_classes)
    np.testing.assert_allclose(slot["total"][0], statistics.sum(axis=0))
    np.testing.assert_allclose(slot["left"][0], statistics.T @ forests.sides(slot, X), atol=1e-9)
    met_gaps = np.isnan(X[:, slot["feature"][0]]).any(axis=0)
    np.testing.assert_array_equal(slot["flags"][0] & SAW_MISSING > 0, met_gaps)


@pytest.mark.parametrize(("n_classes", "criterion"), [(0, "gini"), (3, "gini"), (3, "entropy")])
def test_the_best_gain_with_enough_rows_is_chosen(n_classes, criterion, simd_path):
    batch = forests.mixed_batch(1000, n_classes, weighted=True)
    rules = forests.rules_for(
        batch, n_classes, criterion=criterion, n_candidates=24, min_samples_leaf=200
    )
    slot, gains = counted(batch, rules), np.empty(24)
    best, _ = choose_split(slot, rules, gains)
    y, lefts = forests.targets(batch, n_classes), forests.sides(slot, batch.table.values).T
    expected = [
        forests.gain(y, batch.weight, left, rules.entropy) if 200 <= left.sum() <= 800 else -1
        for left in lefts
    ]
    assert -1 in expected
    np.testing.assert_allclose(gains, expected, atol=1e-8)
    assert best == np.argmax(expected)


@pytest.mark.parametrize(
    ("n_rows", "clock", "second_gain_is_near", "is_finished"),
    [(250, 0, True, True), (100, 0, True, False), (100, 500, True, True), (100, 0, False, True)],
)
def test_a_leaf_is_finished_by_its_rows_its_wait_or_a_clear_lead(
    n_rows, clock, second_gain_is_near, is_finished
):
    batch = forests.mixed_batch(10, 2)
    rules = forests.rules_for(batch, 2, n_candidates=2).for_blocks(1, 500, 500)
    slot, half = forests.empty_slot(rules), n_rows / 2
    wrong = 1 if second_gain_is_near else half / 2
    slot["total"] = n_rows, n_rows, half, half
    slot["left"][0, :, :2] = [half, half], [half, half], [half, half - wrong], [0, wrong]
    assert choose_split(slot, rules, np.empty(8), clock) == (0, is_finished)


def test_outputs_are_scaled_before_their_gains_are_summed():
    batch, scales = forests.mixed_batch(300, 0), np.array([1, 50.0])
    rules = forests.rules_for(batch, 0)
    slot, gains = counted(batch, rules, (0, 3)), np.empty(16)
    choose_split(slot, replace(rules, scales=scales), gains)
    lefts = forests.sides(slot, batch.table.values).T
    np.testing.assert_allclose(
        gains, [forests.gain(batch.y * scales, batch.weight, x) for x in lefts]
    )
