"""How the estimators take a dataset on disk: `fit` loads it, and predicting goes batch by batch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest._data import spill
from skforest._data.datasets import open_dataset
from skforest._data.loading import column_values, load
from skforest._data.schema import Schema
from skforest._data.sources import Source

# The shares of `max_memory`. Rows that are loaded stay in memory while they take less than the
# first, and the arrays of the fit while they take less than the second. The rest is for the
# reader's buffers, the levels and the histograms.
LOADED_SHARE = 0.1
ARRAYS_SHARE = 0.3
TREES_SHARE = 0.45


@dataclass(frozen=True)
class Loader:
    """Loads datasets for one estimator."""

    max_memory: int
    verbose: int

    def load(
        self, X: Any, arguments: Mapping[str, Any], schema: Schema | None, categorical: Any = None
    ) -> tuple[Source, dict[str, Any]]:
        """The rows, and the `arguments` with arrays in place of the names of columns.

        `schema` is what is known of the columns. Without it, `categorical` lists those of levels.
        """
        dataset = open_dataset(X)
        named = dataset.named(arguments)
        features = dataset.features(schema, named)
        schema = schema or Schema.blank(Source(0, len(features), features), categorical)
        budget = int(LOADED_SHARE * self.max_memory)
        source, arrays = load(dataset, features, named, schema, budget, self.verbose)
        return source, {**arguments, **arrays}


@contextmanager
def loading(max_memory: int, verbose: int) -> Iterator[Loader]:
    """A block in which all that grows with the rows keeps within `max_memory`."""
    with spill.spilling(int(ARRAYS_SHARE * max_memory)):
        yield Loader(max_memory, verbose)


def unmapped(attributes: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Copies of the arrays that `loading` may have put in files, which must not outlive it."""
    arrays = {name: a for name, a in attributes.items() if isinstance(a, np.ndarray)}
    return {name: a.copy() for name, a in arrays.items() if a.nbytes > spill.MIN_MAPPED_BYTES // 2}


def in_batches(
    X: Any, schema: Schema, predict: Callable[[Any, Any], Any], offset: Any = None, **others: Any
) -> list[Any]:
    """`predict(rows, offset)` for all the rows of a dataset, and then the `others` for them.

    Each argument names columns or is an array. All come from one scan, since a query need not give
    its rows in the same order twice.
    """
    dataset = open_dataset(X)
    named = dataset.named({"offset": offset, **others})
    features = dataset.features(schema, named)
    outputs: list[Any] = []
    columns: dict[str, list[np.ndarray]] = {key: [] for key in named if key in others}
    n_rows = 0
    with closing(dataset.batches(features, named)) as batches:
        for batch in batches:
            if "offset" in named:
                own: Any = column_values(batch, named["offset"])
            else:
                own = None if offset is None else offset[n_rows : n_rows + len(batch)]
            outputs.append(predict(dataset.select(batch, features), own))
            for key, parts in columns.items():
                parts.append(column_values(batch, named[key]).copy())  # which frees the batch
            n_rows += len(batch)
    if offset is not None and "offset" not in named and len(offset) != n_rows:
        raise ValueError(f"offset has {len(offset)} rows, but X has {n_rows}.")
    others |= {key: np.concatenate(parts) for key, parts in columns.items()}
    return [np.concatenate(outputs), *others.values()]


def take_rows(X: Any, schema: Schema, rows: np.ndarray) -> Any:
    """Some rows of a dataset, whose numbers rise, as a table in memory."""
    dataset = open_dataset(X)
    return dataset.take(dataset.features(schema, {}), rows)
