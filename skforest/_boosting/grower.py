"""Grow boosted trees, a batch of nodes at a time, on the rows of a shard."""

import math

import numpy as np

from skforest._boosting.rules import Rules
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Shard, Summary
from skforest._boosting.sums import Layout
from skforest._data.bins import Bins
from skforest._kernels.boosting.growing_tree import GrowingTree
from skforest._kernels.boosting.histogram import aligned_empty
from skforest._kernels.boosting.leaves import settle
from skforest._kernels.boosting.split_finder import SplitFinder
from skforest._kernels.common.tree import Tree
from skforest._limits import MAX_HISTOGRAM_BYTES
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count

# Histograms kept at once. Past this, some children are counted that could have been subtracted.
POOL_BYTES = 2**28
ROOT = np.zeros(1, np.int32)
KEY_MASK = 2**64 - 1


class Grower:
    """Adds rounds to `model`. The shard is binned, and no setting is left to "auto"."""

    def __init__(
        self, shard: Shard, bins: Bins, summary: Summary, settings: Settings, model: Ensemble
    ) -> None:
        self.shard, self.settings, self.model = shard, settings, model
        loss = self._loss = shard.loss
        self._layout = layout = _layout(settings, shard, summary)
        self._scales = [layout.scales(1.0, 1.0)] * loss.n_outputs
        self._is_weighted = summary.min_weight != summary.max_weight
        self._row_weight = summary.max_weight
        self._weight_unit = 1 / layout.scales(summary.max_weight, 1.0)[0]
        self._is_layerwise = settings.growing == "layer_by_layer"
        self._directions = (
            np.array(settings.monotonic_cst, np.int8) if settings.is_monotonic else None
        )
        rules = Rules.of(settings, loss, bins, summary.n_rows)
        self._pool, max_kept = _pool(rules, bins, layout)
        n_threads = thread_count(settings.n_jobs, self._pool[0].size * rules.max_leaves)
        finder = SplitFinder(bins, layout, rules, n_threads)
        self._tree = GrowingTree(finder, rules, self._pool, 0 if self._is_layerwise else max_kept)
        shard.start(model, layout, self._weight_unit)

    def set_quantile_baseline(self) -> None:
        """Move the baseline of a model without trees to the best constant."""
        self.shard.plant(self._change(), 1.0, 0)
        for output in range(self._loss.n_outputs):
            step = self.shard.quantiles(self.model.stamp, ROOT, output, self._share(output))
            self.shard.add(self._change(), ROOT, step, output)
            self.model.baseline[output] += step[0, 0]

    def add_round(self, seed: int, number: int) -> None:
        """One tree for all the outputs, or one for each. The arguments key what is drawn."""
        key = _key(seed, number)
        outputs = range(0, self._loss.n_outputs, self._layout.n_values)
        self.model.trees += [self._grow(output, key) for output in outputs]

    def _grow(self, output: int, key: int) -> Tree:
        shard, growing = self.shard, self._tree
        refits_layers = self._is_layerwise and self._loss.leaf_quantiles is not None
        shard.plant(self._change(), self.settings.subsample, key)
        growing.plant(_key(key, output))
        self._make_gradients(output, anew=output == 0 or self._is_layerwise)
        self._search()
        if refits_layers:
            self._refit(ROOT, output)
        while splits := growing.split():
            shard.split(self._change(), *splits)
            if refits_layers:
                self._refit(growing.newest(), output)
            if self._is_layerwise and growing.is_growing:
                shard.add(self._change(), *growing.apply_newest(), output)
                self._make_gradients(output, anew=True)
            self._search()
        if self.settings.pruning == "post":
            growing.prune()
        tree = self._harvest(output)
        if not np.isfinite(tree.array("value")).all():
            raise ValueError(
                "Boosting has diverged: a leaf's value is no longer finite. Lower learning_rate, "
                f"which is {self.settings.learning_rate:g}."
            )
        shard.add(self._change(), *growing.corrections(tree), output)
        return tree

    def _share(self, output: int) -> np.ndarray:
        assert self._loss.leaf_quantiles is not None
        return self._loss.leaf_quantiles[output : output + 1]

    def _change(self) -> int:
        """The stamp for a call that changes the shard."""
        self.model.stamp += 1
        return self.model.stamp - 1

    def _make_gradients(self, output: int, anew: bool) -> None:
        """At the scales of last time; and once more, if the gradients turn out to need others."""
        settings, guess = self.settings, self._scales[output]
        g_peak, h_peak, squares, hessians = self.shard.gradients(
            self._change(), output, anew, *guess
        )
        scales = self._scales[output] = self._layout.scales(g_peak, h_peak)
        if scales != guess:
            self.shard.gradients(self._change(), output, False, *scales)
        dispersion = squares / hessians if hessians and squares < math.inf else 0.0
        self._tree.rescale(
            *scales,
            settings.l1_regularization,
            settings.l2_regularization,
            settings.min_child_weight,
            settings.min_split_gain,
            dispersion,
        )

    def _search(self) -> None:
        while batch := self._tree.next_batch():
            self.shard.histograms(self.model.stamp, batch[0], self._pool, batch[1])
            self._tree.search()

    def _refit(self, leaves: np.ndarray, output: int) -> None:
        """Give leaves the quantile of their residuals in place of Newton's step."""
        for value in range(self._layout.n_values):
            steps = self.shard.quantiles(
                self.model.stamp, leaves, output + value, self._share(output + value)
            )
            self._tree.set_steps(leaves, steps, value)

    def _harvest(self, output: int) -> Tree:
        leaves = self._tree.final_leaves()
        if self._loss.leaf_quantiles is not None and not self._is_layerwise:
            self._refit(leaves, output)
        weights, unit = None, self._row_weight
        if self._is_weighted:
            weights, unit = self.shard.weigh(self.model.stamp, leaves), self._weight_unit
        tree = self._tree.harvest(leaves, weights, unit / self.settings.subsample, output)
        if self._loss.leaf_quantiles is not None:
            settle(tree, self._directions)
        return tree


