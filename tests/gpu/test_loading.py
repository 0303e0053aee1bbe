"""`pin_memory` and `device`, on hardware."""

from pathlib import Path

import pytest
import torch

from tests.devices.batches import MovingContract, PinningContract, load


def is_in_shared_memory(address):
    lines = Path("/proc/self/maps").read_text().splitlines()
    ranges = [line.split()[0].split("-") for line in lines if "typedmp" in line]
    return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
class TestCuda(PinningContract):
    @pytest.fixture
    def device(self):
        return "cuda"

    def test_slots_are_pinned_in_place(self, device):
        rows, _ = next(iter(load(pin_memory=True)))
        assert rows.is_pinned()
        assert is_in_shared_memory(rows.data_ptr())


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an MPS device")
class TestMps(MovingContract):
    @pytest.fixture
    def device(self):
        return "mps"
