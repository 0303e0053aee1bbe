"""Settings for every test, and the order and grouping of a parallel run."""

import gc
import importlib.util
import multiprocessing
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests import huge_pages

# Each platform has its own name for the loopback interface.
for interface, addresses in psutil.net_if_addrs().items():
    if any(each.address == "127.0.0.1" for each in addresses):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
# Idle OpenMP threads would spin on the cores that the tests' workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Otherwise each process from a fork server would import torch for itself.
if "forkserver" in multiprocessing.get_all_start_methods():
    multiprocessing.set_forkserver_preload(["typedmp", "typedmp.pipes", "psutil", "pytest"])

# tests/gpu needs nothing but pytest.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("seeded")

# A fork costs time for each page of the process, and a process imports what its tests need. So the
# tests that fork most, those of the part "loaders", run apart from those with large libraries.
PARTS = {
    "cluster": ["cluster"],
    "frameworks": ["frameworks"],
    "tools": [
        *("distributed", "docs", "examples", "packaging", "stubs", "tools", "typing", "warm"),
        *("cli/test_infer.py", "cli/test_infer_run.py", "loader/test_torch_checkpoint.py"),
        *("pipes/formats", "pipes/test_language_model.py", "pipes/test_other_streams.py"),
        "benchmarks",
    ],
}

# These start first, so that a parallel run does not end with one process working alone.
LONGEST_FIRST = (
    "stubs",
    "typing",
    "frameworks",
    "docs",
    "examples",
    "packaging",
    "distributed",
    "benchmarks",
    "cli",
    "loader",
    "parity",
    "faults",
    "release",
    "devices",
    "platforms",
    "pipes",
)


@pytest.fixture(autouse=True, scope="session")
def _patient_with_workers():
    """A loaded machine must not turn a worker's orderly exit into a kill."""
    from tests.patience import AMPLE, set_patience  # it imports torch, after the variables above

    set_patience(AMPLE)


@pytest.fixture
def impatient(monkeypatch):
    """For a test with workers that never finish their samples."""
    for kind in ("processes", "threads"):
        monkeypatch.setattr(f"typedmp._engine.workers.{kind}.FINISH_SECONDS", 0.3)


def part_of(file):
    here = Path(__file__).parent
    found = (n for n, paths in PARTS.items() if any(file.is_relative_to(here / p) for p in paths))
    return next(found, "loaders")


def pytest_addoption(parser):
    parser.addoption("--part", choices=["loaders", *PARTS], help="run one part of the suite")


def pytest_ignore_collect(collection_path, config):
    part = config.getoption("--part")
    return bool(part and collection_path.is_file() and part_of(collection_path) != part) or None


def pytest_configure(config):
    config.addinivalue_line("markers", "xdist_group(name): run in one process with its namesakes")
    config.addinivalue_line("markers", "slow: a core test that `make quick` leaves to `make test`")


def pytest_itemcollected(item):
    """A file's tests share fixtures, so they stay in one process unless they name a group."""
    if not item.get_closest_marker("xdist_group"):
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    ranks = {folder: rank for rank, folder in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


def set_aside_what_stays():
    """Many tests call `gc.collect()`, which would walk every library and cache each time."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports leave little garbage, so looking for it meanwhile only takes time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.enable()
        set_aside_what_stays()
        huge_pages.gather()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item, nextitem):
    result = yield
    if nextitem and nextitem.path != item.path:
        set_aside_what_stays()
    huge_pages.gather()
    return result
