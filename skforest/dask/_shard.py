"""The shard that a cluster is, as the driver of a boosted fit sees it.

Every call that changes the rows' state goes into a log, and travels with the next question, so a
layer of a tree costs one round trip. A reply is stamped with the length of the log that it answers
for. A partition that no good reply covers, as when its worker has died, is read again and brought
up to date from the log. The rows live outside Dask's tasks, since a task for each layer would cost
more than the layer.
"""

import pickle
import uuid
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, Self

import dask
import numpy as np
from dask.delayed import delayed
from distributed import Client

from skforest._boosting.shard import QUANTILE_GRID, Summary, merge_quantiles
from skforest._boosting.sums import Layout
from skforest._data.bins import Bins
from skforest._data.rows import Rows
from skforest._data.sketch import Sketch
from skforest._kernels.boosting.tree_rows import TreeRows
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest.dask import _worker
from skforest.dask._batches import Batches, HoldOut
from skforest.dask._partitions import merged
from skforest.dask._worker import Call, Place, Reply

# Times that partitions are read again for one question.
MOST_RELOADS = 5
# What a shard keeps of a row beside its bins, and of each of its outputs.
ROW_BYTES, OUTPUT_BYTES = 24, 40


class ClusterShard:
    """A `Shard`, to be used in a `with` block, at whose end the workers let go of the rows."""

    def __init__(
        self,
        client: Client,
        learnt: Batches,
        validation: Batches,
        rule: HoldOut,
        loss: Loss,
        n_jobs: int | None,
    ) -> None:
        self.loss = loss
        self._client, self._rule, self._n_jobs = client, rule, n_jobs
        self._n_rows, sizes = learnt.n_rows, learnt.sizes + validation.sizes
        firsts = list(accumulate(sizes, initial=0))
        self._batches = {
            Place(i, firsts[i], sizes[i], is_held_out=i >= len(learnt.parts)): part
            for i, part in enumerate(learnt.parts + validation.parts)
        }
        self._fit = uuid.uuid4().hex
        self._log: list[bytes] = []
        self._n_sent = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.run(_worker.release, self._fit, on_error="ignore")

    def summary(self) -> Summary:
        if self._log:
            return Summary.merge(self.each("summary"))
        return self._on_raw_rows("summary", (), self._batches, Summary.merge)

    def derivative_sums(self, baseline: np.ndarray) -> np.ndarray:
        return np.sum(self.each("derivative_sums", baseline), axis=0)

    def sketch(self, max_bins: int) -> Sketch:
        learnt = [place for place in self._batches if not place.is_held_out]
        return self._on_raw_rows("sketch", (max_bins,), learnt, Sketch.merge)

    def level_sums(self, column: int, n_levels: int, means: np.ndarray) -> np.ndarray:
        learnt = [place for place in self._batches if not place.is_held_out]
        return self._on_raw_rows("level_sums", (column, n_levels, means), learnt, sum)

    def bin(self, bins: Bins) -> None:
        self._check_memory(bins)
        self.change("bin", bins)
        self._load(self._batches)

    def make_folds(self, share: float, enough: int, cv: Any, seed: int) -> None:
        self.change("make_own_folds", self._rule, share, enough / self._n_rows, seed)

    def hold_out(self, fold: int | None, is_pilot: bool) -> None:
        self.change("hold_out", fold, is_pilot)

    def start(self, model: Ensemble, layout: Layout, weight_unit: float) -> None:
        self._rows = ClusterRows(self, layout)
        self.change("start", model, layout, weight_unit)

    def plant(self, stamp: int, share: float, key: int) -> TreeRows:
        self.change("plant", stamp, share, key)
        return self._rows

    def losses(self, stamp: int, held_out: bool) -> tuple[float, float]:
        losses, weights = zip(*self.each("losses", stamp, held_out), strict=True)
        return sum(losses), sum(weights)

    def _check_memory(self, bins: Bins) -> None:
        """Dask would pause the workers for good, as it cannot spill what they keep."""
        row_bytes = (
            2 * np.count_nonzero(~bins.listed) + ROW_BYTES + OUTPUT_BYTES * self.loss.n_outputs
        )
        needed = row_bytes * sum(place.n_rows for place in self._batches)
        room = sum(self._client.run(_worker.spare_bytes, on_error="ignore").values())
        if 0 < room < needed:
            raise MemoryError(
                f"The binned rows need {needed / 1e6:,.0f} MB, and the workers' memory limits "
                f"leave {room / 1e6:,.0f} MB. Add workers, or use partial_fit on one machine."
            )

    def change(self, method: str, *arguments: Any) -> None:
        """Pickled at once, since the grower goes on to change what it has passed."""
        self._log.append(pickle.dumps((method, arguments)))

    def _on_raw_rows(
        self, method: str, arguments: tuple[Any, ...], places: Iterable[Place], merge: Any
    ) -> Any:
        """A pass over partitions that no worker keeps yet."""
        call = delayed((self.loss, method, arguments), traverse=False)
        answers = [delayed(_answer)(self._batches[place], place, call) for place in places]
        return merged(answers, merge).compute(scheduler=self._client)

    def _load(self, places: Iterable[Place]) -> None:
        shared = self.loss, self._n_jobs, self._fit, delayed(list(self._log), traverse=False)
        loads = [delayed(_worker.keep)(self._batches[place], place, *shared) for place in places]
        dask.compute(*loads, scheduler=self._client)

    def each(self, method: str, *arguments: Any) -> list[Any]:
        return _in_order(self.ask((method, arguments)))

    def ask(self, question: Call | None) -> list[Reply]:
        """Replies that cover each partition once."""
        first, self._n_sent = self._n_sent, len(self._log)
        message = self._fit, first, self._log[first:], question
        for _ in range(MOST_RELOADS + 1):
            replies = self._client.run(_worker.skforest_reply, *message, on_error="return")
            good, dropped = sift(replies, len(self._log))
            covered = {index for reply in good for index in reply.partitions}
            if dropped:
                self._client.run(_worker.release, self._fit, workers=dropped, on_error="ignore")
            if len(covered) == len(self._batches):
                return good
            self._load([place for place in self._batches if place.index not in covered])
        raise RuntimeError(
            f"The workers lost their partitions {MOST_RELOADS} times in a row. Their logs say why; "
            "most often the binned rows do not fit in their memory."
        )


