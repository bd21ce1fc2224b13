"""`monotonic_cst` and `interaction_cst`: checked as given, and then as places of columns."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from skforest import _parameters as check
from skforest._data.schema import Schema
from skforest._limits import MAX_INTERACTION_SETS


def checked_directions(value: Any) -> Any:
    if value is None:
        return None
    directions = np.array([*value.values()] if isinstance(value, Mapping) else value, object)
    if directions.ndim != 1 or not all(check.is_real(d) and d in (-1, 0, 1) for d in directions):
        check.refuse("monotonic_cst", value, "None, or a list or a dict by column of -1, 0 and 1")
    return dict(value) if isinstance(value, Mapping) else tuple(map(int, directions))


def checked_interactions(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value in ("pairwise", "no_interactions")):
        return value
    if not (check.is_list(value) and all(map(check.is_list, value))):
        expected = "None, 'pairwise', 'no_interactions', or a list of lists of columns"
        check.refuse("interaction_cst", value, expected)
    return tuple(map(tuple, value))


def column_sets(given: Any, schema: Schema) -> tuple[tuple[int, ...], ...] | None:
    """As in scikit-learn, the columns that no set names make a set of their own."""
    if given is None:
        return None
    columns = range(schema.n_columns)
    if isinstance(given, str):
        size = min(2 if given == "pairwise" else 1, len(columns))
        if math.comb(len(columns), size) > MAX_INTERACTION_SETS:
            raise ValueError(
                f"interaction_cst={given!r} makes more sets of these {len(columns):,} columns "
                f"than the limit, {MAX_INTERACTION_SETS:,}."
            )
        return tuple(combinations(columns, size))
    sets = [set(schema.positions(listed, "interaction_cst")) for listed in given]
    sets.append(set(columns).difference(*sets))
    return tuple(tuple(sorted(found)) for found in sets if found)


def column_directions(given: Any, schema: Schema) -> tuple[int, ...] | None:
    """`monotonic_cst` as one direction for each column. One that a stream has gained has none."""
    if isinstance(given, dict):
        by_place = dict(zip(schema.positions(given, "monotonic_cst"), given.values(), strict=True))
        return tuple(int(by_place.get(column, 0)) for column in range(schema.n_columns))
    return given and given + (0,) * (schema.n_columns - len(given))


def ordered_directions(given: Any, schema: Schema) -> tuple[int, ...] | None:
    """`column_directions`, once the schema has seen the values and knows which have no order."""
    directions = column_directions(given, schema)
    for column in schema.categorical:
        if directions and directions[column]:
            raise ValueError(
                f"monotonic_cst constrains column {schema.name(column)!r}, which is categorical "
                "and has no order. Give it an ordered dtype, or convert it to numbers."
            )
    return directions
