import gc
import sys

import pytest

from tests.devices.fakes import FakeCuda, FakeDevice


def installed(kind, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the fakes need fork and /proc")
    fake = kind()
    fake.install(monkeypatch)
    with fake:
        yield fake
        gc.collect()
        fake.check()


@pytest.fixture
def cuda(monkeypatch):
    yield from installed(FakeCuda, monkeypatch)


@pytest.fixture
def mps(monkeypatch):
    yield from installed(FakeDevice, monkeypatch)
