"""A state from any point gives an uninterrupted run's samples from then on, or the loader warns.

One loader runs undisturbed. Its twin is replaced, again and again, by a new loader that is given
its state. Each has global generators of its own, as it would in its own process.
"""

import collections
import contextlib
import random
import sys
import types
import warnings

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from torch.utils import data

import typedmp
from tests.effort import examples
from tests.loader.datasets import listed
from tests.loader.test_resume import seed_globals, through_a_file
from typedmp.pipes import IterableWrapper, IterDataPipe

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="forks its workers"),
]

MAPPINGS = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "defaultdict": lambda entries: collections.defaultdict(int, entries),
    "UserDict": collections.UserDict,
    "read-only": types.MappingProxyType,
}


def my_rows(length):
    worker = data.get_worker_info()
    return list(range(worker.id, length, worker.num_workers) if worker else range(length))


class Stateful:
    """Its state is its `KEPT` attributes, in a mapping of the given kind."""

    KEPT = ()

    def __init__(self, length, mapping):
        self.length, self.mapping = length, mapping

    def __len__(self):
        return self.length

    def state_dict(self):
        return MAPPINGS[self.mapping]({name: getattr(self, name) for name in self.KEPT})

    def load_state_dict(self, state):
        vars(self).update(state)


class CountingRows(Stateful):
    KEPT, reads = ("reads",), 0

    def __getitem__(self, index):
        self.reads += 1
        return index, self.reads


class Rewinds(Stateful):
    """Goes on from its place, and starts over in a new order when it reaches its end."""

    KEPT, place, epochs = ("place", "epochs"), 0, 0

    def __iter__(self):
        rows = my_rows(self.length)
        random.Random(self.epochs).shuffle(rows)
        while self.place < len(rows):
            self.place += 1
            yield rows[self.place - 1]
        self.place, self.epochs = 0, self.epochs + 1


class Cursor(Stateful):
    KEPT, place = ("place",), 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.place == len(rows := my_rows(self.length)):
            raise StopIteration
        self.place += 1
        return rows[-self.place]


class ResetsInIter(Cursor):
    """It is its own iterator, so a state that is loaded before `iter()` would be lost."""

    def __iter__(self):
        self.place = 0
        return self


class HasCursor:
    def __init__(self, length, mapping):
        self.arguments = length, mapping

    def __iter__(self):
        return Cursor(*self.arguments)


class HiddenGenerator:
    """Its order comes from a generator that it never shows."""

    def __init__(self, length, _):
        shuffler = random.Random(1)
        self.draw = lambda: shuffler.sample(my_rows(length), len(my_rows(length)))

    def __iter__(self):
        return iter(self.draw())


class HiddenCount:
    def __init__(self, length, _):
        self.length, self.epochs = length, 0

    def __iter__(self):
        self.epochs += 1
        return iter(np.roll(my_rows(self.length), self.epochs).tolist())


class Pairs(Stateful, IterDataPipe):
    """A step with a state of its own, whose source has to keep its place too."""

    KEPT, waiting = ("waiting",), ()

    def __init__(self, length, mapping):
        super().__init__(length, mapping)
        self.source = IterableWrapper(range(length)).shuffle(buffer_size=3).sharding_filter()

    def __iter__(self):
        for number in self.source:
            before, self.waiting = self.waiting, (number,)
            yield (*before, number)


def sampled(kind):
    return lambda length, mapping: {"dataset": range(length), "sampler": kind(length, mapping)}


def streamed(kind):
    stream = type(f"{kind.__name__}Stream", (kind, data.IterableDataset), {})
    return lambda length, mapping: {"dataset": stream(length, mapping)}


ANY_BATCH_SIZE = {
    "in order": lambda length, _: {"dataset": range(length)},
    "shuffled": lambda length, _: {"dataset": range(length), "shuffle": True},
    "weighted": sampled(lambda length, _: data.WeightedRandomSampler([1] * length, length)),
    "by epoch": sampled(lambda length, _: data.DistributedSampler(range(length), 1, 0)),
    "rewinding sampler": sampled(Rewinds),
    "sampler with cursor": sampled(HasCursor),
}
EXACT = ANY_BATCH_SIZE | {
    "counting rows": lambda *how: {"dataset": CountingRows(*how), "shuffle": True},
    "rewinding stream": streamed(Rewinds),
    "stream with cursor": streamed(HasCursor),
    "stream that resets in iter": streamed(ResetsInIter),
    "step with state": lambda *how: {"dataset": Pairs(*how)},
}
SOURCES = EXACT | {
    "sampler with a hidden generator": sampled(HiddenGenerator),
    "sampler with a hidden count": sampled(HiddenCount),
    "stream with a hidden generator": streamed(HiddenGenerator),
    "stream with a hidden count": streamed(HiddenCount),
}
END = "end"


def global_states():
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


class Run:
    """A loader with its current iterator, its own global generators and its warnings."""

    def __init__(self, build, seed):
        seed_globals(seed)
        self.loader, self.batches, self.warnings = build(seed), None, []
        self.generators = global_states()

    @contextlib.contextmanager
    def active(self):
        python, numpy, pytorch = self.generators
        random.setstate(python), np.random.set_state(numpy), torch.set_rng_state(pytorch)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.filterwarnings(
                "ignore", "This DistributedSampler|drop_last"
            )  # advice, not doubt
            yield self.loader
        self.warnings += [each for each in caught if each.category is typedmp.LoaderWarning]
        self.generators = global_states()

    def begin(self):
        with self.active() as loader:
            self.batches = iter(loader)

    def step(self):
        if self.batches is None:
            self.begin()
        with self.active():
            batch = next(self.batches, END)
        if batch == END:
            self.batches = None
        return batch


