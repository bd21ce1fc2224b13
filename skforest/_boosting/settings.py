"""Boosting's parameters as one frozen object, and the combinations that have no meaning."""

import math
from dataclasses import dataclass
from typing import Any

from skforest._limits import MAX_FULL_HESSIAN_CLASSES
from skforest._links import SOFTMAX
from skforest._losses.base import Loss


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters. Those typed `Any` may be "auto", until `defaults.resolve`."""

    loss: Any = "squared_error"  # a name or a function
    quantile: Any = None
    huber_delta: Any = "auto"
    tweedie_power: float = 1.5
    n_estimators: Any = "auto"
    learning_rate: Any = "auto"
    learning_rate_growth: Any = "auto"
    warmup_fraction: Any = "auto"
    max_depth: Any = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: Any = "auto"
    max_features: Any = "auto"
    n_candidates: Any = "auto"
    max_bins: Any = "auto"
    subsample: Any = "auto"
    l1_regularization: float = 0.0
    l2_regularization: Any = "auto"
    min_split_gain: float = 0.0
    min_child_weight: Any = "auto"
    max_step: Any = "auto"
    pruning: str = "pre"
    growing: str = "whole_tree"
    tree_shape: str = "auto"
    multiclass_strategy: str = "auto"
    monotonic_cst: Any = None  # as given, until `with_columns` makes it a tuple by column
    interaction_cst: Any = None  # and this a tuple of sets, each a tuple of columns
    early_stopping: Any = "auto"
    scoring: Any = "loss"
    tol: float = 0.0
    validation_fraction: Any = 0.1
    n_iter_no_change: Any = "auto"
    cv: Any = "auto"  # as `_holdout.folds` takes it
    histogram_bytes: float = math.inf  # a stream's share of `max_memory`; no parameter sets this
    n_jobs: int | None = None
    verbose: int = 0

    @property
    def is_monotonic(self) -> bool:
        return self.monotonic_cst is not None and any(self.monotonic_cst)


def refuse_combinations(settings: Settings, loss: Loss) -> None:
    strategy, n_outputs = settings.multiclass_strategy, loss.n_outputs
    if settings.is_monotonic and loss.link == SOFTMAX and n_outputs > 1:
        raise ValueError(
            "monotonic_cst has no meaning with more than two classes, whose probabilities cannot "
            f"all rise together. Got {n_outputs} classes."
        )
    if settings.is_monotonic and n_outputs > 1 and strategy not in ("auto", "tree_per_class"):
        raise ValueError(
            f"monotonic_cst cannot be combined with multiclass_strategy={strategy!r} for several "
            "outputs. Use 'tree_per_class'."
        )
    if strategy != "full_hessian" or not loss.has_cross_terms:
        return
    if n_outputs > MAX_FULL_HESSIAN_CLASSES:
        raise ValueError(
            f"multiclass_strategy='full_hessian' has a limit of {MAX_FULL_HESSIAN_CLASSES} "
            f"classes, as its memory grows with their square. Got {n_outputs}. "
            "Use 'diagonal_hessian'."
        )
    if settings.l1_regularization:
        raise ValueError(
            "l1_regularization cannot be combined with multiclass_strategy='full_hessian', whose "
            "step has no closed form under it. Use l2_regularization, or 'diagonal_hessian'."
        )
