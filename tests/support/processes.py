"""Run code in a process of its own, where it may run out of memory, fork or hang.

Importing the libraries takes longer than most such tests. So on Linux the processes are forked from
one that has imported them and done nothing else.
"""

import io
import multiprocessing
import os
import sys
import textwrap
import traceback
from contextlib import redirect_stdout
from unittest import mock

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
if START_METHOD == "forkserver":
    multiprocessing.set_forkserver_preload(["pandas", "sklearn.ensemble", "sklearn.linear_model"])


def run_python(code, timeout=300, **environment):
    """What the code prints. It imports the same skforest and `support` as the caller."""
    context = multiprocessing.get_context("spawn" if environment else START_METHOD)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(textwrap.dedent(code), sender))
    with mock.patch.dict(os.environ, environment):
        process.start()
    sender.close()
    try:
        assert receiver.poll(timeout), "it hangs"
        printed, error = receiver.recv()  # an EOFError if it has crashed
        process.join(timeout)
    finally:
        process.kill()
    assert not error, f"{printed}\n{error}"
    return printed


def _run(code, sender):
    printed, error = io.StringIO(), None
    try:
        with redirect_stdout(printed):
            exec(code, {})
    except Exception:
        error = traceback.format_exc()
    sender.send((printed.getvalue(), error))
