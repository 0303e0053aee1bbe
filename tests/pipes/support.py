"""Runs a pipe's shards in this process, as the engine would in its workers."""

import json
import random
import threading
import time
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch

from typedmp._engine import PipeEpoch, direct_links
from typedmp.pipes import IterableWrapper, IterDataPipe


def numbers(count=20):
    return IterableWrapper(range(count))


def open_shards(pipe, run, states=None):
    stream = pipe.__typedmp_stream__()
    run, states = run if run.survey else stream.begin(run), states or [None] * run.shards
    dispatcher = stream.dispatcher(run, states)
    link = direct_links(dispatcher)
    return [stream.open(run, n, link(n), state) for n, state in enumerate(states)], dispatcher


def read_shards(pipe, run, states=None):
    """For each shard, `(item, state after it)`, and last `(None, state at the end)`."""
    cursors, dispatcher = open_shards(pipe, run, states)
    found = [[] for _ in cursors]
    waiting = dict(enumerate(map(iter, cursors)))
    end = object()
    try:
        while waiting:
            for shard, items in list(waiting.items()):
                item = next(items, end)
                state = json.loads(json.dumps(cursors[shard].state()))
                found[shard].append((None if item is end else item, state))
                if item is end:
                    del waiting[shard]
    finally:
        for each in filter(None, [*cursors, dispatcher]):
            each.close()
    return found


def items_of(shard):
    return [item for item, _ in shard[:-1]]


def all_shards(pipe, shards, ranks=1, seed=0):
    runs = [PipeEpoch(seed, shards, rank, ranks) for rank in range(ranks)]
    return [items_of(shard) for run in runs for shard in read_shards(pipe, run)]


def read_with_reports(pipe, epoch, states=None):
    """All shards' items, and then all that their reports held: skipped, warnings and seconds."""
    cursors, dispatcher = open_shards(pipe, epoch, states)
    items, skipped, warnings, seconds = [], [], [], Counter()
    with ExitStack() as stack:
        for each in filter(None, [*cursors, dispatcher]):
            stack.callback(each.close)
        for cursor in cursors:
            items += cursor
            report = cursor.report()
            skipped += report.skipped
            warnings += report.warnings
            seconds.update(report.step_seconds)
    return Outcome(items, skipped, warnings, seconds)


class Outcome(NamedTuple):
    items: list
    skipped: list
    warnings: list
    seconds: Counter


def draws():
    return random.random(), float(np.random.random()), float(torch.rand(()))


def pipe_threads():
    # The lender serves typedmp.sharing for the life of the process, once any test has used that.
    ours = [thread for thread in threading.enumerate() if thread.name.startswith("typedmp")]
    return [thread for thread in ours if thread.name != "typedmp-lender"]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Stateful(IterDataPipe):
    """Follows StatefulDataLoader's convention, and goes back to its start when it ends."""

    def __init__(self, count):
        self.count, self.at = count, 0

    def __iter__(self):
        while self.at < self.count:
            self.at += 1
            yield self.at - 1
        self.at = 0

    def state_dict(self):
        return {"at": (np.int64(self.at),)}

    def load_state_dict(self, state):
        self.at = state["at"][0].item()


class Doubled(IterDataPipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        for item in self.source:
            yield 2 * item


class Unreplicable(Doubled):
    def is_replicable(self):
        return False


class Pairs(IterDataPipe):
    """Gives its source's items in twos, reading three at a time, and saves only its buffer."""

    def __init__(self, source):
        self.source, self.buffer = source, []

    def __iter__(self):
        for item in self.source:
            self.buffer.append(item)
            if len(self.buffer) == 3:
                yield self.buffer.pop(0), self.buffer.pop(0)
        while self.buffer:
            yield (self.buffer.pop(0),)

    def state_dict(self):
        return {"buffer": list(self.buffer)}

    def load_state_dict(self, state):
        self.buffer = list(state["buffer"])
