"""typedmp.nccl on real devices. With one GPU the collectives merely copy; two show much more."""

import importlib.util

import pytest
import torch
import torch.distributed as dist

from typedmp import nccl

GPUS = [f"cuda:{i}" for i in range(torch.cuda.device_count())] if dist.is_nccl_available() else []
two_gpus = pytest.mark.skipif(len(GPUS) < 2, reason="needs two GPUs and NCCL")

if importlib.util.find_spec("hypothesis"):
    from tests.nccl.arithmetic import Arithmetic
else:

    class Arithmetic:
        def test_arithmetic(self):
            pytest.skip("needs hypothesis")


@pytest.mark.skipif(not GPUS, reason="needs a GPU and NCCL")
class TestNccl(Arithmetic):
    devices = GPUS


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an MPS device")
class TestMps(Arithmetic):
    devices = ["mps"] * 3


@two_gpus
def test_the_ops_of_torch_distributed_keep_their_meaning():
    for op, expected in [(dist.ReduceOp.AVG, 4), (dist.ReduceOp.MAX, 6)]:
        tensors = [torch.tensor(2.0, device=GPUS[0]), torch.tensor(6.0, device=GPUS[1])]
        nccl.all_reduce(tensors, op=op)
        assert [tensor.item() for tensor in tensors] == [expected] * 2


@two_gpus
def test_broadcast_from_the_last_gpu_is_ordered_on_the_given_streams():
    tensors = [torch.zeros(2**20, device=gpu) for gpu in GPUS]
    streams = [torch.cuda.Stream(gpu) for gpu in GPUS]
    for gpu in GPUS:
        torch.cuda.synchronize(gpu)
    with torch.cuda.stream(streams[-1]):
        torch.cuda._sleep(10**8)
        tensors[-1].fill_(7)
    nccl.broadcast(tensors, len(GPUS) - 1, streams)
    for stream in streams:
        stream.synchronize()
    assert all((tensor == 7).all() for tensor in tensors)


@two_gpus
def test_a_stream_of_another_gpu_is_refused():
    tensors = [torch.zeros(1, device=gpu) for gpu in GPUS[:2]]
    with pytest.raises(ValueError, match=r"streams\[1\] is on cuda:0"):
        nccl.all_reduce(tensors, streams=[torch.cuda.Stream(GPUS[0])] * 2)
