"""`num_workers="auto"` on real processes: it tunes, and never changes a batch."""

import contextlib
import copy
import dataclasses
import itertools
import json
import multiprocessing
import os
import pickle
import random
import signal
import sys
import time

import numpy as np
import pytest
import torch

import typedmp
from tests.effort import some
from tests.faults.support import eventually
from tests.loader.datasets import Augmented, Counting, Rewinding, draws, listed
from typedmp._engine.tuning import monitor
from typedmp.pipes import IterableWrapper

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="forks, and kills workers"),
]


def auto(dataset, batch_size=4, **options):
    options = {"collate_fn": listed, "multiprocessing_context": "fork", "max_cores": 2} | options
    return typedmp.DataLoader(dataset, batch_size, num_workers="auto", **options)


def fixed(dataset, batch_size=4, **options):
    return typedmp.DataLoader(dataset, batch_size, **{"collate_fn": listed} | options)


def epochs(loader, count=3):
    return [list(loader) for _ in range(count)]


def pids():
    return {each.pid for each in multiprocessing.active_children() if "typedmp-worker" in each.name}


class Waits(Augmented):
    def __init__(self, length, seconds=0.01):
        super().__init__(length)
        self.seconds = seconds

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return index, *draws()


class Logs(list):
    """Notes each load in a file."""

    def __init__(self, items, path):
        super().__init__(items)
        self.path = str(path)

    def __getitem__(self, index):
        with open(self.path, "a") as log:
            log.write(f"{index} {os.getpid()}\n")
        return super().__getitem__(index)

    def loads(self):
        with open(self.path) as log:
            return [tuple(map(int, line.split())) for line in log]


class SlowLogs(Logs):
    def __getitem__(self, index):
        time.sleep(0.02)
        return super().__getitem__(index)


def drawing_collate(samples):
    return samples, draws()


ORDERS = {
    "shuffle": lambda: {"shuffle": True},
    "drop last": lambda: {"shuffle": True, "drop_last": True},
    "weighted": lambda: {"sampler": typedmp.WeightedRandomSampler([1, 2] * 20, 33)},
    "computed": lambda: {"sampler": typedmp.LargeRandomSampler(range(41))},
    "batches": lambda: {"batch_size": 1, "batch_sampler": [[3, 1, 4, 1], [5], [9, 2, 6]]},
    "unbatched": lambda: {"batch_size": None},
    "rank": lambda: {"shuffle": True, "distributed": (1, 3)},
}


@pytest.mark.parametrize("order", some(ORDERS, 2))
def test_the_batches_are_those_of_any_fixed_number_of_workers(order):
    options = {"seed": 3, "collate_fn": drawing_collate}
    with auto(Waits(41, 0.002), **options, **ORDERS[order]()) as loader:
        assert epochs(loader) == epochs(fixed(Augmented(41), **options, **ORDERS[order]()))


def test_without_a_seed_it_draws_one_from_torch_and_saves_it():
    def run(seed):
        torch.manual_seed(seed)
        with auto(Augmented(), shuffle=True) as loader:
            return list(loader), loader.state_dict(), list(loader)

    first, state, second = run(1)
    assert (run(1)[0], run(2)[0] != first) == (first, True)
    for resumed in (auto(Augmented(), shuffle=True), fixed(Augmented(), shuffle=True)):
        with resumed:
            resumed.load_state_dict(state)
            assert list(resumed) == second


@pytest.fixture
def told(monkeypatch):
    """What a test puts here, the tuner takes for measured. Each decision moves its clock on."""
    figures, clock, decide = {}, itertools.count(), monitor.decide

    def decide_as_told(measured, last, budget):
        return decide(dataclasses.replace(measured, now=next(clock), **figures), last, budget)

    monkeypatch.setattr(monitor, "decide", decide_as_told)
    return figures


# Five workers keep up with this loop.
WAITING = {
    "batch_seconds": 0.16,
    "blocked_seconds": 0.16,
    "slowest_seconds": 0.16,
    "cpu_seconds": 0,
    "unevenness": 0,
    "ready_workers": 2,
    "loop_seconds": 0.05,
}


