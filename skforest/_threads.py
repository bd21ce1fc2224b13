"""How many threads a kernel gets."""

import os
from functools import cache

import joblib

from skforest._kernels.common import cpu

# Work, in steps of a few nanoseconds, that repays waking one more thread.
WORK_PER_THREAD = 10_000

_threads_would_hang = False


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()  # heeds affinity and container quotas, but reads files to do so


def thread_count(n_jobs: int | None, work: float = float("inf")) -> int:
    """Threads for `work` steps. `None` means all that the process may use, as -1 does."""
    if work < 2 * WORK_PER_THREAD or _threads_would_hang:
        return 1
    if n_jobs is None or n_jobs < 0:
        usable = min(_usable_cores(), cpu.max_threads())
        n_jobs = max(1, usable + 1 + (n_jobs or -1))
    return int(min(n_jobs, work / WORK_PER_THREAD))


def _after_fork() -> None:
    global _threads_would_hang
    _threads_would_hang = not cpu.SURVIVES_FORK


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=cpu.stop_threads, after_in_child=_after_fork)
