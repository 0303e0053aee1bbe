import gc
import types

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

from tests.devices.batches import ROW, MovingContract, PinningContract, is_in_order, load
from tests.sharing.support import linux_only, run
from typedmp import DataLoader
from typedmp._devices.transfer import make_tail
from typedmp._ipc import Segment, discard

needs_no_accelerator = pytest.mark.skipif(
    torch.accelerator.is_available(), reason="needs a machine without an accelerator"
)


def tail_for(device=None, pin_memory=False):
    return make_tail(pin_memory=pin_memory, pin_memory_device="", device=device)


class TestCpu(MovingContract):
    @pytest.fixture
    def device(self):
        return "cpu"


class TestFakeMps(MovingContract):
    @pytest.fixture
    def device(self, mps):
        return "mps"

    def test_pinning_is_turned_off_with_torchs_warning(self, device):
        with pytest.warns(UserWarning, match="not supported on MPS"):
            assert is_in_order([rows for rows, _ in load(pin_memory=True, device=device)])


class TestFakeCuda(PinningContract):
    @pytest.fixture
    def device(self, cuda):
        yield "cuda"
        gc.collect()
        assert cuda.registered == {}, "a slot was never unpinned"

    def test_slots_are_pinned_without_a_second_copy(self, device, cuda):
        assert all(
            rows.is_pinned() and labels.is_pinned() for rows, labels in load(pin_memory=True)
        )
        assert max(cuda.pinned_copies) < ROW

    def test_slots_are_reused_once_their_copies_are_done(self, device, cuda):
        most_pinned = 0
        for rows, _ in load(device=device):
            rows.cpu()
            most_pinned = max(most_pinned, len(cuda.registered))
        assert 0 < most_pinned < 8

    def test_device_batches_that_nobody_reads_are_released(self, device, cuda):
        def on_device(_):
            return torch.ones(4).to("cuda"), cuda.unreleased()

        options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
        with DataLoader(range(9), collate_fn=on_device, **options) as loader:
            held = [next(iter(loader))[1] for _ in range(8)]
        assert max(held) < 8

    def test_a_refusal_to_pin_in_place_gives_pinned_copies(self, device, cuda):
        cuda.refuses_to_register = True
        batches = [rows for rows, _ in load(pin_memory=True)]
        assert all(rows.is_pinned() for rows in batches)
        assert is_in_order(batches)
        assert max(cuda.pinned_copies) == 4 * 4 * ROW

    def test_copies_run_ahead_on_a_side_stream(self, device, cuda):
        list(load(device=device))
        assert len(cuda.copies) == 24
        assert all(copy.ahead and copy.stream is not cuda.default for copy in cuda.copies)
        assert cuda.recorded == [cuda.default] * 24

    def test_a_forked_process_does_not_unpin(self, device, cuda):
        segment, ticket = Segment.create(4096)
        discard(ticket)
        tail_for(device).adopt(segment)
        holder = [segment]
        del segment
        run(holder.clear)
        assert len(cuda.registered) == 1

    def test_an_expanded_tensor_is_pinned(self, device):
        pinned = tail_for(pin_memory=True).start(torch.arange(2).expand(2, 2))()
        assert (pinned.is_pinned(), pinned.tolist()) == (True, [[0, 1], [0, 1]])


def test_an_object_decides_what_moves():
    batch = types.MappingProxyType({"packed": pack_sequence([torch.ones(2)])})
    moved = tail_for("meta").start(batch)()
    assert type(moved) is types.MappingProxyType
    assert (moved["packed"].data.is_meta, moved["packed"].batch_sizes.is_cpu) == (True, True)
    assert batch["packed"].data.is_cpu


@needs_no_accelerator
def test_pinning_without_an_accelerator_warns_as_torch_does():
    with pytest.warns(UserWarning, match="no accelerator is found"):
        assert is_in_order([rows for rows, _ in load(pin_memory=True, num_workers=0)])


@needs_no_accelerator
@pytest.mark.parametrize(
    ("device", "error", "message"),
    [
        ("cuda", RuntimeError, "'cuda' is not available.*no cuda devices"),
        ("mps", RuntimeError, "'mps' is not available"),
        ("gpu", ValueError, "does not name a device"),
        (1.5, TypeError, "torch.device or a string"),
    ],
)
def test_a_bad_device_is_refused_by_the_constructor(device, error, message):
    with pytest.raises(error, match=message):
        load(device=device)


@linux_only
def test_a_missing_device_index_is_refused(cuda):
    with pytest.raises(RuntimeError, match="finds 1 cuda device here"):
        load(device="cuda:1")
