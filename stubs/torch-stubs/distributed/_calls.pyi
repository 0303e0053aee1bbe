"""The calls of `torch.distributed` that torch leaves wholly or partly untyped.

The types hold on the ranks that belong to `group`. Elsewhere a call warns and returns None.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypeVar, overload

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._C._distributed_c10d import ProcessGroup, ReduceOp, Work
from typing_extensions import deprecated

_T = TypeVar("_T")
_Op: TypeAlias = ReduceOp | ReduceOp.RedOpType
_Device: TypeAlias = torch.device | str | int | None
_Sizes: TypeAlias = Sequence[int] | NDArray[Any] | None

# fmt: off

@overload
def broadcast(
    tensor: Tensor, src: int | None = None, group: ProcessGroup | None = None,
    async_op: Literal[False] = False, group_src: int | None = None,
) -> None:
    """Copy `tensor` from rank `src` into `tensor` on every other rank."""
@overload
def broadcast(
    tensor: Tensor, src: int | None = None, group: ProcessGroup | None = None, *,
    async_op: Literal[True], group_src: int | None = None,
) -> Work:
    """Copy `tensor` from rank `src` into `tensor` on every other rank."""
@overload
def broadcast(
    tensor: Tensor, src: int | None = None, group: ProcessGroup | None = None,
    async_op: bool = False, group_src: int | None = None,
) -> Work | None: ...

@overload
def all_reduce(
    tensor: Tensor, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """Combine every rank's `tensor` with `op`, in place on every rank."""
@overload
def all_reduce(
    tensor: Tensor, op: _Op = ..., group: ProcessGroup | None = None, *, async_op: Literal[True],
) -> Work:
    """Combine every rank's `tensor` with `op`, in place on every rank."""
@overload
def all_reduce(
    tensor: Tensor, op: _Op = ..., group: ProcessGroup | None = None, async_op: bool = False,
) -> Work | None: ...

@overload
@deprecated("torch means to withdraw it.")
def all_reduce_coalesced(
    tensors: Sequence[Tensor] | Tensor, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """`all_reduce` for several tensors."""
@overload
@deprecated("torch means to withdraw it.")
def all_reduce_coalesced(
    tensors: Sequence[Tensor] | Tensor, op: _Op = ..., group: ProcessGroup | None = None, *,
    async_op: Literal[True],
) -> Work:
    """`all_reduce` for several tensors."""
@overload
@deprecated("torch means to withdraw it.")
def all_reduce_coalesced(
    tensors: Sequence[Tensor] | Tensor, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
def reduce(
    tensor: Tensor, dst: int | None = None, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: Literal[False] = False, group_dst: int | None = None,
) -> None:
    """Combine every rank's `tensor` with `op`, in place on rank `dst`."""
@overload
def reduce(
    tensor: Tensor, dst: int | None = None, op: _Op = ..., group: ProcessGroup | None = None, *,
    async_op: Literal[True], group_dst: int | None = None,
) -> Work:
    """Combine every rank's `tensor` with `op`, in place on rank `dst`."""
@overload
def reduce(
    tensor: Tensor, dst: int | None = None, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: bool = False, group_dst: int | None = None,
) -> Work | None: ...

@overload
def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """Fill `tensor_list` with each rank's `tensor`, on every rank."""
@overload
def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: ProcessGroup | None = None, *,
    async_op: Literal[True],
) -> Work:
    """Fill `tensor_list` with each rank's `tensor`, on every rank."""
@overload
def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """Fill `output_tensor` with the ranks' inputs end to end, on every rank."""
@overload
def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None, *,
    async_op: Literal[True],
) -> Work:
    """Fill `output_tensor` with the ranks' inputs end to end, on every rank."""
@overload
def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """`all_gather_single`, under the name that every supported release has."""
@overload
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None, *,
    async_op: Literal[True],
) -> Work:
    """`all_gather_single`, under the name that every supported release has."""
@overload
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
@deprecated("torch means to withdraw it.")
def all_gather_coalesced(
    output_tensor_lists: Sequence[Sequence[Tensor]], input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None, async_op: Literal[False] = False,
) -> None:
    """`all_gather` for several tensors."""
@overload
@deprecated("torch means to withdraw it.")
def all_gather_coalesced(
    output_tensor_lists: Sequence[Sequence[Tensor]], input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None, *, async_op: Literal[True],
) -> Work:
    """`all_gather` for several tensors."""
