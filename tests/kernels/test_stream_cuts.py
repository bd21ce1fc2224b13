import numpy as np
import pytest
from scipy import sparse

from skforest._data.table import Table
from skforest._kernels.stream.cuts import best_cut

FEWEST = 5


def best_score(X, values):
    """Of every side of every threshold, with missing cells above them all."""
    scores = [0.0]
    for cells in X.T:
        for threshold in np.unique(cells[~np.isnan(cells)]):
            sides = values[cells <= threshold], values[~(cells <= threshold)]
            if all(map(len, sides)):
                scores += [side.sum() ** 2 / len(side) for side in sides if len(side) >= FEWEST]
    return max(scores)


@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize("seed", range(24))
def test_the_best_cut_is_that_of_trying_them_all(seed, form):
    rng, n_rows = np.random.default_rng(seed), [12, 150][seed % 2]
    X = rng.normal(size=(n_rows, 7)).astype(np.float32).astype(float)
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1].round(), X[:, 2].round(1) ** 8 // 1, 4
    X[rng.random(n_rows) < 0.2, 4], X[::7, 5] = np.nan, np.inf
    values = rng.integers(-3, 4, n_rows) + seed % 3 * ~(X[:, seed % 7] < 0.8) * 1.0
    levels = np.zeros(7, np.int32)
    table = Table.from_csr(form(X), levels) if form is sparse.csr_array else Table(form(X), levels)
    columns, best = np.arange(7, dtype=np.int64), best_score(X, values)

    for to_beat in (0, 0.99 * best):
        cut = best_cut(table, columns, values, FEWEST, to_beat)
        cells = X[:, cut["column"]]
        side = values[(cells <= cut["low"]) != cut["is_above"]]
        assert cut["score"] == best == side.sum() ** 2 / len(side)
        assert not ((cut["low"] < cells) & (cells < cut["high"])).any()
        assert cut["has_missing"] == np.isnan(cells).any()
    assert best_cut(table, columns, values, FEWEST, best) is None
