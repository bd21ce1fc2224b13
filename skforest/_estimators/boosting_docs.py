"""The docstrings of the boosted estimators, which share most of their text."""

from skforest._estimators import shared_docs as shared

_PARAMETERS = f"""\
    n_estimators : int or "auto", default="auto"
        The number of rounds, or the most if early stopping is on. "auto" finds it by a pilot:
        quick fits that hold some rows out, and also choose the trees' shape, depth, columns and
        regularisation where those are "auto". The model then learns from all the rows. Given a
        number and no `learning_rate`, it chooses the rest for that many rounds.
    learning_rate : float or "auto", default="auto"
        Shrinks each tree. "auto" is chosen by the pilot, and is 0.1 where there is none: with early
        stopping set to True or False, with `X_val`, and for rounds that a warm start is given.
    max_depth : int, None or "auto", default="auto"
        The most splits from the root to a leaf. "auto" is from 2 to 12 by the number of rows, or
        no limit if `max_leaf_nodes` is set.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. The best leaves are split first.
    min_samples_leaf : int or "auto", default="auto"
        The fewest rows in a leaf, among those that the tree learns from. "auto" is from 1 to 20.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        The number or share of columns that each node draws to split on. None is all, and "auto"
        half, unless the pilot chooses.
    n_candidates : int, None or "auto", default="auto"
        The thresholds that a node draws in each numeric column. None tries them all. "auto" is 2
        for many short steps, and more for few or long ones.
    max_bins : int or "auto", default="auto"
        The most bins of a numeric column, beside the one for missing values. Up to 255 is fastest.
        "auto" is 255, or fewer for a table that is short and wide.
    subsample : float or "auto", default="auto"
        The chance that a row is learnt from in a round. "auto" is 1.
    l1_regularization : float, default=0.0
        Taken from the size of each leaf's sum of gradients. Several targets are scaled to one
        spread, unless this, `min_split_gain` or `tol` is above 0.
    l2_regularization : float or "auto", default="auto"
        Added to each leaf's sum of Hessians. "auto" scales with the weights and the Hessians.
    min_split_gain : float, default=0.0
        Taken from the gain of each split.
    min_child_weight : float or "auto", default="auto"
        The least sum of Hessians in a leaf. "auto" scales with the weights and the Hessians.
    learning_rate_growth : float or "auto", default="auto"
        The rate changes evenly over a fit, from `learning_rate` in its first round to this many
        times that in its last. "auto" is 1, unless the pilot chooses the rate.
    warmup_fraction : float or "auto", default="auto"
        The share of `n_estimators` over which the rate rises evenly from 0 to `learning_rate`.
        "auto" is 0. Patience does not run meanwhile.
    max_step : float, None or "auto", default="auto"
        The most that one tree moves a raw score, after `learning_rate`. "auto" is 10 for classes
        and ranks, 2 under a log link and otherwise no limit; for many classes a pilot takes 0.6.
    pruning : {{"pre", "post"}}, default="pre"
        "pre" makes no split that gains nothing. "post" makes it, and undoes it unless the splits
        below pay for it.
    growing : {{"whole_tree", "layer_by_layer"}}, default="whole_tree"
        Whether gradients are computed once a tree or once a layer.
    tree_shape : {{"auto", "regular", "oblivious", "mixed"}}, default="auto"
        In an oblivious tree, all the nodes of a layer take the same split. "mixed" grows oblivious,
        regular and shallow regular trees in turn. "auto" is "regular", unless the pilot chooses.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        1 if the prediction must rise with a column, -1 if it must fall, and 0 if it is free.
    interaction_cst : "pairwise", "no_interactions", list of lists or None, default=None
        The sets of columns, by name or index, that may meet on one path from a root to a leaf.
        The columns that no set names make one more set.
{shared.CATEGORICAL_FEATURES}\
    early_stopping : bool or "auto", default="auto"
        True keeps the round with the best held-out score, and never learns the held-out rows.
        "auto" does so if `fit` is given `X_val`, or if `n_estimators` and `n_iter_no_change` are
        both numbers. With False, `X_val` is only scored.
    tol : float, default=0.0
        The least rise in the score that counts.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out. With None, early stopping watches the training rows.
    n_iter_no_change : int or "auto", default="auto"
        Stop after this many rounds without a rise. "auto" is 3 / `learning_rate`, from 10 to 100,
        and in a pilot it watches a smoothed score.
{shared.LAST_PARAMETERS}"""

