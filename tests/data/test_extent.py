import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skforest._data.extent import Extent
from skforest._data.regions import Condition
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
    return {region: part for region, part, _ in extent.parted(rows, lambda edge: True)}


def test_each_row_is_within_the_extent_or_beyond_one_edge(table):
    passed = passed_edges(Extent.bounding(table(OLD)), table(np.tile(NEW, (8, 1))))
    assert list(passed) == [(Condition(0, 2, True),), (Condition(1, levels=(3, 4)),)]
    assert [set(rows % len(NEW)) for rows in passed.values()] == [{0, 4}, {1, 2, 3}]


def test_the_edge_of_a_time_stamp_does_not_make_rows_novel():
    later = Table(np.c_[np.arange(3.0, 43), np.tile([0, 4], 20), np.zeros(40)], N_LEVELS)
    extent = Extent.of(Sketch.of(Table(OLD, N_LEVELS), None, 255, 1), 1)
    rows = Rows(later, np.zeros((40, 1)), np.ones(40))
    found = [(region, is_novel) for region, _, is_novel in extent.parted(rows, lambda edge: True)]
    assert found == [((Condition(0, 2, True),), False), ((Condition(1, levels=(4,)),), True)]


def test_a_joined_extent_covers_both(table):
    joined = Extent.bounding(table(OLD)).joined(Extent.bounding(table(NEW)))
    assert_array_equal(joined.ends, [[-5, 9], [0, 4], [0, 7]])
