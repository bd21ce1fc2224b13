"""Rows on and beside a model's thresholds, on which an import and its source are compared."""

import numpy as np

from skforest._data.table import Table
from skforest._import.foreign import Foreign
from skforest._import.trees import refuse
from skforest._model.ensemble import Ensemble

# More rows find rarer faults, and make an import slower. A wide model gets fewer.
MOST_ROWS, MOST_CELLS = 1000, 2**22
MISSING_SHARE = 0.1
# Of the largest output. XGBoost adds its trees in float32.
TOLERANCE = 1e-4


def check(foreign: Foreign, model: Ensemble) -> None:
    """Refuse a model that predicts otherwise than its source, for a reason not foreseen."""
    rows, table = _probes(foreign)
    expected = foreign.predict(rows).reshape(len(rows), -1)
    found = model.predict(table, 1)[:, -expected.shape[1] :]
    allowed = TOLERANCE * np.abs(found).max()
    if found.shape != expected.shape or not (np.abs(found - expected) <= allowed).all():
        refuse(
            f"its trees, as Treelite reads them, do not predict what {foreign.library} does. If "
            "X was given, check that it is the very rows that the model learnt"
        )


def _probes(foreign: Foreign) -> tuple[np.ndarray, Table]:
    """Rows of the numbers that the source's trees see, and the same rows with our codes."""
    rng, n_columns = np.random.default_rng(0), foreign.parsed.n_columns
    n_rows = min(MOST_ROWS, 1 + MOST_CELLS // n_columns)
    cells = np.zeros((n_rows, n_columns))
    for column, thresholds in _thresholds(foreign).items():
        pool = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), [0]])
        cells[:, column] = rng.choice(pool, n_rows)
    rows, n_levels = cells.copy(), np.zeros(n_columns, np.int32)
    for column, levels in foreign.levels.items():
        n_levels[column] = len(levels.numbers)
        codes = rng.permutation(max(n_rows, n_levels[column]))[:n_rows] % (n_levels[column] + 1)
        rows[:, column] = np.append(levels.numbers, np.nan)[codes]
        cells[:, column] = np.where(codes < n_levels[column], codes, np.nan)
    if foreign.takes_nan:
        is_missing = rng.random(cells.shape) < MISSING_SHARE
        cells[is_missing] = rows[is_missing] = np.nan
    return rows, Table(cells, n_levels)


def _thresholds(foreign: Foreign) -> dict[int, np.ndarray]:
    """By column, those that float32 can hold, since some sources refuse larger values."""
    columns, thresholds = [np.zeros(0, int)], [np.zeros(0)]
    for tree in foreign.parsed.trees:
        is_used = (tree.left != 0) & (np.abs(tree.threshold) < 1e38)
        columns.append(tree.feature[is_used])
        thresholds.append(tree.threshold[is_used])
    owners = np.concatenate(columns)
    order = np.argsort(owners)
    used, starts = np.unique(owners[order], return_index=True)
    parts = np.split(np.concatenate(thresholds)[order], starts)[1:]
    return dict(zip(used.tolist(), parts, strict=True))
