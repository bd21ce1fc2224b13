"""Rows on disk, as a pyarrow Dataset or a polars LazyFrame, read a batch at a time."""

import os
import re
import sys
from collections.abc import Generator, Iterator, Mapping, Set
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skforest._data.advice import reading
from skforest._data.schema import Schema
from skforest._warnings import warn

# Cells in a batch. More spread the cost of a call over more rows, and take more memory.
BATCH_CELLS = 2**19
MIN_BATCH_ROWS = 256
# What an index with no name is saved as: by pandas, by Dask, and in CSV.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|")

Named = dict[str, list[str]]  # the columns that each of some arguments, such as y, names


def is_dataset(X: Any) -> bool:
    if type(X) is np.ndarray or type(X) is dict:
        return False
    arrow, polars = sys.modules.get("pyarrow.dataset"), sys.modules.get("polars")
    return bool(arrow and isinstance(X, arrow.Dataset)) or bool(
        polars and isinstance(X, polars.LazyFrame)
    )


def open_dataset(X: Any) -> "Dataset":
    polars = sys.modules.get("polars")
    return _PolarsDataset(X) if polars and isinstance(X, polars.LazyFrame) else _ArrowDataset(X)


class Dataset:
    """A batch is a frame of the dataset's own library, and `batch[name]` is a column."""

    names: list[str]
    index: Set[str] = frozenset()  # the columns that are known to hold pandas' index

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
        return self._unread() if self.names else "Check that its path has files."

    def _unread(self) -> str:
        """What to say of columns that the files have and the dataset does not."""
        return ""

    def features(self, schema: Schema | None, named: Named) -> list[str]:
        """The columns of X: those whose names the schema has, or else all that are not `named`."""
        if schema is not None and schema.names is not None:
            if missing := sorted(set(schema.names) - set(self.names)):
                raise ValueError(
                    "The feature names should match those that were passed during fit.\n"
                    f"Feature names seen at fit time, yet now missing from the dataset: {missing}"
                    f"\n{self._unread()}"
                )
            return schema.names
        if unread := self._unread():
            warn(unread)
        others = {*chain(*named.values()), *self.index}
        found = [n for n in self.names if n not in others and not _UNNAMED_INDEX.fullmatch(n)]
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

    def select(self, batch: Any, names: list[str]) -> Any:
        return batch.select(names)

    def _scan(self, names: list[str], n_rows: int) -> Iterator[Any]:
        raise NotImplementedError


class _PolarsDataset(Dataset):
    """Columns are picked by position, since polars takes a name like "^a.*$" for a pattern."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._polars = frame, sys.modules["polars"]
        self._errors = self._polars.exceptions.PolarsError
        with reading("The LazyFrame", self._errors):
            self.names = frame.collect_schema().names()

    def select(self, batch: Any, names: list[str]) -> Any:
        return self._polars.DataFrame([batch[name] for name in names])

    def _scan(self, names: list[str], n_rows: int) -> Iterator[Any]:
        # Polars takes its settings from the environment. It would read many row groups ahead.
        setting = "POLARS_ROW_GROUP_PREFETCH_SIZE"
        is_ours = setting not in os.environ
        os.environ.setdefault(setting, "1")
        query = self._frame.select(self._polars.nth([self.names.index(name) for name in names]))
        try:
            with reading("The LazyFrame", self._errors):
                if hasattr(query, "collect_batches"):
                    yield from query.collect_batches(chunk_size=n_rows)
                    return
                # Before 1.34, polars streams only into a file, which it then maps.
                with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    query.sink_ipc(path := f"{folder}/rows", compression=None)
                    yield from self._polars.read_ipc(path, rechunk=False).iter_slices(n_rows)
        finally:
            if is_ours:
                os.environ.pop(setting, None)


class _ArrowDataset(Dataset):
    def __init__(self, dataset: Any) -> None:
        from skforest._data.arrow_files import ArrowFiles  # which imports pyarrow

        self._files = ArrowFiles(dataset)
        self.names, self.index = self._files.names, self._files.index

    def _unread(self) -> str:
        if not (keys := self._files.unread_partitions()):
            return ""
        return (
            f"The files are in folders named {keys[0]}=..., but the dataset has no column "
            f"{keys[0]!r}. To read it, open the dataset with partitioning='hive'."
        )

    def _scan(self, names: list[str], n_rows: int) -> Iterator[Any]:
        return self._files.scan(names, n_rows)
