"""Which shape of tree each round grows."""

import math
from dataclasses import replace

from skforest._boosting.grower import Grower
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Shard, Summary
from skforest._boosting.sums import n_searched
from skforest._data.bins import Bins
from skforest._model.ensemble import Ensemble

# An oblivious tree holds the histograms of a whole layer at once, and scans them all. In a mix it
# is only so deep that these have at most this many bins, and it is left out if that is too shallow.
LAYER_BINS = 2**21
FEWEST_LAYERS, MOST_LAYERS = 4, 8
# The shallow trees of a mix have this many layers fewer than `max_depth`.
SHALLOWER_BY = 4
# Each node of a regular tree picks its own column, and the more there are, the more noise it fits.
# So the deep trees of a mix have about this many rows in a leaf for each column, up to so many.
ROWS_PER_COLUMN, MOST_COLUMNS = 4, 64


class Growers:
    """Adds rounds to `model`, with a `Grower` for each shape in turn.

    Under `tree_shape="mixed"` oblivious, deep and shallow trees alternate. Each kind errs in its
    own way, so together they do about as well as the mean of three models, at the cost of one.
    """

    def __init__(
        self, shard: Shard, bins: Bins, summary: Summary, settings: Settings, model: Ensemble
    ) -> None:
        self.shard, self.settings, self.model = shard, settings, model
        n_bins = bins.n_bins * n_searched(settings.multiclass_strategy, shard.loss.n_outputs)
        n_columns = min(max(1, bins.n_plain), MOST_COLUMNS)
        n_leaves = summary.n_observations * shard.loss.n_outputs / (ROWS_PER_COLUMN * n_columns)
        shapes = _shapes(settings, n_bins, n_leaves)
        self._growers = [Grower(shard, bins, summary, shape, model) for shape in shapes]

    def set_quantile_baseline(self) -> None:
        self._growers[0].set_quantile_baseline()

    def add_round(self, seed: int, number: int) -> None:
        self._growers[number % len(self._growers)].add_round(seed, number)


def _shapes(settings: Settings, n_bins: int, n_leaves: float) -> list[Settings]:
    if settings.tree_shape != "mixed":
        return [settings]
    depth = settings.max_depth or MOST_LAYERS
    deep = replace(settings, tree_shape="regular")
    shallow = replace(deep, max_depth=max(depth - SHALLOWER_BY, min(depth, 2)))
    affordable = (LAYER_BINS // n_bins).bit_length()
    if affordable < FEWEST_LAYERS:
        return [deep, shallow]
    n_layers = min(depth, affordable, MOST_LAYERS)
    supported = max(round(math.log2(n_leaves)), shallow.max_depth + 1)
    deep = replace(deep, max_depth=min(depth, supported))
    return [replace(settings, tree_shape="oblivious", max_depth=n_layers), deep, shallow]
