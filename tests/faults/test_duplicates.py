"""Workers that all yield the whole of a stream are refused."""

import random
import threading

import pytest
import torch

from tests.faults.support import Stream, load
from typedmp.pipes import IterableWrapper


class Unsharded(Stream):
    def share(self):
        return range(self.count)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.parametrize(("count", "batch_size"), [(2, None), (3, 2), (20, None), (20, 16)])
def test_workers_that_yield_the_same_data_are_refused(method, count, batch_size):
    dataset = Unsharded(count, lambda index: {"x": torch.full((3,), index), "name": str(index)})
    loader = load(dataset, method, num_workers=3, batch_size=batch_size)
    batches = iter(loader)
    for _ in range(2):  # a loop that goes on after the error gets no more
        with pytest.raises(ValueError, match="Workers 0 and 1 yield the same data"):
            list(batches)


def test_auto_gives_a_stream_one_worker():
    assert list(load(Unsharded(20), num_workers="auto", max_cores=4)) == list(range(20))


SOUND_STREAMS = {
    "sharded": lambda: load(Stream(20)),
    "one-worker": lambda: load(Unsharded(20), num_workers=1),
    "random": lambda: load(Unsharded(10, lambda _: random.random())),
    "constant": lambda: load(Stream(20, lambda _: torch.zeros(2))),
    "same-header": lambda: load(Stream(20, lambda index: index if index > 3 else -1)),
    "unpicklable": lambda: load(Stream(20, lambda _: threading.Lock()), collate_fn=bool),
    "pipe": lambda: load(IterableWrapper(range(20))),
}


@pytest.mark.parametrize("name", SOUND_STREAMS)
def test_a_sound_stream_passes(name):
    assert len(list(SOUND_STREAMS[name]())) == 20


def test_empty_streams_pass():
    assert list(load(Unsharded(0))) == []
