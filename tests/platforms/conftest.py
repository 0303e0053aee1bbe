import gc
import threading
import time

import psutil
import pytest

# multiprocessing starts these once, and they stay.
HELPERS = "resource_tracker", "forkserver", "torch_shm_manager"


def workers():
    found = set()
    for child in psutil.Process().children():
        try:
            if not any(helper in " ".join(child.cmdline()) for helper in HELPERS):
                found.add(child.pid)
        except psutil.Error:
            pass  # it has just ended
    return found


@pytest.fixture(autouse=True)
def _nothing_is_left_running():
    def running():
        return workers() | {thread for thread in threading.enumerate() if not thread.daemon}

    before = running()
    yield
    gc.collect()
    deadline = time.monotonic() + 30
    while running() - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert running() - before == set()
