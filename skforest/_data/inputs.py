"""X, y and sample_weight, read together into the Rows that learners get."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import Source
from skforest._data.targets import Targets, balanced_weights, read_weights


@dataclass(slots=True)
class Inputs:
    """What a call brings, checked. The cells of X are not read until the weights are final."""

    source: Source
    targets: Targets
    y: np.ndarray
    weight: np.ndarray
    has_zeros: bool = False  # whether any weight may be 0

    @classmethod
    def read(cls, source: Source, y: Any, sample_weight: Any, targets: Targets) -> "Inputs":
        encoded = targets.encode(y)
        if len(encoded) != source.n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"[{source.n_rows}, {len(encoded)}]"
            )
        weight = read_weights(sample_weight, source.n_rows)
        return cls(source, targets, encoded, weight, sample_weight is not None)

    def class_totals(self) -> np.ndarray | None:
        n_classes = self.targets.n_classes
        if not n_classes:
            return None
        return np.bincount(self.y[:, 0].astype(np.intp), self.weight, n_classes)

    def with_class_weights(
        self, weights: tuple[float, ...] | str | None, totals: np.ndarray | None
    ) -> "Inputs":
        """Weighted for a fit. "balanced" evens out the classes' `totals`."""
        if weights is None or totals is None:
            return self
        rows = self.weighted(balanced_weights(totals) if weights == "balanced" else weights)
        if not rows.weight.any():
            raise ValueError("All weights are zero once class_weight is applied.")
        return rows

    def weighted(self, class_weights: Any) -> "Inputs":
        """With each weight multiplied by that of the row's class."""
        factors = np.asarray(class_weights)[self.y[:, 0].astype(np.intp)]
        return Inputs(self.source, self.targets, self.y, self.weight * factors, has_zeros=True)

    def kept(self) -> np.ndarray | None:
        """A mask of the rows that have weight, or None if all have."""
        return self.weight > 0 if self.has_zeros and not self.weight.all() else None

    def learnt(self, schema: Schema) -> tuple[Schema, Rows]:
        """The rows that have weight, and the schema with their levels."""
        kept = self.kept()
        schema, table = schema.learn(self.source, kept)
        if kept is None:
            return schema, Rows(table, self.y, self.weight)
        return schema, Rows(table, self.y[kept], self.weight[kept])

    def held_out(self, schema: Schema) -> Rows:
        """The rows that have weight, with unknown levels as missing."""
        batch, kept = Rows(schema.encode(self.source), self.y, self.weight), self.kept()
        return batch if kept is None else batch.take(kept)
