import pytest
from support.estimators import NAMES, Subject


@pytest.fixture(params=[Subject(n, m) for n in NAMES for m in ("fit", "partial_fit")], ids=str)
def subject(request):
    """Each estimator, trained each way."""
    return request.param


@pytest.fixture(params=[Subject(name) for name in NAMES], ids=str)
def fitter(request):
    return request.param


@pytest.fixture(params=[Subject(name, "partial_fit") for name in NAMES], ids=str)
def streamer(request):
    return request.param
