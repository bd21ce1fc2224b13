"""Keeping the levels that a stream meets within their share of `max_memory`.

A column that has no more room is *closed*: new levels count as missing. Every so often, one call's
new levels take the codes of levels that the store shows to be as rare, or has forgotten. Until
they are regrown, the trees treat such a level like the one whose code it took.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from skforest._data.inputs import Inputs
from skforest._data.levels import Vocabulary
from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._stream.settings import LEVELS_SHARE
from skforest._stream.stream import Stream

# What a level takes beside its characters: its entry in a dict, and two objects.
LEVEL_BYTES = 150
# Giving codes away reads the store and the levels. So it waits for this share of as many new rows.
TURNOVER_SHARE = 1 / 256


def as_fitted(schema: Schema) -> Schema:
    """The rows of `fit` are gone, so nothing tells which of its levels are rare: all stay."""
    known = schema.vocabularies.items()
    return schema.with_vocabularies({c: replace(v, n_fitted=v.size) for c, v in known if v.size})


def learnt(inputs: Inputs, schema: Schema, stream: Stream) -> tuple[Schema, Rows, Stream]:
    """`inputs.learnt`, and the stream to give the rows to."""
    before = schema
    if closed := {c: v for c, v in schema.vocabularies.items() if v.is_closed}:
        period = 1 + int(TURNOVER_SHARE * (stream.n_stored + sum(v.size for v in closed.values())))
        if stream.n_rows % period + len(inputs.y) >= period:
            opened = {column: replace(known, is_closed=False) for column, known in closed.items()}
            schema = schema.with_vocabularies(opened)
    schema, rows = inputs.learnt(schema)
    if schema is before:
        return schema, rows, stream
    changed = {}
    for column, size in _excess(schema, LEVELS_SHARE * stream.settings.max_memory).items():
        n_known = before.vocabularies.get(column, Vocabulary()).size
        known, size = schema.vocabularies[column], max(size, n_known)
        changed[column], rows, stream = _turned_over(known, column, n_known, size, rows, stream)
    schema = schema.with_vocabularies(changed)
    return schema, replace(rows, table=replace(rows.table, n_levels=schema.n_levels)), stream


def _excess(schema: Schema, most_bytes: float) -> dict[int, int]:
    """The open columns that have too many levels, with the number that each may have.

    Small columns get all that they need, and large ones equal shares of the rest.
    """
    columns = {column: schema.vocabularies[column] for column in schema.categorical}
    each = {column: _level_bytes(known) for column, known in columns.items()}
    needs = {c: each[c] * (known.size - known.n_fitted) for c, known in columns.items()}
    sizes = {}
    for place, column in enumerate(sorted(needs, key=needs.__getitem__)):
        share, known = most_bytes / (len(needs) - place), columns[column]
        if needs[column] > share and not known.is_closed:
            sizes[column] = known.n_fitted + 1 + int(share / each[column])
        most_bytes -= min(share, needs[column])
    return sizes


def _level_bytes(known: Vocabulary) -> float:
    lengths = [len(str(level)) for level in islice(known.codes, min(known.size, 16))]
    return LEVEL_BYTES + sum(lengths) / max(1, len(lengths))


def _turned_over(
    known: Vocabulary, column: int, n_known: int, size: int, rows: Rows, stream: Stream
) -> tuple[Vocabulary, Rows, Stream]:
    """Cut a vocabulary down to `size`. Its levels from `n_known` on have come with these rows."""
    table, levels = rows.table, known.levels
    values = table.values.copy()
    places = np.s_[:, column] if table.indices is None else table.indices == column
    cells = np.nan_to_num(values[places], nan=known.size).astype(np.intp)
    in_call = np.bincount(cells, minlength=known.size + 1)[:-1]
    newcomers = n_known + np.argsort(-in_call[n_known:], kind="stable")

    counts = np.full(size, -1.0)  # of the codes that are free
    counts[:n_known] = stream.level_counts(column, n_known) if stream.n_stored else np.inf
    counts[: known.n_fitted] = counts[np.flatnonzero(in_call[:n_known])] = np.inf
    # Among equals, those that give way change from one time to the next.
    rarest = np.lexsort(((np.arange(size) - stream.n_rows) % size, counts))[: len(newcomers)]
    rarest = rarest[counts[rarest] <= in_call[newcomers[: len(rarest)]]]
    newcomers = newcomers[: len(rarest)]

    codes = np.append(np.arange(n_known), np.full(known.size + 1 - n_known, np.nan))
    codes[newcomers] = rarest
    values[places] = codes[cells]
    kept = levels[:size]
    for code, newcomer in zip(rarest.tolist(), newcomers.tolist(), strict=True):
        kept[code] = levels[newcomer]
    vocabulary = replace(known, codes=Vocabulary.of(kept).codes, size=len(kept), is_closed=True)
    rows = replace(rows, table=replace(table, values=values))
    return vocabulary, rows, stream.without_levels(column, rarest[rarest < n_known])
