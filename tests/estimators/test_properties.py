"""What holds for any table, and for any order of calls."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, stateful
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.estimators import NAMES, Subject, fingerprint, outputs, reloaded, update

from skforest import _threads

SEEDED = settings(
    max_examples=15,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
ODD_VALUES = [0.0, -0.0, 1.0, -1.0, np.nan, np.inf, -np.inf, 1e-300, 1e300, 2.0**24 + 1]
seeds = st.integers(0, 2**32 - 1)


def random_rows(seed, n_rows, n_columns, pool=(0.0, np.nan)):
    """Columns that mix ordinary numbers with values from the pool, each in its own proportion."""
    rng = np.random.default_rng(seed)
    shape = n_rows, n_columns
    odd = rng.random(shape) < rng.choice([0, 0.3, 0.9, 1], n_columns)
    X = np.where(odd, rng.choice(pool, shape), rng.normal(size=shape).round(rng.integers(4)))
    return X, ((X[:, 0] > 0) ^ (rng.random(n_rows) < 0.2)).astype(int)


tables = st.builds(
    random_rows,
    seeds,
    st.sampled_from([150, 1, 2, 7, 33, 600]),
    st.integers(1, 5),
    st.lists(st.sampled_from(ODD_VALUES) | st.floats(), min_size=1, max_size=5),
)


@SEEDED
@given(table=tables, learns_sparse=st.booleans(), categorical=st.sampled_from([None, [0]]))
def test_a_model_predicts_the_same_on_dense_and_sparse_rows(
    subject, table, learns_sparse, categorical
):
    X, y = table
    model = subject.trained(
        sparse.csr_array(X) if learns_sparse else X, y, categorical_features=categorical
    )
    assert_array_equal(outputs(model, sparse.csc_array(X)), outputs(model, X))
    assert_array_equal(outputs(model, X[-1:]), outputs(model, X)[-1:])


@pytest.mark.parametrize("name", NAMES[2:])
@SEEDED
@given(table=tables, categorical=st.sampled_from([None, [0]]))
def test_boosting_fits_the_same_on_dense_and_sparse_rows(name, table, categorical):
    X, y = table
    dense, thin = (
        Subject(name).trained(rows, y, categorical_features=categorical)
        for rows in (X, sparse.csr_array(X))
    )
    assert_allclose(outputs(thin, X), outputs(dense, X), atol=1e-9)


@SEEDED
@given(table=tables)
def test_a_frame_equals_its_array(subject, table):
    X, y = table
    frame = pd.DataFrame(X).add_prefix("x")
    assert_array_equal(outputs(subject.trained(frame, y), frame), outputs(subject.trained(X, y), X))


@SEEDED
@given(table=tables, order=st.permutations("abcdefg"))
def test_the_order_of_levels_changes_nothing(subject, table, order):
    X, y = table
    levels = np.array(list("abcde"))[(np.arange(len(y)) % 3 + 2 * y) % 5]
    first, second = (
        pd.DataFrame({"x": X[:, 0], "c": pd.Categorical(levels, list(categories))})
        for categories in ("abcde", order)
    )
    assert fingerprint(subject.trained(first, y)) == fingerprint(subject.trained(second, y))


@SEEDED
@given(table=tables, form=st.sampled_from([np.array, sparse.csr_array]))
def test_the_number_of_threads_changes_nothing(subject, monkeypatch, table, form):
    monkeypatch.setattr(_threads, "WORK_PER_THREAD", 1)  # or these tables would get one thread
    X, y = form(table[0]), table[1]
    one, three = (outputs(subject.trained(X, y, n_estimators=4, n_jobs=n), X) for n in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("name", NAMES[::2])
@SEEDED
@given(table=tables, n_classes=st.integers(1, 9), seed=seeds)
def test_probabilities_sum_to_one(name, method, table, n_classes, seed):
    X, rng = table[0], np.random.default_rng(seed)
    y, weight = rng.integers(0, n_classes, len(X)), 10 ** rng.uniform(-6, 6, len(X))
    probabilities = Subject(name, method).trained(X, y, weight, range(n_classes)).predict_proba(X)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)


def chunk(seed, n_rows):
    X, y = random_rows(seed, n_rows, 3)
    levels = [f"level {n}" for n in np.random.default_rng(seed).integers(0, 3 + seed % 90, n_rows)]
    return pd.DataFrame(X, columns=list("abc")).assign(level=levels), y


PROBE = chunk(1, 50)[0]


class Lifetime(stateful.RuleBasedStateMachine):
    """`model` is pickled, frozen and refused along the way. `plain` only learns, and they agree."""

    def __init__(self, subject):
        super().__init__()
        self.subject, self.n_rows = subject, 0

    @stateful.initialize(
        replay_size=st.sampled_from([0, 25, 1000]), half_life=st.sampled_from([None, 40, "auto"])
    )
    def create(self, replay_size, half_life):
        options = {"n_estimators": 4, "replay_size": replay_size, "half_life": half_life}
        self.model, self.plain = self.subject.new(**options), self.subject.new(**options)

    @stateful.rule(seed=seeds, n_rows=st.sampled_from([2, 90]))
    def fit(self, seed, n_rows):
        X, y = chunk(seed, n_rows)
        y[:2] = 0, 1
        self.model.fit(X, y)
        self.plain.fit(X, y)
        self.n_rows = n_rows

    @stateful.rule(seed=seeds, sizes=st.lists(st.sampled_from([1, 3, 40, 300]), max_size=3))
    def partial_fit(self, seed, sizes):
        for n_rows in sizes:
            update(self.model, *chunk(seed + n_rows, n_rows))
            update(self.plain, *chunk(seed + n_rows, n_rows))
            self.n_rows += n_rows

    @stateful.rule(seed=seeds, method=st.sampled_from(["fit", "partial_fit"]))
    def refuse_input(self, seed, method):
        X, y = chunk(seed, 20)
        with pytest.raises(TypeError, match="'level'"):
            Subject(self.subject.name, method).learn(self.model, X.assign(level=[{}] * 20), y)

    @stateful.rule(
        seed=seeds,
        change=st.sampled_from(
            [
                ("n_estimators", 2),
                ("n_estimators", 7),
                ("max_depth", 2),
                ("max_leaf_nodes", 4),
                ("min_samples_leaf", 5),
                ("min_samples_leaf", -1),
                ("replay_size", 0),
                ("replay_size", 60),
                ("half_life", None),
                ("half_life", 10),
                ("half_life", "auto"),
            ]
        ),
    )
    def set_params(self, seed, change):
        name, value = change
        was = getattr(self.model, name)
        try:
            update(self.model.set_params(**{name: value}), *chunk(seed, 10))
        except ValueError as refusal:
            assert name in str(refusal)
            self.model.set_params(**{name: was})
        else:
            update(self.plain.set_params(**{name: value}), *chunk(seed, 10))
            self.n_rows += 10

    @stateful.rule()
    def pickle(self):
        self.model = reloaded(self.model)

    @stateful.precondition(lambda self: self.n_rows)
    @stateful.rule(go_on_frozen=st.booleans())
    def freeze(self, go_on_frozen):
        frozen = self.model.freeze()
        assert_array_equal(outputs(frozen, PROBE), outputs(self.model, PROBE))
        if go_on_frozen:
            self.model, self.plain = frozen, self.plain.freeze()

    @stateful.precondition(lambda self: self.n_rows)
    @stateful.invariant()
    def agree(self):
        predicted = outputs(self.model, PROBE)
        assert np.isfinite(predicted).all()
        assert_array_equal(predicted, outputs(self.plain, PROBE))
        assert self.model.n_samples_seen_ == self.n_rows


def test_any_order_of_calls_keeps_a_model_sound(fitter):
    steps = settings(SEEDED, stateful_step_count=15)
    stateful.run_state_machine_as_test(lambda: Lifetime(fitter), settings=steps)
