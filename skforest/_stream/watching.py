"""The way from new rows to a correction: they are scored, watched, and set apart for a drift."""

import math

import numpy as np

from skforest._data.regions import inside
from skforest._data.rows import Rows
from skforest._kernels.stream.leans import FEWEST_ERRORS
from skforest._learner import Learner, Part
from skforest._stream.drifts import Drift
from skforest._stream.history import LossHistory
from skforest._stream.snapshot import FADED_SHARE, Snapshot
from skforest._stream.waiting import Waiting
from skforest._stream.watcher import (
    RECENT_ROWS,
    WINDOW,
    Scored,
    Watcher,
    without_rows,
)


def score(
    rows: Rows, waiting: Waiting, learner: Learner, before: Snapshot, history: LossHistory
) -> tuple[Scored | None, LossHistory]:
    """The errors on rows that nothing had learnt: the waiting ones, and a block after them."""
    if not (n_before := before.n_fit_rows + before.n_rows):
        return None, history
    n_rows, most = len(rows), min(RECENT_ROWS, before.settings.scored_rows(learner.model.n_outputs))
    chosen, step = np.arange(waiting.n_rows, n_rows), math.ceil(n_rows / most)
    chosen = chosen[-most:] if learner.task.whole_groups else chosen[::step]
    chosen = np.append(np.arange(waiting.n_rows), chosen)
    rows = rows if len(chosen) == n_rows else rows.take(chosen)
    if waiting.n_rows:
        block = rows.take(slice(waiting.n_rows, None))
        outputs = np.concatenate([waiting.outputs, learner.outputs(learner.model, block)])
    else:
        outputs = learner.outputs(learner.model, rows)
    history = history.after(n_before, n_rows, learner.losses(rows, outputs), rows.weight)
    errors = np.ascontiguousarray(learner.errors(rows, outputs))
    return Scored(before.with_class_weights(rows), errors, before.n_rows + chosen), history


def timely(scored: Scored | None, stream: Snapshot) -> Scored | None:
    """Without the rows that had faded when they came, and so say nothing of the present."""
    if scored is None or not stream.schedule.is_timed or scored.rows.time is None:
        return scored
    is_timely = stream.schedule.left(scored.rows.time) > FADED_SHARE
    return scored.take(is_timely) if is_timely.any() else None


def watch(
    scored: Scored | None,
    watcher: Watcher,
    learner: Learner,
    stream: Snapshot,
    history: LossHistory,
) -> tuple[Watcher, Snapshot, LossHistory]:
    """With each drift that the errors confirm. A young model's errors say little."""
    if scored is None or stream.n_fit_rows + stream.n_rows < WINDOW:
        return watcher, stream, history
    row_bytes = stream.store.row_bytes + 8 * scored.errors.shape[1]
    most_rows = int(min(max(1, stream.settings.watcher_bytes / row_bytes), RECENT_ROWS))
    watched = scored if stream.has_store else without_rows(scored)
    watcher, alarms = watcher.after(watched, most_rows, stream.delay_rows)
    for alarm in alarms:
        if alarm.goes_on and any(drift.is_whole for drift in stream.drifts):
            continue
        since = watcher.recent.since(alarm.start).rows if stream.has_store else None
        stream = stream.alarmed(alarm, since, learner)
        if alarm.goes_on:
            continue
        fenced = [d.region for d in stream.drifts if d.start == alarm.start and not d.is_whole]
        region = alarm.region or (fenced[-1] if fenced else ())
        history = history.with_drift(stream.n_fit_rows + alarm.end, region)
    return watcher, stream, history


def part_due(drift: Drift, scored: Scored, watcher: Watcher, stream: Snapshot) -> Part | None:
    """The rows to correct a drift on now, if any: the watcher's, or else the latest block's."""
    if not drift.is_due(stream.n_rows):
        return None
    seen = (watcher.recent if stream.has_store and watcher.parts else scored).since(drift.start)
    is_known = seen.arrival < (drift.begun if drift.reached else stream.n_rows)
    seen = seen.take(is_known & inside(drift.region, seen.rows.table))
    errors = seen.since(drift.corrected).errors
    if len(errors) < FEWEST_ERRORS:
        return None
    return Part(seen.rows, drift.region, drift.is_whole, errors)
