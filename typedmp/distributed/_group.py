"""The public face of a process group."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, TypeVar, overload

import torch
from torch import Tensor

from typedmp.distributed import _memory, _objects, _reductions, _transfers
from typedmp.distributed._link import Link
from typedmp.distributed._work import Work
from typedmp.nccl._ops import NamedOp, ReduceOp

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

T = TypeVar("T")


class Group:
    """Ranks that make the same collective calls in the same order.

    `root`, `src` and `dst` count within the group. Tensors may have any strides and lie on any
    device. Autograd does not see these calls. With `async_op=True` a call returns a `Work`, whose
    `wait` gives the result.
    """

    def __init__(self, link: Link) -> None:
        """Not for direct use: groups come from `init` and from the methods of `World`."""
        self._link = link

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: rank {self.rank} of {self.size} on {self.device}>"

    @property
    def rank(self) -> int:
        """The place of this process in the group, from 0."""
        return self._link.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._link.size

    @property
    def ranks(self) -> tuple[int, ...]:
        """Each member's rank in the world."""
        return self._link.world_ranks

    @property
    def device(self) -> torch.device:
        """The device on which this rank computes."""
        return self._link.device

    @property
    def process_group(self) -> ProcessGroup:
        """torch's group, to pass to `DistributedDataParallel` and the like."""
        return self._link.process_group

    def __typedmp_process_group__(self) -> ProcessGroup | None:
        """The group for `DataLoader(distributed=group)`, or None if this process is the only rank.

        The loader cannot import this class, and looks for this method instead.
        """
        process_group = self._link.process_group
        return process_group if torch.distributed.get_world_size() > 1 else None

    @overload
    def all_reduce(
        self, tensor: Tensor, op: NamedOp = ReduceOp.SUM, *, async_op: Literal[False] = False
    ) -> Tensor: ...
    @overload
    def all_reduce(
        self, tensor: Tensor, op: NamedOp = ReduceOp.SUM, *, async_op: Literal[True]
    ) -> Work[Tensor]: ...
    @overload
    def all_reduce(
        self, tensor: Tensor, op: NamedOp = ReduceOp.SUM, *, async_op: bool
    ) -> Work[Tensor] | Tensor: ...
    def all_reduce(
        self, tensor: Tensor, op: NamedOp = ReduceOp.SUM, *, async_op: bool = False
    ) -> Work[Tensor] | Tensor:
        """Combine all ranks' tensors element by element, in place, and return `tensor`."""
        return _reductions.all_reduce(self._link, tensor, op, async_op)

    @overload
    def reduce(
        self,
        tensor: Tensor,
        root: int = 0,
        op: NamedOp = ReduceOp.SUM,
        *,
        async_op: Literal[False] = False,
    ) -> Tensor | None: ...
    @overload
    def reduce(
        self, tensor: Tensor, root: int = 0, op: NamedOp = ReduceOp.SUM, *, async_op: Literal[True]
    ) -> Work[Tensor | None]: ...
    @overload
    def reduce(
        self, tensor: Tensor, root: int = 0, op: NamedOp = ReduceOp.SUM, *, async_op: bool
    ) -> Work[Tensor | None] | Tensor | None: ...
    def reduce(
        self, tensor: Tensor, root: int = 0, op: NamedOp = ReduceOp.SUM, *, async_op: bool = False
    ) -> Work[Tensor | None] | Tensor | None:
        """Combine all ranks' tensors into that of `root`, and return it there.

        The other ranks get None, and their tensors stay as they were.
        """
        return _reductions.reduce(self._link, tensor, root, op, async_op)

    @overload
    def broadcast(
        self, tensor: Tensor, root: int = 0, *, async_op: Literal[False] = False
    ) -> Tensor: ...
    @overload
    def broadcast(
        self, tensor: Tensor, root: int = 0, *, async_op: Literal[True]
    ) -> Work[Tensor]: ...
    @overload
    def broadcast(
        self, tensor: Tensor, root: int = 0, *, async_op: bool
    ) -> Work[Tensor] | Tensor: ...
    def broadcast(
        self, tensor: Tensor, root: int = 0, *, async_op: bool = False
    ) -> Work[Tensor] | Tensor:
        """Overwrite `tensor` with that of `root`, and return it."""
        return _transfers.broadcast(self._link, tensor, root, async_op)

    @overload
    def all_gather(
        self, tensor: Tensor, *, out: Tensor | None = None, async_op: Literal[False] = False
    ) -> Tensor: ...
    @overload
    def all_gather(
        self, tensor: Tensor, *, out: Tensor | None = None, async_op: Literal[True]
    ) -> Work[Tensor]: ...
    @overload
    def all_gather(
        self, tensor: Tensor, *, out: Tensor | None = None, async_op: bool
    ) -> Work[Tensor] | Tensor: ...
    def all_gather(
        self, tensor: Tensor, *, out: Tensor | None = None, async_op: bool = False
    ) -> Work[Tensor] | Tensor:
        """Return all ranks' tensors stacked: item `i` is that of rank `i`.

        `out` may have the stacked, concatenated or flattened shape.
        """
        return _transfers.all_gather(self._link, tensor, out, async_op)

    @overload
    def reduce_scatter(
        self,
        tensor: Tensor,
        op: NamedOp = ReduceOp.SUM,
        *,
        out: Tensor | None = None,
        async_op: Literal[False] = False,
    ) -> Tensor: ...
    @overload
    def reduce_scatter(
        self,
        tensor: Tensor,
        op: NamedOp = ReduceOp.SUM,
        *,
        out: Tensor | None = None,
        async_op: Literal[True],
    ) -> Work[Tensor]: ...
    @overload
    def reduce_scatter(
        self,
        tensor: Tensor,
        op: NamedOp = ReduceOp.SUM,
        *,
        out: Tensor | None = None,
        async_op: bool,
    ) -> Work[Tensor] | Tensor: ...
    def reduce_scatter(
        self,
        tensor: Tensor,
        op: NamedOp = ReduceOp.SUM,
        *,
        out: Tensor | None = None,
        async_op: bool = False,
    ) -> Work[Tensor] | Tensor:
        """Combine all ranks' tensors, and return this rank's equal part of dimension 0.

        With `out`, `tensor` may have the shape of the parts stacked, concatenated or flattened.
        """
        return _reductions.reduce_scatter(self._link, tensor, op, out, async_op)

    @overload
    def all_to_all(
        self,
        tensor: Tensor,
        splits: Sequence[int] | None = None,
        *,
        async_op: Literal[False] = False,
    ) -> Tensor: ...
    @overload
    def all_to_all(
        self, tensor: Tensor, splits: Sequence[int] | None = None, *, async_op: Literal[True]
    ) -> Work[Tensor]: ...
    @overload
    def all_to_all(
        self, tensor: Tensor, splits: Sequence[int] | None = None, *, async_op: bool
    ) -> Work[Tensor] | Tensor: ...
    def all_to_all(
        self, tensor: Tensor, splits: Sequence[int] | None = None, *, async_op: bool = False
    ) -> Work[Tensor] | Tensor:
        """Send part `i` of dimension 0 to rank `i`; return the received parts, concatenated.

        The parts are equal, or have `splits[i]` rows. Splits may differ from rank to rank, so the
        ranks exchange them before the call returns.
        """
        return _transfers.all_to_all(self._link, tensor, splits, async_op)

    @overload
    def send(
        self, tensor: Tensor, dst: int, *, tag: int = 0, async_op: Literal[False] = False
    ) -> None: ...
    @overload
    def send(
        self, tensor: Tensor, dst: int, *, tag: int = 0, async_op: Literal[True]
    ) -> Work[None]: ...
    @overload
    def send(
        self, tensor: Tensor, dst: int, *, tag: int = 0, async_op: bool
    ) -> Work[None] | None: ...
    def send(
        self, tensor: Tensor, dst: int, *, tag: int = 0, async_op: bool = False
    ) -> Work[None] | None:
        """Send `tensor` to the `recv` of rank `dst` that has the same `tag`. NCCL ignores tags."""
        return _transfers.send(self._link, tensor, dst, tag, async_op)

    @overload
    def recv(
        self, tensor: Tensor, src: int, *, tag: int = 0, async_op: Literal[False] = False
    ) -> Tensor: ...
    @overload
    def recv(
        self, tensor: Tensor, src: int, *, tag: int = 0, async_op: Literal[True]
    ) -> Work[Tensor]: ...
    @overload
    def recv(
        self, tensor: Tensor, src: int, *, tag: int = 0, async_op: bool
    ) -> Work[Tensor] | Tensor: ...
    def recv(
        self, tensor: Tensor, src: int, *, tag: int = 0, async_op: bool = False
    ) -> Work[Tensor] | Tensor:
        """Overwrite `tensor` with the one that rank `src` sends, and return it."""
        return _transfers.recv(self._link, tensor, src, tag, async_op)

    def barrier(self) -> None:
        """Return once every rank has got here and finished the work on its current CUDA stream."""
        _transfers.barrier(self._link)

    def broadcast_object(self, obj: T, root: int = 0) -> T:
        """Return the `obj` of `root`, which must pickle. The other ranks' `obj` is ignored."""
        return _objects.broadcast_object(self._link, obj, root)

    def all_gather_object(self, obj: T) -> list[T]:
        """Return a copy of every rank's `obj`, in the order of the ranks. Each must pickle."""
        return _objects.all_gather_object(self._link, obj)

    @property
    def supports_memory_pools(self) -> bool:
        """Whether `register_memory_pool` works on this group."""
        return _memory.supports_pools(self._link)

    def register_memory_pool(
        self, pool: torch.cuda.MemPool | None = None, *, symmetric: bool = False
    ) -> AbstractContextManager[torch.cuda.MemPool]:
        """Keep a pool registered with the NCCL communicator for the length of a `with` block.

        NCCL can then work on the pool's tensors without copying them. The default is a new pool on
        NCCL's allocator; allocate from it under `torch.cuda.use_mem_pool`. `symmetric` asks for
        symmetric windows, which need the same allocations on every rank.
        """
        return _memory.registered_pool(self._link, pool, symmetric)
