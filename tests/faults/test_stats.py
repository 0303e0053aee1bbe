"""`loader.stats()`: true counts and times, and a line of advice."""

import dataclasses
import time

import pytest
import torch

from tests.faults.support import MIB, Items, load

PAUSE = 0.02


def slowly(value):
    time.sleep(PAUSE)
    return value


class SlowToPickle:
    def __reduce__(self):
        return slowly((int, ()))


@pytest.mark.parametrize("method", ["inline", "thread", "fork"])
def test_each_stage_is_timed(method):
    loader = load(Items(5, slowly), method, batch_size=2, collate_fn=slowly)
    assert str(loader.stats()) == "no batches yet"
    for batch in loader:
        slowly(batch)
    stats = loader.stats()
    assert (stats.batches, stats.samples, stats.skipped, stats.restarts) == (3, 5, 0, 0)
    assert stats.fetch_seconds >= 5 * PAUSE
    assert stats.collate_seconds >= 3 * PAUSE
    assert stats.consume_seconds >= 3 * PAUSE
    assert stats.wait_seconds > 0
    list(loader)
    assert (stats.batches, loader.stats().batches) == (3, 6)
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.batches = 0


def test_sending_is_timed():
    loader = load(Items(3, lambda _: SlowToPickle()))
    list(loader)
    assert loader.stats().send_seconds >= 3 * PAUSE


def test_shared_memory_is_what_the_running_workers_have():
    loader = load(Items(10, lambda _: torch.zeros(MIB // 4)))
    iterator = iter(loader)
    next(iterator)
    assert MIB <= loader.stats().shared_memory_bytes < 10 * MIB
    del iterator
    assert loader.stats().shared_memory_bytes == 0
