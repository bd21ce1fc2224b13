import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skforest._data.extent import Edge, Extent
from skforest._data.rows import Rows
from skforest._data.sketch import Sketch
from skforest._data.table import Table

N_LEVELS = np.array([0, 5, 0], np.int32)
OLD = np.array([[-1, 0, 0], [2, 2, 0], [np.nan, 1, 0]])
NEW = np.array([[3, 1, 0], [0, 4, 0], [-5, 3, 0], [np.nan, 3, 7], [9, 0, 0]])


@pytest.fixture(params=["dense", "sparse"])
def table(request):
    if request.param == "dense":
        return lambda rows: Table(rows, N_LEVELS)
    return lambda rows: Table.from_csr(sparse.csr_array(rows), N_LEVELS)


def passed_edges(extent, table, time=None):
    rows = Rows(table, np.zeros((table.n_rows, 1)), np.ones(table.n_rows), time=time)
    return dict(extent.edges_passed(rows))


def test_the_edges_that_most_rows_pass_come_first(table):
    passed = passed_edges(Extent.bounding(table(OLD)), table(np.tile(NEW, (4, 1))))
    assert list(passed) == [Edge(1, 2, True, True), Edge(0, 2, True, False)]
    assert [set(rows % len(NEW)) for rows in passed.values()] == [{1, 2, 3}, {0, 4}]


def test_the_edge_of_a_time_stamp_does_not_make_rows_novel():
    later = Table(np.c_[np.arange(3.0, 43), np.tile([0, 4], 20), np.zeros(40)], N_LEVELS)
    extent = Extent.of(Sketch.of(Table(OLD, N_LEVELS), None, 255, 1), 1)
    assert list(passed_edges(extent, later)) == [Edge(1, 2, True, True)]


def test_a_joined_extent_covers_both(table):
    joined = Extent.bounding(table(OLD)).joined(Extent.bounding(table(NEW)))
    assert_array_equal(joined.ends, [[-5, 9], [0, 4], [0, 7]])
