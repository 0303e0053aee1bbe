import threading

import pytest
import torch

from tests.devices.batches import MovingContract, PinningContract, Structured, is_in_order, load
from tests.sharing.support import linux_only
from typedmp import DataLoader

needs_no_accelerator = pytest.mark.skipif(
    torch.accelerator.is_available(), reason="needs a machine without an accelerator"
)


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
        return "cuda"

    @pytest.fixture
    def keep_busy(self):
        return lambda: None  # the fake's streams always run as late as they can

    def test_device_batches_that_nobody_reads_are_released(self, device, cuda):
        def on_device(_):
            return torch.ones(4).to("cuda"), cuda.unreleased()

        options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
        with DataLoader(range(9), collate_fn=on_device, **options) as loader:
            held = [next(iter(loader))[1] for _ in range(8)]
        assert max(held) < 8

    def test_copies_run_ahead_on_a_side_stream(self, device, cuda):
        list(load(device=device))
        assert len(cuda.copies) == 24
        assert all(copy.ahead and copy.stream is not cuda.default for copy in cuda.copies)
        assert cuda.recorded == [cuda.default] * 24

    def test_all_epochs_and_loaders_share_one_side_stream(self, device, cuda):
        for loader in (load(device=device), load(device=device, num_workers=0)):
            for _ in range(2):
                list(loader)
        assert len({copy.stream for copy in cuda.copies}) == 1

    @pytest.mark.parametrize("options", [{"pin_memory": True}, {"device": "cuda"}])
    def test_next_neither_registers_memory_nor_polls(self, device, cuda, options):
        """A query also ends the capture of a CUDA graph on that stream."""
        for _ in load(**options):
            assert cuda.registered == {}
        assert sum(stream.queries for stream in (cuda.default, *cuda.pool)) == 0

    def test_nothing_waits_for_other_streams(self, device, cuda):
        collective = torch.cuda.Stream()
        collective.work.append(lambda: None)
        for batch in load(pin_memory=True):
            del batch
        assert collective.done == 0

    @pytest.mark.parametrize("options", [{"pin_memory": True}, {"device": "cuda"}])
    def test_the_current_device_is_read_by_iter(self, device, cuda, options):
        loader = load(**options)
        torch.cuda.set_device(1)
        batches = iter(loader)
        torch.cuda.set_device(0)
        list(batches)
        assert {target.index for target in cuda.targets} <= {1}
        assert {copy.index for copy in cuda.pinned_copies} == {1}
        assert torch.cuda.current_device() == 0

    @pytest.mark.parametrize("workers", [0, 2])
    @pytest.mark.parametrize(("chosen", "target"), [(2, "cuda"), (None, "cuda:2")])
    def test_a_rank_touches_only_its_own_gpu(self, cuda, chosen, target, workers):
        if chosen:
            torch.cuda.set_device(chosen)
        batches = [rows for rows, _ in load(device=target, pin_memory=True, num_workers=workers)]
        assert {rows.device for rows in batches} == {torch.device("cuda:2")}
        assert is_in_order(batches)
        assert cuda.touched == {2}

    def test_cuda_is_not_initialised_before_workers_are_forked(self, device, cuda):
        def initialised(_):
            return cuda.initialized

        options = {"pin_memory": True, "multiprocessing_context": "fork"}
        assert not any(load(device=device, collate_fn=initialised, **options))

    def test_without_workers_the_programs_methods_run_on_its_thread(self, device, cuda):
        list(load(pin_memory=True, num_workers=0, collate_fn=Structured("own methods")))
        assert {copy.thread for copy in cuda.pinned_copies} == {threading.current_thread()}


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
    with pytest.raises(RuntimeError, match="finds 4 cuda devices here"):
        load(device="cuda:4")
