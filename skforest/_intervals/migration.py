"""Saved intervals of format 2, rewritten into the present one."""

from dataclasses import replace
from typing import Any

import numpy as np

from skforest._intervals.scores import Scores
from skforest._intervals.seen import SeenRows
from skforest._intervals.spread import Spread
from skforest._saved import checked_array


def intervals_from_format_2(state: Any, n_columns: int) -> Any:
    """They had all the model's columns, no groups, and only the quantiles of their scores."""
    if state is None:
        return None
    columns, spread, scores = {"n_columns": n_columns + 1}, Spread().state(), Scores()
    if state["spread"] is not None:
        values = checked_array(state, "scores", np.float64, (None,), finite=True)
        spread = {"model": state["spread"]} | columns
        scores = Scores.summing_up(values, np.ones(len(values)))
    parts = {"spread": spread, "scores": replace(scores, widening=state["widening"]).state()}
    return (
        state
        | parts
        | {
            "earlier": state["earlier"]
            and parts | {"model": state["earlier"], "age": state["age"]},
            "n_learnt": len(scores.values),
            "seen": SeenRows().state(),
            "window": state["window"] and state["window"] | columns | {"group": None},
        }
    )
