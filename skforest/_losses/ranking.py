"""LambdaMART's loss. Its pair gradients are in `_kernels/boosting/ranking.pyx`."""

import numpy as np

from skforest._data.rows import Rows
from skforest._kernels.boosting.ranking import Lambdas
from skforest._losses.base import Loss, by_output

# A pair counts if either row is in this many first places. More costs time on long queries.
TOP_PLACES = 32


class LambdaRank(Loss):
    """A row's loss is 1 less the NDCG of its query. As in scikit-learn, a grade is its own gain."""

    max_step = 10.0

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        return np.zeros(1)

    def typical_hessian(self, means: np.ndarray) -> float:
        """A query's pairs share a force of a few units among tens of rows."""
        return 0.05

    def objective(self, rows: Rows, raw: np.ndarray) -> Lambdas:
        assert rows.group is not None
        return lambdas(rows.y, raw, rows.group)


def lambdas(y: np.ndarray, raw: np.ndarray, group: np.ndarray) -> Lambdas:
    """The kernel for rows in any order. Its queries are in the order of their numbers."""
    members = np.argsort(group, kind="stable").astype(np.int64)
    starts = np.append(np.unique(group[members], return_index=True)[1], len(group))
    return Lambdas(by_output(y), raw, members, starts.astype(np.int64), TOP_PLACES)


def mean_ndcg(y: np.ndarray, scores: np.ndarray, group: np.ndarray, weight: np.ndarray) -> float:
    """A query weighs the mean of its rows' weights."""
    _, query, sizes = np.unique(group, return_inverse=True, return_counts=True)
    ndcg = lambdas(y, by_output(scores[:, None]), group).ndcg()
    return float(np.average(ndcg, weights=np.bincount(query, weight) / sizes))


RANKING_LOSSES = {"lambdarank": LambdaRank}
