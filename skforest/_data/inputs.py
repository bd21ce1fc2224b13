"""X, y and the columns beside them, read together into the `Rows` that learners get."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skforest._data.metadata import OPTIONAL_COLUMNS, read_weights
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import Source
from skforest._data.tasks import Task, balanced_weights
from skforest._warnings import warn

# The caller's `sample_weight`, `offset`, `groups` and `timestamps`. Any may be None or left out.
Metadata = Mapping[str, Any]


@dataclass(slots=True)
class Inputs:
    """What a call brings, checked. The cells of X are not read until the weights are final."""

    source: Source
    task: Task
    y: np.ndarray
    weight: np.ndarray
    others: dict[str, np.ndarray]  # the optional columns of `Rows` that are present
    has_zeros: bool = False  # whether any weight may be 0

    @classmethod
    def read(cls, source: Source, y: Any, metadata: Metadata, task: Task) -> "Inputs":
        encoded, n_rows = task.encode_with(y, metadata), source.n_rows
        if len(encoded) != n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"[{n_rows}, {len(encoded)}]"
            )
        others = {}
        for argument, (name, read) in OPTIONAL_COLUMNS.items():
            if (given := metadata.get(argument)) is not None:
                others[name] = read(given, n_rows)
        if task.whole_groups and "group" not in others:
            message = "All the rows are ranked as one query. Give each row's query as groups=."
            warn(message)
            others["group"] = np.zeros(n_rows, np.int64)
        weight = metadata.get("sample_weight")
        return cls(source, task, encoded, read_weights(weight, n_rows), others, weight is not None)

    def after(self, n_earlier: int) -> "Inputs":
        """These rows, after so many others. A query ends with its call, even if its name recurs."""
        if not self.task.whole_groups:
            return self
        salt = np.random.default_rng(n_earlier).integers(2**63)
        return replace(self, others=self.others | {"group": self.others["group"] ^ salt})

    def class_totals(self) -> np.ndarray | None:
        return self.task.totals(self.y, self.weight) if self.task.is_one_hot else None

    def with_class_weights(
        self, weights: tuple[float, ...] | str | None, totals: np.ndarray | None
    ) -> "Inputs":
        """Weighted for a fit. "balanced" evens out the classes' `totals`."""
        if weights is None or totals is None:
            return self
        inputs = self.weighted(balanced_weights(totals) if weights == "balanced" else weights)
        if not inputs.weight.any():
            raise ValueError("All weights are zero once class_weight is applied.")
        return inputs

    def weighted(self, class_weights: Any) -> "Inputs":
        """With each weight multiplied by that of the row's class."""
        factors = np.asarray(class_weights)[self.task.strata(self.y)]
        return replace(self, weight=self.weight * factors, has_zeros=True)

    def kept(self) -> np.ndarray | None:
        """A mask of the rows that have weight, or None if all have."""
        return self.weight > 0 if self.has_zeros and not self.weight.all() else None

    def learnt(self, schema: Schema) -> tuple[Schema, Rows]:
        """The rows that have weight, and the schema with their levels."""
        kept = self.kept()
        schema, table = schema.learn(self.source, kept)
        if kept is None:
            return schema, Rows(table, self.y, self.weight, **self.others)
        others = {name: column[kept] for name, column in self.others.items()}
        return schema, Rows(table, self.y[kept], self.weight[kept], **others)

    def held_out(self, schema: Schema) -> Rows:
        """The rows that have weight, with unknown levels as missing."""
        rows = Rows(schema.encode(self.source), self.y, self.weight, **self.others)
        return rows if (kept := self.kept()) is None else rows.take(kept)
