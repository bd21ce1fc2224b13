"""Pictures of a tree and of a model's loss, by matplotlib."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skforest import _parameters
from skforest._explain.wording import Wording
from skforest._extras import import_extra
from skforest._model.view import viewing

LITERAL = {"parse_math": False, "usetex": False}  # a $ in a name is a dollar sign
LISTED_LEVELS = 4  # listed on a branch
LINE = 26  # characters
FONT_SIZE = 9
# Inches that a node needs at that size. Depth runs from left to right, as text does.
NODE_WIDTH, LINE_HEIGHT = 2.5, 0.16
MAX_INCHES = 60  # of a new figure; past it the text shrinks
MAX_LEAVES = 512
MARK_TEXT, MOST_MARK_TEXTS = 50, 30  # characters, and texts side by side, that fit a history


def plot_tree(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = 3,
    feature_names: Sequence[str] | None = None,
    precision: int = 4,
    ax: Any = None,
) -> Any:
    """Draw one tree, with the names of its columns, levels and classes.

    Each box holds the condition that leads to it, its value and its training weight. A branch is
    as thick as its share of that weight. Colour shows the value, or the most probable class.

    Parameters
    ----------
    model : estimator
        A fitted skforest estimator.
    tree : int, default=0
        Which tree, numbered as the columns of `apply` are.
    max_depth : int or None, default=3
        Deeper nodes are left out, and a dotted line marks the place. None draws them all.
    feature_names : sequence of str, default=None
        Names for the columns, in place of those seen in training.
    precision : int, default=4
        Significant digits.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure of the size that the tree needs.

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skforest import RandomForestClassifier, plot_tree
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = plot_tree(RandomForestClassifier(random_state=0).fit(X, y), max_depth=2)
    """
    pyplot = import_extra("matplotlib.pyplot", "plot")
    max_depth = _parameters.integer("max_depth", max_depth, also=(None,))
    with viewing(model) as view:
        wording = Wording(view, tree, feature_names, precision)
        places = _arrange(wording, max_depth)
        labels = _labels(wording, places)
        colours = _colours(wording, list(places), pyplot.colormaps)

    n_across, n_down = np.max(list(places.values()), axis=0) + 1
    n_lines = max(label.count("\n") for label in labels.values()) + 2.5
    needed = np.array([n_across * NODE_WIDTH, n_down * n_lines * LINE_HEIGHT])
    if ax is None:
        figure = pyplot.figure(figsize=needed * min(1, MAX_INCHES / needed.max()))
        ax = figure.add_axes((0, 0, 1, 1))
    scale = min(1, *(ax.bbox.size / ax.figure.dpi / needed))
    for node, (x, y) in places.items():
        _draw_branches(ax, wording, node, places, scale)
        box = {"boxstyle": "round,pad=0.4", "fc": colours[node], "ec": "0.45", "lw": 0.7 * scale}
        font = {"size": max(FONT_SIZE * scale, 1), "color": "black", **LITERAL}
        ax.text(x, y, labels[node], ha="center", va="center", bbox=box, **font)
    ax.set(xlim=(-0.5, n_across - 0.5), ylim=(n_down - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _arrange(wording: Wording, max_depth: int | None) -> dict[int, tuple[int, float]]:
    """Each node's depth and height: leaves evenly spaced, and a parent between its children."""
    heights: dict[int, float] = {}
    depths, pending = {}, [(0, 0)]
    while pending:
        node, depth = pending.pop()
        depths[node] = depth
        if wording.children(node) and depth != max_depth:
            pending += [(child, depth + 1) for child in wording.children(node)[::-1]]
        else:
            heights[node] = float(len(heights))
    if len(heights) > MAX_LEAVES:
        raise ValueError(
            f"With max_depth={max_depth} the picture would have {len(heights):,} leaves, and the "
            f"limit is {MAX_LEAVES}. Lower max_depth, or use export_text."
        )
    for node in reversed(depths):
        if node not in heights:
            heights[node] = sum(heights[child] for child in wording.children(node)) / 2
    return {node: (depth, heights[node]) for node, depth in depths.items()}


def _labels(wording: Wording, places: dict[int, Any]) -> dict[int, str]:
    branches = {0: ["all rows"]}
    for node in places:
        children = wording.children(node)
        if children and children[0] in places:
            for child, holds in zip(children, wording.conditions(node, LISTED_LEVELS), strict=True):
                branches[child] = _wrapped([wording.name(node), holds], " ")
    return {
        node: "\n".join([*branch, *_wrapped(wording.outcome(node), ", "), wording.weight(node)])
        for node, branch in branches.items()
    }


def _wrapped(phrases: list[str], separator: str) -> list[str]:
    """Lines that break between phrases where they can."""
    lines: list[str] = []
    for phrase in phrases:
        if lines and len(lines[-1] + separator + phrase) <= LINE:
            lines[-1] += separator + phrase
        else:
            lines += textwrap.wrap(phrase, LINE, max_lines=4, break_on_hyphens=False)
    return lines


