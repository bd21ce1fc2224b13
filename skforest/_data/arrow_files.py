"""The files of a pyarrow Dataset, read as the one table that pandas would make of them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skforest._data.advice import reading
from skforest._data.frames import register_pandas_types

# Bytes of a Parquet column that are read at once. Arrow's default is a whole row group.
PARQUET_BUFFER_BYTES = 2**16
# Arrow's pool holds on to what it has freed. Giving it back costs time, so it is not done always.
BATCHES_PER_RELEASE = 8
ARROW_ERRORS = (pa.ArrowException, OSError)
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")


@dataclass(frozen=True)
class _File:
    fragment: Any
    path: str
    schema: Any  # of the columns that it stores, which are not those of its folders' names


class ArrowFiles:
    """`names` are the columns, `index` those that pandas saved its index in."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._schema = dataset, _with_pandas_types(dataset.schema)
        self.names: list[str] = self._schema.names
        self._files = [_inspected(fragment) for fragment in _fragments(dataset)]
        saved = (file.schema.pandas_metadata or {} for file in self._files)
        listed = chain.from_iterable(entry.get("index_columns", ()) for entry in saved)
        self.index = {name for name in listed if isinstance(name, str)}  # a range is a dict
        self._keys = _partition_keys(dataset)

    def unread_partitions(self) -> list[str]:
        """The keys of `key=value` folders that tell files apart, and are no column."""
        pairs = {pair for file in self._files for pair in _PARTITION.findall(file.path)}
        varying = {key for key, count in Counter(key for key, _ in pairs).items() if count > 1}
        return sorted(varying - set(self.names) - self._keys)

    def scan(self, names: list[str], n_rows: int) -> Iterator[Any]:
        """These columns, as tables of at most `n_rows`."""
        files, schema = self._files, self._schema
        if any(not file.schema.equals(files[0].schema) for file in files):
            is_given = self._has_given_schema()
            files = [file for file in files if _has_rows(file)]
            schema = schema if is_given else self._common_schema(files, names)
        n_read = 0
        try:
            for table in self._tables(files, schema, names, n_rows):
                n_read += len(table)
                yield table
            return
        except ValueError:
            if not files or self._has_given_schema():
                raise
            if (wider := _with_late_csv_types(schema, files, names)).equals(schema):
                raise
        for table in self._tables(files, wider, names, n_rows):
            yield table[n_read:]
            n_read = max(0, n_read - len(table))

    def _tables(
        self, files: list[_File], schema: Any, names: list[str], n_rows: int
    ) -> Iterator[Any]:
        pool = pa.system_memory_pool()
        scanning = {
            "columns": {name: ds.field(name) for name in names},  # a bare name may be a path
            "batch_size": n_rows,
            "batch_readahead": 1,
            "fragment_readahead": 1,
            "use_threads": False,  # with threads, Arrow reads on however far behind its consumer is
            "memory_pool": pool,
        }
        if _is_filtered(self._dataset):
            parts = _filtered_batches(self._dataset, files, schema, scanning)
        else:
            parts = chain.from_iterable(_batches(file, schema, scanning) for file in files)
        try:
            for count, (fragment, batch) in enumerate(parts, 1):
                if count % BATCHES_PER_RELEASE == 0:
                    pool.release_unused()
                yield _with_csv_gaps(pa.table(batch), fragment)
        finally:
            pool.release_unused()

    def _has_given_schema(self) -> bool:
        """Whether the schema is the caller's own. Left alone, Arrow takes the first file's."""
        first = self._files[0].schema
        if children := getattr(self._dataset, "children", None):
            first = pa.unify_schemas([_with_pandas_types(child.schema) for child in children])
        stored = [f for f in self._schema if f.name in first.names or f.name not in self._keys]
        return not pa.schema(stored).equals(first) or self._schema.metadata != first.metadata

    def _common_schema(self, files: list[_File], names: list[str]) -> Any:
        """With types that hold the values of every file.

        Unchecked, Arrow would read a column that a file lacks as missing values, drop one that the
        first file lacks, and cast every file to the types of the first.
        """
        for file in files:
            differing = set(file.schema.names) ^ set(files[0].schema.names)
            for name in sorted(differing - self.index - self._keys):
                if name in names or name not in self.names:
                    raise ValueError(
                        f"The files {files[0].path!r} and {file.path!r} disagree: only one of them "
                        f"has the column {name!r}. Add it to the other, or give the dataset a "
                        + ("schema= without it." if name in names else "schema= that has it.")
                    )
        types = {
            name: [file.schema.field(name).type for file in files if name in file.schema.names]
            for name in set(names) - self._keys
        }
        return _retyped(self._schema, types)


