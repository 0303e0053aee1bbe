"""Real ranks on fake GPUs. gloo moves the data, under NCCL's rules for the tensors on a GPU."""

import os
from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from tests.devices.fakes import FakeCuda
from tests.distributed.launch import attempt, torchrun
from typedmp._torch import c10d
from typedmp.distributed import init

RANKS = 3
FINISHED = SimpleNamespace(wait=lambda *_: True)


class NcclRules:
    """A rank has one GPU, and its messages run one after another unless they are in a batch."""

    supports_coalescing = True

    def __init__(self, cuda, gpu):
        self.cuda, self.gpu = cuda, gpu
        self.batch = None
        self.messages = 0

    def install(self, patch):
        group = dist.ProcessGroup
        for name in ("send", "recv"):
            patch.setattr(group, name, self.in_order(getattr(group, name)))
        for name in ("allreduce", "broadcast"):
            patch.setattr(group, name, self.on_own_gpu(getattr(group, name)))
        patch.setattr(group, "_get_backend", lambda *_: self)
        patch.setattr(group, "_start_coalescing", lambda *_: setattr(self, "batch", []))
        patch.setattr(group, "_end_coalescing", lambda *_: self.end_batch())

    def on_own_gpu(self, method):
        def call(group, tensors, *arguments):
            if self.cuda.holds(tensors[0]) and self.cuda.index_of(tensors[0]) != self.gpu.index:
                raise dist.DistBackendError("the backend is constrained to another device")
            return method(group, tensors, *arguments)

        return call

    def in_order(self, method):
        def call(group, tensors, peer, tag):
            if not self.cuda.holds(tensors[0]):
                return method(group, tensors, peer, tag)
            self.messages += 1
            work = self.on_own_gpu(method)(group, tensors, peer, 0)
            if self.batch is None:
                work.wait(timedelta(seconds=10))
            else:
                self.batch.append(work)
            return FINISHED

        return call

    def end_batch(self):
        works, self.batch = self.batch, None
        return SimpleNamespace(wait=lambda: [work.wait() for work in works])


def filled(world, value, device=None):
    return torch.full((4,), float(value), device=device or world.device)


def neighbours(world):
    return (world.rank + 1) % world.size, (world.rank - 1) % world.size


def ring_that_begins_by_receiving(world, nccl):
    after, before = neighbours(world)
    incoming = world.recv(filled(world, -1), before, async_op=True)
    world.send(filled(world, world.rank), after)
    assert incoming.wait().cpu().tolist() == [before] * 4


def ring_that_begins_by_sending(world, nccl):
    after, before = neighbours(world)
    outgoing = world.send(filled(world, world.rank), after, async_op=True)
    assert world.recv(filled(world, -1), before).cpu().tolist() == [before] * 4
    outgoing.wait()


def exchange_from_gpu_to_gpu(world, nccl):
    after, before = neighbours(world)
    (received,) = world.exchange(
        recvs=[(filled(world, -1), before)], sends=[(filled(world, world.rank), after)]
    )
    assert (received.cpu().tolist(), nccl.messages) == ([before] * 4, 2)


def tensors_on_another_gpu(world, nccl):
    after, before = neighbours(world)
    other = torch.device("cuda", after)
    total = world.all_reduce(filled(world, 1, other))
    assert (total.device, total.cpu().tolist()) == (other, [world.size] * 4)
    assert world.broadcast(filled(world, world.rank, other), 1).cpu().tolist() == [1] * 4
    (received,) = world.exchange(
        sends=[(filled(world, world.rank, other), after)], recvs=[(total, before)]
    )
    assert received.cpu().tolist() == [before] * 4


def only_nccl(world, nccl):
    group = world.process_group
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(c10d, "backends", lambda group: {"cuda": "nccl"})
        adopted = world.adopt(group)
    if world.rank < 2:
        call = adopted.recv if world.rank else adopted.send
        with pytest.warns(RuntimeWarning, match=r"use Group\.exchange") as caught:
            call(filled(world, 1), 1 - world.rank, async_op=True).wait()
        assert caught[0].filename == __file__


CHECKS = [
    exchange_from_gpu_to_gpu,
    tensors_on_another_gpu,
    only_nccl,
    ring_that_begins_by_receiving,
    ring_that_begins_by_sending,
]


def run_one(check):
    with init(device="cpu", timeout=60) as owner, pytest.MonkeyPatch.context() as patch:
        cuda, gpu = FakeCuda(), torch.device("cuda", owner.rank)
        nccl = NcclRules(cuda, gpu)
        cuda.install(patch)
        nccl.install(patch)
        patch.setattr(c10d, "backends", lambda group: {"cpu": "gloo", "cuda": "nccl"})
        with init(device=gpu) as world, cuda:
            check(world, nccl)
        owner.barrier()


def run_all():
    return {check.__name__: attempt(run_one, check).error for check in CHECKS}


@pytest.fixture(scope="module")
def errors():
    return torchrun(run_all, RANKS)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the fakes need fork")
@pytest.mark.parametrize("name", [check.__name__ for check in CHECKS])
def test_under_nccls_rules(errors, name):
    assert not any(rank[name] for rank in errors), "\n".join(str(rank[name]) for rank in errors)
