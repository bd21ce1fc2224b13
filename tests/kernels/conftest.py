import pytest

from skforest._kernels.common import cpu


@pytest.fixture(params=[True, False], ids=["vectorised", "portable"])
def vectorised(request):
    yield cpu.set_vectorised(request.param)
    cpu.set_vectorised(True)
