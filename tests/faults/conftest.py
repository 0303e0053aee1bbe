import gc
import sys

import pytest

from tests.faults.support import Census, eventually, start_fork_server
from typedmp._engine.workers import processes, threads


@pytest.fixture(scope="session")
def _linux_with_fork_server():
    if sys.platform != "linux":
        pytest.skip("needs fork, signals and /proc")
    start_fork_server()


@pytest.fixture(autouse=True)
def census(_linux_with_fork_server):
    """Every test here also checks that it leaves nothing behind."""
    before = Census.take()
    yield before
    if before.leaks():
        gc.collect()
        eventually(lambda: not before.leaks(), 5)
    assert not before.leaks()


@pytest.fixture
def impatient(monkeypatch):
    """For a test with workers that never finish their samples."""
    for module in (processes, threads):
        monkeypatch.setattr(module, "FINISH_SECONDS", 0.3)


@pytest.fixture
def no_gc():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def patient(monkeypatch):
    """Keeps a crowded machine from turning an orderly exit into a kill."""
    monkeypatch.setattr(processes, "GRACE_SECONDS", 30)
