"""The docstrings of the random forests, which share most of their text."""

from skforest._estimators import shared_docs as shared

_N_ESTIMATORS = """\
    n_estimators : int, default=100
        The number of trees.
"""

_SIZES = """\
    n_candidates : int or "auto", default="auto"
        The random splits that each leaf chooses among. "auto" is about max(16, 2 sqrt(n_features)),
        and four times that in large leaves; with `max_features`, it is at least `max_features`.
        A column of many levels adds one, which orders them by their mean target.
    max_features : int, float, "sqrt", "log2" or None, default=None
        The number or share of its tree's columns that a leaf may draw candidates from. None is all.
    max_features_per_tree : int or float, default=1.0
        The number or share of columns that each tree keeps to.
    max_depth : int or None, default=None
        The most splits from the root to a leaf.
    max_leaf_nodes : int or None, default=100_000
        The most leaves in a tree. The best leaves are split first. A stream that follows `fit`
        may add as many again. A stream, or a fit from disk, gets fewer if `max_memory` needs that.
    max_fertile_nodes : int or "auto", default="auto"
        In `partial_fit`, the most leaves of a tree that gather statistics towards a split at one
        time. "auto" is as many as fit in 4 MB.
    min_samples_split : int, float or "auto", default="auto"
        The number or share of rows that a leaf needs to be split. "auto" is chosen from 2 to 1280
        by a small pilot forest, on the rows that `cv` holds out: the more noise, the larger.
    min_samples_leaf : int or float, default=1
        The number or share of rows that each side of a split needs.
    min_weight_fraction_leaf : float, default=0.0
        The share of a tree's weight that each side of a split needs, up to 0.5.
"""

_GAINS = """\
    min_impurity_decrease : float, default=0.0
        What a split must take off the weighted mean impurity of its tree's leaves.
    ccp_alpha : float, default=0.0
        A grown tree is pruned to the least sum of that impurity and `ccp_alpha` for each leaf.
        Between a stream's regrowths, each new split must gain `ccp_alpha` by itself.
"""

_PARAMETERS = f"""\
    split_after_samples : int, default=250
        The rows that a leaf scores its candidates on. It takes more if its targets are rare.
    smoothing : float or "auto", default="auto"
        How many rows its parent's prediction counts for in a node's. "auto" is chosen from 0.05
        to 80 by the pilot forest. With 0, a leaf predicts the mean of its rows.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        1 if the prediction must rise with a column, -1 if it must fall, and 0 if it is free. It
        needs one output or two classes, and then holds for the probability of the second.
    bootstrap : bool or "auto", default="auto"
        Whether each tree weights each row by a Poisson count, of mean `max_samples`. "auto" is
        False, unless `oob_score` is on and every tree would learn every row.
    max_samples : int, float or None, default=None
        The expected number or share of rows that each tree learns, with or without `bootstrap`.
        None is all, and more needs `bootstrap=True`. `partial_fit` takes a share only.
    oob_score : bool or callable, default=False
        Whether `fit` scores each row by the trees that did not learn it. A callable
        `metric(y_true, y_pred)` replaces the score. After a warm start on other rows, or after
        `partial_fit`, only the new trees count, as the others may have learnt any row.
{shared.CATEGORICAL_FEATURES}"""

_ATTRIBUTES = f"""\
    params_ : dict
        The values that "auto" took in `fit` for `min_samples_split` and `smoothing`. As parameters
        they give the same model again.
    oob_score_ : float
        The out-of-bag score. The `oob_` attributes describe `fit`, and go at the first update.
    estimators_ : sequence of forests
        A copy of each tree, as a fitted forest of one. The forest can be indexed for them too.
    estimators_samples_ : list of ndarray
        For each tree, the rows that it drew in `fit`, with repeats. It goes at the first update.
    n_nodes_, n_leaves_, depth_, impurity_ : ndarray of shape (n_estimators,)
        Each tree's nodes, leaves, depth, and the weighted mean impurity of its leaves.
{shared.ATTRIBUTES}"""

CLASSIFIER = f"""A random forest for classification, fitted at once or chunk by chunk.

    Parameters
    ----------
{_N_ESTIMATORS}\
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
        The impurity that splits reduce. The last two are the same.
{_SIZES}{_GAINS}{_PARAMETERS}\
    class_weight : dict, "balanced", "balanced_subsample" or None, default=None
        Multiplies the weight of each class's rows. A stream balances by its counts so far.
        "balanced_subsample" balances each tree's bootstrap, and without one is "balanced".
{shared.LAST_PARAMETERS}
    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Out-of-bag probabilities. A row that every tree learnt, or none, has NaN.
{_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skforest import RandomForestClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = RandomForestClassifier(30, random_state=0).fit(X[:600], y[:600])
    >>> model = model.partial_fit(X[600:1200], y[600:1200])
    >>> model.score(X[1200:], y[1200:]) > 0.85
    True
    """

REGRESSOR = f"""A random forest for regression, fitted at once or chunk by chunk.

    Parameters
    ----------
{_N_ESTIMATORS}\
    criterion : {{"squared_error", "friedman_mse", "poisson"}}, default="squared_error"
        The impurity that splits reduce. The first two are the same. "poisson" is half the Poisson
        deviance, for targets of at least 0.
{_SIZES}{_GAINS}{_PARAMETERS}{shared.COVERAGE}{shared.LAST_PARAMETERS}
    Attributes
    ----------
    n_outputs_ : int
        The number of targets.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Out-of-bag predictions. A row that every tree learnt, or none, has NaN.
{_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skforest import RandomForestRegressor
    >>> X, y = make_friedman1(1200, random_state=0)
    >>> model = RandomForestRegressor(30, random_state=0)
    >>> for start in range(0, 1000, 100):
    ...     model = model.partial_fit(X[start : start + 100], y[start : start + 100])
    >>> model.score(X[1000:], y[1000:]) > 0.8
    True
    """

SURVIVAL = f"""A random survival forest: the time to an event that many rows have not reached.

    Splits maximise a log-rank statistic, over all time and within five intervals of it. A leaf
    counts the events seen and expected in each interval, so hazards need not be proportional. Two
    defaults differ from those listed: `max_samples` is 0.5, and `min_samples_leaf` is 3.
    `monotonic_cst` holds for the risk that `predict` gives.

    Parameters
    ----------
{_N_ESTIMATORS}{_SIZES}{_PARAMETERS}{shared.LAST_PARAMETERS}
    Attributes
    ----------
{shared.UNIQUE_TIMES}\
    oob_prediction_ : ndarray of shape (n_samples,)
        Out-of-bag risks. A row that every tree learnt, or none, has NaN.
{_ATTRIBUTES}
    Examples
    --------
{shared.survival_example("RandomForestSurvival")}\
    """
