import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skforest._kernels.data.rows import beyond_float32, encode_columns, encode_records

LEVELS = [None, ({"a": 0, 7: 1, "later": 2}, 2)]
COLUMNS = [[0.5, 3, True, None, 10**400, "a"], ["a", 7.0, np.nan, None, "later", b"a"]]
EXPECTED = np.array([[0.5, 3, 1, np.nan, -1, -1], [0, 1, np.nan, np.nan, -2, -2]]).T
POSITIONS = {"x": 0, "y": 1}


def mark(column, cell):
    return -1 - column


def test_plain_cells_are_encoded_and_others_are_passed_on():
    records = [{"y": y, "x": x} for x, y in zip(*COLUMNS, strict=True)]
    assert_array_equal(encode_columns(COLUMNS, 6, LEVELS, mark), EXPECTED)
    assert_array_equal(encode_records(records, POSITIONS, LEVELS, mark, None), EXPECTED)
    assert encode_columns(COLUMNS, 6, LEVELS, lambda column, cell: None) is None
    assert encode_columns([np.ones(6)] * 2, 6, LEVELS, mark) is None


@pytest.mark.parametrize("answer", [True, False])
def test_a_record_with_unknown_keys_or_none_needs_consent(answer):
    asked, records = [], [{"x": 1}, {"z": 2, "y": 7}, {}]
    found = encode_records(records, POSITIONS, LEVELS, mark, lambda _, k: asked.append(k) or answer)
    assert asked == [["z"], []][: 1 + answer]
    assert_array_equal(found, [[1, np.nan], [np.nan, 1], [np.nan] * 2] if answer else None)


def test_columns_beyond_float32_are_those_that_a_cast_changes():
    rng = np.random.default_rng(0)
    values = rng.choice([1.5, np.nan, np.inf, 0, 1e300, 0.1, 1e-300], (2, 200))
    skipped = rng.random(200) < 0.3
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    changed = ((narrow != values) & ~np.isnan(values)).any(axis=0)
    assert sorted(beyond_float32(values, skipped)) == np.flatnonzero(changed & ~skipped).tolist()
    assert beyond_float32(narrow, skipped) == []