def _retyped(schema: Any, types: dict[str, list[Any]]) -> Any:
    """With the common type of each column that has `types`."""
    return pa.schema(
        pa.field(field.name, _common_type(found)) if (found := types.get(field.name)) else field
        for field in schema
    )


def _common_type(types: list[Any]) -> Any:
    """Arrow's promotion. A type that it cannot join to the earlier ones is later cast to theirs."""
    types = [dtype for dtype in dict.fromkeys(types) if dtype != pa.null()] or [pa.null()]
    if len(types) == 1:
        return types[0]
    if not all(map(pa.types.is_dictionary, types)):
        types = [t.value_type if pa.types.is_dictionary(t) else t for t in types]
    # Arrow does not promote these, and a cast to them would lose values in silence.
    wider = {
        pa.bool_(): pa.uint8(),
        pa.date32(): pa.timestamp("s"),
        pa.date64(): pa.timestamp("ms"),
    }
    common = pa.schema([("", pa.null())])
    for dtype in types:
        with suppress(pa.ArrowException):
            own = pa.schema([("", wider.get(dtype, dtype))])
            common = pa.unify_schemas([common, own], promote_options="permissive")
    return common.field(0).type


def _with_pandas_types(schema: Any) -> Any:
    """Periods and intervals are bare numbers in a schema that was read before Arrow knew them."""
    names = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if not any(name.startswith(b"pandas.") for name in names):
        return schema
    register_pandas_types()
    return pa.ipc.read_schema(schema.serialize())


def _is_filtered(dataset: Any) -> bool:
    try:
        dataset.get_fragments()
    except ValueError:
        return True
    return False


def _fragments(dataset: Any) -> list[Any]:
    """A filtered dataset does not list its fragments, so they are made again from their paths."""
    if not _is_filtered(dataset):
        return list(dataset.get_fragments())
    if children := getattr(dataset, "children", None):
        return list(chain.from_iterable(map(_fragments, children)))
    paths = getattr(dataset, "files", ())
    return [dataset.format.make_fragment(path, dataset.filesystem) for path in paths]


def _partition_keys(dataset: Any) -> set[str]:
    own = getattr(dataset, "partitioning", None)
    keys = set(own.schema.names) if own else set()
    return keys.union(*map(_partition_keys, getattr(dataset, "children", ())))


def _inspected(fragment: Any) -> _File:
    path = getattr(fragment, "path", "<memory>")
    with reading(f"The file {path!r}", ARROW_ERRORS):
        return _File(fragment, path, _with_pandas_types(fragment.physical_schema))


def _has_rows(file: _File) -> bool:
    with reading(f"The file {file.path!r}", ARROW_ERRORS):
        return file.fragment.count_rows() > 0


