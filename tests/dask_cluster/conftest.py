import pytest

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")

# Dask's own monitors, and a new connection for each layer of a tree, would double the time.
THRIFTY = {
    "distributed.admin.tick.interval": "2s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.reuse-broadcast-comm": True,
}


@pytest.fixture(scope="package")
def client():
    """Two workers that talk over loopback. They are in this process, so they start at once."""
    network = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    options = {"processes": False, "threads_per_worker": 1, "memory_limit": 0, **network}
    with dask.config.set(THRIFTY), distributed.Client(n_workers=2, **options) as client:
        yield client
