"""A file read with pd.read_csv(chunksize=...), which guesses the dtypes anew for each chunk."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.estimators import Subject, accuracy, fingerprint, outputs, plain_rule, update

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CHUNK = 40
TARGET = np.arange(4 * CHUNK) % 2


def streamed(model, cells, **options):
    """Learn a file whose column "x" holds these cells, against targets of 0, 1, 0, 1..."""
    text = "x;y\n" + "".join(f"{cell};{row % 2}\n" for row, cell in enumerate(cells))
    for chunk in pd.read_csv(io.StringIO(text), sep=";", chunksize=CHUNK, **options):
        update(model, chunk[["x"]], chunk["y"])
    return model


def chunks(*pairs):
    return [cell for pair in pairs for cell in pair * (CHUNK // 2)]


def column(*cells):
    return pd.DataFrame({"x": cells})


@pytest.mark.parametrize("categorical", [None, ["x"]])
@pytest.mark.parametrize(
    "spelt",
    [
        [("0", "1"), ("0.0", "1.0"), ("0", "")],
        [("False", "True"), ("False", "True"), ("False", "")],
        [(" 0", "1 "), ("0e0", "+1"), ("-0.0", "NA")],
    ],
)
def test_a_column_is_the_same_whatever_dtype_a_chunk_gives_it(streamer, spelt, categorical):
    plain = [("0.0", "1.0"), ("0.0", "1.0"), ("0.0", "")]
    model, expected = (
        streamed(streamer.new(categorical_features=categorical), chunks(*pairs))
        for pairs in (spelt, plain)
    )
    probe = column(0, 1, None)
    assert_array_equal(outputs(model, probe), outputs(expected, probe))
    assert accuracy(model, probe[:2], [0, 1]) == 1


@pytest.mark.parametrize("replay_size", [0, 1000])
@pytest.mark.parametrize("values", [("a", "b"), (1.5, 2.5)])
def test_an_empty_column_is_settled_by_its_first_value(streamer, values, replay_size):
    model = streamed(streamer.new(replay_size=replay_size), chunks(("", ""), *[values] * 8))
    assert model.is_categorical_[0] == isinstance(values[0], str)
    assert accuracy(model, column(*values), [0, 1]) == 1


def test_a_column_that_fit_found_empty_is_settled_by_an_update(fitter):
    model = fitter.trained(column(*[np.nan] * len(TARGET)), TARGET)
    assert accuracy(streamed(model, chunks(*[("a", "b")] * 10)), column("a", "b"), [0, 1]) == 1


@pytest.mark.parametrize("text", ["?", "1,5", "1 000", "$3", " ", "12 kg"])
def test_text_in_a_numeric_column_is_refused_by_column_and_value(streamer, text):
    with pytest.raises(ValueError, match="Column 'x'") as refusal:
        streamed(streamer.new(), [*chunks((1, 2), (1, 2)), 0.5, text, 3])
    assert repr(text) in str(refusal.value)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n},5" for n in range(80)],
        [f"{n}%" for n in range(80)],
        ["-", *range(39)],
        [f"{n % 28 + 1:02}/01/2024" for n in range(80)],
        [f"{n % 28 + 1} Jan 2024" for n in range(80)],
        ["red", "blue"] * 20 + ["red ", "blue"],
    ],
    ids=lambda cells: cells[-2] if isinstance(cells[-2], str) else "dash",
)
def test_text_that_was_meant_as_something_else_draws_one_warning(streamer, cells):
    with pytest.warns(UserWarning, match="Column 'x'") as caught:
        streamed(streamer.new(), cells)
    assert len(caught) == 1


def test_decimal_commas_and_dates_are_learnt_once_pandas_is_told_of_them(streamer):
    model = streamed(streamer.new(), chunks(*[("1,25", "1,5")] * 3), decimal=",")
    assert accuracy(model, column(1.25, 1.5), [0, 1]) == 1
    days = chunks(("", ""), *[("01.02.2024", "02.02.2024")] * 6)
    model = streamed(streamer.new(), days, parse_dates=["x"], dayfirst=True)
    assert accuracy(model, column(*pd.to_datetime(["2024-02-01", "2024-02-02"])), [0, 1]) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_levels_that_switch_between_numbers_and_text_are_refused(streamer, order):
    cells = chunks(*[("02139", "10001"), ("02139", "SW1")][::order])
    with pytest.raises(ValueError, match=r"Column 'x'.*dtype=str"):
        streamed(streamer.new(categorical_features=["x"]), cells)
    model = streamed(streamer.new(categorical_features=["x"]), cells, dtype={"x": str})
    assert accuracy(model, column("02139", "10001", "SW1"), [0, 1, 1]) == 1


def test_a_row_of_empty_cells_is_refused_by_the_targets_column(streamer):
    frame = pd.read_csv(io.StringIO("x,paid\n1,0\n,\n2,1\n"))
    with pytest.raises(ValueError, match=r"'paid'.*missing"):
        update(streamer.new(), frame[["x"]], frame["paid"])


def test_an_empty_chunk_changes_nothing(streamer):
    rows, target = plain_rule()
    with pytest.raises(ValueError, match=r"0 sample\(s\)"):  # unless it is the first
        update(streamer.new(), rows[:0], target[:0])
    model = streamer.trained(rows, target)
    before = fingerprint(model)
    assert fingerprint(update(model, rows[:0], target[:0])) == before


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BoostedTreesClassifier"])
def test_classes_are_declared_once_and_may_turn_up_late(name):
    model = Subject(name).new()
    X, y = plain_rule(400)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    model.partial_fit(X[:1], y[:1], classes=[0, 1, 2])
    for rows in (y == 0, y == 1):
        assert model.predict_proba(X).shape == (len(X), 3)
        model.partial_fit(X[rows], y[rows])
    model.partial_fit(X + 20, np.full(len(X), 2))
    assert np.mean(model.predict(X) == y) > 0.9
    assert set(model.predict(X + 20)) == {2}
    with pytest.raises(ValueError, match="label 7"):
        model.partial_fit(X[:1], [7])
