"""The paths that only NCCL takes, against strict fakes. They show our calls and their order."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from typedmp._torch import c10d
from typedmp.distributed import CollectiveError, init


class FakeNccl:
    """Stands in for the NCCL backends of all groups, and refuses what NCCL cannot take."""

    has_multicast = True
    supports_coalescing = True

    def __init__(self):
        self.log = []
        self.in_group = False
        self.pools = {}

    @property
    def mem_allocator(self):
        if not self.has_multicast:
            raise RuntimeError("NCCL mem allocator is not supported in this NCCL version")
        return "NCCL's allocator"

    def supports_tensor_alloc(self, device):
        assert device == torch.device("cuda:0")
        return self.has_multicast

    def start(self, *_):
        assert not self.in_group
        self.in_group = True
        self.log.append("start")

    def end(self, *_):
        assert self.in_group
        self.in_group = False
        self.log.append("end")

    def abort(self, group):
        assert self.in_group, "aborting communicators one after another can hang"
        self.log.append(group)

    def register_mem_pool(self, pool, symm=False):
        assert pool not in self.pools
        self.pools[pool] = symm

    def deregister_mem_pool(self, pool):
        assert not self.log, "the communicator has been aborted"
        del self.pools[pool]


class GroupingNccl(FakeNccl):
    """The earlier backend."""

    _group_start, _group_end = FakeNccl.start, FakeNccl.end


class CoalescingNccl(FakeNccl):
    """The backend from torch 2.16 on."""

    _start_coalescing, _end_coalescing = FakeNccl.start, FakeNccl.end


def install(monkeypatch, nccl):
    """Puts the fake behind real gloo groups, where both we and torch look for NCCL."""
    for name, method in {
        "_get_backend": lambda group, device: nccl,
        "abort": lambda group: nccl.abort(group),
        "_start_coalescing": nccl.start,
        "_end_coalescing": nccl.end,
    }.items():
        monkeypatch.setattr(dist.ProcessGroup, name, method)
    monkeypatch.setattr(distributed_c10d, "is_nccl_available", lambda: True)
    monkeypatch.setattr(distributed_c10d, "ProcessGroupNCCL", type(nccl), raising=False)
    monkeypatch.setattr(c10d, "bound_device", lambda group: torch.device("cuda:0"))
    return nccl


def fail_with_two_subgroups(monkeypatch, nccl, made):
    with init(device="cpu") as world:
        made += [group.process_group for group in (world, world.split(0), world.subgroup([0]))]
        install(monkeypatch, nccl)
        raise KeyError


def test_an_exception_aborts_all_communicators_as_one_group(monkeypatch):
    nccl, made = GroupingNccl(), []
    with pytest.raises(KeyError):
        fail_with_two_subgroups(monkeypatch, nccl, made)
    assert nccl.log == ["start", *reversed(made), "end"]
    assert not dist.is_initialized()


@pytest.mark.parametrize("backend", [GroupingNccl, CoalescingNccl])
def test_in_an_adopted_world_only_our_communicators_are_aborted(monkeypatch, backend):
    nccl, made = backend(), []
    with init(device="cpu") as owner:
        with pytest.raises(KeyError):
            fail_with_two_subgroups(monkeypatch, nccl, made)
        monkeypatch.undo()
        owner.barrier()
    assert nccl.log == ["start", made[2], made[1], "end"]


@pytest.mark.parametrize("exit_by", [None, SystemExit(0)])
def test_a_clean_exit_aborts_nothing(monkeypatch, exit_by):
    nccl = GroupingNccl()
    try:
        with init(device="cpu"):
            install(monkeypatch, nccl)
            if exit_by:
                raise exit_by
    except SystemExit:
        pass
    assert nccl.log == []
    assert not dist.is_initialized()


def test_a_failed_group_is_aborted_even_if_its_error_was_caught(monkeypatch):
    def fail(*_):
        raise dist.DistBackendError("NCCL error: remote process exited")

    nccl = GroupingNccl()
    with init(device="cpu") as world:
        process_group = world.process_group
        install(monkeypatch, nccl)
        monkeypatch.setattr(c10d, "all_reduce", fail)
        with world.register_memory_pool("pool"), pytest.raises(CollectiveError, match="remote"):
            world.barrier()
    assert nccl.log == ["start", process_group, "end"]


def test_a_pool_is_registered_for_the_length_of_its_block(monkeypatch):
    monkeypatch.setattr(torch.cuda, "MemPool", lambda allocator: f"a pool on {allocator}")
    with init(device="cpu") as world:
        nccl = install(monkeypatch, GroupingNccl())
        assert world.supports_memory_pools
        with world.register_memory_pool(symmetric=True) as made:
            assert made == "a pool on NCCL's allocator"
            with world.register_memory_pool("mine") as given:
                assert nccl.pools == {made: True, given: False}
        assert nccl.pools == {}
        with pytest.raises(KeyError), world.register_memory_pool("mine"):
            raise KeyError
        assert nccl.pools == {}


def test_a_gpu_without_multicast_takes_only_a_pool_of_ones_own(monkeypatch):
    with init(device="cpu") as world:
        nccl = install(monkeypatch, GroupingNccl())
        nccl.has_multicast = False
        assert not world.supports_memory_pools
        with pytest.raises(RuntimeError, match="multicast"), world.register_memory_pool():
            pass
        with world.register_memory_pool("mine"):
            assert list(nccl.pools) == ["mine"]


def test_gloo_has_no_pools():
    with init(device="cpu") as world:
        assert not world.supports_memory_pools
        with pytest.raises(RuntimeError, match="need an NCCL group"), world.register_memory_pool():
            pass


@pytest.fixture
def two_gpus(monkeypatch):
    """Records how the default group is asked for, and starts it on gloo."""
    asked, start = {}, dist.init_process_group

    def init_process_group(backend, *, device_id, **options):
        asked.update(backend=backend, bound=device_id)
        start("gloo", **options)

    monkeypatch.setattr(dist, "init_process_group", init_process_group)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: asked.update(current=device))
    return asked


@pytest.mark.parametrize(("device", "index"), [(None, 1), ("cuda", 1), ("cuda:0", 0)])
def test_cuda_gets_nccl_beside_gloo_on_the_local_ranks_gpu(monkeypatch, two_gpus, device, index):
    monkeypatch.setenv("LOCAL_RANK", "1")
    gpu = torch.device("cuda", index)
    with init(device=device) as world:
        assert world.device == gpu
    assert two_gpus == {"backend": "cpu:gloo,cuda:nccl", "bound": gpu, "current": gpu}


def test_more_ranks_than_gpus_is_an_error_unless_the_cpu_is_chosen(monkeypatch, two_gpus):
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(ValueError, match="local rank 2 needs cuda:2, but sees 2 GPUs"), init():
        pass
    with init(device="cpu"):
        assert two_gpus == {"backend": "gloo", "bound": None}


@pytest.mark.parametrize(
    ("local_rank", "current", "bound", "device", "index"),
    [
        (1, 0, None, None, 1),
        (1, 0, None, "cuda", 1),
        (1, 0, None, "cuda:0", 0),
        (0, 1, None, None, 1),  # the program has chosen
        (5, 0, None, None, 0),  # each rank is shown only some GPUs
        (1, 0, "cuda:0", "cuda", 0),
    ],
)
def test_an_adopted_group_gets_the_local_ranks_gpu_unless_one_was_chosen(
    monkeypatch, two_gpus, local_rank, current, bound, device, index
):
    with init(device="cpu"):
        monkeypatch.setenv("LOCAL_RANK", str(local_rank))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
        monkeypatch.setattr(c10d, "backends", lambda group: {"cpu": "gloo", "cuda": "nccl"})
        monkeypatch.setattr(c10d, "bound_device", lambda group: bound and torch.device(bound))
        with init(device=device) as world:
            assert world.device == two_gpus["current"] == torch.device("cuda", index)


def test_an_adopted_group_refuses_another_gpu_than_its_own(monkeypatch, two_gpus):
    with init(device="cpu"):
        monkeypatch.setattr(c10d, "bound_device", lambda group: torch.device("cuda:0"))
        with pytest.raises(ValueError, match="bound to cuda:0"), init(device="cuda:1"):
            pass


@pytest.mark.skipif(not dist.is_nccl_available(), reason="needs a CUDA build of torch")
def test_the_real_backend_has_what_the_fakes_have():
    real = dist.ProcessGroupNCCL
    pairs = [("_group_start", "_group_end"), ("_start_coalescing", "_end_coalescing")]
    start, end = next(pair for pair in pairs if hasattr(real, pair[0]))
    for name in (start, end):
        assert "," not in getattr(real, name).__doc__.splitlines()[0], "takes no arguments"
    assert "symm: bool = False" in real.register_mem_pool.__doc__
    for name in ("deregister_mem_pool", "mem_allocator", "supports_tensor_alloc", "abort"):
        assert hasattr(real, name)
