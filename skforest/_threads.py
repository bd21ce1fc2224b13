"""How many threads a kernel gets."""

import math
import os
import time
from functools import cache

import joblib

from skforest._kernels.common import cpu

# Work, in steps of a few nanoseconds, that repays waking one more thread.
WORK_PER_THREAD = 10_000
# Seconds of work between two looks at the clocks: a few of the system's turns on a core.
WINDOW = 0.015
# A team that gets less than this share of a core for each thread is crowded.
FAIR_SHARE = 0.8
# A number of threads that did badly is not tried again for this many times as long as it ran.
REST = 15
# Steps that take this many times as long are slower beyond doubt.
CLEARLY = 1.3

_threads_would_hang = False
# The threads that crowded cores allow, and until when. It is shared, so that short fits learn too.
_crowded = 1, 0.0


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()  # heeds affinity and container quotas, but reads files to do so


def thread_count(n_jobs: int | None, work: float = float("inf")) -> int:
    """Threads for `work` steps, and no more than the cores. `None` means all, as -1 does."""
    if work < 2 * WORK_PER_THREAD or _threads_would_hang:
        return 1
    if n_jobs is None or n_jobs < 0:
        usable = min(_usable_cores(), cpu.max_threads())
        n_jobs = max(1, usable + 1 + (n_jobs or -1))
    return int(min(n_jobs, _usable_cores(), work / WORK_PER_THREAD))


def uncrowded(n_threads: int) -> int:
    """So many threads, or fewer while a `Team` finds that other processes hold the cores."""
    allowed, until = _crowded
    return min(n_threads, allowed) if time.perf_counter() < until else n_threads


class Team:
    """Threads for a run of like steps, each in a `with` block that gives their number.

    Threads that wait for each other many times in a step all stall when one loses its core. So a
    team that gets too little CPU time twice in a row shrinks for a while, unless that is slower.
    Once is enough if it is known to be faster when smaller.
    """

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._size, self._trusted_until = n_threads, 0.0
        self._n_steps, self._spent = 0, [0.0, 0.0, 0.0]
        self._crowded_windows: list[tuple[float, int]] = []  # their seconds and steps
        # The size that was left, and the seconds for a step at that size and at a smaller one.
        self._left, self._left_pace, self._smaller_pace = 0, 0.0, math.inf

    def __enter__(self) -> int:
        if self.n_threads > 1:
            if (size := uncrowded(self.n_threads)) != self._size:
                self._size, self._n_steps, self._spent = size, 0, [0.0, 0.0, 0.0]
            self._began = _clocks()
        return self._size

    def __exit__(self, *error: object) -> None:
        if self.n_threads == 1:
            return
        self._n_steps += 1
        for i, now in enumerate(_clocks()):
            self._spent[i] += now - self._began[i]
        seconds, in_process, in_thread = self._spent
        if seconds >= WINDOW:
            # The process's time may include other teams', and this thread's time its waiting.
            self._judge(seconds, min(in_process, in_thread * self._size) / seconds)
            self._n_steps, self._spent = 0, [0.0, 0.0, 0.0]

    def _judge(self, seconds: float, n_cores: float) -> None:
        global _crowded
        now, size, pace = time.perf_counter(), self._size, seconds / self._n_steps
        smaller = max(1, int(FAIR_SHARE * n_cores))
        earlier, self._crowded_windows = self._crowded_windows, []
        if size < self._left:
            self._smaller_pace = pace
            if pace > self._left_pace:
                _crowded, self._trusted_until = (self._left, _crowded[1]), now + 2 * REST * seconds
                self._left = 0
                return
        if size == 1 or n_cores >= FAIR_SHARE * size:
            return
        is_slower = pace > CLEARLY * self._smaller_pace
        if now < self._trusted_until and not is_slower:
            return
        self._crowded_windows = [*earlier, (seconds, self._n_steps)]
        if earlier or is_slower:
            total, n_steps = map(sum, zip(*self._crowded_windows, strict=True))
            self._left, self._left_pace, self._crowded_windows = size, total / n_steps, []
            _crowded = smaller, now + REST * total


def _clocks() -> tuple[float, float, float]:
    return time.perf_counter(), time.process_time(), time.thread_time()


def _after_fork() -> None:
    global _threads_would_hang
    _threads_would_hang = not cpu.SURVIVES_FORK


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=cpu.stop_threads, after_in_child=_after_fork)
