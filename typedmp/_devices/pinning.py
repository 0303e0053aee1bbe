"""Copying a batch into pinned memory, from which a GPU can read while the host goes on.

The memory always comes from torch's own allocator. That allocator knows which copies still read a
block, so a program may start `to("cuda", non_blocking=True)` and drop the batch at once. Memory
that was pinned where it lies, such as a worker's shared memory, would have no such guard.
"""

from typing import Any

from torch import Tensor

from typedmp._devices.structure import has_method, map_leaves
from typedmp._torch.tensors import is_dense


def pin(batch: object) -> object:
    """Return `batch` with its CPU tensors pinned. An object with `pin_memory` pins itself."""
    return map_leaves(batch, can_pin, _pin_leaf)


def can_pin(node: object) -> bool:
    return has_method(node, "pin_memory")


def pin_tensor(tensor: Tensor) -> Tensor:
    if not tensor.is_cpu:
        return tensor
    if is_dense(tensor) and 0 in tensor.stride():
        tensor = tensor.contiguous()  # pin_memory keeps strides, and cannot write to overlaps
    return tensor.pin_memory()


def _pin_leaf(leaf: Any) -> object:  # Any: anything that has `pin_memory`
    return pin_tensor(leaf) if isinstance(leaf, Tensor) else leaf.pin_memory()
