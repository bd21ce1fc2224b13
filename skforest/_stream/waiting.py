"""Rows that the trees have learnt, and that wait to be counted and stored together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest._learner import Learner, joined
from skforest._saved import checked_array, saved_array
from skforest._stream.blocks import Block


@dataclass(slots=True)
class Waiting:
    """A call's rows and the model's outputs, on top of the `earlier` calls'. It never changes."""

    n_rows: int = 0  # in all the calls
    rows: Any = None
    outputs: Any = None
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
        rows, outputs = [call.rows for call in calls], [call.outputs for call in calls]
        return Waiting(self.n_rows, joined(rows), np.concatenate(outputs), Waiting())

    def state(self) -> dict[str, Any]:
        if not self.n_rows:
            return {"waiting": None, "waiting_outputs": None}
        merged, numbers = self.merged(), np.arange(self.n_rows, dtype=np.int64)
        return {
            "waiting": Block.of(merged.rows, numbers).state(),
            "waiting_outputs": saved_array(merged.outputs, float),
        }

    @classmethod
    def restore(cls, saved: Any, learner: Learner, n_levels: np.ndarray) -> "Waiting":
        """Earlier formats have no outputs, so they are those of the model as it is."""
        if saved["waiting"] is None:
            return cls()
        rows = Block.restore(saved["waiting"], learner.task, n_levels).read(n_levels)
        outputs = learner.outputs(learner.model, rows)
        if saved["waiting_outputs"] is not None:
            outputs = checked_array(saved, "waiting_outputs", float, outputs.shape)
        return cls(len(rows), rows, outputs, cls())