class ClusterRows(TreeRows):
    """Passes a growing tree's calls on to the rows of every partition, and merges their answers."""

    def __init__(self, shard: ClusterShard, layout: Layout) -> None:
        self._shard = shard
        self._count_lane = 1 if layout.count_bits else layout.width - 1

    def gradients(self, output: int, anew: bool, key: int) -> tuple[float, ...]:
        self._shard.change("tree_rows.gradients", output, anew, key)
        g_peaks, h_peaks, *sums = zip(*_in_order(self._shard.ask(None)), strict=True)
        return max(g_peaks), max(h_peaks), *map(sum, sums)

    def quantise(self, g_scale: float, h_scale: float, is_narrow: bool, key: int) -> None:
        self._shard.change("tree_rows.quantise", g_scale, h_scale, is_narrow, key)

    def histograms(self, nodes: Any, out: Any, slots: Any) -> None:
        out, nodes = np.asarray(out), np.array(nodes)
        total = np.zeros((len(nodes) * out.shape[1], out.shape[2]), np.int64)
        for reply in self._shard.ask(("histograms", (nodes, out.shape[1:], self._count_lane))):
            used, sums = reply.answers
            places = np.flatnonzero(np.unpackbits(used))
            _records(total)[places] = _records(total.take(places, axis=0) + sums)
        out[np.asarray(slots)] = total.reshape(len(nodes), *out.shape[1:])

    def split(self, splits: Any, masks: Any) -> None:
        self._shard.change("tree_rows.split", np.array(splits), np.array(masks))

    def leaf_sums(self, leaves: Any, g_scale: float, h_scale: float) -> np.ndarray:
        return np.sum(
            self._shard.each("tree_rows.leaf_sums", np.array(leaves), g_scale, h_scale), 0
        )

    def weigh(self, nodes: Any) -> np.ndarray:
        return np.sum(self._shard.each("tree_rows.weigh", np.array(nodes)), 0)

    def quantiles(self, nodes: Any, output: int, shares: Any) -> np.ndarray:
        grids = self._shard.each("tree_rows.quantiles", np.array(nodes), output, QUANTILE_GRID)
        weights = self._shard.each("tree_rows.weigh", np.array(nodes))
        return merge_quantiles(grids, weights, np.array(shares))

    def add(self, leaves: Any, steps: Any, output: int) -> None:
        self._shard.change("tree_rows.add", np.array(leaves), np.array(steps), output)


def sift(replies: Mapping[str, Any], stamp: int) -> tuple[list[Reply], list[str]]:
    """The good replies, and the workers whose reply is stale or repeats a partition."""
    good, dropped, covered = [], [], set[int]()
    for worker, reply in replies.items():
        if reply is None or isinstance(reply, OSError):  # it holds nothing, or it is gone
            continue
        if isinstance(reply, BaseException):
            raise reply
        if reply.stamp == stamp and covered.isdisjoint(reply.partitions):
            good.append(reply)
            covered.update(reply.partitions)
        else:
            dropped.append(worker)
    return good, dropped


def _in_order(replies: list[Reply]) -> list[Any]:
    """By partition, so that sums of floats do not depend on where the partitions lie."""
    answers = {i: a for r in replies for i, a in zip(r.partitions, r.answers, strict=True)}
    return [answers[index] for index in sorted(answers)]


def _records(rows: np.ndarray) -> np.ndarray:
    """A view with one item for each row, which NumPy scatters far quicker."""
    return rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]


def _answer(batch: Rows, place: Place, call: tuple[Loss, str, tuple[Any, ...]]) -> Any:
    loss, method, arguments = call
    return getattr(_worker.open_shard(batch, place, loss, 1), method)(*arguments)