_NOT_FOR_RANKING = """\
    multiclass_strategy : {"auto", "tree_per_class", "projected", "diagonal_hessian", \
"full_hessian"}, default="auto"
        With several classes or targets: one tree a round for each, or one for all, whose leaves
        use the diagonal or the whole of the Hessian. "projected" has the leaves of
        "diagonal_hessian", but searches for splits on four random sums of the outputs, which is
        much faster. "auto" is "projected" for more than four outputs, else "diagonal_hessian".
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer, or for None the `score` method.
"""

_ATTRIBUTES = f"""\
    params_ : dict
        The value that each "auto" took in `fit`. As parameters they give the same model again.
        It leaves out the settings of early stopping if they played no part.
    n_iter_ : int
        The number of rounds.
    learning_rate_ : float
        The learning rate that `fit` began with.
    train_score_ : ndarray of shape (n_iter_ + 1,)
        The score, by default the negative loss, before the first round and after each. It is empty
        if there was no early stopping, no `verbose` and no pilot that chose the rounds.
    validation_score_ : ndarray
        The same on the held-out rows. After a pilot, these are the rounds of its best candidate.
{shared.ATTRIBUTES}"""

CLASSIFIER = f"""Gradient-boosted trees for classification, fitted at once or chunk by chunk.

    Parameters
    ----------
    loss : "log_loss" or callable, default="log_loss"
        The loss to minimise. A function is `loss(y, raw) -> (gradient, hessian)`, in the shape of
        `raw`. It gets each class as its place in `classes_`, and must treat each row on its own.
{shared.CLASS_WEIGHT}{_NOT_FOR_RANKING}{_PARAMETERS}
    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
{_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skforest import BoostedTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BoostedTreesClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

REGRESSOR = f"""Gradient-boosted trees for regression, fitted at once or chunk by chunk.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        The loss to minimise: "squared_error", "absolute_error", "huber", "quantile", "poisson",
        "gamma" or "tweedie". The last three use a log link; "gamma" needs y > 0, and the others
        y >= 0. A function is `loss(y, raw) -> (gradient, hessian)`, in the shape of `raw`. It must
        treat each row on its own, and `predict` gives the raw score.
    quantile : float, list of floats or None, default=None
        For loss="quantile": the share of targets that should lie below the prediction. A rising
        list gives a column of predictions for each, and they never cross.
    huber_delta : float, list of floats or "auto", default="auto"
        For loss="huber": the error beyond which the loss is linear, for all targets or for each.
        "auto" is the median distance of a target from the median.
    tweedie_power : float, default=1.5
        For loss="tweedie": the variance grows as the mean to this power, between 1 and 2.
{shared.COVERAGE}{_NOT_FOR_RANKING}{_PARAMETERS}
    Attributes
    ----------
    n_outputs_ : int
        The number of targets.
{_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skforest import BoostedTreesRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = BoostedTreesRegressor(random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.9
    True
    """

RANKER = f"""LambdaMART: gradient-boosted trees that order the rows within each query.

    `y` holds grades of relevance, from 0 up, and `groups` the query of each row. The trees raise
    NDCG, in which a grade is its own gain, as in scikit-learn. For gains of 2^grade - 1, pass those
    as `y`. Whole queries are held out, and the loss that is reported is 1 - NDCG.

    Parameters
    ----------
{_PARAMETERS}
    Attributes
    ----------
{_ATTRIBUTES}
    Examples
    --------
    >>> import numpy as np
    >>> from skforest import BoostedTreesRanker
    >>> X = np.random.default_rng(0).random((1000, 4))
    >>> grades, query = np.floor(3 * X[:, 0]), np.arange(1000) // 10
    >>> model = BoostedTreesRanker(random_state=0).fit(X[:800], grades[:800], groups=query[:800])
    >>> model.score(X[800:], grades[800:], groups=query[800:]) > 0.95
    True
    """

SURVIVAL = f"""Gradient-boosted trees for the time to an event that many rows have not reached.

    A leaf holds a log hazard ratio, and what each of five intervals of time adds to it, so hazards
    need not be proportional. The loss is the Poisson deviance of the events. `monotonic_cst` holds
    for the risk and for the hazard at every time.

    Parameters
    ----------
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer, or for None the concordance.
{_PARAMETERS}
    Attributes
    ----------
{shared.UNIQUE_TIMES}{_ATTRIBUTES}
    Examples
    --------
{shared.survival_example("BoostedTreesSurvival")}\
    """
