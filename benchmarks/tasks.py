"""A table with its target, and the one loss that models are scored by."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

TRAINING_SHARE = 0.8


@dataclass(frozen=True)
class Task:
    name: str
    X: Any  # a DataFrame, an array or a CSR matrix
    y: np.ndarray
    n_classes: int = 0  # 0 for regression; else y holds 0, 1, 2...

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | np.ndarray) -> "Task":
        return replace(self, X=getattr(self.X, "iloc", self.X)[rows], y=self.y[rows])

    @property
    def label(self) -> str:
        return f"{self.name} ({len(self):,} x {self.X.shape[1]:,})"

    @property
    def categorical(self) -> list[str]:
        return list(self.X.select_dtypes("category")) if isinstance(self.X, pd.DataFrame) else []

    def shuffled(self) -> "Task":
        return self[np.random.default_rng(0).permutation(len(self))]

    def split(self) -> tuple["Task", "Task"]:
        cut = int(len(self) * TRAINING_SHARE)
        return self[:cut], self[cut:]

    def folds(self) -> Iterator[tuple["Task", "Task"]]:
        """Each holds out every fifth row. A small table needs several for a steady figure."""
        for first in range(1 + (len(self) < 10_000) + 3 * (len(self) < 2000)):
            held_out = np.arange(first, len(self), 5)
            yield self[np.delete(np.arange(len(self)), held_out)], self[held_out]

    def chunks(self, size: int) -> Iterator["Task"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def as_numbers(self) -> "Task":
        """With levels as codes and gaps as -1, for libraries that take neither."""
        if not isinstance(self.X, pd.DataFrame):
            return self
        frame = self.X.assign(**{name: self.X[name].cat.codes for name in self.categorical})
        return replace(self, X=np.ascontiguousarray(frame.astype(np.float32).fillna(-1)))

    def without_missing_levels(self) -> "Task":
        """With a level that stands for a missing one, as CatBoost requires."""
        gap = "(missing)"
        filled = {c: self.X[c].cat.add_categories(gap).fillna(gap) for c in self.categorical}
        return replace(self, X=self.X.assign(**filled)) if filled else self

    def fit(self, model: Any) -> Any:
        """Fit, and predict one row, so that a clock sees any work that `fit` put off."""
        self[:1].predict(model.fit(self.X, self.y))
        return model

    def partial_fit(self, model: Any) -> Any:
        declared = {"classes": np.arange(self.n_classes)} if self.n_classes else {}
        return model.partial_fit(self.X, self.y, **declared)

    def predict(self, model: Any) -> np.ndarray:
        return model.predict_proba(self.X) if self.n_classes else model.predict(self.X)

    def loss(self, model: Any) -> float:
        """Mean squared error, which for a classifier is the Brier score."""
        if not self.n_classes:
            return float(np.mean(np.square(self.predict(model) - self.y)))
        errors, found = -np.eye(self.n_classes)[self.y], self.predict(model)
        errors[:, getattr(model, "classes_", slice(None))] += found  # it may lack a class
        return float(np.square(errors).sum(axis=1).mean())


def read(path: Path) -> Task:
    X = pd.read_parquet(path)
    if "target" not in X:
        raise ValueError(f"{path} has no column named 'target'.")
    X = X.dropna(subset="target")
    target = X.pop("target")
    # The peers take only numbers, and categories of text.
    for name in X.select_dtypes(["datetime", "datetimetz", "timedelta"]):
        X[name] = (X[name] - X[name].min()).dt.total_seconds()
    for name in X.select_dtypes(exclude=["number", "bool"]):
        X[name] = X[name].astype("category").cat.rename_categories(str)
    if target.dtype.kind == "f":
        return Task(path.stem, X, target.to_numpy(np.float64))
    codes, classes = pd.factorize(target, sort=True)
    return Task(path.stem, X, codes, len(classes))
