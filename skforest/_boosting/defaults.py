"""What "auto" means. Every rule follows from the shape of the data; docs/boosting.md gives them."""

from dataclasses import replace
from typing import Any

from skforest._boosting.losses import Loss
from skforest._boosting.settings import Settings
from skforest._boosting.shard import Summary

MAX_ROUNDS = 1000


def resolve(settings: Settings, loss: Loss, summary: Summary) -> Settings:
    """The settings with a value for each "auto", but for `early_stopping`."""
    unit = summary.weight / summary.n_rows
    if loss.kind == "poisson":
        unit *= float(summary.means.mean())
    sized = settings.n_estimators != "auto"
    vector = loss.n_outputs > 1 and not settings.is_monotonic
    rules: dict[str, Any] = {
        "n_estimators": MAX_ROUNDS,
        "learning_rate": 0.1 if sized else 0.05,
        "max_depth": None if settings.max_leaf_nodes else 8,
        "min_samples_leaf": max(1, min(20, summary.n_rows // 50)),
        "max_features": 0.4,
        "max_bins": 255,
        "subsample": 0.8,
        "l2_regularization": unit,
        "min_child_weight": 1e-3 * unit,
        "multiclass_strategy": "diagonal_hessian" if vector else "tree_per_class",
        "n_iter_no_change": 30,
    }
    return replace(settings, **{k: v for k, v in rules.items() if getattr(settings, k) == "auto"})
