"""Dense input of every form gives the right answer or a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from support.estimators import accuracy, fingerprint, outputs, plain_rule, update

X, y = plain_rule()
COLOURS = np.array(["red", "green", "blue", "grey"])[np.arange(200) % 4]
IS_WARM = (COLOURS == "red").astype(int)
PREDICTING = ["predict", "predict_proba", "predict_log_proba", "decision_function", "apply"]
PREDICTING += ["predict_contributions", "staged_predict", "staged_predict_proba"]


def everything_predicted(model, X):
    methods = [getattr(model, name) for name in PREDICTING if hasattr(model, name)]
    return [np.array(list(method(X))) for method in methods]


def test_every_container_and_dtype_gives_the_same_model(subject, tmp_path):
    np.save(tmp_path / "X.npy", X)
    read_only = X.copy()
    read_only.flags.writeable = False
    named = {f"x{column}": values for column, values in enumerate(X.T)}
    forms = [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        read_only,
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        *(X.astype(dtype) for dtype in ("f2", "f4", ">f8", "g", "i1", "u8", "O")),
        X.tolist(),
        pd.DataFrame(named),
        pd.DataFrame(named).convert_dtypes(),
        pd.DataFrame(named).convert_dtypes(dtype_backend="pyarrow"),
        pl.DataFrame(named),
        pa.table(named),
    ]
    expected = everything_predicted(subject.trained(X, y), X)
    for form in forms:
        np.testing.assert_equal(everything_predicted(subject.trained(form, y), form), expected)


def test_the_callers_data_is_neither_changed_nor_kept(subject):
    data = X.copy(), y.astype(float), np.ones(len(y))
    model = subject.trained(*data, categorical_features=[2])
    other = subject.trained(*data)
    np.testing.assert_equal(data, (X, y, np.ones(len(y))))
    before = fingerprint(model), fingerprint(other)
    for array in data:
        array[:] = 7
    assert (fingerprint(model), fingerprint(other)) == before


def test_levels_are_matched_by_value(subject):
    backwards = sorted(set(COLOURS), reverse=True)
    forms = [
        pd.DataFrame({"c": COLOURS}),
        pd.DataFrame({"c": COLOURS}, dtype=object),
        pd.DataFrame({"c": pd.Categorical(COLOURS, ["unused", *backwards])}),
        pl.DataFrame({"c": pl.Series(COLOURS, dtype=pl.Enum(backwards))}),
        pl.DataFrame({"c": pl.Series(COLOURS, dtype=pl.Categorical)}),
        pa.table({"c": pa.array(COLOURS).dictionary_encode()}),
    ]
    model = subject.trained(forms[0], IS_WARM)
    expected = everything_predicted(model, forms[0])
    assert accuracy(model, forms[0], IS_WARM) == 1
    for form in forms:
        np.testing.assert_equal(everything_predicted(model, form), expected)
        assert_array_equal(outputs(model, form[1:2]), outputs(model, forms[0])[1:2])
        assert_array_equal(outputs(subject.trained(form, IS_WARM), form), outputs(model, form))


def test_object_columns_are_typed_by_their_values(subject):
    frame = pd.DataFrame({"c": COLOURS, "n": X[:, 0], "k": X[:, 1].astype(int)})
    expected = outputs(subject.trained(frame, y), frame)
    passthrough = ColumnTransformer([], remainder="passthrough").fit_transform(frame)
    for form in (passthrough, passthrough.tolist(), frame.astype(object)):
        model = subject.trained(form, y)
        assert model.is_categorical_.tolist() == [True, False, False]
        assert_array_equal(outputs(model, form), expected)


def test_a_passthrough_pipeline_learns_text(fitter):
    frame = pd.DataFrame({"c": COLOURS, "n": X[:, 0]})
    pipeline = make_pipeline(ColumnTransformer([], remainder="passthrough"), fitter.new())
    assert accuracy(pipeline.fit(frame, IS_WARM), frame, IS_WARM) == 1


def test_an_unseen_level_is_predicted_as_a_missing_value(subject):
    frame = pd.DataFrame({"c": np.where(IS_WARM, None, COLOURS)})
    model = subject.trained(frame, IS_WARM)
    unseen, missing = pd.DataFrame({"c": ["pink"]}), pd.DataFrame({"c": [None]})
    np.testing.assert_equal(
        everything_predicted(model, unseen), everything_predicted(model, missing)
    )
    assert outputs(model, unseen)[0] > 0.5


def test_a_level_first_seen_in_a_later_update_is_learnt(subject):
    model = subject.trained(pd.DataFrame({"c": COLOURS}), IS_WARM)
    later = pd.DataFrame({"c": np.where(IS_WARM, "pink", COLOURS)})
    later.loc[1::4, "c"] = "teal"
    for _ in range(6):
        update(model, later, IS_WARM)
    assert accuracy(model, pd.DataFrame({"c": ["pink", "teal", "red"]}), [1, 0, 1]) == 1


@pytest.mark.filterwarnings("ignore:Most of column 'id'")
def test_an_identifier_column_does_not_wreck_held_out_loss(subject):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(15_000, 2)), columns=["a", "b"])
    target = (frame.a + frame.b + rng.normal(size=len(frame)) > 0).astype(int)
    frame["id"] = np.char.add("user", rng.permutation(len(frame)).astype(str))

    def loss(columns):
        model = subject.trained(frame[columns][5000:], target[5000:], max_depth=8)
        return np.mean((outputs(model, frame[columns][:5000]) - target[:5000]) ** 2)

    assert loss(["a", "b", "id"]) < 1.1 * loss(["a", "b"])


@pytest.mark.parametrize("side", [0, 1])
def test_each_split_learns_which_way_missing_values_go(subject, side):
    x = np.where(np.arange(200) % 5 == 0, np.nan, X[:, 0])
    target = np.where(np.isnan(x), side, x > 4).astype(int)
    model = subject.trained(x[:, None], target)
    assert accuracy(model, x[:, None], target) == 1
    for gap in (None, pd.NA, pd.NaT):
        assert_array_equal(outputs(model, [[gap]]), outputs(model, [[np.nan]]))


@pytest.mark.parametrize("values", [(0.0, 1.0), (1.0, 0.0), ("a", "b"), ("b", "a")])
def test_missing_values_that_training_never_saw_go_the_way_most_rows_went(subject, values):
    rare = (np.arange(200) % 5 == 0).astype(int)
    model = subject.trained([[values[flag]] for flag in rare], rare)
    assert_array_equal(outputs(model, [[None]]), outputs(model, [[values[0]]]))


@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -1.0, 1.0, np.inf, np.nan],
        [-np.inf, np.inf],
        [np.inf, np.nan],
        [-np.inf, np.nan],
        [1_700_000_000, 1_700_000_001, 1_700_000_002],
        [2**53 - 2, 2**53 - 1, 2**53],
        [-1e-9, 0.0, 5e-324, 1e-9],
        [-1.7e308, 1e300, 1.0000001e300, 1.7e308],
        [1.0, np.nextafter(1.0, 2)],
        np.float32([1.0, np.nextafter(np.float32(1), np.float32(2))]),
    ],
    ids=str,
)
def test_extreme_and_close_values_are_kept_apart(subject, values):
    which = np.arange(300) % len(values)
    column, target = np.array(values)[which][:, None], which % 2
    model = subject.trained(column, target)
    assert accuracy(model, column, target) == 1
    assert_array_equal(outputs(model, column[:1]), outputs(model, column)[:1])


def test_times_are_the_same_in_every_unit_and_zone(subject):
    spans = pd.to_timedelta(X[:, 1], unit="s")
    moments = pd.Timestamp("2024-03-31", tz="UTC") + pd.to_timedelta(X[:, 0], unit="h")
    frame = pd.DataFrame({"at": moments, "for": spans})
    model = subject.trained(frame, y)
    assert accuracy(model, frame, y) > 0.95
    for unit, zone in [("s", "Europe/Paris"), ("ms", "Asia/Tokyo"), ("ns", None)]:
        other = pd.DataFrame(
            {"at": moments.tz_convert(zone).as_unit(unit), "for": spans.as_unit(unit)}
        )
        for form in (other, pl.from_pandas(other), pa.table(other), other.astype(object)):
            assert_array_equal(outputs(model, form), outputs(model, frame))


@pytest.mark.parametrize(
    ("columns", "message"),
    [("bacd", "same order"), ("abc", "now missing:\n- d"), ("abcde", "unseen at fit time:\n- e")],
)
def test_other_columns_draw_scikit_learns_error(subject, columns, message):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model, other = subject.trained(frame, y), frame.assign(e=0)[list(columns)]
    for name in PREDICTING:
        if hasattr(model, name):
            with pytest.raises(ValueError, match=message):
                list(getattr(model, name)(other))
    with pytest.raises(ValueError, match=message):
        update(model, pl.from_pandas(other), y)


@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}, 1 + 2j], ids=str)
def test_a_cell_that_is_no_value_is_refused_by_its_column(subject, cell):
    frame = pd.DataFrame({"fine": X[:, 0], "odd": X[:, 1]})
    spoilt = frame.assign(odd=[cell, *X[1:, 1]])
    with pytest.raises((TypeError, ValueError), match="'odd'"):
        subject.trained(spoilt, y)
    for rows in (spoilt, spoilt[:1]):
        with pytest.raises((TypeError, ValueError), match="'odd'"):
            subject.trained(frame, y).predict(rows)
