"""Datasets that misbehave on request, and a census of what a loader could leak."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

import typedmp

ROOT = Path(__file__).parents[2]
METHODS = ("fork", "spawn", "forkserver")
MIB = 1 << 20
FOREVER = 600


class Items(typedmp.Dataset):
    """Sample i is `make(i)`."""

    def __init__(self, count, make=int):
        self.count, self.make = count, make

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


class BulkItems(Items):
    def __getitems__(self, indices):
        return [self.make(index) for index in indices]


class Stream(typedmp.IterableDataset):
    """The same samples, of which each worker yields its share."""

    def __init__(self, count, make=int):
        self.count, self.make = count, make

    def share(self):
        info = torch.utils.data.get_worker_info()
        return range(self.count) if info is None else range(info.id, self.count, info.num_workers)

    def __iter__(self):
        return map(self.make, self.share())


class StatefulStream(Stream):
    done = 0

    def __iter__(self):
        try:
            for index in self.share()[self.done :]:
                self.done += 1
                yield self.make(index)
        finally:
            self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


def load(dataset, method="fork", **options):
    """Two workers and no batching, unless told otherwise."""
    if method == "thread":
        options["worker_method"] = method
    elif method == "inline":
        options["num_workers"] = 0
    else:
        options["multiprocessing_context"] = method
    return typedmp.DataLoader(dataset, **{"num_workers": 2, "batch_size": None} | options)


def at(index, action, otherwise=int):
    """A sample maker that first does `action` at one index."""

    def make(asked):
        if asked == index:
            action()
        return otherwise(asked)

    return make


def once(marker, action):
    """`action`, but only the first time in any process."""

    def act():
        with contextlib.suppress(FileExistsError):
            Path(marker).touch(exist_ok=False)
            action()

    return act


def raises(error):
    def act():
        raise error

    return act


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def nap():
    time.sleep(FOREVER)


def hang_in_c():
    """Holds the GIL, and no signal but SIGKILL ends it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGURG})
    while True:
        ctypes.PyDLL(None).sleep(FOREVER)


def pid(_):
    return os.getpid()


def outcomes(iterator, most=1000):
    """Each batch or exception, up to the end of the epoch."""
    found = []
    while len(found) < most:
        try:
            found.append(next(iterator))
        except StopIteration:
            break
        except Exception as error:
            found.append(error)
    return found


def files_blamed(caught):
    """Where the loader's warnings point. From Python 3.12, a fork beside threads warns too."""
    return [each.filename for each in caught if each.category is typedmp.LoaderWarning]


def text_of(error):
    """What a user reads, without the stack of the consumer."""
    own = "".join(traceback.format_exception_only(error))
    return own + (text_of(error.__cause__) if error.__cause__ else "")


def eventually(condition, seconds=180.0):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def is_running(process_id):
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def mapped_slots():
    """The size of each of typedmp's mappings in this process."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    ours = (line for line in lines if "typedmp" in line and line.endswith("(deleted)"))
    bounds = (line.split()[0].split("-") for line in ours)
    return [int(end, 16) - int(start, 16) for start, end in bounds]


class Census(NamedTuple):
    processes: frozenset
    threads: frozenset
    descriptors: int
    mappings: int

    @classmethod
    def take(cls):
        me = psutil.Process()
        children = frozenset(child.pid for child in me.children(recursive=True))
        threads = frozenset(thread.ident for thread in threading.enumerate())
        return cls(children, threads, me.num_fds(), len(mapped_slots()))

    def leaks(self):
        """What there is now that there was not then."""
        now = Census.take()
        grown = {
            "processes": now.processes - self.processes,
            "threads": now.threads - self.threads,
            "descriptors": max(0, now.descriptors - self.descriptors),
            "mappings": max(0, now.mappings - self.mappings),
        }
        return {name: more for name, more in grown.items() if more}


def start_fork_server():
    """Start multiprocessing's own helpers, which stay. Preloading makes each worker quick."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["typedmp", "typedmp.pipes", "psutil", "pytest"])
    process = context.Process(target=sys.exit)
    process.start()
    process.join()
    process.close()
    # The loader has a server of its own, and keeps the block into which it packs small tensors.
    list(load([torch.zeros(1)], "forkserver", num_workers=1))
