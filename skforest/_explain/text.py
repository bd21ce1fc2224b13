"""A tree as indented text."""

from collections.abc import Sequence
from typing import Any

from skforest import _parameters
from skforest._explain.wording import Wording
from skforest._model.view import viewing

LISTED_LEVELS = 20  # listed for a split; an identifier column could list thousands


def export_text(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = 10,
    feature_names: Sequence[str] | None = None,
    precision: int = 4,
) -> str:
    """Write out one tree's rules, with the names of its columns, levels and classes.

    Parameters
    ----------
    model : estimator
        A fitted skforest estimator.
    tree : int, default=0
        Which tree, numbered as the columns of `apply` are.
    max_depth : int or None, default=10
        Nodes at this depth are shown as if they were leaves, and marked. None shows them all.
    feature_names : sequence of str, default=None
        Names for the columns, in place of those seen in training.
    precision : int, default=4
        Significant digits.

    Returns
    -------
    text : str
        A line for each branch and each leaf. A forest's leaf shows what its tree predicts, and a
        boosted leaf what it adds to the raw score.

    Examples
    --------
    >>> import pandas as pd
    >>> from skforest import RandomForestRegressor, export_text
    >>> X = pd.DataFrame({"city": ["Oslo"] * 30 + ["Rome"] * 10})
    >>> model = RandomForestRegressor(1, smoothing=0, random_state=0).fit(X, [5] * 30 + [15] * 10)
    >>> print(export_text(model))
    |--- city in {'Rome'}
    |   |--- value 15 (weight 10)
    |--- city not in {'Rome'} or missing
    |   |--- value 5 (weight 30)
    """
    max_depth = _parameters.integer("max_depth", max_depth, also=(None,))
    with viewing(model) as view:
        wording = Wording(view, tree, feature_names, precision)
        lines = []
        pending = [(0, 0, "")]  # node, depth, the branch that leads there
        while pending:
            node, depth, branch = pending.pop()
            if branch:
                lines.append(_indented(depth - 1, branch))
            children = wording.children(node)
            if children and depth != max_depth:
                sides = zip(children, wording.conditions(node, LISTED_LEVELS), strict=True)
                name = wording.name(node)
                pending += [(child, depth + 1, f"{name} {holds}") for child, holds in sides][::-1]
            else:
                notes = wording.weight(node) + ", splits further" * bool(children)
                lines.append(_indented(depth, f"{', '.join(wording.outcome(node))} ({notes})"))
    return "\n".join(lines)


def _indented(depth: int, text: str) -> str:
    return "|   " * depth + "|--- " + text
