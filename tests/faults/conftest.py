import gc
import sys

import pytest

from tests.faults.support import Census, eventually, start_fork_server
from typedmp._engine.workers import processes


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
        eventually(lambda: not before.leaks(), 30)
    assert not before.leaks()


@pytest.fixture
def waits(monkeypatch):
    """The seconds that each ending allowed its workers, of those that had to wait them out."""
    allowed, await_exit = [], processes.await_exit

    def watched(workers, seconds, give_up):
        late = await_exit(workers, seconds, give_up)
        if late and not give_up():
            allowed.append(seconds)
        return late

    monkeypatch.setattr(processes, "await_exit", watched)
    return allowed


@pytest.fixture
def no_gc():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def patient(monkeypatch):
    """Keeps a crowded machine from turning an orderly exit into a kill."""
    monkeypatch.setattr(processes, "GRACE_SECONDS", 30)
