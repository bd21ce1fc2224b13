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


class Probes:
    """`rows` holds the numbers that the source's trees see, and `table` the same with our codes."""

    def __init__(self, foreign: Foreign, model: Ensemble) -> None:
        self._foreign, self._model = foreign, model
        rng, n_columns = np.random.default_rng(0), foreign.parsed.n_columns
        n_rows = min(MOST_ROWS, 1 + MOST_CELLS // n_columns)
        cells = np.zeros((n_rows, n_columns))
        for column, thresholds in _thresholds(foreign).items():
            pool = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), [0]])
            cells[:, column] = rng.choice(pool, n_rows)
        self.rows, n_levels = cells.copy(), np.zeros(n_columns, np.int32)
        for column, levels in foreign.levels.items():
            codes = rng.integers(len(levels.numbers) + 1, size=n_rows)
            self.rows[:, column] = np.append(levels.numbers, np.nan)[codes]
            cells[:, column] = np.where(codes < len(levels.numbers), codes, np.nan)
            n_levels[column] = len(levels.numbers) + 1
        if foreign.takes_nan:
            is_missing = rng.random(cells.shape) < MISSING_SHARE
            cells[is_missing] = self.rows[is_missing] = np.nan
        self.table = Table(cells, n_levels)

    def check(self) -> None:
        """Refuse a model that predicts otherwise than its source, for a reason not foreseen."""
        expected = self._foreign.predict(self.rows).reshape(len(self.rows), -1)
        found = self._model.predict(self.table, 1)[:, -expected.shape[1] :]
        allowed = TOLERANCE * np.abs(found).max()
        if found.shape != expected.shape or not (np.abs(found - expected) <= allowed).all():
            refuse(
                f"its trees, as Treelite reads them, do not predict what {self._foreign.library} "
                "does. One cause is categories that are not whole numbers"
            )

    def known_candidates(self, column: int) -> list[float]:
        """Those that the source treats as categories that no split lists, and not as missing."""
        levels, values = self._foreign.levels[column], self.table.values.copy()
        raw = []
        for code in (len(levels.numbers), np.nan):
            values[:, column] = code
            raw.append(self._model.raw(Table(values, self.table.n_levels), 1))
        outputs = [self._model.link.inverse(scores) for scores in raw]
        gaps = np.abs(outputs[0] - outputs[1]).max(axis=1)
        if not gaps.any():  # they all go the way of missing values
            return list(levels.likely)
        numbers = [np.nan, *levels.candidates, *levels.numbers]
        rows = np.tile(self.rows[gaps.argmax()], (len(numbers), 1))
        rows[:, column] = numbers
        found = self._foreign.predict(rows).reshape(len(rows), -1)
        is_known = (found[1:] != found[0]).any(axis=1)
        if not is_known.any():
            refuse(f"the categories of column {column} are not whole numbers")
        return np.array(levels.candidates)[is_known[: len(levels.candidates)]].tolist()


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
