import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skforest._kernels.common.allocator import Allocator


class Buffer(bytearray):
    """One that a weak reference can watch."""


class Overflow:
    def __init__(self):
        self.given = []

    def __call__(self, size):
        self.given.append(weakref.ref(buffer := Buffer(size)))
        return buffer

    @property
    def n_alive(self):
        return sum(buffer() is not None for buffer in self.given)


def test_large_arrays_past_the_budget_overflow_until_they_are_dropped():
    overflow = Overflow()
    with Allocator(10_000, 1000, overflow) as allocator:
        small, within, past = np.ones(10), np.ones(1000), np.full(1000, 7.0)
    assert 8000 <= allocator.used <= 10_000
    assert overflow.n_alive == 1
    assert np.shares_memory(past, np.frombuffer(overflow.given[0](), np.uint8))
    assert (small.sum(), within.sum(), past.sum()) == (10, 1000, 7000)
    del within, past
    assert (allocator.used, overflow.n_alive) == (0, 0)


@pytest.mark.parametrize("budget", [0, 20_000, 10**9])
def test_results_are_those_of_numpys_own_allocator(budget):
    def work():
        grown = np.fromiter((n * n % 101 for n in range(5000)), float)  # grows by reallocation
        return np.unique(grown + np.zeros(5000), return_inverse=True)[1].cumsum()

    with Allocator(budget, 1000, Overflow()):
        found = work()
    assert_array_equal(found, work())


def test_other_threads_and_later_arrays_are_left_alone():
    overflow = Overflow()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with Allocator(0, 1000, overflow):
            pool.submit(np.ones, 1000).result()
    np.ones(1000)
    assert not overflow.given


def test_a_failed_overflow_is_a_memory_error_whose_cause_is_kept():
    def refuse(size):
        raise OSError("full")

    with Allocator(0, 1000, refuse) as allocator, pytest.raises(MemoryError):
        np.ones(1000)
    assert str(allocator.failure) == "full"