def _key(seed: int, number: int) -> int:
    z = (seed + (number + 1) * 0xD1B54A32D192ED03) & KEY_MASK
    return (z ^ z >> 29) * 0xBF58476D1CE4E5B9 & KEY_MASK


def _layout(settings: Settings, shard: Shard, summary: Summary) -> Layout:
    loss, strategy = shard.loss, settings.multiclass_strategy
    n_values = 1 if strategy == "tree_per_class" else loss.n_outputs
    spread = summary.max_weight / summary.min_weight
    if loss.link == "log" and summary.means.min() > 0:
        spread *= max(1.0, summary.max_target / summary.means.min())
    full = strategy == "full_hessian" and loss.has_cross_terms  # no other Hessian has cross terms
    return Layout.of(summary.n_rows, n_values, full, spread)


def _pool(rules: Rules, bins: Bins, layout: Layout) -> tuple[np.ndarray, int]:
    """Slots for histograms, and how many of them may wait for a leaf's children."""
    size = 8 * bins.n_bins * layout.width
    needed = min(rules.max_leaves, 2 ** min(rules.max_depth - 1, 30))
    n_slots = needed if rules.oblivious else min(needed, max(2, POOL_BYTES // size))
    if n_slots * size > MAX_HISTOGRAM_BYTES:
        lower = "max_bins or max_depth" if rules.oblivious else "max_bins"
        raise ValueError(
            f"These settings need {n_slots * size / 2**30:.1f} GiB of histograms at once, and the "
            f"limit is {MAX_HISTOGRAM_BYTES // 2**30} GiB. Lower {lower}, or use "
            "tree_shape='regular' with multiclass_strategy='tree_per_class'."
        )
    max_kept = n_slots if n_slots == needed else n_slots * 3 // 4
    return aligned_empty((n_slots, bins.n_bins, layout.width)), max_kept
