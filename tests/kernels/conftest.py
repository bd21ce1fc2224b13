import pytest
from support.simd import on_path

from skforest._kernels.common import cpu


@pytest.fixture(params=cpu.PATHS)
def simd_path(request):
    with on_path(request.param):
        yield
