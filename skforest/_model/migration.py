"""A saved ensemble of an earlier format, rewritten into the present one."""

from typing import Any


def ensemble_from_format_2(state: Any, *, is_averaged: bool) -> Any:
    """Formats 1 and 2 did not say whether trees are averaged, so whoever holds them must.

    None, for an ensemble that is absent, stays None.
    """
    return state and state | {"is_averaged": is_averaged}
