import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import survival as twins

from skforest._data.life_table import MOST_TIMES, Clock, LifeTable


def in_parts(columns, size):
    starts = range(0, len(columns[0]), size)
    parts = (LifeTable.of(*(column[i : i + size] for column in columns)) for i in starts)
    return sum(parts, LifeTable.empty())


@pytest.mark.parametrize("size", [1, 7, 200])
def test_the_hazards_are_those_of_counting_however_the_rows_are_cut(size):
    columns = twins.ragged(200, 0)
    table = in_parts(columns, size)
    assert_allclose(table.hazards, twins.hazards_at(table.times, *columns))


@pytest.mark.parametrize("size", [20, 20_000])
def test_a_table_of_many_times_stays_small_and_near_the_truth(size):
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, 1, 20_000) * (rng.random(20_000) < 0.5)
    event, time = twins.censored(entry + rng.exponential(size=20_000), entry + 2).T
    table = in_parts((event, time, entry, np.ones(20_000)), size)
    assert len(table.times) <= MOST_TIMES
    assert_allclose(np.cumprod(1 - table.hazards), np.exp(-table.times), atol=0.015)


@pytest.mark.parametrize("n_times", [1, 2, 12, 5000])
def test_a_clock_expects_in_each_interval_the_events_that_it_was_read_from(n_times):
    event, time, entry, weight = twins.ragged(300, 1, n_times)
    table = LifeTable.of(event, time, entry, weight)
    clock = Clock.of(table, 5)
    seen = np.bincount(clock.interval(time), weight * event, 5)
    assert_allclose(weight @ clock.exposures(entry, time), seen)
    assert_allclose(clock.counts(table), [seen, seen])


def test_a_clock_runs_on_after_its_last_time():
    clock = Clock.of(LifeTable.of(*twins.ragged(300, 1)), 5)
    steps = np.diff(clock.read(np.array([11.0, 12, 13, 14])))
    assert steps[0] > 0
    assert_allclose(steps, steps[0])
