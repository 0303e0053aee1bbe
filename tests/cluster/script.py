"""A training script that joins through RAY_ADDRESS, defines all in `__main__`, and then waits."""

import os
import random
import signal
import sys
import time
from typing import NamedTuple

import typedmp


class Record(NamedTuple):
    text: str


class Index(NamedTuple):
    row: int


class Sample(NamedTuple):
    row: int
    record: object
    offset: int


class Oops(Exception):
    pass


offset = 0


def set_offset(worker):
    global offset
    offset = 100


class Rows:
    def __init__(self, records):
        self.records = records

    def __getitem__(self, index):
        if index.row == 2:
            raise Oops
        if index.row == 3:
            time.sleep(3600)
        return Sample(index.row, self.records[index.row], offset)


def save_and_leave(*_):
    sys.exit(0)


signal.signal(signal.SIGTERM, save_and_leave)
loader = typedmp.DataLoader(
    Rows(typedmp.SharedList(map(Record, "ab"))),
    batch_size=None,
    sampler=[Index(n) for n in range(4)],
    collate_fn=lambda sample: sample,
    worker_init_fn=set_offset,
    num_workers=1,
    worker_method="ray",
)
assert "ray" not in sys.modules
before = random.getstate()
batches = iter(loader)
first, second = next(batches), next(batches)
assert (first, second) == ((0, ("a",), 100), (1, ("b",), 100))
assert (type(first), type(first.record)) == (Sample, Record)
assert signal.getsignal(signal.SIGTERM) is save_and_leave
assert random.getstate() == before
try:
    next(batches)
except Oops:
    os.write(1, b"ready\n")
next(batches)
