"""Resuming subclasses and wrapped iterables that keep a state of their own."""

import itertools
import os
import threading
from collections import OrderedDict, UserDict
from types import MappingProxyType

import pytest

import typedmp
from tests.pipes.support import (
    Doubled,
    Pairs,
    Stateful,
    Unreplicable,
    items_of,
    numbers,
    open_shards,
    read_shards,
    read_with_reports,
)
from typedmp._engine import PipeEpoch
from typedmp.pipes import IterableWrapper, IterDataPipe


class Counts(IterDataPipe):
    """Passes over what it has read by itself."""

    def __init__(self, source):
        self.source, self.count = source, 0

    def __iter__(self):
        for item in itertools.islice(self.items(), self.count, None):
            self.count += 1
            yield item

    def items(self):
        return self.source

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class CountsOverTwoLaps(Counts):
    def items(self):
        return itertools.chain(self.source, self.source)


class ReadsAllFirst(Counts):
    def items(self):
        return sorted(self.source, reverse=True)


class Chained(Pairs):
    def __init__(self, *sources):
        self.sources, self.buffer = dict(enumerate(sources)), []

    @property
    def source(self):
        return itertools.chain(*self.sources.values())


class Zipped(Chained):
    @property
    def source(self):
        return map(sum, zip(*self.sources.values(), strict=False))


class BuildsItsPipe(Chained):
    source = property(lambda self: numbers(30).shuffle(buffer_size=4))


class Locked(Pairs):
    def __init__(self, source):
        super().__init__(source)
        self.lock = threading.Lock()


class Raises(Stateful):
    def state_dict(self):
        if self.at % 7:
            raise NotImplementedError
        return super().state_dict()


class ItsOwnIterator(Stateful):
    """Starts over in `__iter__`, so its state must be loaded after that."""

    def __iter__(self):
        self.at = 0
        return self

    def __next__(self):
        if self.at == self.count:
            raise StopIteration
        self.at += 1
        return self.at


def shuffled():
    return numbers(30).shuffle(buffer_size=4)


PIPES = {
    "a buffer": lambda: Pairs(shuffled()),
    "a buffer after a marker": lambda: Pairs(shuffled().sharding_filter()),
    "a buffer after a dispatch": lambda: Pairs(shuffled().sharding_round_robin_dispatch()),
    "two buffers": lambda: Pairs(Pairs(shuffled())),
    "a stateful subclass inside": lambda: Pairs(Stateful(30)),
    "a stateless subclass inside": lambda: Pairs(Doubled(shuffled())),
    "a count": lambda: Counts(shuffled()),
    "a count over two laps": lambda: CountsOverTwoLaps(shuffled()),
    "a count after reading all": lambda: ReadsAllFirst(shuffled()),
    "pipes in turn, in a dict": lambda: Chained(shuffled(), shuffled()),
    "pipes side by side": lambda: Zipped(shuffled(), shuffled().map(lambda x: 100 * x)),
    "a pipe built on the way": BuildsItsPipe,
    "its own iterator": lambda: ItsOwnIterator(30),
    "no copy": lambda: Locked(shuffled()),
    "a state_dict that raises": lambda: IterableWrapper(Raises(30)),
    "not replicable": lambda: Unreplicable(shuffled()).batch(3),
}


@pytest.mark.parametrize("name", PIPES)
def test_every_state_resumes_exactly(name):
    epoch = PipeEpoch(5, 1 if name == "no copy" else 2)
    found = read_shards(PIPES[name](), epoch)
    for cut in range(min(map(len, found))):
        resumed = read_shards(PIPES[name](), epoch, [shard[cut][1] for shard in found])
        assert list(map(items_of, resumed)) == [items_of(shard)[cut + 1 :] for shard in found]
        again = read_shards(PIPES[name](), epoch, [shard[0][1] for shard in resumed])
        assert list(map(items_of, again)) == [items_of(shard)[cut + 2 :] for shard in found]


def test_a_subclass_with_a_buffer_resumes_without_reading_its_source_again():
    read = []
    pipe = Pairs(numbers(5000).map(lambda x: read.append(x) or x))
    [cursor], _ = open_shards(pipe, PipeEpoch(0))
    list(itertools.islice(cursor, 2000))
    read.clear()
    found = read_with_reports(pipe, PipeEpoch(0), [cursor.state()])
    assert (found.items[0], found.warnings) == ((4000, 4001), [])
    assert len(read) < 1010


@pytest.mark.parametrize("mapping", [OrderedDict, UserDict, MappingProxyType])
def test_any_mapping_is_a_state(mapping):
    class Source(Stateful):
        def state_dict(self):
            return mapping(super().state_dict())

    [shard] = read_shards(Source(9), PipeEpoch(0))
    found = read_with_reports(Source(9), PipeEpoch(0), [shard[4][1]])
    assert (found.items, found.warnings) == ([5, 6, 7, 8], [])


@pytest.mark.parametrize(
    ("every", "size", "expected"), [(50, 0, 10), (1, 51_200, 10), (None, 0, 0)]
)
def test_a_count_says_when_state_dict_is_called_and_the_rest_is_replayed(every, size, expected):
    calls = []

    class Costly(Stateful):
        def state_dict(self):
            calls.append(self.at)
            return {**super().state_dict(), "padding": "x" * size}

    epoch = PipeEpoch(0, snapshot_every=every)
    [shard] = read_shards(Costly(500), epoch)
    assert len(calls) == expected
    assert read_with_reports(Costly(500), epoch, [shard[495][1]]).items == [*range(496, 500)]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    "rest", [lambda p: p, lambda p: p.sharding_filter(), lambda p: p.shuffle().batch(4).unbatch()]
)
def test_what_is_not_replicable_runs_once_in_the_training_process(rest, workers):
    seen = []
    source = Unreplicable(numbers(30).map(lambda x: seen.append(x) or x))
    pipe = rest(source).map(lambda x: (x, os.getpid()))
    options = {"num_workers": workers, "multiprocessing_context": "fork"}
    items, pids = zip(*typedmp.DataLoader(pipe, None, **options), strict=True)
    assert (sorted(items), seen) == (list(range(0, 60, 2)), list(range(30)))
    assert len(set(pids) - {os.getpid()}) == workers
