"""What a model knows of its columns, and the one way that X becomes a Table.

X is read (`sources`, `frames`), then typed (`cells`), and then encoded: the schema turns each
column into numbers, which `assembly` lays out. No step calls back into an earlier one.
"""

import enum
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skforest import _limits
from skforest._data import advice, assembly
from skforest._data import labels as labelling
from skforest._data.cells import Cells, Kind, Level, typed
from skforest._data.frames import FEW_ROWS
from skforest._data.labels import Label
from skforest._data.levels import Vocabulary
from skforest._data.sources import Source, open_source
from skforest._data.table import Table
from skforest._kernels.common.arrays import is_float_matrix

_PLAIN_NUMBERS = {float, int, bool}
_PLAIN_LEVELS = {str, *_PLAIN_NUMBERS, np.int64}


class Sparsity(enum.IntEnum):
    """The sparsest rows that were learnt. Some runtimes read an absent entry as missing."""

    DENSE = 0
    SPARSE = 1
    SPARSE_WITH_GAPS = 2  # a sparse table held NaN, so both zeros and gaps have a meaning


class Schema:
    """The columns' labels, kinds and levels. It never changes: learning gives a new one.

    A column with a vocabulary holds the codes of its levels. Trees split it by sets of codes,
    unless it is `ranked`: then its `n_levels` is 0, and they split the codes as numbers.
    A column of kind EMPTY is all missing so far, and its first real value settles what it is, so
    `n_levels` may rise from 0 in a stream.
    """

    def __init__(
        self,
        labels: list[Label] | None,
        kinds: np.ndarray,
        vocabularies: dict[int, Vocabulary],
        from_dtype: bool,
        sparsity: Sparsity = Sparsity.DENSE,
    ) -> None:
        self.labels = labels  # None unless the first rows were a frame
        self.names = labelling.as_names(labels)
        self.kinds = kinds  # uint8, of Kind
        self.vocabularies = vocabularies
        self.from_dtype = from_dtype  # whether a category dtype makes a column categorical
        self.sparsity = sparsity
        self.n_columns = len(kinds)
        self.ranked = sorted(column for column, v in vocabularies.items() if v.is_ranked)
        self.categorical = sorted(vocabularies.keys() - self.ranked)
        self.n_levels = np.zeros(len(kinds), np.int32)
        self.n_levels[self.categorical] = [vocabularies[c].size for c in self.categorical]
        self._empty = np.flatnonzero(kinds == Kind.EMPTY)
        self._has_times = bool((kinds > Kind.TEXT).any())
        # The columns that a matrix of numbers cannot supply as they stand.
        self._special = sorted({*np.flatnonzero(kinds > Kind.NUMBER).tolist(), *vocabularies})
        self._takes_arrays = self.names is None and not self._special

    @classmethod
    def blank(cls, source: Source, categorical_features: Any) -> Self:
        """For these columns, before any value is seen."""
        labels, n_columns = labelling.kept(source.labels), source.n_columns
        from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
        listed = labelling.listed_columns(
            None if from_dtype else categorical_features, labels, n_columns
        )
        vocabularies = {column: Vocabulary(doubted=True) for column in listed}
        return cls(labels, np.zeros(n_columns, np.uint8), vocabularies, from_dtype)

    def with_ranks(self, source: Source, columns: Iterable[int]) -> "Schema":
        """A blank schema in which those of `columns` that have an ordered dtype are `ranked`."""
        kinds, vocabularies = self.kinds.copy(), dict(self.vocabularies)
        for column in columns:
            if (order := source.categories.get(column)) is None:
                continue
            cells = typed(list(order), self.name(column)).coded()
            if cells.kind == Kind.TEXT or self.from_dtype or column in vocabularies:
                known = [*(cells.levels or ()), None]
                levels = [known[at] for at in cells.values.tolist() if known[at] is not None]
                vocabularies[column] = Vocabulary.of(levels, doubted=True, is_ranked=True)
                kinds[column] = cells.kind
        return Schema(self.labels, kinds, vocabularies, self.from_dtype)

    @property
    def levels(self) -> dict[int, list[Level]]:
        """For each categorical or ranked column, its levels by code: all str, or all numbers."""
        return {column: known.levels for column, known in sorted(self.vocabularies.items())}

    @property
    def datetimes(self) -> tuple[int, ...]:
        """The columns of datetimes that trees split as numbers."""
        return tuple(np.flatnonzero((self.kinds == Kind.DATETIME) & (self.n_levels == 0)).tolist())

    def name(self, column: int) -> Label:
        """The column's label, or its index if the columns have none."""
        return column if self.labels is None else self.labels[column]

    def positions(self, columns: Iterable[Any], parameter: str) -> list[int]:
        """The index of each of the columns that `parameter` gives, all by label or all by index.

        Where the columns have integer labels, integers are labels. If they cannot all be, they are
        taken for indices, with a warning.
        """
        return labelling.positions(columns, self.labels, self.n_columns, parameter)

    def read(self, X: Any, estimator: Any = None) -> Table:
        """Rows to predict; unknown levels are missing. Errors of shape name the `estimator`."""
        if self._is_table(X):
            return Table(X, self.n_levels)
        return self.encode(self.open(X, estimator))

    def as_it_stands(self, X: Any) -> Table | None:
        """X, if there is nothing in it to convert or to learn."""
        return Table(X, self.n_levels) if self._is_table(X) and not len(self._empty) else None

    def open(self, X: Any, estimator: Any = None) -> Source:
        """X, once it is known to have these columns."""
        if self._is_table(X):
            return Source(len(X), self.n_columns, matrix=X)
        source = open_source(X)
        if source.n_columns != self.n_columns or source.labels != self.labels:
            labels = labelling.kept(source.labels)
            self._check_labels(labels)
            differs = source.n_columns != self.n_columns or labelling.as_names(labels) != self.names
            if differs and estimator is not None:  # for scikit-learn's own errors and warnings
                validate_data(estimator, X, reset=False, skip_check_array=True)
            self.check_width(source.n_columns)
        return source

    def encode(self, source: Source) -> Table:
        """The rows, with unknown levels as missing."""
        if (values := self._encode_familiar(source)) is not None:
            return Table(values, self.n_levels)
        columns = self._typed(source)
        numbers = self._numbers(columns)
        for column, known in self.vocabularies.items():
            if known.size:
                known.warn_if_unseen(columns[column], numbers[column], self.name(column))
        return assembly.table(source.matrix, numbers, self.n_levels, source.owns_matrix)

    def learn(self, source: Source, kept: np.ndarray | None = None) -> tuple["Schema", Table]:
        """The schema that also knows the rows in the mask `kept`, and those rows."""
        if kept is None and not len(self._empty):
            if self._is_table(source.matrix):
                return self, Table(source.matrix, self.n_levels)
            if (values := self._encode_familiar(source)) is not None:
                return self, Table(assembly.narrowed(values), self.n_levels)
        matrix, columns = source.matrix, self._typed(source)
        if kept is not None:
            matrix = None if matrix is None else matrix[kept]
            columns = {column: cells.take(kept) for column, cells in columns.items()}
        schema = self._extended(matrix, columns, source.categories)
        table = assembly.table(
            matrix, schema._numbers(columns), schema.n_levels, source.owns_matrix
        )
        if matrix is None and source.n_rows <= FEW_ROWS:  # Python's floats have no dtype
            table.values = assembly.narrowed(table.values)
        if table.is_sparse:
            found = Sparsity.SPARSE_WITH_GAPS if np.isnan(table.values).any() else Sparsity.SPARSE
            if found > schema.sparsity:
                schema = Schema(
                    self.labels, schema.kinds, schema.vocabularies, self.from_dtype, found
                )
        return schema, table

    @classmethod
    def merge(cls, schemas: Sequence["Schema"]) -> Self:
        """From schemas learnt on parts of the rows, the one that all the rows would give."""
        first = schemas[0]
        for schema in schemas:
            first._check_labels(schema.labels)
            first.check_width(schema.n_columns)
        kinds = np.max([schema.kinds for schema in schemas], axis=0)
        for schema in schemas:
            differs = (schema.kinds != kinds) & (schema.kinds != Kind.EMPTY)
            for column in np.flatnonzero(differs).tolist():
                name = first.name(column)
                raise ValueError(
                    f"Column {name!r} holds {Kind(kinds[column]).noun} in one partition and "
                    f"{Kind(schema.kinds[column]).noun} in another. Give it one type. If it "
                    f"holds categories, {advice.read_as_text(name)}"
                )
        vocabularies = {}
        for column in sorted(set().union(*(schema.vocabularies for schema in schemas))):
            name = first.name(column)
            if any(s.kinds[column] and column not in s.vocabularies for s in schemas):
                raise ValueError(f"Column {name!r} is categorical only in part.")
            parts = [s.vocabularies[column] for s in schemas if column in s.vocabularies]
            blank = Vocabulary(doubted=all(part.doubted for part in parts))
            start = next((part for part in parts if part.is_ranked), blank)
            vocabularies[column] = start.extended(set().union(*(p.levels for p in parts)), name)
        sparsity = max(schema.sparsity for schema in schemas)
        return cls(first.labels, kinds, vocabularies, first.from_dtype, sparsity)

    def state(self) -> dict[str, Any]:
        return {
            "names": self.labels and list(self.labels),
            "kinds": self.kinds.copy(),
            "vocabularies": [
                {"column": column, **known.state()}
                for column, known in sorted(self.vocabularies.items())
            ],
            "from_dtype": self.from_dtype,
            "sparsity": int(self.sparsity),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        labels, kinds = state["names"], np.array(state["kinds"])
        if kinds.dtype != np.uint8 or kinds.ndim != 1 or not len(kinds) or kinds.max() > max(Kind):
            raise ValueError("The kinds of the columns are not valid.")
        if labels is not None and (len(labels) != len(kinds) or labelling.kept(labels) != labels):
            raise ValueError("The names of the columns are not valid.")
        vocabularies = {}
        for saved in state["vocabularies"]:
            column = saved["column"]
            if type(column) is not int or not 0 <= column < len(kinds):
                raise ValueError(f"The levels of column {column!r} are not valid.")
            vocabularies[column] = Vocabulary.restore(saved, kinds[column])
        if not set(np.flatnonzero(kinds == Kind.TEXT)) <= set(vocabularies):
            raise ValueError("A column of text has no levels.")
        sparsity = Sparsity(state.get("sparsity", 0))  # which format 1 does not have
        return cls(
            labels and list(labels), kinds, vocabularies, bool(state["from_dtype"]), sparsity
        )

    def _check_labels(self, labels: list[Label] | None) -> None:
        """Text on one side alone is let through, as scikit-learn lets it, with its warning."""
        if labels is None or self.labels is None or labels == self.labels:
            return
        if (labelling.as_names(labels) is None) == (self.names is None):
            labelling.refuse_other(labels, self.labels)

    def check_width(self, n_columns: int) -> None:
        if n_columns != self.n_columns:
            raise ValueError(f"X has {n_columns} columns, but the model expects {self.n_columns}.")

    def _is_table(self, X: Any) -> bool:
        """Whether the kernels can read X as it stands."""
        return self._takes_arrays and is_float_matrix(X, self.n_columns, _limits.MAX_ROWS)

    def _encode_familiar(self, source: Source) -> np.ndarray | None:
        """A few rows, at a fraction of the cost, if all are plain numbers and known levels."""
        if source.n_rows > FEW_ROWS or source.matrix is not None or self._has_times:
            return None
        numbers = []
        for column, cells in enumerate(source.columns):
            if type(cells) is not list:
                return None
            known = self.vocabularies.get(column)
            for cell in cells:
                if cell is None or (type(cell) is float and cell != cell):
                    cell = np.nan
                elif known is None:
                    if type(cell) not in _PLAIN_NUMBERS or abs(cell) > sys.float_info.max:
                        return None
                else:
                    cell = known.codes.get(cell) if type(cell) in _PLAIN_LEVELS else None
                    if cell is None or cell >= known.size:
                        return None
                numbers.append(cell)
        by_column = np.array(numbers, np.float64).reshape(self.n_columns, source.n_rows)
        return np.ascontiguousarray(by_column.T)

    def _typed(self, source: Source) -> dict[int, Cells]:
        """The source's columns, and those of its matrix that are not plain numbers."""
        names = self.labels or source.labels or range(self.n_columns)
        columns = {
            column: typed(cells, names[column])
            for column, cells in enumerate(source.columns)
            if cells is not None
        }
        if special := [column for column in self._special if column not in columns]:
            found = assembly.dense_columns(source.matrix, special)
            for column, values in zip(special, found, strict=True):
                columns[column] = Cells(Kind.NUMBER, values).coded()
        return columns

    def _extended(
        self, matrix: Any, columns: dict[int, Cells], categories: Iterable[int]
    ) -> "Schema":
        """With the kinds and levels of these rows. `categories` have a categorical dtype."""
        if not columns and not len(self._empty):
            return self
        kinds, vocabularies = self.kinds.copy(), dict(self.vocabularies)
        if matrix is not None and len(self._empty):
            kinds[self._empty[_has_values(matrix, self._empty)]] = Kind.NUMBER
        for column, cells in columns.items():
            kind = self.kinds.item(column)
            if kind == Kind.EMPTY:
                kinds[column] = kind = Kind.EMPTY if cells.is_empty() else cells.kind
                is_category = column in categories
                if kind == Kind.TEXT or (kind and is_category and self.from_dtype):
                    vocabularies.setdefault(column, Vocabulary(doubted=is_category))
            if column in vocabularies and cells.kind == kind:
                columns[column] = cells = cells.coded()
                vocabularies[column] = vocabularies[column].extended(
                    cells.present(), self.name(column), len(cells.values)
                )
        if kinds.tobytes() == self.kinds.tobytes() and all(
            known is self.vocabularies.get(column) for column, known in vocabularies.items()
        ):
            return self
        return Schema(self.labels, kinds, vocabularies, self.from_dtype, self.sparsity)

    def _numbers(self, columns: dict[int, Cells]) -> dict[int, np.ndarray]:
        """Each column's values or codes."""
        numbers = {}
        for column, cells in columns.items():
            kind = self.kinds.item(column)
            if cells.kind != kind:
                if kind != Kind.EMPTY and not cells.is_empty():
                    self._refuse_kind(column, cells)
                numbers[column] = np.full(len(cells.values), np.nan, np.float32)
            elif column in self.vocabularies:
                numbers[column] = self.vocabularies[column].encode(cells)
            else:
                numbers[column] = cells.numbers()
        return numbers

    def _refuse_kind(self, column: int, cells: Cells) -> NoReturn:
        kind, name, found = Kind(self.kinds[column]), self.name(column), cells.kind.noun
        if cells.kind in (Kind.TEXT, Kind.NUMBER):
            choose: Any = advice.odd_one_out if cells.kind == Kind.TEXT else min
            found += f" ({choose(cells.present())!r})"
        if {kind, cells.kind} != {Kind.TEXT, Kind.NUMBER}:
            remedy = f"Convert it to {kind.noun}."
        elif kind == Kind.TEXT:
            remedy = (
                f"If it holds categories, {advice.read_as_text(name)} If it should never have been "
                f"text, learn it afresh. {advice.READ_AS_NUMBERS}"
            )
        else:
            remedy = f"{advice.READ_AS_NUMBERS} If it holds categories, {advice.read_as_text(name)}"
        raise ValueError(
            f"Column {name!r} held {kind.noun} when it was learnt, and now holds {found}. {remedy}"
        )


def _has_values(matrix: Any, columns: np.ndarray) -> np.ndarray:
    """Whether each of these columns has a cell that is not missing."""
    if sparse.issparse(matrix):
        gaps = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=matrix.shape[1])
        return gaps[columns] < matrix.shape[0]
    found = ~np.isnan(matrix[:64, columns]).all(axis=0)  # the first rows settle nearly all
    found[~found] = ~np.isnan(matrix[:, columns[~found]]).all(axis=0)
    return found
