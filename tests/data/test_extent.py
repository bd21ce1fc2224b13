import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skforest._data.extent import Edge, Extent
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


def test_the_edges_that_most_rows_pass_come_first(table):
    passed = Extent.bounding(table(OLD)).edges_passed(table(NEW), 2, 4)
    assert [edge for edge, _ in passed] == [Edge(1, 2, True, True), Edge(0, 2, True, False)]
    assert [rows.tolist() for _, rows in passed] == [[1, 2, 3], [0, 4]]


def test_rows_that_are_pulled_in_are_no_longer_novel(table):
    extent = Extent.of(Sketch.of(table(OLD), None, 255, 1), 1)
    assert extent.most_novel(table(NEW)) == 3
    assert extent.most_novel(extent.pulled_in(table(NEW), np.random.default_rng(0))) == 0


def test_a_joined_extent_covers_both(table):
    joined = Extent.bounding(table(OLD)).joined(Extent.bounding(table(NEW)))
    assert_array_equal(joined.knots, [[-5, 9], [0, 4], [0, 7]])
