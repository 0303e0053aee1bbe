"""Moving a batch to a device on the calling thread and its current stream."""

import functools
import inspect
import sys
from typing import Any, TypeVar

import torch
from torch import Tensor

from typedmp._devices.select import present_device
from typedmp._devices.structure import has_method, map_leaves

B = TypeVar("B")


def to_device(batch: B, device: torch.device | str | int, non_blocking: bool = False) -> B:
    """Move every tensor in a batch to a device, and keep the batch's type.

    Mappings, sequences, named tuples, dataclasses and `SimpleNamespace` objects are copied with
    their tensors replaced. An object with a `to` method, such as a `PackedSequence` or a
    tokenizer's output, is asked to move itself. Anything else, NumPy arrays included, is left as
    it is.

    Args:
        batch: A tensor, or any nesting of those containers.
        device: Where the tensors go.
        non_blocking: As for `Tensor.to`. It is ignored on MPS, where such a copy can read memory
            that has been freed.

    Returns:
        A batch of the same type.

    Raises:
        ValueError: `device` does not name a device.
        RuntimeError: This machine lacks the device.

    Example:
        >>> import torch
        >>> import typedmp
        >>> batch = {"image": torch.zeros(2, 3), "names": ["a", "b"]}
        >>> moved = typedmp.to_device(batch, "meta")
        >>> moved["image"].device.type, moved["names"]
        ('meta', ['a', 'b'])
    """
    target = present_device(device)
    moved: B = move(batch, target, non_blocking and target.type != "mps")
    return moved


# Any: a batch is whatever the collate function made, and a leaf is anything that has `to`.
def move(batch: Any, device: torch.device, non_blocking: bool) -> Any:
    """`to_device`, for a device that has been checked."""

    def move_leaf(leaf: Any) -> object:
        if non_blocking and (isinstance(leaf, Tensor) or _takes_non_blocking(leaf.__class__)):
            moved: object = leaf.to(device, non_blocking=True)
        else:
            moved = leaf.to(device)
        return leaf if moved is None else moved  # some objects move in place and return nothing

    return map_leaves(batch, can_move, move_leaf)


def can_move(node: object) -> bool:
    return has_method(node, "to")


@functools.lru_cache(maxsize=64)
def _takes_non_blocking(kind: Any) -> bool:
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            # By default this evaluates annotations, whose names may exist only for a checker.
            signature = inspect.signature(kind.to, annotation_format=Format.FORWARDREF)
        else:
            signature = inspect.signature(kind.to)
        signature.bind(None, "cuda", non_blocking=True)
    except (AttributeError, TypeError, ValueError):
        return False
    return True
