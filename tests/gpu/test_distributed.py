"""typedmp.distributed on NCCL, with a rank on each of up to three GPUs, and on MPS tensors."""

import os

import pytest
import torch
import torch.distributed as dist

from tests.distributed import checks
from tests.distributed.launch import torchrun
from typedmp.distributed import CollectiveError, init

RANKS = min(torch.cuda.device_count(), 3) if dist.is_nccl_available() else 0
one_gpu = pytest.mark.skipif(RANKS < 1, reason="needs a GPU and NCCL")
two_gpus = pytest.mark.skipif(RANKS < 2, reason="needs two GPUs and NCCL")


@pytest.fixture(scope="module")
def outcomes():
    return torchrun(checks.run_all, RANKS, "cuda", timeout=280)


@one_gpu
@pytest.mark.parametrize(("name", "check"), checks.CASES if RANKS > 1 else checks.VALUE_CASES)
def test_on_nccl(outcomes, name, check):
    for outcome in outcomes:
        outcome[name, check].unwrap()


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an MPS device")
@pytest.mark.parametrize("name", ["shapes", "strided_views", "outputs_of_each_shape"])
def test_mps_tensors_travel_through_the_cpu(name):
    checks.run_one(name, False, "mps")


def reduce_in_a_pool():
    with init() as world:
        if not world.supports_memory_pools:
            return None
        with world.register_memory_pool() as pool:
            with torch.cuda.use_mem_pool(pool):
                tensor = torch.ones(2**20, device=world.device)
            return world.all_reduce(tensor).mean().item()


@one_gpu
def test_tensors_of_a_registered_pool_reduce():
    means = torchrun(reduce_in_a_pool, RANKS)
    if None in means:
        pytest.skip("needs GPUs with multicast support")
    assert means == [RANKS] * RANKS


def raise_while_two_communicators_wait():
    with init(timeout=3600) as world:
        groups = [world, world.split(0)]
        for group in groups:
            group.all_reduce(torch.ones(1, device=world.device)).item()
        if world.rank == 0:
            for group in groups:
                group.all_reduce(torch.ones(1, device=world.device), async_op=True)
            raise KeyError
        world.barrier()


def abort_and_report():
    with pytest.raises(KeyError if os.environ["RANK"] == "0" else CollectiveError):
        raise_while_two_communicators_wait()
    torch.cuda.synchronize()  # would hang on a kernel that still waits
    return dist.is_initialized()


@two_gpus
def test_an_exception_aborts_communicators_that_are_stuck():
    assert torchrun(abort_and_report, RANKS) == [False] * RANKS