def test_it_adds_workers_while_they_wait_and_retires_them(told):
    """The batches' times are real. Load can only lengthen them, and that adds workers."""
    dataset, got = Waits(4000, 0.02), []

    def train_until(condition):
        for batch in batches:
            got.append(batch)
            if condition():
                return
        pytest.fail("the number of workers did not follow")

    with auto(dataset, seed=0) as loader:
        told["loop_seconds"] = 0.01
        batches = iter(loader)
        train_until(lambda: len(pids()) > 4)
        told["loop_seconds"] = 3600
        train_until(lambda: len(pids()) <= 2)
        chosen = [int(note.split()[0]) for note in loader.stats().tuning]
        assert max(chosen) > min(chosen[chosen.index(max(chosen)) :])
    assert got == list(fixed(Augmented(4 * len(got)), seed=0))


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_worker_that_is_added_in_mid_epoch_has_the_dataset_as_it_was_at_iter(method, told):
    class Waiting(list):
        def __getitem__(self, index):
            time.sleep(0.005)
            return self.step, tuple(self.notes), os.environ.get("STEP"), os.getpid()

    dataset, workers = Waiting(range(10**5)), set()
    dataset.step, dataset.notes = 0, []
    told.update(WAITING, loop_seconds=3600)  # so the first two are enough, until the first step
    loader = auto(dataset, None, multiprocessing_context=method)
    with loader, pytest.MonkeyPatch.context() as patch:
        for *seen, worker in loader:
            assert seen == [0, (), None]
            dataset.step += 1
            dataset.notes.append("later")
            patch.setenv("STEP", "later")
            told.update(WAITING)
            workers.add(worker)
            if len(workers) > 3:
                break
    assert len(workers) > 3


@pytest.mark.parametrize("cores", [0.1, 2])
def test_the_sampler_is_read_a_fixed_distance_ahead(cores):
    def counted():
        for index in range(400):
            read.append(index)
            yield index

    read = []
    with auto(Waits(400, 0.001), None, sampler=counted(), max_cores=cores) as loader:
        assert [len(read) for _ in loader] == [min(128 + n, 400) for n in range(1, 401)]


def test_a_slow_sample_holds_up_no_other_batch(tmp_path):
    class WaitsForTheRest(Logs):
        def __getitem__(self, index):
            if index == 200:
                assert eventually(lambda: {201, 202, 203} <= {n for n, _ in self.loads()})
            return super().__getitem__(index)

    with auto(WaitsForTheRest(range(300), tmp_path / "log"), None) as loader:
        assert list(loader) == list(range(300))


def test_the_first_batch_is_loaded_by_several_workers(tmp_path):
    class WaitsForHelp(Logs):
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            assert eventually(lambda: len({pid for _, pid in self.loads()}) > 1)
            return sample

    dataset = WaitsForHelp(range(16), tmp_path / "log")
    with auto(dataset, 16) as loader:
        assert next(iter(loader)) == list(range(16))
        first = dataset.loads()[:16]
    assert sorted(index for index, _ in first) == list(range(16))
    assert len({pid for _, pid in first}) > 1


class LosesItsValue:
    def __init__(self, value=None):
        self.value = value

    def __reduce__(self):
        return LosesItsValue, ()


def test_samples_that_a_pickle_would_change_are_not_sent_between_workers():
    dataset = [LosesItsValue(n) for n in range(8)]
    with auto(dataset, 8, collate_fn=lambda samples: [s.value for s in samples]) as loader:
        assert list(loader) == [list(range(8))]


@pytest.mark.parametrize("persistent", [False, True])
def test_nothing_is_loaded_for_an_epoch_before_its_iter(tmp_path, persistent):
    dataset = Logs(range(24), tmp_path / "log")
    with auto(dataset, shuffle=True, seed=1, persistent_workers=persistent) as loader:
        for _ in loader:
            time.sleep(0.01)
        assert bool(pids()) == persistent
    assert sorted(index for index, _ in dataset.loads()) == list(range(24))


