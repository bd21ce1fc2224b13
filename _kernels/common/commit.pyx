"""The last part of an update: changes that are made together, or not at all.

Python raises KeyboardInterrupt only between the instructions of Python code. So Ctrl-C cannot
part steps that are compiled, and are called from compiled code.
"""


def commit(lock, steps):
    """Call each step while holding the lock. A step is a tuple: a function, and its arguments.

    Only the first may fail, and then it must have changed nothing.
    """
    cdef tuple step
    with lock:
        for step in steps:
            step[0](*step[1:])
