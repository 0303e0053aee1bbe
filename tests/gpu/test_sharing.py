"""The transport contract, on hardware."""

import gc

import pytest
import torch

from tests.devices.contract import Rig, TransportContract, nested_through_forkserver
from typedmp._ipc.sockets import lender


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
class TestCuda(TransportContract):
    @pytest.fixture
    def rig(self):
        def allocated():
            torch.cuda.ipc_collect()
            return torch.cuda.memory_allocated()

        gc.collect()
        before = allocated()
        return Rig("cuda", "spawn", lambda: allocated() - before)

    @pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
    def test_nested_tensors_through_a_fork_server_leak_nothing(self, rig, layout):
        assert nested_through_forkserver(rig, layout)


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an MPS device")
class TestMps(TransportContract):
    @pytest.fixture
    def rig(self):
        return Rig("mps", "spawn", lambda: len(lender._ledger.loans))