def test_later_epochs_start_with_the_workers_of_the_last_and_split_several_batches(tmp_path, told):
    dataset = Logs(range(96), tmp_path / "log")
    told.update(WAITING)
    with auto(dataset, 8) as loader:
        assert len(list(loader)) == 12
        assert loader.stats().tuning[-1].startswith("5 workers")
        before, batches = len(dataset.loads()), iter(loader)
        assert len(pids()) > 3
        assert [n for batch in batches for n in batch] == list(range(96))
    loaded_by = dict(dataset.loads()[before:])
    assert all(len({loaded_by[n] for n in range(start, start + 8)}) > 1 for start in (0, 8))


SCALE = 1
CONFIG = {"offset": 0}


def shifted(number):
    return [number + CONFIG["offset"] for _ in os.environ.get("REPEATS", "x")]


class Changing:
    kind = 0

    def __init__(self):
        self.epoch, self.rows, self.table = 0, list(range(12)), np.zeros(1 << 18)
        self.shared, self.settings = torch.zeros(1).share_memory_(), {"a": [0]}
        self.lock, self.transform = multiprocessing.Lock(), abs

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        parts = self.epoch, self.table[-1], self.shared.item(), self.settings["a"][0], self.kind
        return shifted(self.transform(self.rows[index] * SCALE)), *parts, random.random()


CHANGES = {
    "dataset.set_epoch": lambda d, loader, patch: d.set_epoch(5),
    "loader.set_epoch": lambda d, loader, patch: loader.set_epoch(7),
    "shared tensor": lambda d, loader, patch: d.shared.add_(1),
    "list": lambda d, loader, patch: d.rows.reverse(),
    "length": lambda d, loader, patch: d.rows.append(99),
    "array": lambda d, loader, patch: d.table.put(-1, 3),
    "nested": lambda d, loader, patch: d.settings["a"].insert(0, 4),
    "function": lambda d, loader, patch: setattr(d, "transform", float),
    "class": lambda d, loader, patch: patch.setattr(Changing, "kind", 1),
    "global": lambda d, loader, patch: patch.setitem(globals(), "SCALE", 2),
    "a helper's global": lambda d, loader, patch: patch.setitem(CONFIG, "offset", 2),
    "environment": lambda d, loader, patch: patch.setenv("REPEATS", "xx"),
    "collate_fn": lambda d, loader, patch: setattr(loader, "collate_fn", tuple),
    "seed": lambda d, loader, patch: setattr(loader, "seed", 9),
}


@pytest.mark.parametrize("setter", ["dataset.set_epoch", "loader.set_epoch"])
def test_changes_between_epochs_show_in_every_batch(setter):
    def run(build):
        dataset = Changing()
        with build(dataset, shuffle=True, seed=2) as loader, pytest.MonkeyPatch.context() as patch:
            first = list(loader)
            for name, change in CHANGES.items():
                if name == setter or "set_epoch" not in name:
                    change(dataset, loader, patch)
            return [first, list(loader)]

    assert run(auto) == run(fixed)


class Caches(list):
    scale = 1

    def __getitem__(self, index):
        return vars(self).setdefault("cache", {}).setdefault(index, index * self.scale)


class AugmentsInPlace(list):
    def __getitem__(self, index):
        row = super().__getitem__(index)
        row += 1
        return row.tolist()


class TakesItsShareInPlace(typedmp.IterableDataset):
    files = range(12)

    def __iter__(self):
        worker = typedmp.get_worker_info()
        self.files = self.files[worker.id :: worker.num_workers]
        return iter(self.files)


@pytest.mark.parametrize(
    "make",
    [lambda: Caches(range(12)), lambda: AugmentsInPlace(np.zeros((12, 2))), TakesItsShareInPlace],
)
def test_what_a_worker_changes_is_gone_in_the_next_epoch_as_with_torch(make):
    def run(loader):
        return [setattr(loader.dataset, "scale", epoch) or list(loader) for epoch in range(3)]

    stock = torch.utils.data.DataLoader(make(), 4, num_workers=1, collate_fn=listed)
    with auto(make()) as loader:
        assert run(loader) == run(stock)


def test_a_samplers_generator_gives_the_seed():
    def order(seed):
        sampler = typedmp.RandomSampler(range(20), generator=torch.Generator().manual_seed(seed))
        with auto(range(20), sampler=sampler) as loader:
            return list(loader)

    assert order(0) == order(0) != order(1)


