"""Run one section of the page, whatever becomes of it."""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil
from threadpoolctl import threadpool_limits

from benchmarks.plan import Plan
from benchmarks.report import Row

Section = Callable[[Plan], Iterator[Row]]


def _send_rows(section: Section, plan: Plan, pipe: Connection) -> None:
    """Its rows, and then None or what went wrong."""
    threadpool_limits(plan.threads)  # HistGradientBoosting has no n_jobs
    multiprocessing.set_forkserver_preload([section.__module__])
    try:
        for row in section(plan):
            pipe.send(row)
        pipe.send(None)
    except Exception as error:
        traceback.print_exc()
        pipe.send(f"it failed with {type(error).__name__}")


def measure(section: Section, plan: Plan, deadline: float) -> tuple[list[Row], str | None]:
    """In a process of its own, so that a crash or an overrun costs only the rows still to come."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=_send_rows, args=(section, plan, sender))
    process.start()
    sender.close()
    rows = []
    try:
        while receiver.poll(max(0, deadline - time.monotonic())):
            if not isinstance(message := receiver.recv(), Row):
                process.join(5)
                return rows, message
            rows.append(message)
        return rows, "its time ran out"
    except EOFError:
        return rows, "its process died"
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.join()
