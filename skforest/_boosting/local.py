"""The shard of rows in this process."""

import numpy as np

from skforest._boosting.losses import Loss
from skforest._boosting.shard import StaleStampError, Summary
from skforest._boosting.sums import Layout
from skforest._data.bins import Bins
from skforest._data.rows import Rows
from skforest._data.sketch import Sketch
from skforest._data.table import Table
from skforest._kernels.boosting.histogram import Histograms, aligned_empty
from skforest._kernels.boosting.partition import Partition
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# A row's share of one layer, beside its cells, in the steps that `thread_count` takes as work.
WORK_PER_ROW = 2


class LocalShard:
    """A `Shard`. `first_row` numbers its rows among all shards', and `validation` is held out."""

    def __init__(
        self,
        batch: Rows,
        loss: Loss,
        n_jobs: int | None,
        first_row: int = 0,
        validation: Rows | None = None,
    ) -> None:
        self.loss, self.stamp = loss, -1
        self._n_jobs, self._first_row, self._given = n_jobs, first_row, batch
        self._batch = batch if validation is None else Rows.concatenate([batch, validation])
        work = batch.table.values.size + WORK_PER_ROW * len(batch) * loss.n_outputs
        self._n_threads = thread_count(n_jobs, work)
        self._y = np.ascontiguousarray(self._batch.y.T)
        self._is_weighted = bool((self._batch.weight != 1).any())
        self._hold(None if validation is None else np.arange(len(self._batch)) >= len(batch))

    def _hold(self, held_out: np.ndarray | None) -> None:
        self._held_out = held_out
        self._weight = self._batch.weight if self._is_weighted else None
        if held_out is not None:  # held-out rows must not sway even the scale of the gradients
            self._weight = np.where(held_out, 0.0, self._batch.weight)
        self._parts: dict[bool, tuple[np.ndarray, np.ndarray]] = {}

    def rows(self, held_out: bool) -> np.ndarray:
        """The numbers of the held-out rows, or of the others."""
        mask = np.zeros(len(self._batch), bool) if self._held_out is None else self._held_out
        return np.flatnonzero(mask == held_out).astype(np.int32)

    def take(self, rows: np.ndarray) -> Rows:
        return self._batch.take(rows)

    def summary(self) -> Summary:
        learnt = slice(None) if self._held_out is None else ~self._held_out
        y, weight = self._y[:, learnt], self._batch.weight[learnt]
        if self.loss.n_classes:
            totals = np.bincount(y[0].astype(np.intp), weight, self.loss.n_classes)
        else:
            totals = (y * weight).sum(axis=1)
        return Summary(
            n_rows=len(weight),
            n_held_out=len(self._batch) - len(weight),
            n_columns=self._batch.table.n_columns,
            weight=float(weight.sum()),
            min_weight=float(weight.min(initial=np.inf)),
            max_weight=float(weight.max(initial=0)),
            totals=totals,
            max_target=float(y.max(initial=-np.inf)),
        )

    def sketch(self, max_bins: int) -> Sketch:
        weight = self._given.weight if self._is_weighted else None
        return Sketch.of(self._given.table, weight, max_bins, self._n_jobs)

    def bin(self, bins: Bins) -> None:
        self._partition = Partition(bins.apply(self._batch.table, self._n_jobs), self._n_threads)

    def drop_values(self) -> None:
        """Keep the rows as bins alone. Then only a model without trees can `start`."""
        table = Table(np.empty((len(self._batch), 0)), self._batch.table.n_levels)
        self._batch = self._given = Rows(table, self._y.T, self._batch.weight)

    def hold_out(self, share: float, key: int) -> None:
        if not share:
            self._hold(None)
            return
        n_rows = len(self._batch)
        rng = np.random.default_rng([key, self._first_row])
        order = rng.permutation(n_rows)
        strata = self._batch.codes if self.loss.n_classes else np.zeros(n_rows, np.intp)
        order = order[strata[order].astype(np.int16).argsort(kind="stable")]
        held_out = np.empty(n_rows, bool)
        held_out[order] = np.diff(np.floor(np.arange(n_rows + 1) * share + 0.5)) > 0
        sizes = np.bincount(strata)
        held_out[order[(sizes.cumsum() - 1)[sizes == 1]]] = False  # a class keeps its only row
        self._hold(held_out)

    def start(self, model: Ensemble, layout: Layout, weight_unit: float) -> None:
        table = self._batch.table
        if model.trees:
            raw = model.raw(table, thread_count(self._n_jobs, model.work(table)))
            self._raw = np.ascontiguousarray(raw.T)
        else:
            self._raw = model.baseline[:, None].repeat(table.n_rows, axis=1)
        self._objective = self.loss.objective(self._y, self._raw)
        self._layout, self._sums = layout, aligned_empty((table.n_rows, layout.width))
        if layout.width > 2:
            self._sums[:] = 0
        self._histograms = Histograms(self._partition, self._sums)
        self._weight_unit, self._units = weight_unit, None
        if self._is_weighted and self._weight is not None:
            self._units = np.ceil(self._weight / weight_unit).astype(np.int64)
        self.stamp = model.stamp

    def _check(self, stamp: int, changes: bool = False) -> None:
        if stamp != self.stamp:
            raise StaleStampError(f"A call for stamp {stamp} reached a shard at {self.stamp}.")
        self.stamp += changes

    def plant(self, stamp: int, share: float, key: int) -> None:
        self._check(stamp, changes=True)
        self._partition.reset(self._held_out, share, key, self._first_row)

    def gradients(
        self, stamp: int, output: int, anew: bool, g_scale: float, h_scale: float
    ) -> tuple[float, float, float, float]:
        self._check(stamp, changes=True)
        return self._objective.quantise(
            self._layout, output, anew, self._weight, g_scale, h_scale, self._sums, self._n_threads
        )

    def histograms(self, stamp: int, nodes: np.ndarray, out: np.ndarray, slots: np.ndarray) -> None:
        self._check(stamp)
        self._histograms.count(nodes, out, slots)

    def split(self, stamp: int, splits: np.ndarray, masks: np.ndarray) -> None:
        self._check(stamp, changes=True)
        self._partition.split(splits, masks)

    def weigh(self, stamp: int, nodes: np.ndarray) -> np.ndarray:
        self._check(stamp)
        if self._units is None:
            return self._partition.weigh(nodes, None) * round(1 / self._weight_unit)
        return self._partition.weigh(nodes, self._units)

    def quantiles(
        self, stamp: int, nodes: np.ndarray, output: int, shares: np.ndarray
    ) -> np.ndarray:
        self._check(stamp)
        y, raw = self._y[output], self._raw[output]
        return self._partition.quantiles(nodes, y, raw, self._units, shares)

    def add(self, stamp: int, nodes: np.ndarray, steps: np.ndarray, output: int) -> None:
        self._check(stamp, changes=True)
        self._partition.add(nodes, steps, self._raw, output)

    def losses(self, stamp: int, held_out: bool) -> tuple[float, float]:
        self._check(stamp)
        if held_out not in self._parts:
            rows = self.rows(held_out)
            self._parts[held_out] = rows, self._batch.weight[rows]
        rows, weight = self._parts[held_out]
        losses = self._objective.losses(rows, self._n_threads if len(rows) > 1000 else 1)
        if not self._is_weighted:
            return float(losses.sum()), len(rows)
        return float((losses * weight).sum()), float(weight.sum())
