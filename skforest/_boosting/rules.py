"""The settings that shape one tree, in the terms that the kernels read."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skforest._boosting.settings import Settings
from skforest._data.bins import MIN_LEVEL_ROWS, Bins
from skforest._limits import MAX_DEPTH
from skforest._losses.base import Loss

# With up to this many levels in a leaf, each is tried against the rest.
FEW_LEVELS = 4
# Rows of the leaf's mean added to each level, which keep rare ones from the ends of the order.
LEVEL_SMOOTHING = 20.0
# Sorting m levels of pure noise gains about (2 / pi) m times the gradients' dispersion. So much a
# level is taken from a split's rank, beyond what a numeric column gains from noise as well.
LEVEL_COST = 0.64
FREE_LEVELS = 2
# A cut that gains this many dispersions more than the drawn ones is no accident of the sample.
SHARP_LEAD = 8.0
# What clearing, subtracting and scanning a bin costs, in additions of a row to a bin. It decides
# which leaves do without a histogram, and so changes the time but never the model.
BIN_COST = 2.0


@dataclass(frozen=True)
class Rules:
    n_rows: int
    max_depth: int
    max_leaves: int
    min_rows: int
    n_drawn: int  # features that a node may split on
    n_drawn_cuts: int  # that it tries in each numeric one; 0 for all
    interactions: sparse.csr_array | None  # (sets, features): which may share a path
    l1: float
    l2: float
    min_hessian: float
    min_gain: float
    max_step: float
    step_scales: np.ndarray  # by a leaf's value, what Newton's step is multiplied by
    leaf_quantiles: np.ndarray | None  # as the loss has them
    is_layerwise: bool  # whether gradients are taken anew for each layer
    by_layer: bool  # or else the best leaf first
    oblivious: bool
    any_gain: bool
    directions: np.ndarray  # int8, by feature
    column_directions: np.ndarray | None  # and by column, if there are any
    bounded: bool  # whether monotonic bounds apply to Newton's steps
    min_level_rows: int
    bin_cost: float
    level_smoothing: float
    level_cost: float
    few_levels: int = FEW_LEVELS
    free_levels: int = FREE_LEVELS
    sharp_lead: float = SHARP_LEAD

    @classmethod
    def of(cls, settings: Settings, loss: Loss, bins: Bins, n_rows: int, copies: float = 1) -> Self:
        """From settings with nothing left to "auto". Each row occurs `copies` times on average."""
        max_depth = settings.max_depth or MAX_DEPTH
        possible = max(1, min(2 ** min(max_depth, 30), n_rows // settings.min_samples_leaf))
        max_leaves = min(settings.max_leaf_nodes or possible, possible)
        oblivious = settings.tree_shape == "oblivious"
        is_per_class = settings.multiclass_strategy == "tree_per_class"
        n_drawn = _n_drawn(settings.max_features, max(bins.n_plain, 1))
        is_layerwise = settings.growing == "layer_by_layer"
        directions, by_column = np.zeros(bins.n_features, np.int8), None
        if settings.is_monotonic:
            by_column = np.array(settings.monotonic_cst, np.int8)
            directions = by_column[bins.columns]
        return cls(
            n_rows=n_rows,
            max_depth=max_depth,
            max_leaves=max_leaves,
            min_rows=settings.min_samples_leaf,
            n_drawn=n_drawn * bins.n_features // max(bins.n_plain, 1),
            n_drawn_cuts=settings.n_candidates or 0,
            interactions=_interactions(settings.interaction_cst, bins),
            l1=settings.l1_regularization,
            l2=settings.l2_regularization,
            min_hessian=settings.min_child_weight,
            min_gain=settings.min_split_gain,
            max_step=settings.max_step or math.inf,
            step_scales=loss.step_scales(1 if is_per_class else loss.n_outputs),
            leaf_quantiles=loss.leaf_quantiles,
            is_layerwise=is_layerwise,
            by_layer=max_leaves == possible or oblivious or is_layerwise,
            oblivious=oblivious,
            any_gain=settings.pruning == "post",
            directions=directions,
            column_directions=by_column,
            bounded=settings.is_monotonic and loss.leaf_quantiles is None,
            min_level_rows=min(settings.min_samples_leaf, MIN_LEVEL_ROWS),
            bin_cost=BIN_COST,
            level_smoothing=LEVEL_SMOOTHING * copies,
            level_cost=LEVEL_COST * copies * (1.0 if is_per_class else loss.shared_noise),
        )


def _interactions(sets: tuple[tuple[int, ...], ...] | None, bins: Bins) -> sparse.csr_array | None:
    if sets is None:
        return None
    columns, starts = np.concatenate(sets), np.cumsum([0, *map(len, sets)])
    marks = np.ones(len(columns), bool)
    return sparse.csr_array((marks, columns, starts), (len(sets), bins.n_columns))[:, bins.columns]


def _n_drawn(max_features: float | str | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if isinstance(max_features, int):
        return min(max_features, n_features)
    return math.ceil(max_features * n_features - 1e-9) or 1
