import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_array_equal
from support.exporting import awkward_frame, trained

from skforest import (
    BoostedTreesRanker,
    BoostedTreesRegressor,
    RandomForestRegressor,
    plot_history,
    plot_tree,
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    ("case", "own_axes"),
    [("forest of three classes", True), ("quantiles", False), ("forest of labels", False)],
)
def test_boxes_lie_apart_and_inside_the_figure(case, own_axes):
    given = pyplot.subplots()[1] if own_axes else None
    ax = plot_tree(trained(case, *awkward_frame()), ax=given)
    ax.figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert given in (None, ax)


def test_dollar_signs_are_not_read_as_mathematics():
    X = pd.DataFrame({r"$\nonsense{$": np.arange(50.0)})
    ax = plot_tree(trained("forest", X, np.arange(50.0)), max_depth=1)
    ax.figure.canvas.draw()
    assert sum(r"$\nonsense{$" in text.get_text() for text in ax.texts) == 2


def test_picture_too_large_to_read_is_refused():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    with pytest.raises(ValueError, match="Lower max_depth"):
        plot_tree(RandomForestRegressor(1, random_state=0).fit(X, X[:, 0]), max_depth=None)


def test_history_of_a_fit_is_its_losses():
    model = BoostedTreesRegressor(n_estimators=9, early_stopping=True).fit(*awkward_frame())
    training, validation = plot_history(model).lines
    assert_array_equal(training.get_ydata(), -model.train_score_)
    assert_array_equal(validation.get_ydata(), -model.validation_score_)


def test_history_of_a_default_fit_shows_the_pilot_and_the_round_kept():
    model = BoostedTreesRegressor(learning_rate=0.5, random_state=0).fit(*awkward_frame())
    ax = plot_history(model)
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels[-2:] == ["held-out rows (pilot)", f"round kept: {model.n_iter_}"]
    assert ax.collections[0].get_segments()[0][0, 0] == model.n_iter_
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("boosting round", "mean loss (squared_error)")


def test_history_of_a_ranker_is_a_loss():
    X = np.random.default_rng(0).random((100, 2))
    model = BoostedTreesRanker(n_estimators=3, early_stopping=True)
    ax = plot_history(model.fit(X, X[:, 0], groups=np.arange(100) // 5))
    assert ax.get_ylabel() == "mean loss"
    assert_array_equal(ax.lines[0].get_ydata(), -model.train_score_)


def test_history_of_a_stream_is_its_loss_on_new_rows():
    model = RandomForestRegressor(3)
    for seed in range(4):
        model.partial_fit(*awkward_frame(seed=seed))
    assert_array_equal(plot_history(model).lines[0].get_xydata(), model.stream_loss_)
    with pytest.raises(ValueError, match="no history"):
        plot_history(model.freeze())


def test_history_of_a_stream_marks_where_it_drifted():
    X, model = np.random.default_rng(0).random((6000, 2)), RandomForestRegressor(2, random_state=0)
    for start in range(0, 6000, 200):
        rows = X[start : start + 200]
        model.partial_fit(rows, rows[:, int(start >= 4000)])
    marks = [segment[0, 0] for segment in plot_history(model).collections[0].get_segments()]
    assert marks == list(model.drift_points_)
    assert any(4000 <= mark <= 4400 for mark in marks)


def test_history_of_a_stream_says_where_the_errors_rose():
    rng, model = np.random.default_rng(0), RandomForestRegressor(2, random_state=0)
    for call in range(20):
        X = pd.DataFrame({"x": rng.random(200), "shop": rng.choice(["$a$", "b", "c", "d"], 200)})
        model.partial_fit(X, X["x"] + 3 * (call >= 12) * (X["shop"] == "$a$"))
    label = plot_history(model).texts[0]
    assert label.get_position()[0] == model.drift_points_[-1]
    assert label.get_text()[:20] == model.drift_regions_[-1][:20]
    assert not label.get_parse_math()
