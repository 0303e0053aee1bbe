"""The public face of a process group."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar, overload

import torch
from torch import Tensor

from typedmp.distributed import _memory, _messages, _objects, _reductions, _transfers
from typedmp.distributed._state import GroupState
from typedmp.distributed._work import Work
from typedmp.nccl._ops import NamedOp, ReduceOp

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

T = TypeVar("T")
_Pairs: TypeAlias = Iterable[tuple[Tensor, int]]


class Group:
    """Ranks that make the same collective calls in the same order.

    `root`, `src` and `dst` count within the group. Tensors may have any strides and lie on any
    device. Autograd does not see these calls. With `async_op=True` a call returns a `Work`, whose
    `wait` gives the result.

    Every call raises `CollectiveError` if another rank has died, left or is later than the timeout,
    and, under `init(check=True)`, `MismatchError` if the ranks' calls differ.

    Args:
        state: Internal. Groups come from `init` and from the methods of `World`.

    Example:
        >>> import torch
        >>> from typedmp.distributed import init
        >>> with init(device="cpu") as group:
        ...     group.all_gather(torch.tensor([1, 2])).tolist()
        [[1, 2]]
    """

    def __init__(self, state: GroupState) -> None:
        self._state = state

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: rank {self.rank} of {self.size} on {self.device}>"

    @property
    def rank(self) -> int:
        """The place of this process in the group, from 0."""
        return self._state.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._state.size

    @property
    def ranks(self) -> tuple[int, ...]:
        """Each member's rank in the world."""
        return self._state.world_ranks

    @property
    def device(self) -> torch.device:
        """The device on which this rank computes."""
        return self._state.device

    @property
    def process_group(self) -> ProcessGroup:
        """torch's group, to pass to `DistributedDataParallel` and the like."""
        return self._state.process_group

    def __typedmp_process_group__(self) -> ProcessGroup | None:
        """The group for `DataLoader(distributed=group)`, or None if this process is the only rank.

        The loader cannot import this class, and looks for this method instead.
        """
        process_group = self._state.process_group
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
        """Combine all ranks' tensors element by element, in place, and return `tensor`.

        Args:
            tensor: This rank's tensor.
            op: How elements are combined.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense, or its dtype cannot be reduced by `op`.
        """
        return _reductions.all_reduce(self._state, tensor, op, async_op)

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

        Args:
            tensor: This rank's tensor.
            root: The rank that gets the result.
            op: How elements are combined.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense, or its dtype cannot be reduced by `op`.
            ValueError: `root` is not in the group.
        """
        return _reductions.reduce(self._state, tensor, root, op, async_op)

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
        """Overwrite `tensor` with that of `root`, and return it.

        Args:
            tensor: This rank's tensor.
            root: The sending rank.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense.
            ValueError: `root` is not in the group.
        """
        return _transfers.broadcast(self._state, tensor, root, async_op)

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

        Args:
            tensor: This rank's tensor.
            out: Where to write the result. The default is a new tensor.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense.
            ValueError: `out` has the wrong shape.
        """
        return _transfers.all_gather(self._state, tensor, out, async_op)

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

        Args:
            tensor: This rank's tensor.
            op: How elements are combined.
            out: Where to write the result. The default is a new tensor.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense, or its dtype cannot be reduced by `op`.
            ValueError: Dimension 0 cannot be split evenly, or `out` has the wrong shape.
        """
        return _reductions.reduce_scatter(self._state, tensor, op, out, async_op)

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

        Args:
            tensor: This rank's tensor.
            splits: The number of rows for each rank.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense.
            ValueError: Dimension 0 cannot be split evenly, or as `splits` says.
        """
        return _transfers.all_to_all(self._state, tensor, splits, async_op)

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
        """Send `tensor` to the `recv` of rank `dst` that has the same `tag`.

        A CUDA tensor travels through host memory. `exchange` sends from GPU to GPU.

        Args:
            tensor: This rank's tensor.
            dst: The receiving rank.
            tag: A number below 2**30 that tells messages between two ranks apart.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense.
            ValueError: `dst` is this rank or not in the group.
        """
        return _messages.send(self._state, tensor, dst, tag, async_op)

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
        """Overwrite `tensor` with the one that rank `src` sends, and return it.

        Args:
            tensor: A tensor of the sender's shape and dtype.
            src: The sending rank.
            tag: A number below 2**30 that tells messages between two ranks apart.
            async_op: Return a `Work` at once.

        Raises:
            TypeError: The tensor is not dense.
            ValueError: `src` is this rank or not in the group.
        """
        return _messages.recv(self._state, tensor, src, tag, async_op)

    @overload
    def exchange(
        self, *, sends: _Pairs = (), recvs: _Pairs = (), async_op: Literal[False] = False
    ) -> list[Tensor]: ...
    @overload
    def exchange(
        self, *, sends: _Pairs = (), recvs: _Pairs = (), async_op: Literal[True]
    ) -> Work[list[Tensor]]: ...
    @overload
    def exchange(
        self, *, sends: _Pairs = (), recvs: _Pairs = (), async_op: bool
    ) -> Work[list[Tensor]] | list[Tensor]: ...
    def exchange(
        self, *, sends: _Pairs = (), recvs: _Pairs = (), async_op: bool = False
    ) -> Work[list[Tensor]] | list[Tensor]:
        """Send and receive several tensors at once, on CUDA straight from GPU to GPU.

        No message waits for another, so a ring cannot deadlock. Each peer makes a matching call to
        `exchange`, and messages between two ranks are paired in the order of their lists.

        Args:
            sends: Pairs of a tensor and the rank to send it to, which may be this one.
            recvs: Pairs of a tensor to overwrite and the rank to receive it from. A tensor may
                be in both lists.
            async_op: Return a `Work` at once.

        Returns:
            The tensors of `recvs`.

        Raises:
            TypeError: An item is not a pair of a dense tensor and a rank.
            ValueError: A rank is not in the group.

        Example:
            >>> import torch
            >>> from typedmp.distributed import init
            >>> with init(device="cpu") as ring:
            ...     after, before = (ring.rank + 1) % ring.size, (ring.rank - 1) % ring.size
            ...     ring.exchange(sends=[(torch.ones(2), after)], recvs=[(torch.empty(2), before)])
            [tensor([1., 1.])]
        """
        return _messages.exchange(self._state, sends, recvs, async_op)

    def barrier(self) -> None:
        """Return once every rank has got here and finished the work on its current CUDA stream."""
        _transfers.barrier(self._state)

    def broadcast_object(self, obj: T, root: int = 0) -> T:
        """Return the `obj` of `root`, which must pickle. The other ranks' `obj` is ignored.

        Args:
            obj: This rank's object.
            root: The sending rank.

        Raises:
            TypeError: The object cannot be pickled. Every rank raises this.
        """
        return _objects.broadcast_object(self._state, obj, root)

    def all_gather_object(self, obj: T) -> list[T]:
        """Return a copy of every rank's `obj`, in the order of the ranks. Each must pickle.

        Args:
            obj: This rank's object.

        Raises:
            TypeError: An object cannot be pickled. Every rank raises this.
        """
        return _objects.all_gather_object(self._state, obj)

    @property
    def supports_memory_pools(self) -> bool:
        """Whether `register_memory_pool()` works: on NCCL, and a GPU with multicast support."""
        return _memory.supports_pools(self._state)

    def register_memory_pool(
        self, pool: torch.cuda.MemPool | None = None, *, symmetric: bool = False
    ) -> AbstractContextManager[torch.cuda.MemPool]:
        """Keep a pool registered with the NCCL communicator for the length of a `with` block.

        NCCL can then work on the pool's tensors without copying them. The default is a new pool on
        NCCL's allocator; allocate from it under `torch.cuda.use_mem_pool`. `symmetric` asks for
        symmetric windows, which need the same allocations on every rank.

        Args:
            pool: The pool to register.
            symmetric: Ask for symmetric windows.

        Raises:
            RuntimeError: `supports_memory_pools` is false. A `pool` of your own needs no multicast.
        """
        return _memory.registered_pool(self._state, pool, symmetric)
