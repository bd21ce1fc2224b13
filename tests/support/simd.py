"""The kernels' paths: AVX2, 128-bit vectors and plain C, as far as this processor has them."""

from contextlib import contextmanager

from numpy.testing import assert_equal

from skforest._kernels.common import cpu


@contextmanager
def on_path(name):
    before = cpu.get_path()
    cpu.set_path(name)
    try:
        yield
    finally:
        cpu.set_path(before)


def same_on_every_path(compute):
    """What `compute` returns, which must not depend on the path."""
    expected = compute()
    for name in set(cpu.PATHS) - {cpu.get_path()}:
        with on_path(name):
            assert_equal(compute(), expected, err_msg=name)
    return expected
