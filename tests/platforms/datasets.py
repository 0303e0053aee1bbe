"""Datasets that a spawned worker can import."""

import os
import random
import time
from pathlib import Path

import numpy as np
import psutil
import torch

import typedmp

PATIENCE = 400  # seconds: a process under Wine on a busy machine can take minutes to start


class Mixed(typedmp.Dataset):
    """Small and large tensors, an array, text, and a draw from each global generator."""

    def __init__(self):
        self.table = torch.arange(12 * 2**16, dtype=torch.float32).view(12, -1)

    def __len__(self):
        return len(self.table)

    def __getitem__(self, index):
        draws = [random.random(), np.random.random(), torch.rand(()).item()]
        return {"row": self.table[index], "index": index, "draws": np.array(draws), "name": "é"}


class Counting(typedmp.IterableDataset):
    """Each worker yields its share of 0 to 19, and can save its place."""

    done = 0

    def __iter__(self):
        info = typedmp.get_worker_info()
        for number in range(info.id, 20, info.num_workers)[self.done :]:
            self.done += 1
            yield number
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class Troubled(typedmp.Dataset):
    """Sample 2 has a fault. With a `marker` file, only the first time in any process."""

    def __init__(self, fault, marker=None):
        self.fault, self.marker = fault, marker

    def __len__(self):
        return 6

    def __getitem__(self, index):
        if index == 2 and not (self.marker and Path(self.marker).exists()):
            if self.marker:
                Path(self.marker).touch()
            self.fault()
        return index, os.getpid()


def missing_file():
    raise FileNotFoundError(2, "No such file", "2.bin")


def crash(*_):
    os._exit(7)


def hang():
    time.sleep(10 * PATIENCE)


class DiesOnArrival(typedmp.Dataset):
    """Ends a spawned worker while it unpickles, with much of the dataset still unread."""

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index

    def __reduce__(self):
        return crash, (), {"ballast": bytes(2**22)}


def has_ended(pid, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False
