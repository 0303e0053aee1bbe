"""`worker_restarts`: every sample exactly once, whatever happens to the workers."""

import os
import random
import signal
import warnings

import numpy as np
import pytest
import torch

import typedmp
from tests.effort import UNFORKED, sweep
from tests.faults.support import (
    BulkItems,
    Items,
    StatefulStream,
    Stream,
    at,
    die,
    eventually,
    files_blamed,
    hang_in_c,
    is_running,
    load,
    once,
    pid,
    text_of,
)
from tests.waiting import StallClock
from typedmp import LoaderWarning, WorkerDied, WorkerTimeout
from typedmp.pipes import IterableWrapper


def noisy(index):
    draws = random.random(), np.random.random(), torch.rand(()).item(), typedmp.rng().random()
    return torch.tensor([index, *draws], dtype=torch.float64)


def sharded(count, make):
    return IterableWrapper(range(count)).shuffle(buffer_size=5).sharding_filter().map(make)


def dispatched(count, make):
    return IterableWrapper(range(count)).sharding_round_robin_dispatch().map(make)


def lists(loader):
    return [batch.tolist() for batch in loader]


@sweep(
    kind=[Items, BulkItems, Stream, StatefulStream, sharded, dispatched], persistent=[False, True]
)
def test_seeded_batches_are_those_of_an_undisturbed_run(tmp_path, kind, persistent):
    def mortal(index):
        if index in (0, 13, 28):
            once(tmp_path / str(index), die)()
        return noisy(index)

    options = {"batch_size": 2, "seed": 5, "persistent_workers": persistent}
    calm = load(kind(29, noisy), **options)
    disturbed = load(kind(29, mortal), worker_restarts=3, **options)
    for _ in range(2):
        with pytest.warns(LoaderWarning, match="Restarting a worker.*SIGKILL") as caught:
            assert lists(disturbed) == lists(calm)
        assert files_blamed(caught) == [__file__] * 3
        for marker in tmp_path.iterdir():
            marker.unlink()
    assert disturbed.stats().restarts == 6


@pytest.mark.parametrize("method", sorted({"fork", "forkserver", UNFORKED}))
def test_every_sample_arrives_once(tmp_path, method):
    dataset = Items(20, at(7, once(tmp_path / "died", die)))
    with pytest.warns(LoaderWarning, match="sample 7"):
        got = list(load(dataset, method, num_workers=1, shuffle=True, worker_restarts=1))
    assert sorted(got) == list(range(20))


@pytest.mark.parametrize("kind", [Items, Stream, StatefulStream])
def test_out_of_order_and_without_a_seed_too(tmp_path, kind):
    dataset = kind(20, at(7, once(tmp_path / "died", die), noisy))
    with pytest.warns(LoaderWarning):
        got = lists(load(dataset, in_order=False, worker_restarts=1))
    assert sorted(sample[0] for sample in got) == list(range(20))
    assert len({sample[1] for sample in got}) == 20, "the replacement repeats draws"


@pytest.fixture
def stall(tmp_path, monkeypatch):
    """Hangs the worker that calls it. The timeout's clock runs only while such a worker lives."""

    def announce_and_hang():
        (tmp_path / f"{os.getpid()}.stalled").touch()
        hang_in_c()

    def is_stalled():
        return any(is_running(int(path.stem)) for path in tmp_path.glob("*.stalled"))

    monkeypatch.setattr("typedmp._engine.pool.time", StallClock(is_stalled))
    return announce_and_hang


def test_a_worker_that_timed_out_is_replaced(tmp_path, stall):
    def stall_when_awaited():
        eventually((tmp_path / "2").exists)  # the loop has the batch before this one
        stall()

    dataset = Items(8, at(3, once(tmp_path / "stuck", stall_when_awaited)))
    loader = load(dataset, timeout=0.1, worker_restarts=5)
    with pytest.warns(LoaderWarning, match="timed out"):
        got = [(tmp_path / str(index)).touch() or index for index in loader]
    assert (got, loader.stats().restarts) == (list(range(8)), 1)


def test_the_sample_that_kills_again_is_named():
    loader = load(Items(20, at(10, die)), batch_size=4, worker_restarts=5)
    with (
        pytest.warns(LoaderWarning, match="samples 8, 9, 10, 11"),
        pytest.raises(WorkerDied, match="loading sample 10, for the second time"),
    ):
        list(loader)
    assert loader.stats().restarts == 1


def test_the_sample_that_stalls_again_is_named(stall):
    loader = load(Items(4, at(2, stall)), batch_size=4, timeout=0.1, worker_restarts=5)
    with pytest.warns(LoaderWarning), pytest.raises(WorkerTimeout, match="sample 2, for the sec"):
        list(loader)


def test_restarts_run_out():
    loader = load(Items(4), num_workers=1, worker_init_fn=lambda _: die(), worker_restarts=2)
    with pytest.warns(LoaderWarning), pytest.raises(WorkerDied) as caught:
        list(loader)
    assert "worker_restarts=2 are used up" in text_of(caught.value)
    assert loader.stats().restarts == 2


def test_a_persistent_worker_that_died_between_epochs_is_replaced():
    loader = load(Items(4, pid), persistent_workers=True, worker_restarts=1)
    victim, survivor = list(loader)[:2]
    os.kill(victim, signal.SIGKILL)
    assert eventually(lambda: not is_running(victim))
    with pytest.warns(LoaderWarning):
        workers = list(loader)
    assert workers == [workers[0], survivor] * 2
    assert workers[0] != victim


def test_a_replacement_does_not_continue_an_epoch_that_was_left():
    dataset = StatefulStream(8, lambda index: (index, os.getpid()))
    loader = load(dataset, num_workers=1, persistent_workers=True, worker_restarts=1)
    _, victim = next(iter(loader))
    os.kill(victim, signal.SIGKILL)
    assert eventually(lambda: not is_running(victim))
    with pytest.warns(LoaderWarning):
        assert [index for index, _ in loader] == list(range(8))


def test_a_warning_made_an_error_loses_nothing(tmp_path):
    iterator = iter(load(Items(6, at(0, once(tmp_path / "died", die))), worker_restarts=1))
    with (
        warnings.catch_warnings(action="error", category=LoaderWarning),
        pytest.raises(LoaderWarning),
    ):
        next(iterator)
    assert list(iterator) == list(range(6))
