"""Changing a model without being seen, or stopped, half-way."""

# The functions of `signal` look each handler up in an enum, which takes as long as learning a row.
import _signal  # type: ignore[import-not-found]
from typing import Any


class WholeChange:
    """A context that holds a lock, and puts Ctrl-C off until its end."""

    __slots__ = ("_handler", "_lock", "_pending")

    def __init__(self, lock: Any) -> None:
        self._lock = lock
        self._handler: Any = None
        self._pending: tuple[Any, ...] | None = None

    def __enter__(self) -> None:
        if callable(_signal.getsignal(_signal.SIGINT)):  # or else it could not be put back
            try:
                self._handler = _signal.signal(_signal.SIGINT, self._note)
            except ValueError:  # not the main thread, which alone is interrupted
                self._handler = None
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        if self._handler is not None:
            _signal.signal(_signal.SIGINT, self._handler)
            if self._pending is not None:
                self._handler(*self._pending)

    def _note(self, *arguments: Any) -> None:
        self._pending = arguments
