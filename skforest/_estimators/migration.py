"""Saved models of earlier formats, rewritten into the present one."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from skforest._boosting.fitting import first_rounds
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked_float, checked_int
from skforest._stream.history import DriftDetector
from skforest._stream.schedule import Schedule


def from_format_1(saved: dict[str, Any], n_columns: int) -> dict[str, Any]:
    """Only a stream's state differs. It keeps its trees, rows, weights and counts.

    A regrowth that was under way starts again, and so does the search for a half-life.
    """
    if (old := saved["stream"]) is None:
        return saved
    past, course, learner = old["past"], old["course"], saved["learner"]
    schedule = Schedule(checked_float(course, "half_life", 1), now=-math.inf)
    if n_rows := checked_int(past, "n_rows", 0, 2**62):
        schedule = schedule.after(n_rows, None)
    schedule = replace(
        schedule, age=course["age"], owed=course["due"], is_sorted=past["is_ordered"]
    )
    if "successor" in learner:
        learner = _boosting(learner, saved["model"], n_columns)
    history = {"drift_points": np.zeros(0, np.int64), "detector": asdict(DriftDetector())}
    stream = {
        "seed": old["seed"],
        "n_fit_rows": old["n_fit_rows"],
        "snapshot": {
            "schedule": schedule.state(),
            "store": {"blocks": [past["store"]] if past["store"] else []},
            "class_totals": past["class_totals"],
        },
        "history": old["history"] | history,
        "challenger": None,
        "search": None,
        "waiting": None,
    }
    return saved | {"stream": stream, "learner": learner}


def _boosting(old: dict[str, Any], model: Any, n_columns: int) -> dict[str, Any]:
    """The rounds of `fit` were not kept apart, so they become the base as they are now."""
    base = None
    if n_rounds := checked_int(old, "n_fit_rounds"):
        base = ensemble_state(first_rounds(load_ensemble(model, n_columns), n_rounds))
        base["extent"] = old["fit_extent"]
    return {"base": base, "automatic": {}, "chosen": {}, "age": old["age"]}
