"""What a model knows of its columns, and the one way that X becomes a Table."""

import sys
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skforest import _limits, _parameters
from skforest._data import assembly
from skforest._data.cells import Cells, Kind, Level
from skforest._data.levels import Vocabulary, odd_one_out
from skforest._data.sources import Source, open_source
from skforest._data.table import Table

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_PLAIN_NUMBERS = {float, int, bool}
_PLAIN_LEVELS = {str, *_PLAIN_NUMBERS, np.int64}


class Schema:
    """The columns' names, kinds and levels. It never changes: learning gives a new one.

    A column is categorical if it has a vocabulary. One of kind EMPTY is all missing so far, and
    its first real value settles what it is, so `n_levels` may rise from 0 in a stream.
    """

    def __init__(
        self,
        names: list[str] | None,
        kinds: np.ndarray,
        vocabularies: dict[int, Vocabulary],
        from_dtype: bool,
    ) -> None:
        self.names = names
        self.kinds = kinds  # uint8, of Kind
        self.vocabularies = vocabularies
        self.from_dtype = from_dtype  # whether a category dtype makes a column categorical
        self.n_columns = len(kinds)
        self.n_levels = np.zeros(len(kinds), np.int32)
        self.n_levels[list(vocabularies)] = [known.size for known in vocabularies.values()]
        self._empty = np.flatnonzero(kinds == Kind.EMPTY)
        self._has_times = bool((kinds > Kind.TEXT).any())
        # The columns that a matrix of numbers cannot supply as they stand.
        self._special = sorted({*np.flatnonzero(kinds > Kind.NUMBER).tolist(), *vocabularies})

    @classmethod
    def blank(cls, source: Source, categorical_features: Any) -> Self:
        """For these columns, before any value is seen."""
        from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
        listed = [] if from_dtype else _listed_columns(categorical_features, source)
        vocabularies = {column: Vocabulary(doubted=True) for column in listed}
        return cls(source.names, np.zeros(source.n_columns, np.uint8), vocabularies, from_dtype)

    @property
    def levels(self) -> dict[int, list[Level]]:
        """For each categorical column, its levels by code: all str, or all numbers."""
        return {column: known.levels for column, known in sorted(self.vocabularies.items())}

    def name(self, column: int) -> str | int:
        return column if self.names is None else self.names[column]

    def read(self, X: Any, estimator: Any = None) -> Table:
        """Rows to predict; unknown levels are missing. Errors of shape name the `estimator`."""
        if self._is_table(X):
            return Table(X, self.n_levels)
        return self.encode(self.open(X, estimator))

    def encode(self, source: Source) -> Table:
        values = self._familiar(source)
        if values is not None:
            return Table(values, self.n_levels)
        return self._encode(source.matrix, self._cells(source))

    def open(self, X: Any, estimator: Any = None) -> Source:
        """X, once it is known to have these columns."""
        if self._is_table(X):
            return Source(len(X), self.n_columns, matrix=X)
        source = open_source(X)
        if source.n_columns != self.n_columns or (
            source.labels != self.names and source.names != self.names
        ):
            if estimator is not None:  # scikit-learn's own errors and warnings
                validate_data(estimator, X, reset=False, skip_check_array=True)
            self._check_columns(source.n_columns, source.names)
        return source

    def learn(self, source: Source, kept: np.ndarray | None = None) -> tuple["Schema", Table]:
        """The schema that also knows the rows in the mask `kept`, and those rows."""
        if kept is None and not len(self._empty):
            if self._is_table(source.matrix):
                return self, Table(source.matrix, self.n_levels)
            if (values := self._familiar(source)) is not None:
                return self, Table(assembly.narrowed(values), self.n_levels)
        matrix, columns = source.matrix, self._cells(source)
        if kept is not None:
            matrix = None if matrix is None else matrix[kept]
            columns = {column: cells.take(kept) for column, cells in columns.items()}
        schema = self._extended(matrix, columns) if columns or len(self._empty) else self
        return schema, schema._encode(matrix, columns)

    @classmethod
    def merge(cls, schemas: Sequence["Schema"]) -> Self:
        """From schemas learnt on parts of the rows, the one that all the rows would give."""
        first = schemas[0]
        kinds = np.max([schema.kinds for schema in schemas], axis=0)
        for schema in schemas:
            first._check_columns(schema.n_columns, schema.names)
            differs = (schema.kinds != kinds) & (schema.kinds != Kind.EMPTY)
            for column in np.flatnonzero(differs).tolist():
                raise ValueError(
                    f"Column {first.name(column)!r} holds {Kind(kinds[column]).noun} in one "
                    f"partition and {Kind(schema.kinds[column]).noun} in another. Give it one "
                    "type; for categories, read it with dtype=str."
                )
        vocabularies = {}
        for column in sorted(set().union(*(schema.vocabularies for schema in schemas))):
            if any(s.kinds[column] and column not in s.vocabularies for s in schemas):
                raise ValueError(f"Column {first.name(column)!r} is categorical only in part.")
            parts = [s.vocabularies[column] for s in schemas if column in s.vocabularies]
            levels = set().union(*(part.levels for part in parts))
            blank = Vocabulary(doubted=all(part.doubted for part in parts))
            vocabularies[column] = blank.extended(levels, first.name(column))
        return cls(first.names, kinds, vocabularies, first.from_dtype)

    def state(self) -> dict[str, Any]:
        vocabularies = [
            {"column": at, "levels": v.levels, "overflowed": v.overflowed, "doubted": v.doubted}
            for at, v in sorted(self.vocabularies.items())
        ]
        return {
            "names": self.names and list(self.names),
            "kinds": self.kinds.copy(),
            "vocabularies": vocabularies,
            "from_dtype": self.from_dtype,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        names, kinds = state["names"], np.array(state["kinds"])
        if kinds.dtype != np.uint8 or kinds.ndim != 1 or not len(kinds) or kinds.max() > max(Kind):
            raise ValueError("The kinds of the columns are not valid.")
        if names is not None and [type(name) for name in names] != [str] * len(kinds):
            raise ValueError("The names of the columns are not valid.")
        vocabularies = {}
        for saved in state["vocabularies"]:
            column, levels = saved["column"], saved["levels"]
            codes = {level: code for code, level in enumerate(levels)}
            if not (
                type(column) is int
                and 0 <= column < len(kinds)
                and len(codes) == len(levels) <= _limits.MAX_LEVELS
                and set(map(type, levels)) <= _LEVEL_TYPES.get(kinds[column], {int, float})
            ):
                raise ValueError(f"The levels of column {column!r} are not valid.")
            told = bool(saved["overflowed"]), bool(saved["doubted"])
            vocabularies[column] = Vocabulary(codes, len(codes), *told)
        if not set(np.flatnonzero(kinds == Kind.TEXT)) <= set(vocabularies):
            raise ValueError("A column of text has no levels.")
        return cls(names and list(names), kinds, vocabularies, bool(state["from_dtype"]))

    def _is_table(self, X: Any) -> bool:
        """Whether the kernels can read X as it stands."""
        return (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == self.n_columns
            and X.dtype in _FLOATS
            and (flags := X.flags).c_contiguous
            and flags.aligned
            and 0 < len(X) <= _limits.MAX_ROWS
            and self.names is None
            and not self._special
        )

    def _familiar(self, source: Source) -> np.ndarray | None:
        """A few rows, at a fraction of the cost, if all are plain numbers and known levels."""
        if source.glimpse is None or self._has_times:
            return None
        numbers = []
        for column, cells in enumerate(source.glimpse):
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

    def _check_columns(self, n_columns: int, names: list[str] | None) -> None:
        if n_columns != self.n_columns or (names and self.names and names != self.names):
            raise ValueError(
                f"X has the columns {names or n_columns}, but the model expects "
                f"{self.names or self.n_columns}."
            )

    def _cells(self, source: Source) -> dict[int, Cells]:
        """Every column of a frame; of a matrix, only the special ones."""
        if source.matrix is None:
            names = self.names or source.labels or range(self.n_columns)
            return dict(enumerate(map(source.read, source.columns(), names)))
        if not self._special:
            return {}
        columns = assembly.dense_columns(source.matrix, self._special)
        return {
            column: Cells(Kind.NUMBER, values).coded()
            for column, values in zip(self._special, columns, strict=True)
        }

    def _extended(self, matrix: Any, columns: dict[int, Cells]) -> "Schema":
        kinds, vocabularies = self.kinds.copy(), dict(self.vocabularies)
        if matrix is not None and len(self._empty):
            kinds[self._empty[_has_values(matrix, self._empty)]] = Kind.NUMBER
        for column, cells in columns.items():
            kind = self.kinds.item(column)
            if kind == Kind.EMPTY:
                kinds[column] = kind = Kind.EMPTY if cells.is_empty() else cells.kind
                if kind == Kind.TEXT or (kind and cells.is_category and self.from_dtype):
                    vocabularies.setdefault(column, Vocabulary(doubted=cells.is_category))
            if column in vocabularies and cells.kind == kind:
                columns[column] = cells = cells.coded()
                known = vocabularies[column]
                vocabularies[column] = known.extended(cells.present(), self.name(column))
        if kinds.tobytes() == self.kinds.tobytes() and all(
            known is self.vocabularies.get(column) for column, known in vocabularies.items()
        ):
            return self
        return Schema(self.names, kinds, vocabularies, self.from_dtype)

    def _encode(self, matrix: Any, columns: dict[int, Cells]) -> Table:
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
        if matrix is None:
            return assembly.of_columns(list(numbers.values()), self.n_levels)
        return assembly.of_matrix(matrix, numbers, self.n_levels)

    def _refuse_kind(self, column: int, cells: Cells) -> NoReturn:
        kind, present = Kind(self.kinds[column]), cells.present()
        found = cells.kind.noun
        if cells.kind in (Kind.TEXT, Kind.NUMBER):
            found += f" ({odd_one_out(present) if cells.kind == Kind.TEXT else min(present)!r})"
        if {kind, cells.kind} != {Kind.TEXT, Kind.NUMBER}:
            advice = f"Convert it to {kind.noun}."
        elif column in self.vocabularies:
            advice = "Give its levels one type throughout: read it with dtype=str from the start."
        else:
            advice = (
                "Convert it to numbers, for example with na_values= or decimal= in read_csv. "
                "If it holds categories, read it with dtype=str from the start."
            )
        raise ValueError(
            f"Column {self.name(column)!r} held {kind.noun} when it was learnt, and now holds "
            f"{found}. {advice}"
        )


_LEVEL_TYPES: dict[int, set[type]] = {Kind.EMPTY: set(), Kind.TEXT: {str}}


def _has_values(matrix: Any, columns: np.ndarray) -> np.ndarray:
    """Whether each of these columns has a cell that is not missing."""
    if sparse.issparse(matrix):
        gaps = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=matrix.shape[1])
        return gaps[columns] < matrix.shape[0]
    found = ~np.isnan(matrix[:64, columns]).all(axis=0)  # the first rows settle nearly all
    found[~found] = ~np.isnan(matrix[:, columns[~found]]).all(axis=0)
    return found


def _listed_columns(features: Any, source: Source) -> list[int]:
    """The columns that `categorical_features` lists by name, index or mask."""

    def refuse(expected: str) -> NoReturn:
        _parameters.refuse("categorical_features", features, expected)

    if features is None:
        return []
    if isinstance(features, str | dict) or not np.iterable(features):
        refuse("'from_dtype', None, or a list of column names, indices or booleans")
    listed: list[Any] = list(features)
    if listed and all(isinstance(item, bool | np.bool_) for item in listed):
        if len(listed) != source.n_columns:
            refuse(f"a mask with one entry for each of the {source.n_columns} columns")
        return np.flatnonzero(listed).tolist()
    if listed and all(isinstance(item, str) for item in listed):
        index = {name: column for column, name in enumerate(source.names or ())}
        for name in listed:
            if name not in index:
                refuse(f"a list of the columns of X, which has none named {name!r}")
        return sorted({index[name] for name in listed})
    if not all(_parameters.is_integer(item) and 0 <= item < source.n_columns for item in listed):
        refuse(f"a list of names, a mask, or a list of indices in [0, {source.n_columns})")
    return sorted(set(map(int, listed)))
