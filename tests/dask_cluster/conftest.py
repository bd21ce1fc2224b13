import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="package")
def client():
    """Two worker processes on loopback."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with distributed.Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client
