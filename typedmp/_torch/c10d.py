"""torch.distributed behind typed functions, the same on every supported release.

Ranks are always counted within the group. A `Handle` of None stands for finished work.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Generator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

import torch
import torch.distributed
from torch import Tensor

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

# Any: most of its functions have no annotations, and its names vary with the release and build.
_dist: Any = torch.distributed

UNUSED_TAG = 2**31 - 1


class Handle(Protocol):
    """Work that torch has started."""

    def wait(self) -> object: ...


class NcclBackend(Protocol):
    """The part of `ProcessGroupNCCL` that manages memory."""

    @property
    def mem_allocator(self) -> Any: ...  # Any: torch's class for it is private
    def register_mem_pool(self, pool: torch.cuda.MemPool, symm: bool = False) -> None: ...
    def deregister_mem_pool(self, pool: torch.cuda.MemPool) -> None: ...


def join_launch(prefix: str, backend: str, device: torch.device, timeout: timedelta) -> None:
    """Start the default group from a launcher's environment, under keys that begin `prefix`."""
    store, rank, size = next(_dist.rendezvous("env://", timeout=timeout))
    store.set_timeout(timeout)
    _init(_dist.PrefixStore(prefix, store), rank, size, backend, device, timeout)


def start_alone(backend: str, device: torch.device, timeout: timedelta) -> None:
    """Start a default group that holds only this process."""
    if hasattr(_dist, "HashStore"):
        store = _dist.HashStore()
    else:  # Windows. The store deletes its file.
        descriptor, path = tempfile.mkstemp()
        os.close(descriptor)
        store = _dist.FileStore(path, 1)
    _init(store, 0, 1, backend, device, timeout)


def _init(
    store: object, rank: int, size: int, backend: str, device: torch.device, timeout: timedelta
) -> None:
    # A bound device connects NCCL at once, which memory pools need.
    bound = device if "nccl" in backend else None
    _dist.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=timeout, device_id=bound
    )


def default_group() -> ProcessGroup:
    group: ProcessGroup = _dist.group.WORLD
    return group


def new_group(ranks: Sequence[int], timeout: timedelta | None) -> ProcessGroup | None:
    """Make a group of these ranks of the world. It is None on the other ranks."""
    group = _dist.new_group(list(ranks), timeout=timeout)
    return group if isinstance(group, torch.distributed.ProcessGroup) else None


def backends(group: ProcessGroup) -> dict[str, str]:
    """Return the name of the group's backend for each device type."""
    pairs = (pair.partition(":") for pair in str(_dist.get_backend_config(group)).split(","))
    return {device_type: backend for device_type, _, backend in pairs}


def bound_device(group: ProcessGroup) -> torch.device | None:
    return group.bound_device_id


def world_ranks(group: ProcessGroup) -> tuple[int, ...]:
    return tuple(_dist.get_process_group_ranks(group))


def nccl_backend(group: ProcessGroup) -> NcclBackend | None:
    """Return the group's NCCL backend, if it has one that is not hidden by a debugging wrapper."""
    if "cuda" not in backends(group):
        return None
    backend = _dist.ProcessGroup._get_backend(group, torch.device("cuda"))
    return backend if hasattr(backend, "register_mem_pool") else None


def destroy(group: ProcessGroup) -> None:
    """Close a group in good order, unless that has been done. The default group takes all along."""
    if _is_open(group):
        _dist.destroy_process_group(group)


def abort(groups: Sequence[ProcessGroup]) -> None:
    """Close groups without waiting for their work or peers. The default group takes all along."""
    groups = [group for group in groups if _is_open(group)]
    for group in groups:
        if backends(group).get("cpu") == "gloo":
            _hang_up(group)
    abort_one = _dist.distributed_c10d._abort_process_group
    # One after another, an abort can wait for a kernel that waits for the next communicator.
    if default_group() in groups:
        abort_one(None)  # torch makes one NCCL group of all the aborts
        return
    with _one_nccl_group(groups):
        for group in groups:
            abort_one(group)


@contextlib.contextmanager
def _one_nccl_group(groups: Sequence[ProcessGroup]) -> Generator[None]:
    # Any: these methods are private, and torch 2.16 has only the second pair.
    nccl: Any = next(filter(None, map(nccl_backend, groups)), None)
    with contextlib.ExitStack() as stack:
        if hasattr(nccl, "_group_start"):
            nccl._group_start()
            stack.callback(nccl._group_end)
        elif nccl is not None:
            nccl._start_coalescing()
            stack.callback(nccl._end_coalescing)
        yield


def _hang_up(group: ProcessGroup) -> None:
    # gloo's abort() does nothing. A receive that times out closes every connection, which fails
    # our pending work and our peers' at once. Peers that have gone already raise instead.
    for peer in range(group.size()):
        if peer != group.rank():
            with contextlib.suppress(RuntimeError):
                group.recv([torch.empty(1)], peer, UNUSED_TAG).wait(timedelta(milliseconds=1))


def _is_open(group: ProcessGroup) -> bool:
    return group in _dist.distributed_c10d._world.pg_map


def _reduction(name: str) -> object:
    return getattr(_dist.ReduceOp, name)


def all_reduce(group: ProcessGroup, data: Tensor, op: str, async_op: bool) -> Handle | None:
    handle: Handle | None = _dist.all_reduce(data, _reduction(op), group, async_op)
    return handle


def reduce(group: ProcessGroup, data: Tensor, root: int, op: str, async_op: bool) -> Handle | None:
    handle: Handle | None = _dist.reduce(data, None, _reduction(op), group, async_op, root)
    return handle


def broadcast(group: ProcessGroup, data: Tensor, root: int, async_op: bool) -> Handle | None:
    handle: Handle | None = _dist.broadcast(data, None, group, async_op, root)
    return handle


def all_gather(group: ProcessGroup, out: Tensor, data: Tensor, async_op: bool) -> Handle | None:
    function = getattr(_dist, "all_gather_single", None) or _dist.all_gather_into_tensor
    handle: Handle | None = function(out, data, group, async_op)
    return handle


def reduce_scatter(
    group: ProcessGroup, out: Tensor, data: Tensor, op: str, async_op: bool
) -> Handle | None:
    function = getattr(_dist, "reduce_scatter_single", None) or _dist.reduce_scatter_tensor
    handle: Handle | None = function(out, data, _reduction(op), group, async_op)
    return handle


def all_to_all(
    group: ProcessGroup,
    out: Tensor,
    data: Tensor,
    out_sizes: list[int] | None,
    sizes: list[int] | None,
    async_op: bool,
) -> Handle | None:
    handle: Handle | None = _dist.all_to_all_single(out, data, out_sizes, sizes, group, async_op)
    return handle


def send(group: ProcessGroup, data: Tensor, peer: int, tag: int) -> Handle | None:
    handle: Handle | None = _dist.isend(data, None, group, tag, peer)
    return handle


def recv(group: ProcessGroup, data: Tensor, peer: int, tag: int) -> Handle | None:
    handle: Handle | None = _dist.irecv(data, None, group, tag, peer)
    return handle
