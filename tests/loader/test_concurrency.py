"""`concurrency=` and `retries=`, on datasets in memory. test_remote.py has a real server."""

import asyncio
import gc
import sys
import threading

import pytest

import typedmp
from tests.faults.support import Items, at, die, eventually, load
from tests.loader.datasets import Counting, Stream, draws, listed
from tests.loader.test_resume import seed_globals

PLACES = [{}, {"num_workers": 1}, {"num_workers": 1, "worker_method": "thread"}]


def with_rng(samples):
    return samples, typedmp.rng().random()


class Plain(list):
    def __getitem__(self, index):
        return index, typedmp.rng().random()


class Meets(Plain):
    """No sample is loaded until six are in flight, which is more than a batch.

    The first batch is exempt, since under a seed its start is loaded alone.
    """

    def __init__(self, items):
        super().__init__(items)
        self.barrier = threading.Barrier(6, timeout=60)

    def __getitem__(self, index):
        if index >= 4:
            self.barrier.wait()
        return super().__getitem__(index)


class MeetsOnALoop(Plain):
    barrier = None

    async def __getitem__(self, index):
        self.barrier = self.barrier or asyncio.Barrier(6)  # tied to the first epoch's loop
        first = typedmp.rng().random()
        if index >= 4:
            await asyncio.wait_for(self.barrier.wait(), 60)
        return index, first


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", [Meets, MeetsOnALoop])
def test_samples_are_in_flight_across_batches_with_exact_draws(kind, place):
    options = {"batch_size": 4, "seed": 1, "collate_fn": with_rng}
    plain = typedmp.DataLoader(Plain(range(28)), **options)
    before = set(threading.enumerate())
    context = {"multiprocessing_context": "fork"} if place == PLACES[1] else {}
    with typedmp.DataLoader(
        kind(range(28)), concurrency=6, **options, **place, **context
    ) as loader:
        assert [list(loader), list(loader)] == [list(plain), list(plain)]
    assert eventually(lambda: set(threading.enumerate()) <= before)


def test_no_more_than_the_concurrency_are_in_flight():
    class Counts(list):
        inside = most = 0

        async def __getitem__(self, index):
            self.inside += 1
            self.most = max(self.most, self.inside)
            await asyncio.sleep(0.001)
            self.inside -= 1
            return index

    dataset = Counts(range(40))
    with typedmp.DataLoader(typedmp.Subset(dataset, range(40)), 8, concurrency=3) as loader:
        assert [n for batch in loader for n in batch.tolist()] == list(range(40))
    assert dataset.most == 3


@pytest.mark.parametrize("concurrency", [1, 4])
def test_an_async_getitems(concurrency):
    class Bulk(list):
        async def __getitems__(self, indices):
            return [-n for n in indices]

    with typedmp.DataLoader(Bulk(range(4)), 2, collate_fn=list, concurrency=concurrency) as loader:
        assert list(loader) == [[0, -1], [-2, -3]]


def test_a_state_leaves_out_what_was_in_flight():
    def build():
        return typedmp.DataLoader(Plain(range(30)), 2, True, seed=0, collate_fn=list, concurrency=8)

    first, second = build(), build()
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert list(second) == list(batches)


class FailsFirst(list):
    def __init__(self, items, failures):
        super().__init__(items)
        self.failures, self.tries = failures, {}

    def __getitem__(self, index):
        sample = index, *draws()
        self.tries[index] = self.tries.get(index, 0) + 1
        if self.tries[index] <= self.failures.get(index, 0):
            raise ConnectionError
        return sample


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("time.sleep", (slept := []).append)
    return slept


@pytest.mark.parametrize("seed", [None, 1])
def test_a_retry_makes_the_same_draws_after_growing_pauses(pauses, seed):
    def run(failures):
        seed_globals(0)
        dataset = FailsFirst(range(6), failures)
        return list(typedmp.DataLoader(dataset, 3, seed=seed, retries=3, collate_fn=listed))

    assert run({1: 3}) == run({})
    assert pauses == [0.05, 0.1, 0.2]


@pytest.mark.usefixtures("pauses")
def test_a_sample_is_skipped_only_after_its_retries():
    dataset = FailsFirst(range(4), {1: 9, 2: 9})
    loader = typedmp.DataLoader(dataset, 2, retries=2, skip_errors=1, collate_fn=listed)
    batches = iter(loader)
    assert [sample[0] for sample in next(batches)] == [0]
    with pytest.raises(ConnectionError, match="all 3 attempts"):
        next(batches)
    assert dataset.tries == {0: 1, 1: 3, 2: 3, 3: 1}


@pytest.mark.parametrize(
    ("dataset", "options", "words"),
    [
        (range(4), {"concurrency": 0}, "at least 1"),
        (range(4), {"retries": -1}, "not be negative"),
        (Stream(), {"concurrency": 2}, "needs a map-style dataset"),
        (Stream(), {"retries": 2}, "cannot go on"),
        (Counting(), {"concurrency": 2}, "has a state_dict"),
    ],
)
def test_what_cannot_work_is_refused(dataset, options, words):
    with pytest.raises(ValueError, match=words):
        typedmp.DataLoader(dataset, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and kills a worker")
def test_the_sample_that_kills_its_worker_again_is_named():
    dataset = Items(4, at(2, die))
    loader = load(dataset, batch_size=4, num_workers=1, concurrency=4, worker_restarts=2)
    with pytest.warns(typedmp.LoaderWarning), pytest.raises(typedmp.WorkerDied, match="sample 2,"):
        list(loader)


def test_the_threads_end_although_a_second_ctrl_c_cuts_the_clean_up_short(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    batches = iter(typedmp.DataLoader(range(40), 4, concurrency=4))
    next(batches)
    started = set(threading.enumerate()) - before
    assert len(started) == 4
    monkeypatch.setattr("typedmp._loader.fetchers.concurrent.ConcurrentFetcher.close", interrupted)
    with pytest.raises(KeyboardInterrupt):
        batches.close()
    del batches
    gc.collect()
    for thread in started:
        thread.join(60)
        assert not thread.is_alive()
