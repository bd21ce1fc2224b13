from itertools import permutations

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from support.estimators import reloaded

from skforest import BoostedTreesRanker
from skforest._losses.ranking import TOP_PLACES, lambdas

RNG = np.random.default_rng(0)
X, QUERY = RNG.random((1500, 3)), np.arange(1500) // 10
# Each query has a level of its own, which says nothing of the order within it.
X[:, 1] = RNG.random(150)[QUERY]
GRADES = np.floor(3 * X[:, 0] + 3 * X[:, 1] + 0.5 * RNG.random(1500))
QUICK = {"n_estimators": 20, "learning_rate": 0.2, "random_state": 0}


def weighted_pairs(gains, raw):
    """The better row, the worse row and the weight of each pair of one query."""
    places, pairs = (-raw).argsort().argsort(), []
    discounts = 1 / np.log2(2 + places)
    ideal = np.sort(gains)[::-1] @ (1 / np.log2(2 + np.arange(len(gains))))
    for i, j in permutations(range(len(gains)), 2):
        if gains[i] > gains[j] and min(places[i], places[j]) < TOP_PLACES:
            change = (gains[i] - gains[j]) * abs(discounts[i] - discounts[j]) / ideal
            pairs.append((i, j, change / (0.01 + abs(raw[i] - raw[j]))))
    force = sum(2 * weight * expit(raw[j] - raw[i]) for i, j, weight in pairs)
    return [(i, j, weight * np.log2(1 + force) / force) for i, j, weight in pairs]


@pytest.mark.parametrize("size", [1, 6, 50])
def test_pair_gradients_are_the_numerical_derivatives_of_the_pairs_loss(size):
    rng, step = np.random.default_rng(size), 1e-3
    gains, raw = rng.integers(0, 4, 2 * size) * 1.0, rng.normal(size=2 * size)
    group = rng.permutation(2 * size) % 2
    gradients, hessians = lambdas(gains[:, None], raw[None], group).derivatives()[:, 0]
    own = np.flatnonzero(group)
    pairs = weighted_pairs(gains[own], raw[own])

    def loss(scores):
        return sum(-weight * np.log(expit(scores[i] - scores[j])) for i, j, weight in pairs)

    for row, move in zip(own[:6], step * np.eye(size), strict=False):
        below, at, above = (loss(raw[own] + sign * move) for sign in (-1, 0, 1))
        assert gradients[row] == pytest.approx((above - below) / (2 * step), abs=1e-6)
        assert hessians[row] == pytest.approx((above - 2 * at + below) / step**2, abs=1e-5)


def test_the_score_is_scikit_learns_ndcg_with_ties_and_weights():
    model = BoostedTreesRanker(n_estimators=1, max_depth=1).fit(X, GRADES, groups=QUERY)
    grades, weight = GRADES * (QUERY > 0), np.linspace(1, 2, 150)
    scores = model.predict(X).reshape(-1, 10)
    expected = ndcg_score(grades.reshape(-1, 10), scores, sample_weight=weight)
    assert model.score(X, grades, weight[QUERY], groups=QUERY) == pytest.approx(expected)


def test_queries_may_be_named_and_come_in_any_order():
    order, names = np.random.default_rng(1).permutation(1200), np.char.mod("q%d", QUERY)
    model = BoostedTreesRanker(random_state=0).fit(X[order], GRADES[order], groups=names[order])
    assert model.score(X[1200:], GRADES[1200:], groups=names[1200:]) > 0.98
    assert model.feature_importances_.argmax() == 0


def test_threads_change_nothing():
    one, two = (BoostedTreesRanker(**QUICK, n_jobs=n).fit(X, GRADES, groups=QUERY) for n in (1, 2))
    assert_array_equal(one.predict(X), two.predict(X))


def test_early_stopping_watches_the_ndcg_of_the_queries_given():
    model = BoostedTreesRanker(**QUICK)
    held_out = {"X_val": X[1000:], "y_val": GRADES[1000:], "groups_val": QUERY[:500]}
    model.fit(X[:1000], GRADES[:1000], groups=QUERY[:1000], **held_out)
    ndcg = model.score(X[1000:], GRADES[1000:], groups=QUERY[1000:])
    assert model.validation_score_[-1] == pytest.approx(ndcg - 1)


def test_a_stream_of_queries_is_learnt_past_its_store():
    model = BoostedTreesRanker(**QUICK, replay_size=500)
    for rows in np.split(np.arange(1200), 12):
        model = reloaded(model).partial_fit(X[rows], GRADES[rows], groups=QUERY[rows] % 10)
    assert model.score(X[1200:], GRADES[1200:], groups=QUERY[1200:]) > 0.98
    assert_allclose(model.predict_contributions(X[:5]).sum(axis=1), model.predict(X[:5]))


def test_a_search_routes_the_queries_to_fit_and_score():
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(BoostedTreesRanker(**QUICK), {"max_depth": [2]}, cv=GroupKFold(2))
        assert search.fit(X, GRADES, groups=QUERY).best_score_ > 0.98


@pytest.mark.parametrize(
    ("y", "groups", "message"),
    [(-GRADES, QUERY, "at least 0"), (GRADES, [10] * 150, "groups")],
)
def test_rows_that_cannot_be_ranked_are_refused(y, groups, message):
    with pytest.raises(ValueError, match=message):
        BoostedTreesRanker().fit(X, y, groups=groups)


def test_rows_without_groups_are_one_query_and_draw_a_warning():
    with pytest.warns(UserWarning, match="groups="):
        assert (
            BoostedTreesRanker(**QUICK).fit(X[:50], GRADES[:50]).score(X[:50], GRADES[:50]) > 0.98
        )
