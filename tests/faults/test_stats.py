"""`loader.stats()`: true counts and times, and a line of advice."""

import dataclasses
import time

import pytest
import torch

from tests.faults.support import MIB, Items, load
from typedmp import LoaderStats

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


@pytest.mark.parametrize(
    ("times", "advice"),
    [
        ({"wait": 0, "consume": 0}, "the training step"),
        ({"wait": 0.5, "fetch": 9}, "the training step: nothing to change"),
        ({"fetch": 39}, "fetch (100% of loading): raise num_workers to 4,"),
        ({"fetch": 10, "collate": 30}, "collate (75% of loading): raise num_workers to 4,"),
        ({"send": 40}, "send (100% of loading): raise num_workers to 4, or return a few large"),
        ({"fetch": 20, "consume": 0}, "fetch (100% of loading): raise num_workers, or"),
        ({"fetch": 1}, "overhead per batch and epoch: raise batch_size, or set persistent"),
    ],
)
def test_the_line_names_the_bottleneck_and_a_remedy(times, advice):
    times = {"wait": 10, "consume": 10, "fetch": 0, "collate": 0, "send": 0} | times
    counts = {"batches": 7, "samples": 7, "skipped": 0, "restarts": 0, "shared_memory_bytes": 0}
    seconds = {f"{name}_seconds": value for name, value in times.items()}
    line = str(LoaderStats(workers=2, **counts, **seconds))
    assert f"the bottleneck is {advice}" in line
    assert "\n" not in line
