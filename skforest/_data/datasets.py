"""Rows on disk, as a pyarrow Dataset or a polars LazyFrame, read a batch at a time."""

import os
import re
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skforest._data.schema import Schema

# Cells in a batch. More spread the cost of a call over more rows, and take more memory.
BATCH_CELLS = 2**19
MIN_BATCH_ROWS = 256
# Bytes of a Parquet column that are read at once. Arrow's default is a whole row group.
PARQUET_BUFFER_BYTES = 2**16
# Arrow's pool holds on to what it has freed. Giving it back costs time, so it is not done always.
BATCHES_PER_RELEASE = 8
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # which to_parquet adds unasked

Named = dict[str, list[str]]  # the columns that each of some arguments, such as y, names


def is_dataset(X: Any) -> bool:
    if type(X) is np.ndarray:
        return False
    arrow, polars = sys.modules.get("pyarrow.dataset"), sys.modules.get("polars")
    return bool(arrow and isinstance(X, arrow.Dataset)) or bool(
        polars and isinstance(X, polars.LazyFrame)
    )


def open_dataset(X: Any) -> "Dataset":
    polars = sys.modules.get("polars")
    return _PolarsDataset(X) if polars and isinstance(X, polars.LazyFrame) else _ArrowDataset(X)


class Dataset:
    """A batch is a frame of the dataset's own library: `select` and `[name]` work on both."""

    names: list[str]

    def named(self, arguments: Mapping[str, Any]) -> Named:
        """Those of the arguments that are the name of a column, or a list of names."""
        named = {}
        for argument, given in arguments.items():
            names = [given] if isinstance(given, str) else given
            if isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names):
                named[argument] = list(names)
                if absent := [name for name in names if name not in self.names]:
                    raise ValueError(
                        f"{argument} names the column {absent[0]!r}, which the dataset does not "
                        f"have. Its columns are {self.names!r:.500}. {self._doubt()}"
                    )
        return named

    def _doubt(self) -> str:
        if len(self.names) == 1:
            return "If it is CSV, check its delimiter, and whether lines come before the header."
        return "" if self.names else "Check that its path has files."

    def features(self, schema: Schema | None, named: Named) -> list[str]:
        """The columns of X: those whose names the schema has, or else all that are not `named`."""
        if schema is not None and schema.names is not None:
            if missing := sorted(set(schema.names) - set(self.names)):
                raise ValueError(
                    "The feature names should match those that were passed during fit.\n"
                    f"Feature names seen at fit time, yet now missing from the dataset: {missing}"
                )
            return schema.names
        others = set(chain(*named.values()))
        found = [n for n in self.names if n not in others and not _PANDAS_INDEX.fullmatch(n)]
        if not found:
            raise ValueError(f"The dataset has no column to learn from, only {self.names}.")
        if schema is not None:
            schema.check_width(len(found))
        return found

    def batches(self, features: list[str], named: Named) -> Generator[Any, None, None]:
        """These columns, in batches that are not empty. Close it if it is not run to its end."""
        names = list(dict.fromkeys(chain(features, *named.values())))
        is_empty = True
        for batch in self._scan(names, max(MIN_BATCH_ROWS, BATCH_CELLS // len(names))):
            if len(batch):
                is_empty = False
                yield batch
        if is_empty:
            raise ValueError("X is a dataset that has no rows. Check its path and its filter.")

    def take(self, features: list[str], rows: np.ndarray) -> Any:
        """The rows with these rising numbers, as one frame."""
        parts, start = [], 0
        for batch in self.batches(features, {}):
            first, last = rows.searchsorted([start, start + len(batch)])
            parts.append(nw.from_native(batch)[rows[first:last] - start])
            start += len(batch)
        return nw.concat(parts).to_native()

    def _scan(self, names: list[str], n_rows: int) -> Iterator[Any]:
        raise NotImplementedError


class _PolarsDataset(Dataset):
    def __init__(self, frame: Any) -> None:
        self._frame, self._errors = frame, sys.modules["polars"].exceptions.PolarsError
        with _reading("The LazyFrame", self._errors):
            self.names = frame.collect_schema().names()

    def _scan(self, names: list[str], n_rows: int) -> Iterator[Any]:
        # Polars takes its settings from the environment. It would read many row groups ahead.
        setting = "POLARS_ROW_GROUP_PREFETCH_SIZE"
        is_ours = setting not in os.environ
        os.environ.setdefault(setting, "1")
        try:
            with _reading("The LazyFrame", self._errors):
                yield from self._frame.select(names).collect_batches(chunk_size=n_rows)
        finally:
            if is_ours:
                os.environ.pop(setting, None)


class _ArrowDataset(Dataset):
    def __init__(self, dataset: Any) -> None:
        self._dataset, self.names = dataset, dataset.schema.names
        self._format = getattr(getattr(dataset, "format", None), "default_extname", None)

    def _scan(self, names: list[str], n_rows: int) -> Iterator[Any]:
        dataset = self._agreeing(names)
        if self._format == "parquet" and (parts := _apart_from_filter(dataset)):
            options = dataset.format.default_fragment_scan_options
            if getattr(options, "decryption_config", None) is None:
                return self._parquet_pages(*parts, names, n_rows)
        return self._scanned(dataset, names, n_rows)

    def _parquet_pages(
        self, dataset: Any, condition: Any, names: list[str], n_rows: int
    ) -> Iterator[Any]:
        """A page of each column at a time. Arrow's scanner holds two or three whole row groups."""
        import pyarrow as pa
        from pyarrow.dataset import get_partition_keys
        from pyarrow.parquet import ParquetFile

        def column(batch: Any, field: Any) -> Any:
            if field.name in batch.schema.names:
                return batch[field.name].cast(field.type)
            return pa.array([keys.get(field.name)], field.type).take(np.zeros(len(batch), np.int8))

        schema = dataset.schema
        read = names if condition is None else schema.names
        for fragment in dataset.get_fragments(condition):
            keys = get_partition_keys(fragment.partition_expression)
            errors = _reading(f"The file {fragment.path!r}", (pa.ArrowException, OSError))
            with errors, fragment.open() as source:
                file = ParquetFile(source, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False)
                stored = [name for name in read if name in file.schema_arrow.names]
                wanted = fragment if condition is None else fragment.subset(condition, schema)
                groups = [group.id for group in wanted.row_groups]
                for batch in file.iter_batches(n_rows, groups, stored, use_threads=False):
                    table = pa.table([column(batch, schema.field(name)) for name in read], read)
                    yield table if condition is None else table.filter(condition).select(names)

    def _scanned(self, dataset: Any, names: list[str], n_rows: int) -> Iterator[Any]:
        pa = sys.modules["pyarrow"]
        pool, path = pa.system_memory_pool(), None
        scanning = {
            "batch_size": n_rows,
            "batch_readahead": 1,
            "fragment_readahead": 1,
            "use_threads": False,  # with threads, Arrow reads on however far behind its consumer is
            "memory_pool": pool,
        }
        try:
            scanner = dataset.scanner(columns=names, **scanning)
            for count, found in enumerate(scanner.scan_batches(), 1):
                path = getattr(found.fragment, "path", None)
                if count % BATCHES_PER_RELEASE == 0:
                    pool.release_unused()
                yield pa.Table.from_batches([found.record_batch])
        except (pa.ArrowException, OSError):
            # Arrow's error seldom says in which file it was: the last one read, or a later one.
            files = getattr(dataset, "files", [])
            for suspect in files[files.index(path) if path in files else 0 :]:
                with _reading(f"The file {suspect!r}", (pa.ArrowException, OSError)):
                    fragment = dataset.format.make_fragment(suspect, dataset.filesystem)
                    for _ in fragment.to_batches(dataset.schema, names, **scanning):
                        pass
            raise
        finally:
            pool.release_unused()

    def _agreeing(self, names: list[str]) -> Any:
        """The dataset, with types that hold the values of every file.

        Arrow takes the columns of the first file for those of all. Unchecked, it would read a
        column that a file lacks as missing values, and drop one that the first file lacks.
        """
        pa, dataset = sys.modules["pyarrow"], self._dataset
        schema, first, first_path = dataset.schema, None, None
        for path in getattr(dataset, "files", ()):
            with _reading(f"The file {path!r}", (pa.ArrowException, OSError)):
                own = dataset.format.inspect(path, dataset.filesystem)
            if first is None:
                first, first_path = own, path
            if own.equals(first):
                continue
            disagreement = f"The files {first_path!r} and {path!r} disagree"
            is_selection = not set(first.names) <= set(schema.names)  # by the caller's own schema
            for name in sorted(set(first.names) ^ set(own.names)):
                if name in names or not (
                    name in self.names or is_selection or _PANDAS_INDEX.fullmatch(name)
                ):
                    raise ValueError(
                        f"{disagreement}: only one of them has the column {name!r}. Add it to the "
                        "other, or give the dataset a schema= without it."
                    )
            for name in set(names) & set(own.names):
                if dataset.schema.field(name).type == first.field(name).type:  # not the caller's
                    wider = self._common_field(schema.field(name), own.field(name), disagreement)
                    schema = schema.set(schema.get_field_index(name), wider)
        return dataset if schema.equals(dataset.schema) else dataset.replace_schema(schema)

    def _common_field(self, field: Any, other: Any, disagreement: str) -> Any:
        pa = sys.modules["pyarrow"]
        if field.type == other.type or (self._format == "csv" and field.type == pa.string()):
            return field  # any cell of a CSV file can be read as text
        types = [field.type, other.type]
        if not all(map(pa.types.is_dictionary, types)):
            types = [t.value_type if pa.types.is_dictionary(t) else t for t in types]
        try:
            schemas = [pa.schema([(field.name, dtype)]) for dtype in types]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except pa.ArrowException:
            raise ValueError(
                f"{disagreement}: the column {field.name!r} is {field.type} in one and "
                f"{other.type} in the other. Give the dataset a schema= with the type to read."
            ) from None


def _apart_from_filter(dataset: Any) -> tuple[Any, Any] | None:
    """An Arrow dataset without its filter, and the filter or None. None if they cannot be parted.

    pyarrow has no public way to read the filter of `Dataset.filter`. Its scanner applies it, but
    decodes whole row groups, so the scanner is only the fallback.
    """
    try:
        dataset.get_fragments()  # which a filtered dataset refuses
    except ValueError:
        if (condition := getattr(dataset, "_scan_options", {}).get("filter")) is None:
            return None
        unfiltered = dataset.replace_schema(dataset.schema)
        unfiltered._scan_options = {}
        return unfiltered, condition
    return dataset, None


@contextmanager
def _reading(what: str, errors: Any) -> Iterator[None]:
    """Report a library's error as one about the caller's data."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except errors as error:
        raise ValueError(
            f"{what} cannot be read: {error}\nIf a file is not damaged but a column changes its "
            "type on the way, give the types in the dataset's schema."
        ) from error
