"""What skforest calls the parameters and values of other libraries, for its error messages.

None of them is accepted, since few mean quite the same. docs/migrating.md lists them all.
"""

from collections.abc import Collection, Mapping
from typing import Any

# By our parameter, argument or method: its names in scikit-learn, LightGBM, XGBoost, CatBoost and
# river.
NAMES = {
    "loss": ("objective", "loss_function"),
    "quantile": ("quantile_alpha", "alpha"),
    "huber_delta": ("huber_slope", "alpha"),
    "tweedie_power": ("tweedie_variance_power",),
    "n_estimators": ("max_iter", "num_iterations", "num_boost_round", "iterations", "n_models"),
    "learning_rate": ("eta",),
    "max_depth": ("depth",),
    "max_leaf_nodes": ("num_leaves", "max_leaves"),
    "tree_shape": ("grow_policy",),
    "min_samples_leaf": ("min_child_samples", "min_data_in_leaf"),
    "min_child_weight": ("min_sum_hessian_in_leaf",),
    "max_step": ("max_delta_step",),
    "min_split_gain": ("min_gain_to_split", "gamma", "min_split_loss"),
    "l1_regularization": ("reg_alpha", "lambda_l1", "alpha"),
    "l2_regularization": ("reg_lambda", "lambda_l2", "l2_leaf_reg"),
    "subsample": ("bagging_fraction", "subsample_freq", "bagging_freq"),
    "max_features": (
        "colsample_bytree",
        "colsample_bylevel",
        "colsample_bynode",
        "feature_fraction",
        "feature_fraction_bynode",
        "rsm",
    ),
    "n_candidates": ("extra_trees", "random_strength"),
    "max_bins": ("max_bin", "border_count"),
    "monotonic_cst": ("monotone_constraints",),
    "interaction_cst": ("interaction_constraints",),
    "categorical_features": ("categorical_feature", "cat_features", "nominal_attributes"),
    "class_weight": ("scale_pos_weight", "is_unbalance", "class_weights", "auto_class_weights"),
    "multiclass_strategy": ("multi_strategy",),
    "scoring": ("metric", "eval_metric"),
    "n_iter_no_change": ("early_stopping_rounds", "early_stopping_round"),
    "n_jobs": ("num_threads", "nthread", "thread_count"),
    "random_state": ("seed", "random_seed"),
    "verbose": ("verbosity", "silent"),
    "split_after_samples": ("grace_period",),
    "max_memory": ("max_size",),
    "half_life": ("drift_detector", "warning_detector"),
    "X_val": ("eval_set", "eval_X"),
    "y_val": ("eval_y",),
    "sample_weight_val": ("eval_sample_weight", "sample_weight_eval_set"),
    "offset": ("init_score", "base_margin", "baseline"),
    "groups": ("group", "qid", "group_id"),
    "groups_val": ("eval_group", "eval_qid"),
    "set_callbacks": ("callbacks",),
    "partial_fit": ("init_model", "xgb_model"),
    "predict_contributions": ("pred_contrib", "pred_contribs"),
    "apply": ("pred_leaf",),
    "decision_function": ("raw_score", "output_margin"),
    "staged_predict": ("num_iteration", "iteration_range"),
}
# What more there is to say of a few of ours.
NOTES = {
    "X_val": "and y_val",
    "groups": "with each row's query, and not the queries' sizes",
    "class_weight": "as a dict by class, or 'balanced'",
    "max_features": "which is drawn anew for each node",
}
# These choose something that skforest does in one way only.
NEEDLESS = (
    "boosting_type",
    "booster",
    "tree_method",
    "device",
    "enable_categorical",
    "importance_type",
    "num_class",
    "force_col_wise",
    "force_row_wise",
    "use_label_encoder",
)
# By our parameter, and then by our value: the values that mean it elsewhere.
VALUES: dict[str, dict[Any, tuple[Any, ...]]] = {
    "loss": {
        "squared_error": ("regression", "l2", "reg:squarederror", "RMSE"),
        "absolute_error": ("regression_l1", "l1", "reg:absoluteerror", "MAE"),
        "huber": ("reg:pseudohubererror",),
        "quantile": ("reg:quantileerror",),
        "poisson": ("count:poisson", "Poisson"),
        "gamma": ("reg:gamma",),
        "tweedie": ("reg:tweedie",),
        "log_loss": (
            "binary",
            "multiclass",
            "binary:logistic",
            "multi:softprob",
            "multi:softmax",
            "Logloss",
            "MultiClass",
        ),
    },
    "scoring": {
        "roc_auc": ("auc", "AUC"),
        "neg_mean_absolute_error": ("l1", "mae"),
        "neg_root_mean_squared_error": ("rmse",),
        "loss": ("l2", "binary_logloss", "multi_logloss", "logloss", "mlogloss"),
    },
    "max_depth": {None: (-1, 0)},
    "max_leaf_nodes": {None: (0,)},
    "n_jobs": {None: (0,)},
    "verbose": {0: (-1,)},
    "categorical_features": {"from_dtype": ("auto",)},
}


def advice_on_value(name: str, value: Any) -> str:
    """A sentence, after a space, if another library writes one of our values so. Else nothing."""
    for ours, theirs in VALUES.get(name, {}).items():
        if type(value) in (str, int) and value in theirs:
            return f" For that, write {name}={ours!r}."
    return ""


def advice_on_names(unknown: Mapping[str, Any], offered: Collection[str]) -> str:
    """A sentence for each keyword that is another library's, and whose like is `offered`."""
    sentences = []
    for theirs, value in unknown.items():
        if theirs in NEEDLESS:
            sentences.append(f"{theirs} is not needed: leave it out.")
        elif found := [k for k, names in NAMES.items() if theirs in names and k in offered]:
            ours = " or ".join(found)
            note = f", {NOTES[ours]}" if ours in NOTES else ""
            sentences.append(
                f"In place of {theirs}, use {ours}{note}.{advice_on_value(ours, value)}"
            )
    return " ".join(sentences)
