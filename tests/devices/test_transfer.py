"""The two stages of a transfer, driven by hand on the fake GPU."""

import threading
import weakref

import pytest
import torch

from tests.devices.batches import Encoding, SelfMoving
from typedmp._devices import make_transfer


@pytest.fixture
def transfer_for(cuda):
    made = []

    def make(device=None, pin_memory=False):
        made.append(make_transfer(pin_memory=pin_memory, pin_memory_device="", device=device))
        return made[-1]

    yield make
    for transfer in made:
        transfer.close()


class Watched(SelfMoving):
    """Notes the thread of each call, and pins only once it is told to."""

    def __init__(self):
        super().__init__(torch.ones(2))
        self.threads = {}
        self.go = threading.Event()

    def pin_memory(self):
        assert self.go.wait(60)
        self.threads["pin_memory"] = threading.current_thread()
        return super().pin_memory()

    def to(self, device, *, non_blocking=False):
        self.threads["to"] = threading.current_thread()
        return super().to(device, non_blocking=non_blocking)


def test_options_that_change_nothing_need_no_transfer():
    assert make_transfer(pin_memory=False, pin_memory_device="", device=None) is None


def test_start_does_not_wait_for_pinning_and_to_runs_on_the_callers_thread(transfer_for):
    batch = Watched()
    due = transfer_for("cuda", pin_memory=True).start(batch)
    batch.go.set()
    assert due().tensor.cpu().tolist() == [1, 1]
    assert batch.threads["pin_memory"] is not threading.current_thread()
    assert batch.threads["to"] is threading.current_thread()


def test_a_batch_is_handed_to_the_stream_that_is_current_when_it_is_due(transfer_for, cuda):
    due, stream = transfer_for("cuda").start(torch.arange(3.0)), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        assert due().cpu().tolist() == [0, 1, 2]
    assert cuda.recorded == [stream]


def test_a_batch_does_not_wait_for_the_next_ones_copy(transfer_for, cuda):
    transfer = transfer_for("cuda")
    first, second = transfer.start(torch.ones(1)), transfer.start(torch.ones(1))
    with torch.cuda.stream(torch.cuda.Stream()):
        second()
    first().cpu()
    assert cuda.copies[0].stream.done == 1


def test_an_error_is_raised_when_its_batch_is_due(transfer_for):
    class Refusing:
        def pin_memory(self):
            raise KeyError("no")

    transfer = transfer_for(pin_memory=True)
    bad, good = transfer.start(Refusing()), transfer.start(torch.ones(1))
    with pytest.raises(KeyError, match="no"):
        bad()
    assert good().is_pinned()


def test_the_workers_memory_is_let_go_once_it_is_copied(transfer_for):
    transfer, source = transfer_for("cuda"), torch.ones(2)
    watch, due = weakref.ref(source), transfer.start([source])
    del source
    transfer.start(None)()
    assert watch() is None
    assert due()[0].cpu().tolist() == [1, 1]


def test_a_transfer_can_be_closed_from_its_own_thread_and_used_again(transfer_for):
    class Closing:
        def pin_memory(self):
            transfer.close()  # as the garbage collector may
            return threading.current_thread()

    transfer = transfer_for(pin_memory=True)
    transfer.start(Closing())().join()
    assert transfer.start(torch.ones(1))().is_pinned()


def test_a_mapping_that_moves_itself_is_pinned_first(transfer_for, cuda):
    transfer_for("cuda", pin_memory=True).apply(Encoding(x=torch.ones(2)))
    assert [copy.ahead for copy in cuda.copies] == [True]


def test_an_expanded_tensor_is_pinned(transfer_for):
    pinned = transfer_for(pin_memory=True).apply(torch.arange(2).expand(2, 2))
    assert (pinned.is_pinned(), pinned.tolist()) == (True, [[0, 1], [0, 1]])
