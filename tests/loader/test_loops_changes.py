"""A resume puts back what reading has changed in a stream, and never what the loop has."""

import collections
import dataclasses
import sys
import threading
import weakref

import numpy as np
import pytest
import torch
from torch.utils.data import IterableDataset

from tests.loader.test_putting_back import Files
from typedmp import DataLoader
from typedmp.pipes import IterableWrapper


class Run:
    def __init__(self):
        self.step, self.rate, self.best = 0, 1.0, float("nan")
        self.settings = {"data": {"size": 1}}
        self.weights, self.average = np.zeros(2), torch.zeros(2)
        self.schedule = Schedule(1)


@dataclasses.dataclass(slots=True)
class Schedule:
    size: int


class HoldsTheRun(IterableDataset):
    def __init__(self, run):
        self.run, self.passes = run, 0

    def __iter__(self):
        self.passes += 1
        return iter(range(self.passes, self.passes + 16))


LOADERS = {
    "stream": lambda stream: DataLoader(stream, 2, seed=0),
    "pipe": lambda stream: DataLoader(IterableWrapper(stream), 2, seed=0),
    "shards": lambda stream: DataLoader(IterableWrapper(stream), 2, seed=0, shards=2),
    "workers": lambda stream: DataLoader(IterableWrapper(stream), 2, seed=0, num_workers=2),
    "threads": lambda stream: DataLoader(
        IterableWrapper(stream).sharding_round_robin_dispatch(),
        2,
        seed=0,
        num_workers=2,
        worker_method="thread",
    ),
}


@pytest.mark.parametrize("saved_at", [11, 16])
@pytest.mark.parametrize("kind", LOADERS)
def test_a_resume_leaves_the_count_of_steps_that_a_stream_holds(kind, saved_at):
    def train(run, state=None):
        loader, seen = LOADERS[kind](HoldsTheRun(run)), []
        if state is not None:
            loader.load_state_dict(state)
        while run.step < 24:
            for batch in loader:
                run.step += 1
                seen.append((run.step, batch.tolist()))
                states[run.step] = loader.state_dict()
            states[run.step] = loader.state_dict()
        return seen

    states, resumed = {}, Run()
    whole = train(Run())
    resumed.step = saved_at
    assert train(resumed, states[saved_at]) == whole[saved_at:]


CHANGES = {
    "number": (lambda run, n: setattr(run, "rate", n / 8), lambda run: run.rate * 8),
    "from NaN": (lambda run, n: setattr(run, "best", n), lambda run: run.best),
    "new": (lambda run, n: setattr(run, "added", n), lambda run: run.added),
    "slot": (lambda run, n: setattr(run.schedule, "size", n), lambda run: run.schedule.size),
    "object": (lambda run, n: setattr(run, "schedule", Schedule(n)), lambda run: run.schedule.size),
    "nested": (
        lambda run, n: run.settings["data"].update(size=n),
        lambda run: run.settings["data"]["size"],
    ),
    "array": (lambda run, n: run.weights.fill(n), lambda run: run.weights[0]),
    "tensor": (lambda run, n: run.average.data.fill_(n), lambda run: run.average[0]),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("kind", "step"), [("stream", 2), ("stream", 7), ("workers", 5)])
def test_a_resume_leaves_what_the_loop_has_changed_only_once(kind, step, change):
    write, read = CHANGES[change]
    loader = LOADERS[kind](HoldsTheRun(run := Run()))
    for number, _ in enumerate(loader):
        if number == step:
            write(run, 2)
    resumed = LOADERS[kind](HoldsTheRun(other := Run()))
    resumed.load_state_dict(loader.state_dict())
    write(other, 3)
    assert torch.equal(torch.cat(list(resumed)), torch.cat(list(loader)))
    assert read(other) == 3


def test_what_both_the_loop_and_reading_change_is_put_back():
    class Retries(IterableDataset):
        def __init__(self):
            self.hard = []

        def __iter__(self):
            yield from range(3)
            yield self.hard.pop(0)

    for item in (loader := DataLoader(Retries(), None)):
        loader.dataset.hard.append(item + 10)
    (resumed := DataLoader(Retries(), None)).load_state_dict(loader.state_dict())
    assert list(resumed) == list(loader) == [0, 1, 2, 11]


