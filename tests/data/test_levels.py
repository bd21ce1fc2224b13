import pytest

from skforest._data.levels import Vocabulary


@pytest.mark.parametrize(
    ("levels", "reading"),
    [
        (["1,5", "2,25", "-3"], "numbers"),
        (["1.5", "2.5", "7", "?"], "numbers"),
        (["1,234.50", "1 234,5", "1'000", "1\u00a0000"], "numbers"),
        (["$5", "6 €", "7%", "(8.00)", "\u22129", "3-"], "numbers"),
        (["2024-01-31", "2024-02-01T10:00:00Z", "1/2/24 9:05 PM", "31.01.2024"], "dates"),
        (["31 Jan 2024", "February 1st, 2024", "01-Mar-24", "10:15"], "dates"),
        (["red", "red ", "blue"], "only by spaces"),
        (["red", " "], "only by spaces"),
    ],
)
def test_text_that_looks_misread_draws_one_warning(levels, reading):
    with pytest.warns(UserWarning, match=f"Column 'c' .*{reading}") as caught:
        Vocabulary().extended(levels, "c").extended(["12", "13"], "c")
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "levels", [["a", "b"], ["1st", "2nd"], ["A1", "B2"], ["10-19", "20-29"], [" a", " b"], [1, 2]]
)
def test_ordinary_levels_draw_no_warning(levels):
    assert Vocabulary().extended(levels, "c").levels == levels
