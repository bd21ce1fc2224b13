"""Saved models of earlier formats, rewritten into the present one."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from skforest._intervals import intervals_from_format_2
from skforest._model.migration import ensemble_from_format_2
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked_float, checked_int
from skforest._stream.history import DriftDetector
from skforest._stream.schedule import Schedule


def with_present_models(saved: dict[str, Any], is_forest: bool) -> dict[str, Any]:
    """A state of format 1 or 2, with every ensemble in it rewritten. This comes first."""

    def changed(holder: Any, **kinds: bool) -> Any:
        return holder and holder | {
            key: ensemble_from_format_2(holder[key], is_averaged=is_averaged)
            for key, is_averaged in kinds.items()
            if key in holder
        }

    saved = changed(saved, model=is_forest) | {"has_offset": False}  # which was not noted
    saved["intervals"] = changed(saved.get("intervals"), spread=True, earlier=is_forest)
    saved["intervals"] = intervals_from_format_2(saved["intervals"], len(saved["schema"]["kinds"]))
    if saved["format_version"] == 2 and (stream := saved["stream"]):
        if search := stream["search"]:
            search = search | {"probes": [changed(probe, model=True) for probe in search["probes"]]}
        challenger = changed(stream["challenger"], rival=is_forest)
        saved["stream"] = stream | {"challenger": challenger, "search": search}
        saved["learner"] = changed(saved["learner"], base=False)
    return saved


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
        base = ensemble_state(load_ensemble(model, n_columns).first_rounds(n_rounds))
        base["extent"] = old["fit_extent"]
    return {"base": base, "automatic": {}, "chosen": {}, "age": old["age"]}