def test_a_state_loads_into_the_loader_that_saved_it():
    with auto(Augmented(), shuffle=True, seed=1) as loader:
        batches = iter(loader)
        next(batches)
        state, rest, following = loader.state_dict(), list(batches), list(loader)
        loader.load_state_dict(state)
        assert epochs(loader, 2) == [rest, following]


def test_two_iterators_are_independent():
    with auto(range(20)) as loader:
        assert list(zip(loader, loader, strict=True)) == [(b, b) for b in fixed(range(20))]


STREAMS = {
    "pipe": lambda: (
        IterableWrapper(range(200)).shuffle(buffer_size=9).map(Waits(0, 0.004).__getitem__)
    ),
    "dispatched": lambda: (
        IterableWrapper(range(200)).sharding_round_robin_dispatch().map(Waits(0, 0.004).__getitem__)
    ),
    "iterable": Rewinding,
    "stateful": Counting,
}


@pytest.mark.parametrize(("name", "shards"), [*zip(STREAMS, (8, 8, 1, 1), strict=True)])
def test_a_stream_keeps_its_shards_wherever_they_run(name, shards):
    context = {"multiprocessing_context": "fork"}
    with fixed(STREAMS[name](), num_workers=shards, seed=1, **context) as loader:
        expected = epochs(loader, 2)
    with auto(STREAMS[name](), seed=1) as loader:
        batches = iter(loader)
        first, state = next(batches), loader.state_dict()
        assert [[first, *batches], list(loader)] == expected
    with auto(STREAMS[name](), seed=1, max_cores=3) as loader:
        loader.load_state_dict(state)
        assert list(loader) == expected[0][1:]


def test_restarts_and_skipped_samples(tmp_path):
    class Hazardous(Augmented):
        def __getitem__(self, index):
            if index == 13 and os.getpid() != parent and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return 1 // (index % 10 - 1), *draws()

    parent, options = os.getpid(), {"seed": 1, "skip_errors": 3}
    with auto(Hazardous(), worker_restarts=1, **options) as loader:
        with pytest.warns(typedmp.LoaderWarning, match="Restarting a worker"):
            got = epochs(loader, 2)
        assert loader.stats().skipped == 6
    assert got == epochs(fixed(Hazardous(), **options), 2)


@pytest.mark.usefixtures("impatient")
def test_a_timeout_is_not_put_off_by_tuning():
    class Stalls(list):
        def __getitem__(self, index):
            return time.sleep(600 * (index == 9))

    with auto(Stalls(range(10)), 1, timeout=1) as loader:
        batches, got = iter(loader), []
        while len(got) < 9:
            with contextlib.suppress(typedmp.WorkerTimeout):  # on a loaded machine
                got += next(batches)
        with pytest.raises(typedmp.WorkerTimeout, match="sample 9"):
            next(batches)


def test_a_pause_stops_all_reading(tmp_path):
    dataset = SlowLogs(range(48), tmp_path / "log")  # slow, so that loads are under way
    with auto(dataset) as loader:
        batches = iter(loader)
        first = next(batches)
        batches.pause()
        loads = dataset.loads()
        assert list(batches) == []
        time.sleep(0.1)
        assert dataset.loads() == loads
        batches.resume()
        assert [first, *batches] == list(fixed(range(48)))


def test_frameworks_read_a_number_that_keeps_the_setting():
    loader = auto(range(4), max_cores=3)
    assert json.dumps(loader.num_workers) == "3"
    rebuilt = typedmp.DataLoader(range(4), num_workers=loader.num_workers)
    later = typedmp.DataLoader(range(4))
    later.num_workers = "auto"
    copies = rebuilt, later, copy.copy(loader), pickle.loads(pickle.dumps(loader))
    assert all(each.stats()._setup.automatic for each in copies)
    loader.num_workers = 1
    assert not loader.stats()._setup.automatic


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_workers": "many"}, 'a number or "auto"'),
        ({"num_workers": "auto", "max_cores": 0}, "max_cores must be"),
        ({"num_workers": "auto", "max_memory": 0}, "max_memory must be at least 1"),
        ({"num_workers": "auto", "worker_method": "thread"}, "use concurrency="),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        typedmp.DataLoader(range(4), **options)