class CountsOnAThread(IterableDataset):
    """Its thread counts the pass during the loop's first step."""

    def __init__(self, counter):
        self.counter, self.step = counter or self, 0
        self.may_count = threading.Lock()

    def __iter__(self):
        def count():
            with self.may_count:
                self.counter.step += 1

        first = self.counter.step
        self.may_count.acquire()
        self.thread = threading.Thread(target=count)
        self.thread.start()
        yield from (first, first + 1)

    def read(self, loader):
        batches = iter(loader)
        first = next(batches)
        self.may_count.release()
        self.thread.join()
        return [first, *batches]


@pytest.mark.parametrize("counter", [lambda: None, Run], ids=["in the stream", "in a helper"])
def test_a_count_that_the_streams_thread_keeps_is_put_back(counter):
    (stream := CountsOnAThread(counter())).read(loader := DataLoader(stream, None))
    resumed = DataLoader(CountsOnAThread(counter()), None)
    resumed.load_state_dict(loader.state_dict())
    assert resumed.dataset.read(resumed) == [1, 2]


def test_a_thread_may_fill_a_buffer_meanwhile():
    def act():
        while not has_ended.is_set():
            stream.run.settings.append([len(stream.run.settings)])

    stream, has_ended = HoldsTheRun(Run()), threading.Event()
    stream.run.settings = collections.deque(([n] for n in range(300)), maxlen=300)
    (actor := threading.Thread(target=act)).start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        firsts = [next(iter(DataLoader(stream, None))) for _ in range(5)]
    finally:
        sys.setswitchinterval(interval)
        has_ended.set()
        actor.join()
    assert firsts == [1, 2, 3, 4, 5]


def test_what_the_program_has_restored_in_mid_epoch_ends_as_in_a_whole_run():
    class Counts(HoldsTheRun):
        def __iter__(self):
            for item in range(16):
                self.run.step += 1
                yield item

    def train(steps=0, state=None):
        (run := Run()).model = Teacher()
        run.settings = {n: {"step": steps * (n == 99)} for n in range(100)}
        run.model.average.data += steps
        run.step, loader = steps, DataLoader(Counts(run), None)
        if state is not None:
            loader.load_state_dict(state)
        while run.step < 32:
            for _ in loader:
                run.settings[99]["step"] += 1
                run.model.average.data += 1
                states[run.step] = loader.state_dict()
        return run.settings[99]["step"], run.model.average.item(), run.step

    states = {}
    assert [train(), train(3, states[3]), train(19, states[19])] == [(32, 32, 32)] * 3


class Teacher(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("average", torch.zeros(1))


@pytest.mark.parametrize("name", ["generator", "files"])
def test_what_the_loop_assigns_and_reading_then_changes_is_put_back(name):
    loader = DataLoader(stream := Files(), None)
    batches = iter(loader)
    setattr(stream, name, getattr(Files(), name))
    list(batches)
    (resumed := DataLoader(Files(), None)).load_state_dict(loader.state_dict())
    assert list(resumed) == list(loader)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_stream_may_hold_any_kind_of_container(options):
    stream = HoldsTheRun(Run())
    kinds = collections.defaultdict, collections.Counter, collections.OrderedDict, collections.deque
    vars(stream).update({kind.__name__: kind() for kind in (*kinds, set, frozenset, bytearray)})
    stream.sparse, stream.meta = torch.eye(2).to_sparse(), torch.empty(2, device="meta")
    list(loader := DataLoader(stream, None, **options))
    loader.load_state_dict(loader.state_dict())
    assert list(loader) == list(range(2, 18))


def test_what_reading_replaces_is_not_kept_alive():
    class Sharded(IterableDataset):
        def __iter__(self):
            for size in range(4):
                self.shard = Run()
                shards.append(weakref.ref(self.shard))
                yield size

    shards = []
    alive = [sum(each() is not None for each in shards) for _ in DataLoader(Sharded(), None)]
    assert alive == [1] * 4
