"""Rows that the trees have learnt, and that wait to be counted and stored together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest._data.tasks import Task
from skforest._learner import joined
from skforest._saved import checked_array, saved_array
from skforest._stream.blocks import Block


@dataclass(slots=True)
class Waiting:
    """A call's rows and their losses, on top of the `earlier` calls'. It never changes."""

    n_rows: int = 0  # in all the calls
    rows: Any = None
    losses: Any = None
    earlier: "Waiting | None" = None

    def _calls(self) -> list["Waiting"]:
        calls, call = [], self
        while call.earlier is not None:
            calls.append(call)
            call = call.earlier
        return calls[::-1]

    def merged(self) -> "Waiting":
        """As if all the rows had come in one call."""
        if len(calls := self._calls()) < 2:
            return self
        rows, losses = [call.rows for call in calls], [call.losses for call in calls]
        return Waiting(self.n_rows, joined(rows), np.concatenate(losses), Waiting())

    def state(self) -> dict[str, Any]:
        if not self.n_rows:
            return {"waiting": None, "waiting_losses": saved_array([], float)}
        merged, numbers = self.merged(), np.arange(self.n_rows, dtype=np.int64)
        return {
            "waiting": Block.of(merged.rows, numbers).state(),
            "waiting_losses": saved_array(merged.losses, float),
        }

    @classmethod
    def restore(cls, saved: Any, task: Task, n_levels: np.ndarray) -> "Waiting":
        if saved["waiting"] is None:
            return cls()
        rows = Block.restore(saved["waiting"], task, n_levels).read(n_levels)
        losses = checked_array(saved, "waiting_losses", float, (len(rows),))
        return cls(len(rows), rows, losses, cls())
