"""Add boosted trees to a model, grown on the rows of a shard."""

import numpy as np

from skforest._boosting import rates
from skforest._boosting.rules import Rules
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Shard, Summary
from skforest._boosting.sums import Layout
from skforest._data.bins import Bins
from skforest._kernels.boosting.gradients import aligned_empty
from skforest._kernels.boosting.grower import TreeGrower
from skforest._kernels.boosting.tree_rows import TreeRows
from skforest._kernels.common.tree import Tree
from skforest._limits import MAX_HISTOGRAM_BYTES
from skforest._model.ensemble import Ensemble
from skforest._threads import Team, thread_count

# Histograms kept at once. Past this, some children are counted that could have been subtracted.
POOL_BYTES = 2**28
# So many sums of a full tree's histograms count as one step of work, as most are never filled.
SUMS_PER_STEP = 32
ROOT = np.zeros(1, np.int32)
KEY_MASK = 2**64 - 1


class Grower:
    """Adds rounds to `model`. The shard is binned, and no setting is left to "auto"."""

    def __init__(
        self, shard: Shard, bins: Bins, summary: Summary, settings: Settings, model: Ensemble
    ) -> None:
        self.shard, self.settings, self.model = shard, settings, model
        self._n_warm = model.n_rounds
        self._layout = layout = _layout(settings, shard, summary)
        self._is_weighted = summary.min_weight != summary.max_weight
        # Weights are summed as integers too, in a unit that is a power of 2.
        unit = 2.0 ** (np.frexp(summary.max_weight)[1] + summary.n_rows.bit_length() - 62)
        self._node_weight = (unit if self._is_weighted else summary.max_weight) / settings.subsample
        rules = Rules.of(settings, shard.loss, bins, summary.n_rows, summary.copies_per_row)
        pool, max_kept = _pool(rules, bins, layout, settings.histogram_bytes)
        work = pool[0].size * rules.max_leaves / SUMS_PER_STEP + summary.n_rows * bins.n_features
        self._team = Team(thread_count(settings.n_jobs, work))
        self._kernel = TreeGrower(bins, layout, rules, pool, max_kept, self._team.n_threads)
        shard.start(model, layout, float(unit))

    def set_quantile_baseline(self) -> None:
        """Move the baseline of a model without trees to the best constant."""
        shares = self.shard.loss.leaf_quantiles
        assert shares is not None
        rows = self._plant(1.0, 0)
        for output in range(len(shares)):
            step = rows.quantiles(ROOT, output, shares[output : output + 1])
            rows.add(ROOT, step, output)
            self.model.baseline[output] += step[0, 0]

    def add_round(self, seed: int, number: int) -> None:
        """One tree for all the outputs, or one for each. The arguments key what is drawn."""
        key, rate = _key(seed, number), rates.of_round(self.settings, number, self._n_warm)
        outputs = range(0, self.shard.loss.n_outputs, self._layout.n_outputs)
        try:
            self.model.trees += [self._grow(output, rate, key, number) for output in outputs]
        except FloatingPointError:
            raise ValueError(
                "Boosting has diverged: a gradient or a leaf's value is no longer finite. Lower "
                f"learning_rate, which is {self.settings.learning_rate:g}."
            ) from None

    def _plant(self, share: float, key: int) -> TreeRows:
        self.model.stamp += 1
        return self.shard.plant(self.model.stamp - 1, share, key)

    def _grow(self, output: int, rate: float, key: int, number: int) -> Tree:
        with self._team as n_threads:
            rows = self._plant(self.settings.subsample, key)
            weights = self._is_weighted, self._node_weight
            # Rounding is no choice of the user's, so the seed has no say in it.
            keys = _key(key, output), _key(_key(0, number), output)
            return self._kernel.grow(rows, output, rate, *keys, *weights, n_threads)


def _key(seed: int, number: int) -> int:
    z = (seed + (number + 1) * 0xD1B54A32D192ED03) & KEY_MASK
    return (z ^ z >> 29) * 0xBF58476D1CE4E5B9 & KEY_MASK


def _layout(settings: Settings, shard: Shard, summary: Summary) -> Layout:
    loss, strategy = shard.loss, settings.multiclass_strategy
    n_outputs = 1 if strategy == "tree_per_class" else loss.n_outputs
    full = strategy == "full_hessian" and loss.has_cross_terms  # no other Hessian has cross terms
    return Layout.of(summary.n_rows, n_outputs, full, strategy == "projected")


def _pool(rules: Rules, bins: Bins, layout: Layout, most_bytes: float) -> tuple[np.ndarray, int]:
    """Slots for histograms, and how many of them may wait for a leaf's children."""
    size = 8 * bins.n_bins * layout.width
    needed = min(rules.max_leaves, 2 ** min(rules.max_depth - 1, 30))
    n_slots = (
        needed if rules.oblivious else min(needed, max(2, int(min(POOL_BYTES, most_bytes)) // size))
    )
    if n_slots * size > MAX_HISTOGRAM_BYTES:
        lower = "max_bins or max_depth" if rules.oblivious else "max_bins"
        raise ValueError(
            f"These settings need {n_slots * size / 2**30:.1f} GiB of histograms at once, and the "
            f"limit is {MAX_HISTOGRAM_BYTES // 2**30} GiB. Lower {lower}, or use "
            "tree_shape='regular' with multiclass_strategy='tree_per_class'."
        )
    max_kept = n_slots if n_slots == needed else n_slots * 3 // 4
    return aligned_empty(
        (n_slots, bins.n_bins, layout.width)
    ), 0 if rules.is_layerwise else max_kept
