"""Running functions in other processes, and watching what this one holds."""

import contextlib
import gc
import os
import re
import sys
import time
from pathlib import Path

import pytest
import torch

import typedmp.multiprocessing as mp
from typedmp._ipc.memory import regions

PATIENCE = 120
# Older releases of torch share tensors in memory of their own.
OURS = r"(typedmp|/torch_).*\(deleted\)"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def _on_one_thread(target, *args):
    torch.set_num_threads(1)  # OpenMP's thread pool hangs in a forked process
    target(*args)


def _serve(connection):
    kept = {}
    while (call := connection.recv()) is not None:
        try:
            reply = call[0](kept, *call[1]), None
        except Exception as error:
            reply = None, error.with_traceback(None)
        del call
        connection.send(reply)
        del reply


class Peer:
    """A process that calls `function(kept, *args)` on request. `kept` lasts between calls."""

    def __init__(self, start_method):
        self.connection, theirs = mp.Pipe()
        self.process = mp.get_context(start_method).Process(
            target=_on_one_thread, args=(_serve, theirs)
        )
        self.process.start()
        theirs.close()

    def __call__(self, function, *args):
        self.connection.send((function, args))
        assert self.connection.poll(PATIENCE)
        result, error = self.connection.recv()
        if error is not None:
            raise error
        return result

    def leave(self):
        self.connection.send(None)
        self.process.join(PATIENCE)
        assert self.process.exitcode == 0

    def kill(self):
        self.process.kill()
        self.process.join()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.kill()
        self.connection.close()


@contextlib.contextmanager
def running(target, *args, start_method="fork"):
    """Run `target` beside the block, and require that it then ends well."""
    process = mp.get_context(start_method).Process(target=_on_one_thread, args=(target, *args))
    process.start()
    try:
        yield process
        process.join(PATIENCE)
        assert process.exitcode == 0
    finally:
        process.kill()
        process.join()


def run(target, *args, start_method="fork"):
    with running(target, *args, start_method=start_method):
        pass


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        gc.collect()
        time.sleep(0.01)
    return True


def shared_mappings():
    """The regions that this process has mapped, apart from the one it is filling."""
    regions._allocator.reset()
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if re.search(OURS, line)}


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))
