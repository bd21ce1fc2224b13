"""One schema for a table whose partitions were each read apart."""

from collections.abc import Sequence

import numpy as np

from skforest._data import advice
from skforest._data.cells import Kind
from skforest._data.levels import Vocabulary
from skforest._data.schema import Schema


def merged_schema(schemas: Sequence[Schema]) -> Schema:
    """From schemas learnt on parts of the rows, the one that all the rows would give."""
    first = schemas[0]
    for schema in schemas:
        first.check_labels(schema.labels)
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
    needs_float64 = np.any([schema.needs_float64 for schema in schemas], axis=0)
    return Schema(first.labels, kinds, vocabularies, first.from_dtype, sparsity, needs_float64)