class Resumed(RuleBasedStateMachine):
    WORKERS = st.just(0)
    whole = twin = None

    @initialize(
        data=st.data(),
        source=st.sampled_from(list(SOURCES)),
        mapping=st.sampled_from(list(MAPPINGS)),
        length=st.integers(5, 10),
        size=st.integers(1, 4),
        drop_last=st.booleans(),
        randomness=st.sampled_from(["global", "generator", "seed"]),
    )
    def start(self, data, source, mapping, length, size, drop_last, randomness):
        options = {"drop_last": drop_last, "collate_fn": listed}
        if workers := data.draw(self.WORKERS, "workers"):
            options |= {"num_workers": workers, "multiprocessing_context": "fork"}
            options["max_cores"] = 2
            options["persistent_workers"] = data.draw(st.booleans(), "persistent")

        def build(seed):
            own = {"generator": torch.Generator().manual_seed(seed), "seed": 3}
            chosen = {name: value for name, value in own.items() if name == randomness}
            arguments = SOURCES[source](length, mapping)
            return typedmp.DataLoader(**arguments, batch_size=self.size, **options, **chosen)

        self.size, self.build = size, build
        # A shard that ends within its first batch never has a state from before its end.
        has_short_shard = "stream" in source and workers in (2, "auto") and length // 2 < size
        self.exact = source in EXACT and not has_short_shard
        # Where only the iterator has a state, nothing says that the source itself keeps none.
        self.may_warn = not self.exact or "cursor" in source
        self.resizable = source in ANY_BATCH_SIZE and not drop_last
        self.whole, self.twin = Run(build, 0), Run(build, 0)
        self.owed, self.reloads, self.resized, self.excused = [], 0, False, False

    def expected(self, count):
        """The undisturbed run's next batch, or its next samples once the batch size has changed."""
        if not self.resized:
            return self.whole.step()
        while len(self.owed) < count and END not in self.owed:
            batch = self.whole.step()
            self.owed += [END] if batch == END else batch
        if self.owed[0] == END:
            return self.owed.pop(0)
        batch = [sample for sample in self.owed[:count] if sample != END]
        del self.owed[: len(batch)]
        return batch

    @rule(steps=st.integers(1, 5))
    def iterate(self, steps):
        for _ in range(steps):
            if self.excused:
                return
            with self.may_be_refused():
                got, expected = self.twin.step(), self.expected(self.size)
                if got != expected and not self.exact and self.twin.warnings:
                    self.excused = True
                else:
                    assert got == expected

    @contextlib.contextmanager
    def may_be_refused(self):
        try:
            yield
        except typedmp.StateError:
            if self.exact:
                raise
            self.excused = True

    def between_epochs(self):
        return self.whole.batches is None and self.twin.batches is None and not self.owed

    @precondition(between_epochs)
    @rule()
    def make_an_iterator(self):
        with self.may_be_refused():
            self.whole.begin(), self.twin.begin()

    @precondition(between_epochs)
    @rule(epoch=st.integers(0, 9))
    def set_epoch(self, epoch):
        for run in (self.whole, self.twin):
            with run.active() as loader:
                loader.set_epoch(epoch)

    @rule(size=st.none() | st.integers(1, 4))
    def save_and_resume(self, size):
        with self.twin.active() as loader:
            state = through_a_file(loader.state_dict())
            loader.close()
        if size and self.resizable:
            self.size, self.resized = size, True
        self.reloads += 1
        earlier, self.twin = self.twin.warnings, Run(self.build, self.reloads)
        self.twin.warnings += earlier
        with self.twin.active() as loader:
            loader.load_state_dict(state)

    def teardown(self):
        if self.twin is None:
            return
        try:
            if sys.exc_info()[0] is None:
                self.iterate(8)  # so that the last resume is checked too
                assert self.may_warn or not self.twin.warnings
        finally:
            self.whole.loader.close(), self.twin.loader.close()


class ResumedWithWorkers(Resumed):
    WORKERS = st.sampled_from([1, 2, 2, "auto"])


@pytest.mark.parametrize(("machine", "count"), [(Resumed, 100), (ResumedWithWorkers, 5)])
def test_a_state_from_any_point(machine, count):
    run_state_machine_as_test(machine, settings=examples(count, stateful_step_count=8))


def test_a_shard_that_is_shorter_than_a_batch_keeps_its_state_between_epochs():
    def build():
        options = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "fork"}
        return typedmp.DataLoader(
            **streamed(Rewinds)(7, "dict"), batch_size=4, collate_fn=listed, **options
        )

    with build() as first, build() as resumed:
        assert sorted(map(len, first)) == [3, 4]
        resumed.load_state_dict(first.state_dict())
        assert [list(resumed), list(resumed)] == [list(first), list(first)]


def test_set_epoch_between_a_load_and_a_save_is_saved():
    first, second, third = (
        typedmp.DataLoader(**SOURCES["by epoch"](9, None), batch_size=9) for _ in range(3)
    )
    second.load_state_dict(first.state_dict())
    second.set_epoch(2)
    third.load_state_dict(second.state_dict())
    assert torch.equal(*second, *third)


@pytest.mark.parametrize("options", [{"num_workers": "auto"}, {"distributed": True}])
def test_a_state_from_before_the_loader_has_drawn_its_seed(options):
    first, resumed = (typedmp.DataLoader(range(20), 20, True, **options) for _ in range(2))
    with first, resumed:
        generator = torch.get_rng_state()
        state = first.state_dict()
        assert torch.equal(torch.get_rng_state(), generator)
        expected = [*first, *first]
        resumed.load_state_dict(state)
        assert torch.equal(torch.cat([*resumed, *resumed]), torch.cat(expected))
