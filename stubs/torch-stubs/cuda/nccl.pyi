from collections.abc import Iterable, Sequence
from typing import Final, TypeAlias, overload

from torch import Tensor
from torch.cuda import Stream
from typing_extensions import CapsuleType, deprecated

__all__ = ["all_gather", "all_reduce", "broadcast", "reduce", "reduce_scatter"]

_Streams: TypeAlias = Sequence[Stream | None] | None
_Communicators: TypeAlias = CapsuleType | Sequence[CapsuleType] | None

# `op` takes NCCL's own codes: sum 0, product 1, max 2, min 3, average 4. The members of
# torch.distributed.ReduceOp are numbered differently and would pick the wrong operation.
SUM: Final = 0

def is_available(tensors: Iterable[Tensor]) -> bool:
    """Whether this build has NCCL and `tensors` are dense, contiguous and on distinct GPUs."""

def version() -> tuple[int, int, int] | tuple[int, int, int, str]:
    """The NCCL version that torch was built with, and its suffix if it has one."""

def unique_id() -> bytes: ...
def init_rank(num_ranks: int, uid: bytes, rank: int) -> CapsuleType: ...
def all_reduce(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor] | None = None,
    op: int = 0,
    streams: _Streams = None,
    comms: _Communicators = None,
) -> None:
    """Combine one tensor per GPU and leave the result on each, in place by default."""

@overload
def reduce(
    inputs: Sequence[Tensor],
    output: Tensor | None = None,
    root: int = 0,
    op: int = 0,
    streams: _Streams = None,
    comms: _Communicators = None,
    *,
    outputs: None = None,
) -> None:
    """Combine one tensor per GPU into `output`, by default `inputs[root]`."""

@overload
@deprecated("Pass the one tensor that receives the result as `output`.")
def reduce(
    inputs: Sequence[Tensor],
    output: Sequence[Tensor],
    root: int = 0,
    op: int = 0,
    streams: _Streams = None,
    comms: _Communicators = None,
    *,
    outputs: None = None,
) -> None: ...
@overload
@deprecated("Pass the one tensor that receives the result as `output`.")
def reduce(
    inputs: Sequence[Tensor],
    output: None = None,
    root: int = 0,
    op: int = 0,
    streams: _Streams = None,
    comms: _Communicators = None,
    *,
    outputs: Sequence[Tensor],
) -> None: ...
def broadcast(
    inputs: Sequence[Tensor], root: int = 0, streams: _Streams = None, comms: _Communicators = None
) -> None:
    """Copy `inputs[root]` into the other inputs. Up to torch 2.13, `root` is ignored."""

def all_gather(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    streams: _Streams = None,
    comms: _Communicators = None,
) -> None:
    """Fill each output with all the inputs, end to end."""

def reduce_scatter(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    op: int = 0,
    streams: _Streams = None,
    comms: _Communicators = None,
) -> None:
    """Combine the inputs, and give each output its own equal slice of the result."""

def _check_sequence_type(inputs: object) -> None: ...
