import multiprocessing
import os

import pytest

from tests.frameworks.support import FRAMEWORK_WARNINGS
from typedmp._ipc import cpython

# What the datasets of these tests need in a worker.
IN_WORKERS = [
    *("datasets", "litdata", "tensordict", "torchdata.stateful_dataloader", "webdataset"),
    "transformers.data.data_collator",
]


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item):
    item.add_marker(pytest.mark.xdist_group("frameworks"))  # so one process imports them
    for spec in FRAMEWORK_WARNINGS:
        item.add_marker(pytest.mark.filterwarnings(f"ignore:{spec}"), append=False)


@pytest.fixture(autouse=True, scope="session")
def _fork_server_with_frameworks():
    """Where workers come from a fork server, a program's own imports are made there once."""
    if multiprocessing.get_all_start_methods()[0] == "forkserver":
        from typedmp._ipc.processes.fork_server import our_fork_server  # Windows has none

        our_fork_server().set_forkserver_preload([*cpython.fork_server_preload(), *IN_WORKERS])


@pytest.fixture(autouse=True)
def _restore_environment():
    """Frameworks leave settings there, such as the seed of `seed_everything`."""
    before = os.environ.copy()
    yield
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