def _colours(wording: Wording, nodes: list[int], colormaps: Any) -> dict[int, np.ndarray]:
    values = np.array([wording.values(node) for node in nodes])
    if values.shape[1] == 1 or not wording.names_classes:
        offsets = (values - values[0]).mean(axis=1)
        strength = np.abs(offsets) / (np.abs(offsets).max() or 1)
        hues = colormaps["tab10"]((offsets > 0).astype(int))
    else:
        ranked = np.sort(values, axis=1)
        leads = ranked[:, -1] - ranked[:, -2]
        strength = leads / (1 if wording.gives_probabilities else leads.max() or 1)
        hues = colormaps["tab10"](values.argmax(axis=1) % 10)
    tints = 1 - 0.6 * strength[:, None] * (1 - hues[:, :3])
    return dict(zip(nodes, tints, strict=True))


def _draw_branches(
    ax: Any, wording: Wording, node: int, places: dict[int, Any], scale: float
) -> None:
    x, y = places[node]
    along = np.linspace(0, 1, 30)
    eased = along**2 * (3 - 2 * along)
    for child in wording.children(node):
        if child not in places:
            ax.plot([x, x + 0.48], [y, y], ":", color="0.45", lw=1.5 * scale)
            return
        width = (0.7 + 9 * wording.share(child)) * scale
        ax.plot(x + along, y + eased * (places[child][1] - y), color="0.75", lw=width)


def plot_history(model: Any, *, ax: Any = None) -> Any:
    """Draw how a model's loss fell as it learnt.

    For boosted trees after `fit`: `train_score_` and `validation_score_` round by round, and the
    round kept. Unless early stopping was on, the held-out curve is that of the pilot, the trial
    fit that chose the number of rounds. For a model in mid-stream: `stream_loss_`, the loss on
    rows before they were learnt, with a line at each of `drift_points_` that is labelled with its
    entry in `drift_regions_`. Where lines crowd, the latest is labelled.

    Parameters
    ----------
    model : estimator
        A fitted skforest estimator.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skforest import BoostedTreesRegressor, plot_history
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ax = plot_history(BoostedTreesRegressor(random_state=0).fit(X, y))
    """
    pyplot = import_extra("matplotlib.pyplot", "plot")
    with viewing(model):
        history = _of_stream(model) if hasattr(model, "stream_loss_") else _of_rounds(model)
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    for label, (x, y) in history.curves.items():
        ax.plot(x, y, label=label, marker="." if len(x) < 30 else None)
    if len(history.marks):
        style = {"color": "0.3", "linestyle": "--", "linewidth": 1, "label": history.mark_label}
        ax.vlines(history.marks, 0, 1, transform=ax.get_xaxis_transform(), **style)
    _label_marks(ax, history)
    ax.set_xlabel(history.x_label)
    ax.set_ylabel(history.y_label, **LITERAL)
    ax.xaxis.get_major_locator().set_params(integer=True, nbins=7)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


class _History(NamedTuple):
    curves: dict[str, Any]  # by label, their x and y
    x_label: str
    y_label: str
    marks: Sequence[int]  # values of x
    mark_label: str
    mark_texts: Sequence[str] = ()  # one for each mark, or none


def _label_marks(ax: Any, history: _History) -> None:
    gap, later = np.ptp(ax.get_xlim()) / MOST_MARK_TEXTS, np.inf
    style = {"rotation": 90, "ha": "right", "va": "top", "size": FONT_SIZE, "color": "0.3"}
    style["bbox"] = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0}
    for x, text in reversed(list(zip(history.marks, history.mark_texts, strict=False))):
        if later - x >= gap:
            text = text if len(text) <= MARK_TEXT else text[: MARK_TEXT - 1] + "…"
            ax.text(x, 0.98, text, transform=ax.get_xaxis_transform(), **style, **LITERAL)
            later = x


def _of_stream(model: Any) -> _History:
    curves = {"rows not yet learnt": model.stream_loss_.T}
    points, regions = model.drift_points_, model.drift_regions_
    return _History(curves, "rows seen", _loss_label(model), points, "drift", regions)


def _of_rounds(model: Any) -> _History:
    scoring = getattr(model, "scoring", "loss")
    stopped = (model.get_params() | model.params_).get("early_stopping")
    held_out = "held-out rows" if stopped is True else "held-out rows (pilot)"
    curves = {}
    for label, attribute in [("training rows", "train_score_"), (held_out, "validation_score_")]:
        if len(scores := np.asarray(getattr(model, attribute, ()))):
            curves[label] = np.arange(len(scores)), -scores if scoring == "loss" else scores
    if not curves:
        raise ValueError(
            f"This {type(model).__name__} has no history to plot. One is kept by partial_fit, "
            'until freeze, and by fit of boosted trees with n_estimators="auto" or '
            "early_stopping=True."
        )
    y_label = f"{scoring if isinstance(scoring, str) else 'score'} (higher is better)"
    if scoring == "loss":
        y_label = _loss_label(model)
    kept = model.n_iter_
    return _History(curves, "boosting round", y_label, [kept], f"round kept: {kept:,}")


def _loss_label(model: Any) -> str:
    loss = getattr(model, "loss", None)
    return f"mean loss ({loss})" if isinstance(loss, str) else "mean loss"
