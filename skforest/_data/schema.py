"""What a model knows of its columns, and the one way that X becomes a Table.

X is read (`sources`, `frames`), then typed (`cells`), and then encoded: the schema turns each
column into numbers, which `assembly` lays out. No step calls back into an earlier one.
"""

import copy
import enum
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skforest import _limits
from skforest._data import assembly, libraries
from skforest._data import labels as labelling
from skforest._data.cells import Cells, Kind, Level, of_cell, refuse_other_kind, typed
from skforest._data.frames import FEW_ROWS, MOST_OBJECT_CELLS
from skforest._data.labels import Label
from skforest._data.levels import MIN_JUDGED_ROWS, Vocabulary
from skforest._data.records import Keys, Record, as_records
from skforest._data.sources import Source, of_records, open_source
from skforest._data.table import Table
from skforest._kernels.common.arrays import is_float_matrix
from skforest._kernels.data.rows import beyond_float32, encode_columns, encode_records
from skforest._saved import checked_array, checked_choice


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
    `n_levels` may rise from 0 in a stream. Dicts with new keys add columns, after the others.
    """

    def __init__(
        self,
        labels: list[Label] | None,
        kinds: np.ndarray,
        vocabularies: dict[int, Vocabulary],
        from_dtype: bool,
        sparsity: Sparsity = Sparsity.DENSE,
        needs_float64: np.ndarray | None = None,
        library: str | None = None,
    ) -> None:
        self.labels = labels  # None unless the first rows were a frame or dicts
        self.names = labelling.as_names(labels)
        self.kinds = kinds  # uint8, of Kind
        self.vocabularies = vocabularies
        self.from_dtype = from_dtype  # whether a category dtype makes a column categorical
        self.sparsity = sparsity
        # For each column, whether float32 would have changed a value that was learnt.
        self.needs_float64 = np.zeros(len(kinds), bool) if needs_float64 is None else needs_float64
        self.library = library  # that the model was imported from
        self.n_columns = len(kinds)
        self.ranked = sorted(column for column, v in vocabularies.items() if v.is_ranked)
        self.categorical = sorted(vocabularies.keys() - self.ranked)
        self.n_levels = np.zeros(len(kinds), np.int32)
        self.n_levels[self.categorical] = [vocabularies[c].size for c in self.categorical]
        self._empty = np.flatnonzero(kinds == Kind.EMPTY)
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
            if self.has_levels(column, cells.kind, is_category=True):
                known = [*(cells.levels or ()), None]
                levels = [known[at] for at in cells.values.tolist() if known[at] is not None]
                vocabularies[column] = Vocabulary.of(levels, doubted=True, is_ranked=True)
                kinds[column] = cells.kind
        return self._with(kinds=kinds, vocabularies=vocabularies)

    def with_vocabularies(self, changed: dict[int, Vocabulary]) -> "Schema":
        return self._with(vocabularies=self.vocabularies | changed) if changed else self

    def _with(self, **changes: Any) -> "Schema":
        fields = "labels", "kinds", "vocabularies", "from_dtype", "sparsity", "needs_float64"
        return Schema(**{name: getattr(self, name) for name in (*fields, "library")} | changes)

    @property
    def levels(self) -> dict[int, list[Level]]:
        """For each categorical or ranked column, its levels by code: all str, or all numbers."""
        return {column: known.levels for column, known in sorted(self.vocabularies.items())}

    def name(self, column: int) -> Label:
        """The column's label, or its index if the columns have none."""
        return column if self.labels is None else self.labels[column]

    def has_levels(self, column: int, kind: int, is_category: bool) -> bool:
        """Whether the column is learnt as levels, if its cells are of this `Kind` and dtype."""
        is_settled = self.kinds.item(column) != Kind.EMPTY
        by_dtype = is_category and self.from_dtype and not is_settled
        return kind == Kind.TEXT or by_dtype or column in self.vocabularies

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
        if type(X) is dict and self.labels:  # one row, where `open` would take half the time
            keys = self._keys
            values = encode_records(
                [X], keys.positions, self._codes, self._number_or_gap, keys.check
            )
            if values is not None:
                return Table(values, self.n_levels)
        return self.encode(self.open(X, estimator))

    def as_it_stands(self, X: Any) -> Table | None:
        """X, if there is nothing in it to convert or to learn."""
        if not self._is_table(X) or len(self._empty) or beyond_float32(X, self.needs_float64):
            return None
        return Table(X, self.n_levels)

    def open(self, X: Any, estimator: Any = None) -> Source:
        """X, once it is known to have these columns."""
        if self._is_table(X):
            return Source(len(X), self.n_columns, matrix=X)
        if (records := as_records(X)) is not None:
            if self.labels is None:
                raise ValueError(
                    "X holds dicts, but the model learnt an array, whose columns have no names. "
                    "Pass an array, or fit on dicts or a DataFrame."
                )
            return Source(len(records), self.n_columns, self.labels, records=records)
        source = open_source(X)
        if self.library is not None:
            source = libraries.as_read_by(self.library, source, self.labels)
        if source.n_columns != self.n_columns or source.labels != self.labels:
            labels = labelling.kept(source.labels)
            self.check_labels(labels)
            differs = source.n_columns != self.n_columns or labelling.as_names(labels) != self.names
            if differs and estimator is not None:  # for scikit-learn's own errors and warnings
                validate_data(estimator, X, reset=False, skip_check_array=True)
            self.check_width(source.n_columns)
        return source

    def encode(self, source: Source) -> Table:
        """The rows, with unknown levels as missing."""
        convert = self._number_or_gap if source.n_rows < MIN_JUDGED_ROWS else self._number
        if (values := self._encode_familiar(source, convert, learns=False)) is not None:
            return Table(values, self.n_levels)
        if source.records is not None:
            self._keys.check_all(source.records)
            source = of_records(source.records, self.labels or [])
        numbers = self._numbers(self._typed(source), source.is_scratch, warns=True)
        return assembly.table(source.matrix, numbers, self.n_levels, source.is_scratch)

    def learn(self, source: Source, kept: np.ndarray | None = None) -> tuple["Schema", Table]:
        """The schema that also knows the rows in the mask `kept`, and those rows."""
        schema, table = self._learn_columns(source, kept)
        return schema._with_storage(table, source.in_float32), table

    def _learn_columns(self, source: Source, kept: np.ndarray | None) -> tuple["Schema", Table]:
        if kept is None:
            if self._is_table(source.matrix) and not len(self._empty):
                return self, Table(source.matrix, self.n_levels)
            if (values := self._encode_familiar(source, self._number, learns=True)) is not None:
                return self, Table(assembly.narrowed(values), self.n_levels)
        if (records := source.records) is not None:
            wider = self._with_keys(records if kept is None else list(compress(records, kept)))
            return wider._learn_columns(of_records(records, wider.labels or []), kept)
        matrix, columns = source.matrix, self._typed(source)
        if kept is not None:
            matrix = None if matrix is None else matrix[kept]
            columns = {at: cells.take(kept, source.is_scratch) for at, cells in columns.items()}
        schema = self._extended(matrix, columns, source.categories)
        numbers = schema._numbers(columns, source.is_scratch)
        table = assembly.table(matrix, numbers, schema.n_levels, source.is_scratch)
        is_listed = source.n_rows <= FEW_ROWS or list in map(type, source.columns)
        if matrix is None and is_listed:  # Python's floats have no dtype
            table.values = assembly.narrowed(table.values)
        return schema, table

    def _with_keys(self, records: list[Record]) -> "Schema":
        """With an empty column for each new key."""
        labels = self._keys.extended(records)
        if not (n_new := len(labels) - self.n_columns):
            return self
        kinds, needs_float64 = (np.pad(a, (0, n_new)) for a in (self.kinds, self.needs_float64))
        return self._with(labels=labels, kinds=kinds, needs_float64=needs_float64)

    def _with_storage(self, table: Table, in_float32: np.ndarray | None) -> "Schema":
        """With the `sparsity` and `needs_float64` of these rows too, which exports depend on."""
        values, sparsity, wide = table.values, self.sparsity, []
        if table.indices is None:
            known = self.needs_float64 if in_float32 is None else self.needs_float64 | in_float32
            wide = beyond_float32(values, known)
        else:
            found = Sparsity.SPARSE_WITH_GAPS if np.isnan(values).any() else Sparsity.SPARSE
            sparsity = max(sparsity, found)
            if values.dtype == np.float64:
                with np.errstate(over="ignore"):
                    columns = table.indices[
                        (values.astype(np.float32) != values) & ~np.isnan(values)
                    ]
                wide = columns[~self.needs_float64[columns]]
        if sparsity == self.sparsity and not len(wide):
            return self
        # A copy shares all that is derived from the columns, of which there may be millions.
        schema = copy.copy(self)
        schema.sparsity, schema.needs_float64 = sparsity, self.needs_float64.copy()
        schema.needs_float64[wide] = True
        return schema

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
            "needs_float64": self.needs_float64.copy(),
            "library": self.library,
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
        needs_float64 = np.ones(len(kinds), bool)  # formats 1 and 2 do not say
        needs_float64[list(vocabularies)] = False
        if "needs_float64" in state:
            needs_float64 = checked_array(state, "needs_float64", bool, kinds.shape)
        labels, from_dtype = labels and list(labels), bool(state["from_dtype"])
        library = state.get("library") and checked_choice(state, "library", libraries.LIBRARIES)
        return cls(labels, kinds, vocabularies, from_dtype, sparsity, needs_float64, library)

    def check_labels(self, labels: list[Label] | None) -> None:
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

    def _encode_familiar(
        self, source: Source, convert: Callable[[int, Any], float | None], learns: bool
    ) -> np.ndarray | None:
        """Dicts or a few rows, at a fraction of the cost, if they hold nothing to learn or say."""
        if source.records is not None:
            keys = self._keys
            accepts = (lambda record, unknown: False) if learns else keys.check
            return encode_records(source.records, keys.positions, self._codes, convert, accepts)
        is_small = source.n_rows <= max(FEW_ROWS, MOST_OBJECT_CELLS // self.n_columns)
        if not is_small or source.matrix is not None:
            return None
        return encode_columns(source.columns, source.n_rows, self._codes, convert)

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.labels or ())

    @cached_property
    def _codes(self) -> list[tuple[dict[Any, int], int] | None]:
        """For the kernels. An empty dict has them pass on every cell of times or of no kind."""
        found: list[Any] = [
            None if kind == Kind.NUMBER else ({}, 0) for kind in self.kinds.tolist()
        ]
        for column, known in self.vocabularies.items():
            if self.kinds[column] <= Kind.TEXT:
                found[column] = known.codes, known.size
        return found

    def _number(self, column: int, cell: Any) -> float | None:
        """One cell's value or code. None unless it is of the column's kind, and a known level."""
        kind, level = of_cell(cell)
        if kind is not None and level is None:
            return np.nan
        if level is None or kind != self.kinds.item(column):
            return None
        if (known := self.vocabularies.get(column)) is None:
            return float(level)
        return known.codes[level] if level in known else None

    def _number_or_gap(self, column: int, cell: Any) -> float | None:
        """The same, with NaN for an unknown level that is no reason for a warning."""
        if (number := self._number(column, cell)) is not None:
            return number
        (kind, level), known = of_cell(cell), self.vocabularies.get(column)
        if kind is not None and self.kinds.item(column) == Kind.EMPTY:
            return np.nan
        if known is None or kind != self.kinds.item(column):
            return None
        return np.nan if known.other_spelling(level) is None else None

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
                if kind and self.has_levels(column, kind, is_category):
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
        return self._with(kinds=kinds, vocabularies=vocabularies)

    def _numbers(
        self, columns: dict[int, Cells], in_place: bool, warns: bool = False
    ) -> dict[int, np.ndarray]:
        """Each column's values or codes. `in_place` writes the codes over int32 indices."""
        numbers = {}
        for column, cells in columns.items():
            kind = self.kinds.item(column)
            if cells.kind != kind:
                if kind != Kind.EMPTY and not cells.is_empty():
                    refuse_other_kind(cells, Kind(kind), self.name(column))
                numbers[column] = np.broadcast_to(np.float32(np.nan), len(cells.values))
            elif (known := self.vocabularies.get(column)) is not None:
                numbers[column] = codes = known.encode(cells)
                if warns and known.size:
                    known.warn_if_unseen(cells, codes, self.name(column))
                if in_place and cells.values.dtype == np.int32:
                    numbers[column] = cells.values.view(np.float32)
                    numbers[column][:] = codes
            else:
                numbers[column] = cells.numbers()
        return numbers


def _has_values(matrix: Any, columns: np.ndarray) -> np.ndarray:
    """Whether each of these columns has a cell that is not missing."""
    if sparse.issparse(matrix):
        gaps = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=matrix.shape[1])
        return gaps[columns] < matrix.shape[0]
    found = ~np.isnan(matrix[:64, columns]).all(axis=0)  # the first rows settle nearly all
    found[~found] = ~np.isnan(matrix[:, columns[~found]]).all(axis=0)
    return found
