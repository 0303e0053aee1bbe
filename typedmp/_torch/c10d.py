"""torch.distributed behind typed functions, the same on every supported release.

Ranks are always counted within the group. A `StartedCall` of None stands for finished work.
"""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Generator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import torch
import torch.distributed
from torch import Tensor

from typedmp._torch.stores import unused_prefix

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

# Any: most of its functions have no annotations, and its names vary with the release and build.
_dist: Any = torch.distributed
_Group: TypeAlias = Any  # a ProcessGroup, for the same reason

UNUSED_TAG = 2**31 - 1


class StartedCall(Protocol):
    """Work that torch has started."""

    def wait(self) -> object: ...


class PeerMessage(NamedTuple):
    """One send or receive."""

    sending: bool
    data: Tensor
    peer: int
    tag: int


class NcclBackend(Protocol):
    """The part of `ProcessGroupNCCL` that manages memory."""

    @property
    def mem_allocator(self) -> Any: ...  # Any: torch's class for it is private
    def supports_tensor_alloc(self, device: torch.device) -> bool: ...
    def register_mem_pool(self, pool: torch.cuda.MemPool, symm: bool = False) -> None: ...
    def deregister_mem_pool(self, pool: torch.cuda.MemPool) -> None: ...


def join_launch(backend: str, device: torch.device, timeout: timedelta) -> None:
    """Start the default group from a launcher's environment."""
    store, rank, size = next(_dist.rendezvous("env://", timeout=timeout))
    store.set_timeout(timeout)
    # Under torch's own keys, the store may still hold the addresses of an earlier group.
    prefix = unused_prefix(_dist.PrefixStore("typedmp/init", store), rank, size)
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
    """Close a group in good order, if it is still open. Closing the default group closes all."""
    if group in _open_groups():
        _dist.destroy_process_group(group)


def abort(groups: Sequence[ProcessGroup]) -> None:
    """Close groups without waiting for their work or peers. The default group closes all."""
    groups = [group for group in groups if group in _open_groups()]
    everything = default_group() in groups
    for group in _open_groups() if everything else groups:
        if backends(group).get("cpu") == "gloo":
            _close_connections(group)
    abort_one = _dist.distributed_c10d._abort_process_group
    # One after another, an abort can wait for a kernel that waits for the next communicator.
    if everything:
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


def _close_connections(group: ProcessGroup) -> None:
    # gloo's abort() does nothing. A receive that times out closes every connection, which fails
    # our pending work and our peers' at once. Peers that have gone already raise instead.
    unused = torch.empty(1, device="cpu")  # on a default GPU, it would go to NCCL
    for peer in range(group.size()):
        if peer != group.rank():
            with contextlib.suppress(RuntimeError):
                group.recv([unused], peer, UNUSED_TAG).wait(timedelta(milliseconds=1))


def _open_groups() -> list[ProcessGroup]:
    return list(_dist.distributed_c10d._world.pg_map)


# The calls below skip torch's module-level functions and reuse their options objects. The time that
# this saves makes up for our own argument checks.


@functools.cache
def _options(kind: str, async_op: bool, op: str | None = None, root: int | None = None) -> object:
    options = getattr(_dist.distributed_c10d, f"{kind}Options")()
    options.asyncOp = async_op
    if op is not None:
        options.reduceOp = getattr(_dist.ReduceOp, op)
    if root is not None:
        options.rootRank, options.rootTensor = root, 0
    return options


@functools.cache
def _method(name: str, older_name: str) -> str:
    return name if hasattr(_dist.ProcessGroup, name) else older_name


def _started(handle: StartedCall | None, async_op: bool) -> StartedCall | None:
    if handle is None or async_op:
        return handle
    handle.wait()
    return None


def all_reduce(group: _Group, data: Tensor, op: str, async_op: bool) -> StartedCall | None:
    return _started(group.allreduce([data], _options("Allreduce", async_op, op)), async_op)


def reduce(group: _Group, data: Tensor, root: int, op: str, async_op: bool) -> StartedCall | None:
    return _started(group.reduce([data], _options("Reduce", async_op, op, root)), async_op)


def broadcast(group: _Group, data: Tensor, root: int, async_op: bool) -> StartedCall | None:
    return _started(group.broadcast([data], _options("Broadcast", async_op, None, root)), async_op)


def all_gather(group: _Group, out: Tensor, data: Tensor, async_op: bool) -> StartedCall | None:
    method = getattr(group, _method("all_gather_single", "_allgather_base"))
    return _started(method(out, data, _options("Allgather", async_op)), async_op)


def reduce_scatter(
    group: _Group, out: Tensor, data: Tensor, op: str, async_op: bool
) -> StartedCall | None:
    method = getattr(group, _method("reduce_scatter_single", "_reduce_scatter_base"))
    return _started(method(out, data, _options("ReduceScatter", async_op, op)), async_op)


def all_to_all(
    group: _Group,
    out: Tensor,
    data: Tensor,
    out_sizes: Sequence[int],
    sizes: Sequence[int],
    async_op: bool,
) -> StartedCall | None:
    """Exchange parts of these sizes, or equal parts if there are none."""
    method = getattr(group, _method("all_to_all_single", "alltoall_base"))
    return _started(method(out, data, out_sizes, sizes, _options("AllToAll", async_op)), async_op)


def send(group: _Group, data: Tensor, peer: int, tag: int, async_op: bool) -> StartedCall | None:
    return _started(group.send([data], peer, tag), async_op)


def recv(group: _Group, data: Tensor, peer: int, tag: int, async_op: bool) -> StartedCall | None:
    return _started(group.recv([data], peer, tag), async_op)


def exchange(group: ProcessGroup, messages: Sequence[PeerMessage]) -> list[StartedCall]:
    """Start messages on one device as a batch, in which none waits for another."""
    operations = [
        _dist.P2POp(
            _dist.isend if sending else _dist.irecv, data, group=group, tag=tag, group_peer=peer
        )
        for sending, data, peer, tag in messages
    ]
    return list(_dist.batch_isend_irecv(operations)) if operations else []
