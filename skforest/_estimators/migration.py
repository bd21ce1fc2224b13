"""Saved models of earlier formats, rewritten into the present one."""

from dataclasses import replace
from typing import Any

import numpy as np

from skforest._intervals import intervals_from_format_2
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked_float, checked_int
from skforest._stream.schedule import Schedule


def with_present_models(saved: dict[str, Any], is_forest: bool) -> dict[str, Any]:
    """A state of format 1 or 2, whose ensembles did not say if they are averaged. Call it first."""

    def changed(holder: Any, **kinds: bool) -> Any:
        return holder and holder | {
            key: holder[key] and holder[key] | {"is_averaged": is_averaged}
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
    """A stream's state as format 2 has it. It keeps its trees, rows, weights and counts.

    A regrowth that was under way starts again, and so does the search for a half-life.
    """
    if (old := saved["stream"]) is None:
        return saved
    past, course, learner = old["past"], old["course"], saved["learner"]
    schedule = Schedule(checked_float(course, "half_life", 1))
    if n_rows := checked_int(past, "n_rows", 0, 2**62):
        schedule = schedule.after(n_rows, None)
    schedule = replace(
        schedule, age=course["age"], owed=course["due"], is_sorted=past["is_ordered"]
    )
    if "successor" in learner:
        learner = _boosting(learner, saved["model"], n_columns)
    history = {"drift_points": np.zeros(0, np.int64)}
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


def from_format_2(saved: dict[str, Any]) -> dict[str, Any]:
    """A stream begins to watch its errors afresh. Its earlier drift points are for all rows."""
    if (old := saved["stream"]) is None:
        return saved

    def schedule(holder: Any) -> Any:
        return holder | {"schedule": holder["schedule"] | {"pause": 0.0}}

    def snapshot(holder: Any) -> Any:
        return holder and holder | {"snapshot": schedule(holder["snapshot"]) | {"drifts": []}}

    def learner(holder: Any) -> Any:
        state = dict(holder["learner"])
        if refinement := state.pop("refinement", None):
            state |= {"bounds": None, "heaviest": refinement["heaviest"]}
        return holder | {"learner": state | {"gain": 0.0, "cost": 0.0, "n_added": 0}}

    history, search = old["history"], old["search"]
    stream = snapshot(old) | {
        "history": history | {"drift_regions": [[] for _ in history["drift_points"]]},
        "watcher": {"rows": None},
        "challenger": snapshot(old["challenger"]),
        "search": search and search | {"probes": [learner(schedule(p)) for p in search["probes"]]},
        "waiting_outputs": None,
    }
    return learner(saved) | {"stream": stream}


def _boosting(old: dict[str, Any], model: Any, n_columns: int) -> dict[str, Any]:
    """The rounds of `fit` were not kept apart, so they become the base as they are now."""
    base = None
    if n_rounds := checked_int(old, "n_fit_rounds"):
        base = ensemble_state(load_ensemble(model, n_columns).first_rounds(n_rounds))
        base["extent"] = old["fit_extent"]
    return {"base": base, "automatic": {}, "chosen": {}, "age": old["age"]}
