"""What the forests share: `fit`, and the attributes that describe their trees."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from skforest._estimators import fitting
from skforest._estimators.base import TreeEnsemble
from skforest._estimators.fitted import Fitted
from skforest._estimators.parameters import Parameters
from skforest._explain.nodes import NodeArrays
from skforest._explain.paths import decision_paths
from skforest._families.forest import Forests
from skforest._families.training import Given
from skforest._model.ensemble import Ensemble


class RandomForest(TreeEnsemble):
    _family = Forests()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Learn these rows afresh, and keep none of them.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, text, datetimes and missing values, as they come. It may also be
            a pyarrow Dataset or a polars LazyFrame, which is learnt whole within `max_memory`.
            The other arguments are then the names of its columns.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. For a classifier, several columns of 0 and 1 are multi-label.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of at least 0. A row of weight 0 has no effect.
        groups : array-like of shape (n_samples,), default=None
            Rows that belong together, such as one patient's. Whole groups are held out.
        timestamps : array-like of shape (n_samples,), default=None
            When each row happened, as datetimes or numbers. The latest rows are held out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        metadata = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
        fitting.fit(self, Given(X, y, metadata))
        return self

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew in `fit`, with repeats."""
        n_trees, fitted = len(self._model.trees), self._fitted
        baggings = fitted.current_baggings if fitted else []
        samples = [rows for bagging in baggings for rows in bagging.samples()]
        if len(samples) != n_trees:
            raise AttributeError("estimators_samples_ is known only for the trees of a local fit.")
        return samples

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Find the nodes that each row passes in each tree.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            A 1 where the row passes the node. Within a tree, nodes are numbered as by `apply`.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree i has the columns from ``n_nodes_ptr[i]`` up to ``n_nodes_ptr[i + 1]``.
        """
        while True:  # again, if another thread has replaced the model meanwhile
            model = self._model
            with model.lock:
                leaves = self.apply(X)
                if model is self._model:
                    return decision_paths(model.trees, leaves)

    @property
    def estimators_(self) -> "Trees":
        """The trees, each as a fitted forest of one tree that is copied when it is asked for."""
        self._require_fitted()
        return Trees(self)

    def __len__(self) -> int:
        return len(self._model.trees)

    def __bool__(self) -> bool:
        """Whether fitted or not, as any estimator is."""
        return True

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """To NumPy it is one object. As a sequence, it would hold forests without end."""
        array = np.empty((), object)
        array[()] = self
        return array

    def __iter__(self) -> Iterator[Self]:
        return iter(self.estimators_)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        fitted = self._require_fitted()
        with fitted.model.lock:
            number, whole = range(len(fitted.model.trees))[operator.index(index)], fitted.model
            model = Ensemble.mean_of([whole.trees[number].copy()], whole.link)
            model.extent = whole.extent
            parameters = Parameters(fitted.parameters.given | {"n_estimators": 1})
            seed = (fitted.seed + number) % 2**32
            alone = Fitted(fitted.schema, fitted.task, model, parameters, seed, fitted.n_rows)
        alone.class_totals = fitted.class_totals
        return self._holding(alone, {"n_estimators": 1, "params_": self.params_})

    @property
    def tree_(self) -> NodeArrays:
        """A copy of the nodes of a forest of one tree, such as each of `estimators_`."""
        fitted = self._require_fitted()
        with fitted.model.lock:
            if len(fitted.model.trees) > 1:
                raise AttributeError("This forest has several trees. Ask each of its estimators_.")
            return NodeArrays.of(fitted.model.trees[0], fitted.task.is_one_hot)

    def get_depth(self) -> int:
        """Return the most splits from a root to a leaf, in any of the trees."""
        return int(self.depth_.max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves of all the trees."""
        return int(self.n_leaves_.sum())

    def _by_tree(self, name: str) -> np.ndarray:
        model = self._model
        with model.lock:
            return np.array([getattr(tree, name) for tree in model.trees])

    @property
    def n_nodes_(self) -> np.ndarray:
        """Each tree's number of nodes."""
        return self._by_tree("n_nodes")

    @property
    def n_leaves_(self) -> np.ndarray:
        """Each tree's number of leaves."""
        return self._by_tree("n_leaves")

    @property
    def depth_(self) -> np.ndarray:
        """Each tree's most splits from the root to a leaf."""
        return self._by_tree("depth")

    @property
    def impurity_(self) -> np.ndarray:
        """The weighted mean impurity of each tree's leaves, by `criterion`."""
        return self._by_tree("impurity")


class Trees(Sequence[Any]):
    """A forest's `estimators_`. A list would copy all the trees whenever one is wanted."""

    def __init__(self, forest: RandomForest) -> None:
        self._forest = forest

    def __len__(self) -> int:
        return len(self._forest)

    def __getitem__(self, index: Any) -> Any:
        return self._forest[index]

    def __repr__(self) -> str:
        return f"<the {len(self)} trees of a {type(self._forest).__name__}>"
