"""What the cases load. Actors import this, so it imports little."""

import logging
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import torch

import typedmp


class Noisy:
    """Draws from every generator."""

    def __init__(self, length, width=2, seconds=0.0):
        self.length, self.width, self.seconds = length, width, seconds

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return index, torch.rand(self.width), random.random(), np.random.rand()


class Epochal(Noisy):
    """Hears of an epoch through an attribute, and through shared memory."""

    def __init__(self, length):
        super().__init__(length)
        self.epoch, self.shared = 0, torch.zeros(()).share_memory_()
        self.table = np.zeros(1 << 15)

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, index):
        self.table[index] += 1
        info = torch.utils.data.get_worker_info()
        place = info.id, info.num_workers, info.seed
        return *super().__getitem__(index), self.epoch, self.shared.item(), *place, self.table.sum()


class Counting(torch.utils.data.IterableDataset):
    """A stream with a state of its own, which writes every sample into the same large array."""

    def __init__(self):
        self.done, self.row = 0, np.zeros(1 << 14)

    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        while self.done < 6:
            self.done += 1
            self.row[:] = self.done * info.num_workers + info.id + typedmp.rng().random()
            yield self.row
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class Dealt:
    """An iterable that a pipe has to read in the training process."""

    def __iter__(self):
        return iter(range(100, 140))


def with_noise(item):
    return item + typedmp.rng().random()


class BadRow(Exception):
    def __init__(self, row):
        super().__init__(f"row {row}")
        self.row = row


class Eventful:
    """Each index names something that a sample may do."""

    def __init__(self, folder):
        self.folder, self.tried = folder, False

    def __getitem__(self, what):
        if what == "raise":
            raise BadRow(7)
        if what == "missing":
            Path("/no/such/folder/photo.jpg").read_bytes()
        if what == "log":
            logging.getLogger("cases").info("loading %s", what)
        if what == "flaky" and not self.tried:
            self.tried = True
            raise OSError("try again")
        if what == "hang":
            wait_for(self.folder / "release")
        if what == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if what == "where":
            return os.getcwd(), os.environ.get("RANK"), os.environ.get("SECRET")
        return what

    def __del__(self):
        if torch.utils.data.get_worker_info() is not None or self.tried:
            logging.getLogger("cases").warning("closed")


def wait_for(path):
    while not path.exists():
        time.sleep(0.05)


def node_id():
    return sys.modules["ray"].get_runtime_context().get_node_id()


class Located(Noisy):
    """Says where it was loaded, and leaves a file for each sample. Later ones wait for a sign."""

    def __init__(self, length, width, folder):
        super().__init__(length, width)
        self.folder = folder

    def __getitem__(self, index):
        if index >= 12:
            wait_for(self.folder / "go")
        sample = super().__getitem__(index)
        (self.folder / str(index)).touch()
        return sample, (node_id(), os.getpid())


class Counted:
    """Adds a line to a file at each load."""

    def __init__(self, path):
        self.path = path

    def __len__(self):
        return 64

    def __getitem__(self, index):
        with self.path.open("a") as file:
            file.write(f"{index}\n")
        return index


class Records:
    """Says which memory holds its list."""

    def __init__(self, records):
        self.records = records

    def __len__(self):
        return 4

    def __getitem__(self, index):
        address = np.frombuffer(self.records._bytes, np.uint8).ctypes.data
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, mode, offset, _, inode, *_ = line.split()
            start, end = (int(each, 16) for each in span.split("-"))
            if start <= address < end:
                memory = mode[-1], inode, int(offset, 16) + address - start
                return self.records[index], os.getpid(), memory
        raise LookupError(address)


def set_clock_ahead(worker):
    real = time.perf_counter
    time.perf_counter = lambda: real() + 1e5 * (worker + 1)
