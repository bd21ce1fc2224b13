"""Run code in a process of its own, where it may run out of memory, fork or hang."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import skforest


def run_python(code, timeout=300, **environment):
    """What the code prints. It imports the same skforest and `support` as the caller."""
    roots = [Path(skforest.__file__).parents[1], Path(__file__).parents[1]]
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(map(str, roots))}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=timeout)
    assert done.returncode == 0, f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout
