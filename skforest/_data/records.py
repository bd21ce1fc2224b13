"""Step 1, read: rows that are dicts, matched to columns by their keys.

An absent key is a missing value. So a key in the wrong case, or a request that was meant for
another model, would be predicted in silence as if its values were missing. Both are refused.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from scipy.sparse import issparse

from skforest import _limits
from skforest._data import labels as labelling
from skforest._data.labels import Label

Record = dict[Any, Any]


def as_records(X: Any) -> list[Record] | None:
    """X as a list of plain dicts, if it is one dict or a sequence of them."""
    # A sparse matrix in DOK format is a dict too.
    if type(X) is dict or (isinstance(X, Mapping) and not issparse(X)):
        if X and all(map(_is_column, X.values())):
            raise TypeError(
                "X is a dict of columns, but a dict is taken for one row. Make a DataFrame of it "
                "with pd.DataFrame(X), or pass a list with a dict for each row."
            )
        return [X if type(X) is dict else dict(X)]
    if not (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        return None
    for at, row in enumerate(X):
        if type(row) is not dict and not isinstance(row, Mapping):
            raise TypeError(f"Row 0 of X is a dict, but row {at} is a {type(row).__name__}.")
    return [row if type(row) is dict else dict(row) for row in X]


def _is_column(cell: Any) -> bool:
    return not isinstance(cell, str | float | int | bytes) and isinstance(cell, Collection)


def _folded(key: str) -> str:
    """The same for keys that are easily mistaken. LightGBM stores a space as an underscore."""
    return key.casefold().replace(" ", "_")


class Keys:
    """The keys that are columns."""

    def __init__(self, labels: Iterable[Label]) -> None:
        self.positions: dict[Any, int] = {}
        self._by_folded: dict[str, list[str]] = {}
        for label in labels:
            self._add(label)

    def _add(self, key: Any) -> None:
        self.positions[key] = len(self.positions)
        if isinstance(key, str):
            self._by_folded.setdefault(_folded(key), []).append(key)

    def check(self, record: Record, unknown: list[Any]) -> bool:
        """Refuse a record whose `unknown` keys are all that it has, or look like a mistake."""
        if len(record) - len(unknown) < len(self.positions):
            self._check_case(record, unknown)
        if len(unknown) == len(record):
            raise ValueError(
                f"A row of X has none of the model's keys. It has {unknown!r:.200}, and the model "
                f"has {list(self.positions)!r:.500}. Give a missing value as None."
            )
        return True

    def _check_case(self, record: Record, unknown: list[Any]) -> None:
        for key in unknown:
            for known in self._by_folded.get(_folded(key), ()) if isinstance(key, str) else ():
                if known not in record:
                    raise ValueError(
                        f"A row of X has the key {key!r} and lacks {known!r}. Spell it as the "
                        f"column is spelt or, if they are two columns, add {known!r}: None."
                    )

    def check_all(self, records: list[Record]) -> None:
        for record in records:
            self.check(record, [key for key in record if key not in self.positions])

    def extended(self, records: list[Record]) -> list[Label]:
        """The labels, and after them the new keys in the order of their coming."""
        keys = Keys(self.positions)
        for record in records:
            new = [key for key in record if key not in keys.positions]
            if self.positions:
                keys.check(record, new)
            else:  # the first rows that a model learns cannot be meant for another
                keys._check_case(record, new)
            for key in new:
                keys._add(key)
        labels = labelling.kept(list(keys.positions)) or []
        for key, label in zip(keys.positions, labels, strict=True):
            if key != label:
                raise TypeError(f"X has the key {key!r}. Keys must be text, or else integers.")
        return labels


def columns(records: list[Record], labels: list[Label]) -> list[list[Any]]:
    """A list of cells for each label."""
    if len(records) * len(labels) - sum(map(len, records)) > _limits.MAX_ABSENT_KEYS:
        raise ValueError(
            f"These {len(records):,} dicts lack most of {len(labels):,} keys, and the limit is "
            f"{_limits.MAX_ABSENT_KEYS:,} absent keys in one call. If an absent key means 0, make "
            "a sparse matrix with DictVectorizer or FeatureHasher. Or pass fewer rows at a time."
        )
    return [[record.get(label) for record in records] for label in labels]
