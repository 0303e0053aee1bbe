import gc
import sys
import threading

import pytest

from tests.devices.fakes import FakeCuda, FakeDevice


def installed(kind, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the fakes need fork and /proc")
    fake = kind()
    fake.install(monkeypatch)
    earlier = set(threading.enumerate())
    with fake:
        yield fake
        for thread in set(threading.enumerate()) - earlier:
            thread.join(1)  # it may still be releasing what a peer held when it exited
        gc.collect()
        fake.check()


@pytest.fixture
def cuda(monkeypatch):
    yield from installed(FakeCuda, monkeypatch)


@pytest.fixture
def mps(monkeypatch):
    yield from installed(FakeDevice, monkeypatch)
