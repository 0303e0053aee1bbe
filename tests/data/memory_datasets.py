"""Datasets for the tests of SharedList and cached, where spawned workers can import them."""

import os
import random
import signal

import numpy as np
import psutil
import torch

import typedmp
from typedmp._ipc import SharedFile


def record(number):
    return {"path": f"images/{number:09}.jpg", "label": number % 1000, "tags": [str(number)] * 3}


class Records:
    def __init__(self, records):
        self.records = records

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        return self.records[index]["label"]


class Growth(Records):
    """Sample 0 reads every record, and is how much private memory that cost."""

    def __len__(self):
        return 1

    def __getitem__(self, index):
        before = psutil.Process().memory_full_info().uss
        total = sum(each["label"] for each in self.records)
        return total, psutil.Process().memory_full_info().uss - before


class Counted:
    """Counts the loads of each sample, in every process."""

    def __init__(self, length=12, width=8):
        self.loads = torch.zeros(length, dtype=torch.int64).share_memory_()
        self.width = width

    def __len__(self):
        return len(self.loads)

    def __getitem__(self, index):
        self.loads[index] += 1
        return torch.full((self.width,), index % len(self)), np.full(self.width, index % len(self))


class KilledWhileStoring(Counted):
    """The first process to load sample 3 is killed halfway through its nth write."""

    def __init__(self, writes):
        super().__init__(length=6, width=2000)
        self.writes = writes

    def __getitem__(self, index):
        if index == 3 and not self.loads[3]:
            write, left = SharedFile.write, iter(range(self.writes))

            def dying(file, offset, data):
                if next(left, None) is None:
                    write(file, offset, data[: len(data) // 2])
                    os.kill(os.getpid(), signal.SIGKILL)
                write(file, offset, data)

            SharedFile.write = dying
        return super().__getitem__(index)


class Noisy:
    def __init__(self, source):
        self.source = source
        self.transforms = [np.random.default_rng(0), random.Random(0), torch.Generator()]

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return {
            "torch's global": lambda: torch.rand(()).item(),
            "numpy.random": np.random.rand,
            "random module": random.random,
            "typedmp.rng()": lambda: typedmp.rng().random(),
            "dataset.transforms[0]": self.transforms[0].random,
            "dataset.transforms[1]": self.transforms[1].random,
            "dataset.transforms[2]": lambda: torch.rand((), generator=self.transforms[2]).item(),
        }[self.source]()


def add_noise(sample):
    return sample[0] + torch.rand(())


def add_keyed_noise(sample):
    return sample[0] + typedmp.rng().random()
