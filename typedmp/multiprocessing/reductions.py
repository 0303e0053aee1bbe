"""Reducers that let the standard library's queues share tensors as this package's do.

Importing this module registers nothing: call `init_reductions`.
"""

from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler

from torch import Tensor, UntypedStorage

from typedmp._torch.tensors import bytes_of, reduces_itself
from typedmp.sharing import Handle, open_shared, share

__all__ = [
    "init_reductions",
    "rebuild_storage",
    "rebuild_tensor",
    "reduce_storage",
    "reduce_tensor",
]


def reduce_tensor(tensor: Tensor) -> tuple[Callable[[Handle], Tensor], tuple[Handle]]:
    """Share a tensor of any kind. Returns `rebuild_tensor` and the arguments to call it with.

    Args:
        tensor: The tensor, which is shared in place.

    Raises:
        RuntimeError: If it requires grad and is not a leaf.

    Example:
        >>> import torch
        >>> from typedmp.multiprocessing import reductions
        >>> rebuild, arguments = reductions.reduce_tensor(torch.ones(2))
        >>> rebuild(*arguments)
        tensor([1., 1.])
    """
    return rebuild_tensor, (share(tensor),)


def rebuild_tensor(handle: Handle) -> Tensor:
    """The tensor that `reduce_tensor` was given.

    Args:
        handle: The argument that `reduce_tensor` returned.

    Example:
        >>> import torch
        >>> from typedmp.multiprocessing import reductions
        >>> _, (handle,) = reductions.reduce_tensor(torch.ones(2))
        >>> reductions.rebuild_tensor(handle)
        tensor([1., 1.])
    """
    return open_shared(handle)


def reduce_storage(
    storage: UntypedStorage,
) -> tuple[Callable[[Handle], UntypedStorage], tuple[Handle]]:
    """Share a storage. Returns `rebuild_storage` and the arguments to call it with.

    Args:
        storage: The storage, which is shared in place.

    Example:
        >>> import torch
        >>> from typedmp.multiprocessing import reductions
        >>> rebuild, arguments = reductions.reduce_storage(torch.ones(2).untyped_storage())
        >>> rebuild(*arguments).nbytes()
        8
    """
    return rebuild_storage, (share(bytes_of(storage)),)


def rebuild_storage(handle: Handle) -> UntypedStorage:
    """The storage that `reduce_storage` was given.

    Args:
        handle: The argument that `reduce_storage` returned.

    Example:
        >>> import torch
        >>> from typedmp.multiprocessing import reductions
        >>> _, (handle,) = reductions.reduce_storage(torch.ones(2).untyped_storage())
        >>> reductions.rebuild_storage(handle).nbytes()
        8
    """
    return open_shared(handle).untyped_storage()


def init_reductions() -> None:
    """Use these reducers, not torch's, for what this process sends through `multiprocessing`.

    They cover tensors, parameters, storages, and the subclasses that exist now. A later subclass
    is shared through its storage. The sender must still be running when an item is received.

    Example:
        >>> from typedmp.multiprocessing import reductions
        >>> reductions.init_reductions()  # doctest: +SKIP
    """
    kinds: list[type[Tensor]] = [Tensor]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
        if not reduces_itself(kind):
            ForkingPickler.register(kind, reduce_tensor)
    ForkingPickler.register(UntypedStorage, reduce_storage)
