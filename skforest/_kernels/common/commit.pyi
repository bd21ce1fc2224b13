from collections.abc import Iterable
from typing import Any

def commit(lock: Any, steps: Iterable[tuple[Any, ...]]) -> None: ...
