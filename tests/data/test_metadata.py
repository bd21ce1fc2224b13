import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skforest._data.metadata import read_groups, read_times
from skforest._data.rows import COLUMNS, Rows
from skforest._data.table import Table


@pytest.mark.parametrize("names", [["x", "y", "z"], [1.0, 2.5, 3.0], [2**70, 2**70 + 1, 1]])
def test_a_group_has_the_same_number_in_every_call_and_form(names):
    first = read_groups(names, 3)
    assert len(set(first)) == 3
    assert_array_equal(read_groups(pd.Series(names[::-1] * 9), 27)[:3], first[::-1])


def test_time_stamps_are_the_same_seconds_in_any_unit_or_zone():
    stamps = pd.Series(pd.to_datetime([86400, 90000], unit="s"))
    zoned = stamps.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    plain = [dt.datetime(1970, 1, 2), dt.datetime(1970, 1, 2, 1)]
    for form in stamps, zoned, stamps.to_numpy("M8[ms]"), plain, [86400, 90000]:
        assert_array_equal(read_times(form, 2), [86400, 90000])


@pytest.mark.parametrize(
    ("read", "values", "message"),
    [
        (read_groups, ["a", None], "groups contains NaN"),
        (read_groups, [1, 2, 3], "groups.shape"),
        (read_times, ["2024-01-01", "2024-01-02"], "timestamps holds text"),
        (read_times, np.array(["2024", "NaT"], "M8[s]"), "timestamps contains NaN"),
    ],
)
def test_bad_metadata_is_refused_by_name(read, values, message):
    with pytest.raises(ValueError, match=message):
        read(values, 2)


def test_every_column_follows_its_rows():
    numbers = np.arange(6.0)
    rows = Rows(Table(numbers[:, None], np.zeros(1, np.int32)), *[numbers] * len(COLUMNS))
    joined = Rows.concatenate([rows.take(slice(4, None)), rows.take(np.array([1]))])
    assert list(joined.columns()) == list(COLUMNS)
    for column in joined.table.values[:, 0], *joined.columns().values():
        assert_array_equal(column, [4, 5, 1])
