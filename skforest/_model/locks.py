"""The locks of a fitted model, and how they pass through a fork."""

import os
import threading
import weakref
from typing import Any


class Locks:
    """`reading` is the model's own, held to read its trees or to commit a change to them.

    `updating` is held for a whole update, and to save the model.
    """

    def __init__(self, reading: Any) -> None:
        self.reading, self.updating = reading, threading.RLock()
        _alive[id(self)] = self


_alive: weakref.WeakValueDictionary[int, Locks] = weakref.WeakValueDictionary()
_forking = threading.local()


def _before_fork() -> None:
    """Wait for the commits that are under way, so that the child gets whole trees."""
    _forking.held = []
    for reference in _alive.valuerefs():
        if (locks := reference()) is not None:
            locks.reading.acquire()
            _forking.held.append(locks)


def _after_fork() -> None:
    while _forking.held:
        _forking.held.pop().reading.release()


def _after_fork_in_child() -> None:
    """The thread that was updating does not exist here. What it had prepared is simply lost."""
    for locks in _forking.held:
        locks.updating = threading.RLock()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