@overload
@deprecated("torch means to withdraw it.")
def all_gather_coalesced(
    output_tensor_lists: Sequence[Sequence[Tensor]], input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None, async_op: bool = False,
) -> Work | None: ...

@overload
def gather(
    tensor: Tensor, gather_list: Sequence[Tensor] | None = None, dst: int | None = None,
    group: ProcessGroup | None = None, async_op: Literal[False] = False,
    group_dst: int | None = None,
) -> None:
    """Fill `gather_list` on rank `dst` with each rank's `tensor`."""
@overload
def gather(
    tensor: Tensor, gather_list: Sequence[Tensor] | None = None, dst: int | None = None,
    group: ProcessGroup | None = None, *, async_op: Literal[True], group_dst: int | None = None,
) -> Work:
    """Fill `gather_list` on rank `dst` with each rank's `tensor`."""
@overload
def gather(
    tensor: Tensor, gather_list: Sequence[Tensor] | None = None, dst: int | None = None,
    group: ProcessGroup | None = None, async_op: bool = False, group_dst: int | None = None,
) -> Work | None: ...

@overload
def scatter(
    tensor: Tensor, scatter_list: Sequence[Tensor] | None = None, src: int | None = None,
    group: ProcessGroup | None = None, async_op: Literal[False] = False,
    group_src: int | None = None,
) -> None:
    """Copy entry `i` of rank `src`'s `scatter_list` into `tensor` on rank `i`."""
@overload
def scatter(
    tensor: Tensor, scatter_list: Sequence[Tensor] | None = None, src: int | None = None,
    group: ProcessGroup | None = None, *, async_op: Literal[True], group_src: int | None = None,
) -> Work:
    """Copy entry `i` of rank `src`'s `scatter_list` into `tensor` on rank `i`."""
@overload
def scatter(
    tensor: Tensor, scatter_list: Sequence[Tensor] | None = None, src: int | None = None,
    group: ProcessGroup | None = None, async_op: bool = False, group_src: int | None = None,
) -> Work | None: ...

@overload
def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: _Op = ..., group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """Combine entry `i` of every rank's `input_list` into `output` on rank `i`."""
@overload
def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: _Op = ..., group: ProcessGroup | None = None,
    *, async_op: Literal[True],
) -> Work:
    """Combine entry `i` of every rank's `input_list` into `output` on rank `i`."""
