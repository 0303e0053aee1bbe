"""Pipes under real loaders: each item once, and exact resumes."""

import itertools
import json
import os
import pickle
import random

import pytest
import torch

import typedmp
from tests.effort import UNFORKED, sweep
from tests.pipes.support import (
    Doubled,
    Stateful,
    all_shards,
    draws,
    items_of,
    numbers,
    open_shards,
    read_shards,
    read_with_reports,
)
from typedmp._engine import PipeEpoch
from typedmp.pipes import DataLoader2, IterableWrapper, IterDataPipe, MultiProcessingReadingService
from typedmp.pipes._graph.steps import shuffling

# Nothing pickles a generator, and torch's loader cannot pickle a lambda.
FORKED = {"multiprocessing_context": "fork"}


class SplitsItself(torch.utils.data.IterableDataset):
    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        return iter(range(info.id, 40, info.num_workers) if info else range(40))


class ShufflesItself(IterDataPipe):
    def __init__(self, order):
        self.order = order

    def __iter__(self):
        yield from self.order()


def load(pipe, workers=2, **options):
    return typedmp.DataLoader(pipe, None, num_workers=workers, collate_fn=lambda x: x, **options)


FORTY = {
    "no marker": numbers(40).map(abs).shuffle(),
    "filter after a shuffle": numbers(40).map(abs).shuffle().sharding_filter(),
    "two filters": numbers(40).sharding_filter().shuffle().sharding_filter(),
    "dispatch": numbers(40).shuffle().sharding_round_robin_dispatch().prefetch(2),
    "splits itself": IterableWrapper(SplitsItself()).sharding_filter(),
    "random": ShufflesItself(lambda: random.sample(range(40), 40)).sharding_filter(),
    "torch": ShufflesItself(lambda: torch.randperm(40).tolist()).prefetch().sharding_filter(),
    "rng": ShufflesItself(lambda: typedmp.rng().permutation(40).tolist()),
    "subclass": Doubled(numbers(40).shuffle().sharding_filter()).map(lambda x: x // 2),
}


@sweep(name=FORTY, seed=[None, 1])
def test_each_item_once(name, seed):
    assert sorted(load(FORTY[name], 3, seed=seed)) == list(range(40))


@pytest.mark.parametrize("name", ["no marker", "filter after a shuffle", "dispatch", "rng"])
def test_each_item_once_on_threads(name):
    assert sorted(load(FORTY[name], 3, worker_method="thread")) == list(range(40))


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("step", [lambda p: p.map_batches(list, 3), lambda p: p.filter(bool)])
def test_branches_see_the_same_draws(step, seed):
    left, right = numbers().map(lambda x: x + random.random()).fork(2)
    pairs = list(load(step(left).zip(right), seed=seed))
    assert sorted(int(a) for a, b in pairs if a == b) == list(range(20))


def test_a_share_ends_with_its_error():
    items, found = iter(load(numbers(8).map(lambda x: x + 0 // (x - 3)))), []
    with pytest.raises(ZeroDivisionError):
        found.extend(items)
    assert [*found, *items] == [0, 1, 2, 4, 6]


def test_threads_refuse_a_foreign_dataset():
    with pytest.raises(ValueError, match="SplitsItself"):
        load(FORTY["splits itself"], worker_method="thread")


def test_workers_that_are_not_forked_take_lambdas():
    pipe = numbers(40).sharding_round_robin_dispatch().map(lambda x: -x)
    assert sorted(load(pipe, 1, multiprocessing_context=UNFORKED)) == list(range(-39, 1))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("name", ["no marker", "filter after a shuffle", "dispatch", "random"])
def test_torchs_own_loader(name, persistent):
    loader = torch.utils.data.DataLoader(
        FORTY[name], None, num_workers=2, persistent_workers=persistent, **FORKED
    )
    first, second = list(loader), list(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(40))


def test_the_loaders_shuffle_argument():
    assert list(load(numbers().shuffle(), 0, shuffle=False)) == list(range(20))
    assert list(load(numbers(), 0, shuffle=True)) != list(range(20))


@pytest.mark.parametrize(
    "rest",
    [
        lambda p: p.filter(bool).shuffle(),
        lambda p: p.enumerate().batch(4).header(10),
        lambda p: p.zip(numbers(40)).sharding_filter(),
    ],
)
def test_shards_share_the_work(rest):
    seen = []
    all_shards(rest(numbers(40).map(seen.append)), 3)
    assert sorted(seen) == list(range(40))


def test_what_precedes_a_dispatch_runs_once_and_here():
    seen = []
    source = IterableWrapper(x for x in range(700)).map(lambda x: seen.append(x) or x)
    pipe = source.sharding_round_robin_dispatch().map(lambda x: (x, os.getpid()))
    pairs = list(load(pipe, **FORKED))
    assert [x for x, _ in pairs] == seen == list(range(700))
    assert len({pid for _, pid in pairs} - {os.getpid()}) == 2


def test_workers_share_a_generator():
    assert list(load(IterableWrapper(x for x in range(5)), **FORKED)) == list(range(5))


def test_a_dispatch_bounds_what_waits_for_a_slow_shard():
    pipe = numbers(5000).sharding_round_robin_dispatch(buffer_size=10)
    (fast, slow), _ = open_shards(pipe, PipeEpoch(0, shards=2))
    next(iter(slow))
    assert len(list(fast)) == 2500
    with pytest.raises(BufferError, match="buffer_size"):
        list(slow)


def resumed(make, after):
    """What an uninterrupted loader gives after that many items, and what a resumed one does."""
    first = make()
    items = iter(first)
    head = list(itertools.islice(items, after))
    state = first.state_dict()
    expected = [list(items), list(first)]
    second = make()
    second.load_state_dict(pickle.loads(pickle.dumps(state)))
    assert len(head) == after
    return expected, [list(second), list(second)]


@pytest.mark.parametrize("workers", [0, 2])
def test_draws_repeat_after_a_resume_even_before_a_shuffle(workers):
    pipe = numbers(200).map(lambda x: (x, draws())).prefetch().shuffle(buffer_size=8)
    expected, found = resumed(lambda: load(pipe, workers, seed=1), 150)
    assert found == expected
    assert len({drawn for epoch in found for _, drawn in epoch}) == 250


def test_a_random_filter_before_the_split_resumes_without_a_seed():
    pipe = numbers(2000).filter(lambda _: random.random() < 0.5).sharding_filter()
    expected, found = resumed(lambda: load(pipe), 700)
    assert found[0] == expected[0]


def test_a_source_resumes_by_its_state_or_by_replay():
    expected, found = resumed(lambda: load(Stateful(30).map(abs), 0), 11)
    assert found == expected
    pipe = Doubled(numbers(30).shuffle())
    [shard] = read_shards(pipe, PipeEpoch(2))
    found = read_with_reports(pipe, PipeEpoch(2), [shard[10][1]])
    assert found.items == items_of(shard)[11:]
    assert "first 11 items" in found.warnings[0]


def test_a_resume_reads_a_bounded_amount_from_a_small_state():
    seen = []
    pipe = numbers(60_000).map(lambda x: seen.append(x) or x).shuffle(buffer_size=100).batch(10)
    loader = DataLoader2(pipe)
    items = iter(loader)
    list(itertools.islice(items, 5000))
    state, following = loader.state_dict(), next(items)
    seen.clear()
    loader.load_state_dict(state)
    assert next(iter(loader)) == following
    assert len(seen) < 1500
    assert len(repr(json.loads(state["state"][8:])["position"]["shards"])) < 300


def test_a_state_from_another_pipe_is_refused():
    state = DataLoader2(numbers().batch(2), seed=1).state_dict()
    loader = DataLoader2(numbers().batch(3))
    with pytest.raises(typedmp.StateError, match=r"batch\(2\)"):
        loader.load_state_dict(state)
    assert loader.state_dict()["loader"]["seed"] is None


@pytest.mark.parametrize("seeds_again", [False, True])
def test_dataloader2_resumes_with_its_seed_and_other_workers(seeds_again):
    pipe = numbers(30).shuffle().map(lambda x: (x, draws()))
    with DataLoader2(pipe, reading_service=MultiProcessingReadingService(2)) as first:
        list(first)
        first.seed(4)
        epoch = list(first)
        first.seed(4)
        assert list(first) == epoch
        items = iter(first)
        list(itertools.islice(items, 7))
        state, rest = first.state_dict(), list(items)
    with DataLoader2(pipe, reading_service=MultiProcessingReadingService(1)) as second:
        second.load_state_dict(state)
        if seeds_again:
            second.seed(4)
        assert list(second) == rest


@pytest.mark.parametrize("workers", [0, 2])
def test_the_limit_on_skipped_items_holds_across_a_resume(workers):
    pipe = numbers(40).map(lambda x: x + 0 // (x % 10)).shuffle(buffer_size=6)
    expected, found = resumed(lambda: load(pipe, workers, seed=1, skip_errors=4), 25)
    assert found == expected
    assert sorted(found[1]) == [x for x in range(40) if x % 10]
    with pytest.raises(ZeroDivisionError):
        list(load(pipe, workers, skip_errors=3))


@pytest.mark.parametrize("workers", [0, 2])
def test_the_loader_retries_a_pipes_function(workers):
    failures = [ConnectionError()]

    def flaky(x):
        if x == 3 and failures:
            raise failures.pop()
        return x

    assert list(load(numbers().map(flaky), workers, retries=1)) == list(range(20))


def test_the_loader_gives_a_pipes_warnings():
    with pytest.warns(typedmp.LoaderWarning, match="gets no data"):
        assert list(load(numbers(1).sharding_filter())) == [0]
    with pytest.warns(typedmp.LoaderWarning, match="first 11 items"):
        resumed(lambda: load(Doubled(numbers(30)), 0), 11)


def test_a_shuffle_resumes_far_into_an_epoch_without_repeating_its_draws(monkeypatch):
    monkeypatch.setattr(shuffling, "_SAVE_DRAWS_EVERY", 500)
    pipe = numbers(5000).shuffle(buffer_size=20)
    [shard] = read_shards(pipe, PipeEpoch(1))
    skipped, skip = [], shuffling.skip
    monkeypatch.setattr(shuffling, "skip", lambda draws, n: skipped.append(n) or skip(draws, n))
    for cut in 400, 2222, 4990:
        [resumed] = read_shards(pipe, PipeEpoch(1), [shard[cut][1]])
        assert items_of(resumed) == items_of(shard)[cut + 1 :]
    assert max(skipped) < 550


@sweep(
    workers=[0, 2],
    step=[
        lambda p: p.filter(lambda _: random.random() < 0.5).filter(lambda n: n >= 0),
        lambda p: p.filter(lambda n: n < 20 or torch.rand(()) < 0.5),
        lambda p: p.batch(8).flatmap(lambda batch: random.sample(batch, 4)),
        lambda p: p.batch(8).flatmap(lambda batch: (n for n in batch if random.random() < 0.5)),
    ],
)
def test_steps_that_choose_at_random_resume_without_a_seed(step, workers):
    pipe = step(numbers(1000)).shuffle(buffer_size=20)
    expected, found = resumed(lambda: load(pipe, workers), 300)
    assert found[0] == expected[0]
