"""A forest's parameters, and the rules that they set for the grower."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Task
from skforest._limits import MAX_CANDIDATES, MAX_DEPTH

# Candidates for a leaf: more suit clean tables and cost time. Sparse rows offer few that differ.
FEWEST_CANDIDATES = 16
MOST_SPARSE_CANDIDATES = 64
# A large leaf's split matters most, and is scored on so few of its rows that more cost nothing.
LARGE_LEAF_FACTOR = 4
TINY_LEAF_CANDIDATES = 8
# What `max_fertile_nodes="auto"` lets one tree's slots take. More slots lose fewer rows.
SLOT_BYTES = 4 * 2**20
MOST_LEAVES = 2**30


@dataclass(frozen=True)
class ForestRules:
    """How the kernels grow a tree. Numbers of rows are not weighted."""

    n_values: int  # classes or outputs
    classifying: bool  # the target is a code that stands for a one-hot vector
    entropy: bool  # in place of the Gini impurity
    poisson: bool  # the Poisson deviance in place of the variance
    scales: np.ndarray | None  # as `Task.output_scales` gives
    n_candidates: int
    n_candidates_tiny: int  # for a leaf of a few rows, all in hand; at most `n_candidates`
    n_candidates_large: int  # for one that is scored on a sample; at least `n_candidates`
    exact_candidates: bool  # or else a leaf may have a few more or fewer, where that is quicker
    max_features: int
    max_depth: int
    max_leaves: int
    min_samples_split: int
    min_samples_leaf: int
    split_after_samples: int
    keep_rate: float  # a row's chance of being in a tree, or its mean count under `bootstrap`
    bootstrap: bool
    balances_classes: bool = False  # in each bootstrap, so that they weigh as in all the rows
    min_weight_share: float = 0.0  # of a leaf, in its tree's weight
    min_gain: float = 0.0  # of a split, over its tree's weight
    split_cost: float = 0.0  # likewise: a new tree is pruned by it, and later splits must gain it
    directions: np.ndarray | None = None  # int8, by column: 1 or -1 where trees must rise or fall
    bounds: np.ndarray | None = None  # (2, n_values): the range that outputs, not classes, keep to
    is_last: bool = False  # no rows will follow, so a tree's growth state need not be kept
    age: float = 0.0  # half-lives since the stream began

    # The rows are one block of a stream, which trees in service learn within a commit. Otherwise
    # they are all the rows that there are, as in `fit` and in a regrowth.
    is_block: bool = False
    max_slots: int = 0  # of a tree
    max_bytes: float = math.inf  # of a tree's slots and leaves together; the slots give way
    leaf_bytes: int = 0
    keeps_no_row: bool = False  # or else a slot holds its first row's values until a second comes
    wait: int = 0  # rows of the tree after which a leaf with `min_samples_split` is finished
    stale_after: int = 0  # and after which a leaf with fewer gives up its slot

    def for_blocks(self, max_slots: int, wait: int, stale_after: int) -> Self:
        return replace(self, is_block=True, max_slots=max_slots, wait=wait, stale_after=stale_after)


@dataclass(frozen=True)
class Shape:
    """What the grower must know of the columns and the targets."""

    n_columns: int
    n_values: int
    is_one_hot: bool  # as the task says
    n_candidates: int
    scales: np.ndarray | None = None  # as `Task.output_scales` gives


@dataclass(frozen=True)
class ForestSettings:
    """The estimator's parameters, checked. `pilot.resolve` gives two of the "auto" a value."""

    n_estimators: int
    criterion: str = "squared_error"
    n_candidates: int | str = "auto"
    max_features: int | float | str | None = None
    max_features_per_tree: int | float = 1.0
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    max_fertile_nodes: int | str = "auto"
    min_samples_split: Any = 2
    min_samples_leaf: int | float = 1
    split_after_samples: int = 250
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    bootstrap: bool | str = False
    balances_bootstraps: bool = False  # for class_weight="balanced_subsample"
    max_samples: int | float | None = None
    smoothing: Any = 0.0
    monotonic_cst: Any = None  # as given
    directions: tuple[int, ...] | None = None  # `monotonic_cst` by column, unless all are 0
    oob_score: Any = False
    cv: Any = "auto"
    n_jobs: int | None = None
    verbose: int = 0

    @cached_property
    def leaves(self) -> int:
        return min(self.max_leaf_nodes or MOST_LEAVES, MOST_LEAVES)

    @property
    def scales_outputs(self) -> bool:
        """Not where that would change the meaning of a parameter."""
        return not (self.min_impurity_decrease or self.ccp_alpha or self.criterion == "poisson")

    def check_task(self, task: Task) -> None:
        if self.directions and len(task.explained_outputs(task.n_values)) > 1:
            raise ValueError(
                f"monotonic_cst constrains a forest of one output or two classes, but this one "
                f"has {task.n_values} {'classes' if task.is_one_hot else 'outputs'}."
            )

    def keep_rate(self, n_rows: int) -> float:
        share = self.max_samples or 1.0
        return share / n_rows if isinstance(share, int) else share

    def bootstraps(self, n_rows: int) -> bool:
        """Under "auto", only if `oob_score` would otherwise have no rows to score."""
        if self.bootstrap == "auto":
            return bool(self.oob_score) and self.keep_rate(n_rows) >= 1
        return bool(self.bootstrap)

    def for_stream_of(self, n_rows: int) -> Self:
        """The settings that mean to a stream of known length what these mean to `fit`."""
        least = self.min_samples_split
        return replace(
            self,
            min_samples_leaf=_how_many_rows(self.min_samples_leaf, n_rows),
            min_samples_split=least if least == "auto" else max(2, _how_many_rows(least, n_rows)),
            max_samples=self.keep_rate(n_rows),
        )

    def columns_per_tree(self, n_columns: int) -> int:
        return _how_many_columns(self.max_features_per_tree, n_columns)

    def candidates(self, table: Table) -> int:
        if not isinstance(self.n_candidates, str):
            return self.n_candidates
        n_columns = self.columns_per_tree(table.n_columns)
        n = max(FEWEST_CANDIDATES, 8 * math.ceil(math.sqrt(n_columns) / 4))
        if table.is_sparse:
            n = min(n, MOST_SPARSE_CANDIDATES)
        if self.max_features is None:
            return n
        return min(max(n, _how_many_columns(self.max_features, n_columns)), MAX_CANDIDATES)

    def shape(self, batch: Rows, task: Task) -> Shape:
        table, scales = batch.table, task.output_scales(batch.y)
        return Shape(
            table.n_columns, task.n_values, task.is_one_hot, self.candidates(table), scales
        )

    def slots(self, slot_bytes: int) -> int:
        if isinstance(self.max_fertile_nodes, str):
            return max(1, SLOT_BYTES // slot_bytes)
        return self.max_fertile_nodes

    def rules(self, shape: Shape, n_rows: int) -> ForestRules:
        """For `n_rows` at once: no leaf waits for more, and none is kept fertile."""
        n_candidates, is_auto = shape.n_candidates, self.n_candidates == "auto"
        is_free = is_auto and self.max_features is None
        min_samples_leaf = _how_many_rows(self.min_samples_leaf, n_rows)
        min_samples_split = _how_many_rows(self.min_samples_split, n_rows)
        # scikit-learn's impurities are means over the outputs, where gains here are sums. And a
        # label's Gini impurity is twice its variance.
        gain_unit = 1.0
        if not shape.is_one_hot:
            gain_unit = shape.n_values / (2 if self.criterion == "gini" else 1)
        return ForestRules(
            n_values=shape.n_values,
            classifying=shape.is_one_hot,
            entropy=self.criterion in ("entropy", "log_loss"),
            n_candidates=n_candidates,
            n_candidates_tiny=min(TINY_LEAF_CANDIDATES, n_candidates) if is_free else n_candidates,
            n_candidates_large=LARGE_LEAF_FACTOR * n_candidates if is_free else n_candidates,
            exact_candidates=not is_free,
            poisson=self.criterion == "poisson",
            scales=shape.scales if self.scales_outputs else None,
            max_features=_how_many_columns(
                self.max_features, self.columns_per_tree(shape.n_columns)
            ),
            max_depth=self.max_depth or MAX_DEPTH,
            max_leaves=self.leaves,
            min_samples_split=max(min_samples_split, 2 * min_samples_leaf),
            min_samples_leaf=min_samples_leaf,
            split_after_samples=self.split_after_samples,
            keep_rate=self.keep_rate(n_rows),
            bootstrap=self.bootstraps(n_rows),
            balances_classes=self.balances_bootstraps and shape.is_one_hot,
            min_weight_share=self.min_weight_fraction_leaf,
            min_gain=self.min_impurity_decrease * gain_unit,
            split_cost=self.ccp_alpha * gain_unit,
            directions=self._direction_array(shape),
        )

    def _direction_array(self, shape: Shape) -> np.ndarray | None:
        """Columns that a stream has gained are free, and one class has nothing to order."""
        if self.directions is None or (shape.is_one_hot and shape.n_values == 1):
            return None
        directions = np.zeros(shape.n_columns, np.int8)
        directions[: len(self.directions)] = self.directions
        return directions


def _how_many_rows(wanted: int | float, n_rows: int) -> int:
    return wanted if isinstance(wanted, int) else math.ceil(wanted * n_rows)


def _how_many_columns(wanted: int | float | str | None, n_columns: int) -> int:
    if wanted is None:
        return n_columns
    if isinstance(wanted, str):
        return max(1, int(math.sqrt(n_columns) if wanted == "sqrt" else math.log2(n_columns)))
    return min(wanted, n_columns) if isinstance(wanted, int) else max(1, int(wanted * n_columns))