@overload
def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: _Op = ..., group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
def reduce_scatter_single(
    output: Tensor, input: Tensor, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """Combine part `i` of every rank's `input` into `output` on rank `i`."""
@overload
def reduce_scatter_single(
    output: Tensor, input: Tensor, op: _Op = ..., group: ProcessGroup | None = None, *,
    async_op: Literal[True],
) -> Work:
    """Combine part `i` of every rank's `input` into `output` on rank `i`."""
@overload
def reduce_scatter_single(
    output: Tensor, input: Tensor, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """`reduce_scatter_single`, under the name that every supported release has."""
@overload
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: _Op = ..., group: ProcessGroup | None = None, *,
    async_op: Literal[True],
) -> Work:
    """`reduce_scatter_single`, under the name that every supported release has."""
@overload
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: _Op = ..., group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
def all_to_all_single(
    output: Tensor, input: Tensor, output_split_sizes: _Sizes = None,
    input_split_sizes: _Sizes = None, group: ProcessGroup | None = None,
    async_op: Literal[False] = False,
) -> None:
    """Send part `i` of `input` to rank `i`, and join what arrives in `output`."""
@overload
def all_to_all_single(
    output: Tensor, input: Tensor, output_split_sizes: _Sizes = None,
    input_split_sizes: _Sizes = None, group: ProcessGroup | None = None, *,
    async_op: Literal[True],
) -> Work:
    """Send part `i` of `input` to rank `i`, and join what arrives in `output`."""
@overload
def all_to_all_single(
    output: Tensor, input: Tensor, output_split_sizes: _Sizes = None,
    input_split_sizes: _Sizes = None, group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None: ...

@overload
def all_to_all(
    output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None, async_op: Literal[False] = False,
) -> None:
    """Send input `i` to rank `i`, and receive output `i` from it."""
@overload
def all_to_all(
    output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None, *, async_op: Literal[True],
) -> Work:
    """Send input `i` to rank `i`, and receive output `i` from it."""
@overload
def all_to_all(
    output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None, async_op: bool = False,
) -> Work | None: ...

@overload
def barrier(
    group: ProcessGroup | None = ..., async_op: Literal[False] = False,
    device_ids: list[int] | None = None, timeout: timedelta | None = None,
) -> None:
    """Wait until every rank has made this call."""
@overload
def barrier(
    group: ProcessGroup | None = ..., *, async_op: Literal[True],
    device_ids: list[int] | None = None, timeout: timedelta | None = None,
) -> Work:
    """Wait until every rank has made this call."""
@overload
def barrier(
    group: ProcessGroup | None = ..., async_op: bool = False, device_ids: list[int] | None = None,
    timeout: timedelta | None = None,
) -> Work | None: ...

def monitored_barrier(
    group: ProcessGroup | None = ..., timeout: timedelta | None = None,
    wait_all_ranks: bool = False,
) -> None:
    """A barrier over gloo that names the ranks that did not arrive in time."""

# Point to point.

def isend(
    tensor: Tensor, dst: int | None = None, group: ProcessGroup | None = None, tag: int = 0,
    group_dst: int | None = None,
) -> Work:
    """Start to send `tensor` to rank `dst`."""

def irecv(
    tensor: Tensor, src: int | None = None, group: ProcessGroup | None = None, tag: int = 0,
    group_src: int | None = None,
) -> Work:
    """Start to receive into `tensor`, from rank `src` or from any."""

# Objects. A list that receives them may start out as `[None] * world_size`.

def all_gather_object(
    object_list: list[_T] | list[None], obj: _T, group: ProcessGroup | None = None,
) -> None:
    """Fill `object_list` with each rank's `obj`, on every rank."""

def gather_object(
    obj: _T, object_gather_list: list[_T] | list[None] | None = None, dst: int | None = None,
    group: ProcessGroup | None = None, group_dst: int | None = None,
) -> None:
    """Fill `object_gather_list` on rank `dst` with each rank's `obj`."""

def scatter_object_list(
    scatter_object_output_list: list[_T] | list[None],
    scatter_object_input_list: Sequence[_T | None] | None = None, src: int | None = None,
    group: ProcessGroup | None = None, group_src: int | None = None,
) -> None:
    """Put entry `i` of rank `src`'s input first in the output list of rank `i`."""

# Any: the list is often `[value] if rank == 0 else [None]`, which no one `list[T]` takes.
def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: ProcessGroup | None = None,
    device: _Device = None, group_src: int | None = None,
) -> None:
    """Replace the entries of `object_list` with those of rank `src`."""

def send_object_list(
    object_list: Sequence[object], dst: int | None = None, group: ProcessGroup | None = None,
    device: _Device = None, group_dst: int | None = None, use_batch: bool = False,
) -> None:
    """Send objects to rank `dst`."""

def recv_object_list(
    object_list: list[Any], src: int | None = None, group: ProcessGroup | None = None,
    device: _Device = None, group_src: int | None = None, use_batch: bool = False,
) -> int:
    """Replace the entries of `object_list` with objects received, and return the sender's rank."""

# Groups. `pg_options` is an object of the backend's own class.

def new_group(
    ranks: Iterable[int] | None = None, timeout: timedelta | None = None,
    backend: str | None = None, pg_options: object = None, use_local_synchronization: bool = False,
    group_desc: str | None = None, device_id: torch.device | None = None, sort_ranks: bool = True,
) -> ProcessGroup:
    """Make a group of `ranks`. Every rank must call this, member or not."""

def new_subgroups(
    group_size: int | None = None, group: ProcessGroup | None = None,
    timeout: timedelta | None = None, backend: str | None = None, pg_options: object = None,
    group_desc: str | None = None,
) -> tuple[ProcessGroup, list[ProcessGroup]]:
    """Split the ranks into groups of one size. Return this rank's group, and all of them."""

def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Iterable[int]], timeout: timedelta | None = None,
    backend: str | None = None, pg_options: object = None, group_desc: str | None = None,
) -> tuple[ProcessGroup, list[ProcessGroup]]:
    """Make a group of each list of ranks. Return this rank's group, and all of them."""

def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Close a group, or with None every group."""
