"""The parts of the docstrings that all the estimators share."""

CATEGORICAL_FEATURES = """\
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Text is always categorical. So are columns of a categorical dtype by default, or else those
        with these names, indices or mask.
"""

CLASS_WEIGHT = """\
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows. A stream balances by its counts so far.
"""

COVERAGE = """\
    coverage : float or None, default=None
        The share of targets that `predict_interval` should hold, such as 0.9. To calibrate it,
        `fit` also fits the model on one to five folds of the rows.
"""

LAST_PARAMETERS = """\
    warm_start : bool, default=False
        Whether `fit` adds trees to the fitted model, up to `n_estimators`.
    cv : "auto", int, splitter or list of splits, default="auto"
        How rows are held out for the automatic choices. "auto" takes the latest rows if there are
        `timestamps`, whole `groups` if there are those, and otherwise single rows.
    max_memory : int or str, default="auto"
        The ceiling, in bytes or as text with a unit, on what a stream or a fit from disk holds.
        "auto" is 1 GB, or more if numbers in `replay_size` and `n_estimators` need that.
    replay_size : int or "auto", default="auto"
        The most rows that `partial_fit` stores to regrow trees from. "auto" is as many as
        `max_memory` allows. With 0 it stores none.
    half_life : float, timedelta, "auto" or None, default=None
        In `partial_fit`, the rows, or the time by `timestamps`, after which a row's weight has
        halved. "auto" follows the error on new rows, and None never forgets.
    label_delay : int or timedelta, default=0
        How long after a prediction its label is learnt, in rows or in time.
    n_jobs : int or None, default=None
        Threads. None uses every core that the process may. The model does not depend on it.
    random_state : int, Generator, RandomState or None, default=None
        Seeds all that is drawn at random.
    verbose : int, default=0
        Above 0, shows a progress bar with the loss. It needs tqdm.
"""

ATTRIBUTES = """\
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
    is_categorical_ : ndarray of shape (n_features,)
        Which columns are categorical.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a DataFrame or dicts, with names that are all strings.
    n_samples_seen_ : int
        The rows learnt by `fit` and `partial_fit`.
    stream_loss_ : ndarray of shape (n_points, 2)
        In mid-stream, a bounded history of rows seen and the loss on rows not yet learnt.
    drift_points_ : ndarray of shape (n_drifts,)
        In mid-stream, the values of `n_samples_seen_` at which a drift was confirmed.
    drift_regions_ : list of str
        For each of `drift_points_`, where the errors rose, such as "shop in {'new'}".
    half_life_ : float or timedelta
        In mid-stream, the half-life in use; infinite if nothing is forgotten.
"""

UNIQUE_TIMES = """\
    unique_times_ : ndarray of shape (n_times,)
        The times at which curves step: 0 and every time and entry or, of over 1,024, a selection.
"""


def survival_example(name: str) -> str:
    return f"""\
    >>> import numpy as np
    >>> from skforest import {name}
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 3))
    >>> time = rng.exponential(np.exp(-X[:, 0]))
    >>> y = np.column_stack([time < 2, np.minimum(time, 2)])
    >>> model = {name}(n_estimators=30, random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.65
    True
    >>> low, high = model.predict_survival_function([[-1, 0, 0], [1, 0, 0]])
    >>> bool(low(1.0) > high(1.0))
    True
"""
