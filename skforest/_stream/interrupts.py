"""Changing a model without being seen, or stopped, half-way."""

import signal
import threading
from typing import Any


class WholeChange:
    """A context that holds a lock, and puts Ctrl-C off until its end."""

    __slots__ = ("_handler", "_lock", "_pending")

    def __init__(self, lock: Any) -> None:
        self._lock = lock
        self._handler: Any = None
        self._pending: tuple[Any, ...] | None = None

    def __enter__(self) -> None:
        # Only the main thread is interrupted, and only a Python handler can be put back.
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and callable(signal.getsignal(signal.SIGINT)):
            self._handler = signal.signal(signal.SIGINT, self._note)
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            if self._pending is not None:
                self._handler(*self._pending)

    def _note(self, *arguments: Any) -> None:
        self._pending = arguments
