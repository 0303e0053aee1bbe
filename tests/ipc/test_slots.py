"""Slots: what they cost, when they go back, and that a batch in one is ordinary memory."""

import os
import sys

import numpy as np
import pytest
import torch

from tests.faults.support import MIB, Items, load
from typedmp._ipc import Channel, socket_pair
from typedmp._transport import BatchReader, BatchWriter, Recycler, reader, recycling

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


class Loop:
    """A writer and its reader in one process."""

    def __init__(self):
        self.sockets = socket_pair(1 << 18)
        self.channel = Channel(self.sockets[0], blocking=False)
        self.reader = BatchReader(self.channel)
        self.writer = BatchWriter(Channel(self.sockets[1], blocking=True), self.give_back)

    def give_back(self, _=0):
        self.writer.release(self.reader.returned())

    def send(self, batch):
        self.give_back()
        packed = self.writer.pack(batch)
        try:
            while True:
                self.channel.read()
        except BlockingIOError:
            return self.reader.accept(packed)


@pytest.fixture
def loop():
    yield (loop := Loop())
    loop.reader.close()
    for end in loop.sockets:
        end.close()


def filled(nbytes, value=0):
    return torch.full((nbytes,), value, dtype=torch.uint8)


def test_small_batches_in_flight_fill_slots_together(loop):
    for _ in range(3):
        waiting = [loop.send([filled(10_000, n), filled(20_000, n + 1)]) for n in range(100)]
        assert {each.nbytes for each in waiting} == {30_000}
        for n, arrived in enumerate(waiting):
            assert [set(part.numpy().tobytes()) for part in arrived.open()] == [{n}, {n + 1}]
    assert loop.reader.nbytes < 6 * MIB


def test_outgrown_slots_are_given_back(loop):
    held = []
    for size in np.geomspace(4 * MIB, 16 * MIB, 20).astype(int):
        held = [*held[-1:], loop.send([filled(size), filled(MIB)])]
        assert loop.reader.nbytes < 3 * 1.25 * (size + MIB)


def test_batches_of_changing_sizes_settle_on_their_slots(loop):
    def epoch():
        for size in (4, 9, 5, 12, 4, 7):
            loop.send([filled(size * MIB)])
        return set(loop.reader._slots)

    epoch(), epoch()
    assert epoch() == epoch()


def in_a_fork(function):
    if not (child := os.fork()):
        os._exit(int(function()))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("descriptors", [True, False])
def test_a_kept_batch_is_private_after_a_fork(persistent, descriptors, monkeypatch):
    monkeypatch.setattr(reader, "is_affordable", lambda _: descriptors)
    dataset = Items(40, lambda _: np.ones(MIB // 2, np.uint8))
    with load(dataset, num_workers=1, collate_fn=np.array, persistent_workers=persistent) as loader:
        kept = list(loader)
        assert in_a_fork(lambda: sum(np.add(a, 1, out=a).max() for a in kept)) == 80
        assert sum(1 for _ in loader) == 40
    assert {int(array.max()) for array in kept} == {1}


def test_a_write_after_a_fork_does_not_reach_the_child(loop):
    (batch,) = loop.send([filled(MIB, 1)]).open()
    array, (wait, go) = batch.numpy(), os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(int(array.max()))
    array[:] = 2
    os.write(go, b"!")
    os.close(wait), os.close(go)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("sample", [torch.zeros(2, MIB), np.zeros((2, MIB), np.float32)])
def test_a_large_batch_is_no_view(sample, workers):
    (batch,) = load([sample] * 2, "fork" if workers else "inline", batch_size=2)
    assert batch._base is None
    assert batch.detach_().shape == (2, 2, MIB)


def test_dropping_a_recycled_batch_runs_no_python():
    memory, calls = Recycler().reserve(8 * MIB), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame))
    del memory
    sys.setprofile(None)
    assert calls == []


def test_memory_that_mps_may_still_read_is_never_written_again(loop, monkeypatch):
    for module in (reader, recycling):
        monkeypatch.setattr(module, "may_be_read_after_death", lambda: True)
    (first,) = loop.send([filled(MIB, 1)]).open()
    (slot,) = loop.reader._slots.values()
    as_metal_sees_it = slot.segment.window(0, MIB)
    del first
    loop.send([filled(MIB, 2)]).open()
    assert set(as_metal_sees_it) == {1}
    assert Recycler().reserve(8 * MIB) is None
