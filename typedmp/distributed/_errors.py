"""The errors of collectives across processes."""


class CollectiveError(RuntimeError):
    """Another rank died, left or was later than the timeout. The group cannot be used again.

    Example:
        >>> from typedmp.distributed import CollectiveError, init
        >>> try:
        ...     with init(timeout=60) as world:
        ...         world.barrier()
        ... except CollectiveError as error:
        ...     print("save a checkpoint and stop:", error)
    """


class MismatchError(ValueError):
    """The ranks disagree about a call. Each of them raises this, and no data has moved.

    Example:
        >>> import torch
        >>> from typedmp.distributed import MismatchError, init
        >>> with init(check=True, device="cpu") as world:
        ...     try:
        ...         total = world.all_reduce(torch.ones(1 + world.rank))
        ...     except MismatchError as error:  # with two ranks or more
        ...         print(error)
    """
