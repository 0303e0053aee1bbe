"""NCCL's version, and communicators made by hand."""

from dataclasses import dataclass, field

from typedmp._torch import nccl as binding

_ID_BYTES = 128
ACROSS_PROCESSES = "For collectives across processes, use typedmp.distributed.init()"


@dataclass(frozen=True)
class Communicator:
    """One rank's end of an NCCL communicator, as `init_rank` returns it.

    Attributes:
        num_ranks: How many ranks the communicator has.
        rank: This end's place, from 0.
        handle: torch's capsule, which `torch.cuda.nccl` accepts.

    Example:
        >>> from typedmp import nccl
        >>> nccl.init_rank(1, nccl.unique_id(), 0)  # doctest: +SKIP
        Communicator(num_ranks=1, rank=0)
    """

    num_ranks: int
    rank: int
    handle: object = field(repr=False)


def version() -> tuple[int, int, int] | tuple[int, int, int, str]:
    """Return the NCCL version that torch was built with, followed by its suffix if it has one.

    Raises:
        RuntimeError: torch was built without NCCL.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> if torch.distributed.is_nccl_available():
        ...     assert nccl.version() >= (2, 0, 0)
    """
    packed, suffix = binding.call("version"), binding.call("version_suffix")
    assert isinstance(packed, int)
    assert isinstance(suffix, bytes)
    numbers = packed >> 32, packed >> 16 & 0xFFFF, packed & 0xFFFF
    return (*numbers, suffix.decode()) if suffix else numbers


def unique_id() -> bytes:
    """Return a new identifier, which every rank of one communicator passes to `init_rank`.

    Raises:
        RuntimeError: torch was built without NCCL.

    Example:
        >>> from typedmp import nccl
        >>> uid = nccl.unique_id()  # doctest: +SKIP
    """
    if not binding.is_built():
        raise RuntimeError(f"unique_id needs a torch built with NCCL. {ACROSS_PROCESSES}")
    identifier = binding.call("unique_id")
    assert isinstance(identifier, bytes)
    return identifier


def init_rank(num_ranks: int, uid: bytes, rank: int) -> Communicator:
    """Join a communicator on the current CUDA device, waiting for its other ranks.

    Such a communicator has no timeout and is never freed, and torch cannot make one before Python
    3.13. Prefer `typedmp.distributed.init`.

    Args:
        num_ranks: How many ranks join.
        uid: The result of one rank's `unique_id()`.
        rank: This rank's place, from 0.

    Raises:
        ValueError: `rank` is out of range, or `uid` has the wrong length.
        RuntimeError: torch cannot make the communicator.

    Example:
        >>> from typedmp import nccl
        >>> communicator = nccl.init_rank(1, nccl.unique_id(), 0)  # doctest: +SKIP
    """
    if not 0 <= rank < num_ranks:
        raise ValueError(f"rank must be from 0 to num_ranks - 1 = {num_ranks - 1}, not {rank}")
    _check_id(uid)
    try:
        return Communicator(num_ranks, rank, binding.call("init_rank", num_ranks, uid, rank))
    except SystemError as error:
        raise RuntimeError(
            f"torch's init_rank does not work on this version of Python. {ACROSS_PROCESSES}; "
            "within one process, leave out `comms`"
        ) from error
    except RuntimeError as error:
        raise RuntimeError(f"init_rank failed: {error}. {ACROSS_PROCESSES}") from error


def _check_id(uid: object) -> None:
    if not isinstance(uid, bytes):
        raise TypeError(f"uid must be the bytes from unique_id(), not {type(uid).__name__}")
    if len(uid) != _ID_BYTES:
        raise ValueError(f"uid must be the {_ID_BYTES} bytes from unique_id(), not {len(uid)}")