def _batches(file: _File, schema: Any, scanning: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    fragment, names = file.fragment, list(scanning["columns"])
    with reading(f"The file {file.path!r}", ARROW_ERRORS):
        pages = None
        if isinstance(fragment, ds.ParquetFileFragment):
            reader = _parquet_pages(file, names, scanning["batch_size"])
            with suppress(*ARROW_ERRORS):  # only the scanner has the keys of an encrypted file
                pages = chain(list(islice(reader, 1)), reader)
        if pages is None:
            yield from zip(repeat(fragment), fragment.to_batches(schema, **scanning))
            return
        keys = ds.get_partition_keys(fragment.partition_expression)
        for page in pages:
            yield fragment, pa.table([_column(page, schema.field(n), keys) for n in names], names)


def _parquet_pages(file: _File, names: list[str], n_rows: int) -> Iterator[Any]:
    """A page of each column at a time. Arrow's scanner holds several whole row groups."""
    fragment, stored = file.fragment, set(file.schema.names)
    scan_options = fragment.format.default_fragment_scan_options
    with fragment.open() as source:
        reader = pq.ParquetFile(
            source,
            buffer_size=PARQUET_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit=fragment.format.read_options.coerce_int96_timestamp_unit,
            page_checksum_verification=scan_options.page_checksum_verification,
        )
        groups = [group.id for group in fragment.row_groups]
        read = [name for name in names if name in stored]
        yield from reader.iter_batches(n_rows, groups, read, use_threads=False)


def _column(page: Any, field: Any, keys: dict[str, Any]) -> Any:
    """As the scanner gives it: from the `keys` of the file's folders, from the file, or empty."""
    if field.name in keys or page.schema.get_field_index(field.name) < 0:
        return pa.array([keys.get(field.name)], field.type).take(np.zeros(len(page), np.int8))
    try:
        return page[field.name].cast(field.type)
    except pa.ArrowException as error:
        raise pa.ArrowInvalid(f"its column {field.name!r} is not {field.type}. {error}") from error


def _filtered_batches(
    dataset: Any, files: list[_File], schema: Any, scanning: dict[str, Any]
) -> Iterator[tuple[Any, Any]]:
    """Only the dataset's own scanner knows its filter."""
    # Arrow refuses to change the type of a column, but not to drop it and add it again.
    dataset = dataset.replace_schema(pa.schema([])).replace_schema(schema)
    with reading("A file of the filtered dataset", ARROW_ERRORS), ExitStack() as stack:
        for file in files:
            if isinstance(file.fragment, ds.ParquetFileFragment):
                stack.enter_context(_buffered(file.fragment.format.default_fragment_scan_options))
        for found in dataset.scanner(**scanning).scan_batches():
            yield found.fragment, found.record_batch


@contextmanager
def _buffered(options: Any) -> Iterator[None]:
    """In this block Arrow fetches no whole row groups ahead.

    The dataset's own options are changed and put back, since a copy would lack any keys to decrypt.
    """
    before = options.pre_buffer, options.use_buffered_stream, options.buffer_size
    options.pre_buffer, options.use_buffered_stream = False, True
    options.buffer_size = PARQUET_BUFFER_BYTES
    try:
        yield
    finally:
        options.pre_buffer, options.use_buffered_stream, options.buffer_size = before


def _is_csv(fragment: Any) -> bool:
    return isinstance(getattr(fragment, "format", None), ds.CsvFileFormat)


def _with_late_csv_types(schema: Any, files: list[_File], names: list[str]) -> Any:
    """Arrow guesses from a CSV file's start, where a column may yet be empty or hold integers.

    This has it guess from all the rows, a block at a time, which takes a pass of its own.
    """
    types = {name: [schema.field(name).type] for name in names}
    for file in (file for file in files if _is_csv(file.fragment)):
        options = file.fragment.format.default_fragment_scan_options.convert_options
        options.include_columns = guessed = [
            name
            for name in file.schema.names
            if name in types
            and name not in options.column_types
            and types[name][0] in (pa.null(), pa.int64())
        ]
        as_text = pa.schema(dict.fromkeys(guessed, pa.string()))
        with reading(f"The file {file.path!r}", ARROW_ERRORS):
            for batch in file.fragment.to_batches(as_text, use_threads=False) if guessed else ():
                pyarrow.csv.write_csv(batch, block := pa.BufferOutputStream())
                parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
                for field in pyarrow.csv.read_csv(block.getvalue(), None, parsing, options).schema:
                    types[field.name].append(field.type)
    return _retyped(schema, types)


def _with_csv_gaps(table: Any, fragment: Any) -> Any:
    """Empty cells, "NA" and the like are missing in pandas. In text, Arrow keeps them."""
    if not _is_csv(fragment):
        return table
    options = fragment.format.default_fragment_scan_options.convert_options
    if options.strings_can_be_null:
        return table
    gaps = options.null_values
    if gaps == pyarrow.csv.ConvertOptions().null_values:
        gaps += ["None", "<NA>"]  # which complete pandas' list
    for at, column in enumerate(table.columns):
        if getattr(column.type, "value_type", column.type) in (pa.string(), pa.large_string()):
            is_gap = pc.is_in(column, pa.array(gaps, pa.string())).to_numpy()
            # Not if_else, which garbles a slice of text in Arrow 18.
            cells = column.take(pa.array(np.arange(len(column)), mask=is_gap))
            table = table.set_column(at, table.field(at), cells)
    return table
