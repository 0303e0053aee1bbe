"""The consumer's end of a plan: pinning each batch and moving it to a device."""

import functools
import inspect
import os
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from typedmp._devices.backend import Backend, Fence
from typedmp._devices.select import backend_for, pinning_device, present_device
from typedmp._devices.structure import map_leaves
from typedmp._ipc import Segment
from typedmp._torch.storages import alias_of
from typedmp._torch.tensors import is_dense, view_of


def check_device(device: torch.device | str | None) -> None:
    """Raise unless `device` is None or one that this machine has."""
    if device is not None:
        present_device(device)


def make_tail(
    *, pin_memory: bool, pin_memory_device: str, device: torch.device | str | None
) -> "Tail | None":
    """The tail for these loader options, or None if they leave batches as they are."""
    target = None if device is None else present_device(device)
    accelerator = pinning_device(pin_memory_device) if pin_memory else None
    if accelerator is not None and (target is None or target.type == "cpu"):
        return Tail(backend_for(accelerator), pin=True, move=False)
    if target is None:
        return None
    return Tail(backend_for(target), pin=accelerator is not None, move=True)


class Tail:
    """Pins and moves batches, and keeps each slot from reuse while a device may read it.

    A slot is recycled when its last tensor dies, so keeping it means keeping those tensors.
    """

    def __init__(self, backend: Backend, *, pin: bool, move: bool) -> None:
        self._backend = backend
        self._pins = pin
        self._moves = move
        self._has_pinned_slots = False
        self._in_use = _InUse(backend)
        weakref.finalize(self, self._in_use.drain).atexit = False

    def adopt(self, segment: Segment) -> None:
        """Pin a newly mapped slot in place. If that fails, its tensors get pinned copies."""
        unpin = self._backend.pin_in_place(segment.address, segment.size)
        if unpin is not None:
            segment.before_unmap(unpin)
            self._has_pinned_slots = True

    def start(self, batch: object) -> Callable[[], object]:
        """Begin to pin and move `batch`. Call the result, or drop it, when the batch is due."""
        self._in_use.release_finished()
        moving = _Move(self._pin_tensor)
        convert = functools.partial(self._convert, moving)
        if not self._moves:
            pinned = map_leaves(batch, self._is_leaf, convert)
            return lambda: pinned
        with self._backend.copying():
            try:
                moved = map_leaves(batch, self._is_leaf, convert)
            finally:
                copied = self._backend.fence_copies()
                self._in_use.hold(copied, moving.sources)
        return functools.partial(self._deliver, moved, copied, moving.results)

    def close(self) -> None:
        """Wait for the copies that are still running, and let go of their slots."""
        self._in_use.drain()

    def _deliver(self, batch: object, copied: Fence, results: list[Tensor]) -> object:
        self._backend.hand_over(copied, results)
        self._in_use.release_finished()
        return batch

    def _is_leaf(self, node: object) -> bool:
        return (self._moves and callable(getattr(node, "to", None))) or (
            self._pins and callable(getattr(node, "pin_memory", None))
        )

    # Any: a leaf is a tensor, or any object with `to` or `pin_memory`.
    def _convert(self, moving: "_Move", leaf: Any) -> object:
        moves = self._moves and hasattr(leaf, "to")
        if isinstance(leaf, Tensor):
            return self._move_tensor(moving, leaf) if moves else self._pin_tensor(leaf)
        with moving:
            if self._pins and hasattr(leaf, "pin_memory"):
                leaf = leaf.pin_memory()
            if moves and self._backend.asynchronous and _takes_non_blocking(leaf.__class__):
                return leaf.to(self._backend.device, non_blocking=True)
            return leaf.to(self._backend.device) if moves else leaf

    def _move_tensor(self, moving: "_Move", tensor: Tensor) -> Tensor:
        ahead = self._backend.asynchronous
        if ahead and tensor.is_cpu and is_dense(tensor):
            tensor = _pinned(tensor)  # only a copy from pinned memory runs beside the host
        moving.sources.append(tensor)
        moved = tensor.to(self._backend.device, non_blocking=ahead)
        if is_dense(moved):
            moving.results.append(moved)
        return moved

    def _pin_tensor(self, tensor: Tensor) -> Tensor:
        if not tensor.is_cpu:
            return tensor
        if not (self._has_pinned_slots and tensor.is_pinned()):
            return _pinned(tensor)
        return self._in_use.lend(tensor) if is_dense(tensor) else tensor.clone().pin_memory()


class _Move(TorchFunctionMode):
    """The tensors of one batch's move. As a mode, it sees into objects that move themselves."""

    def __init__(self, pin: Callable[[Tensor], Tensor]) -> None:
        self._pin = pin
        self.sources: list[Tensor] = []
        self.results: list[Tensor] = []

    # Any: a mode is given every torch function, with whatever that takes.
    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.pin_memory:
            return self._pin(args[0])
        self.sources.extend(value for value in args if isinstance(value, Tensor) and value.is_cpu)
        return func(*args, **(kwargs or {}))


class _InUse:
    """Host tensors that a device may still be reading."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._owner = os.getpid()
        self._held: deque[tuple[Fence, Sequence[object]]] = deque()
        self._returned: deque[object] = deque()
        self._attended = False

    def hold(self, until: Fence, tensors: Sequence[object]) -> None:
        self._held.append((until, tensors))

    def lend(self, tensor: Tensor) -> Tensor:
        """An alias of a tensor in a pinned slot, whose death does not yet free the slot.

        The program may start a copy from it and drop it at once. torch guards against that only
        for pinned memory from its own allocator.
        """
        storage = tensor.untyped_storage()
        alias = alias_of(storage, self._take_back)
        offset = int(tensor.storage_offset())
        return view_of(alias, tensor.dtype, offset, tensor.shape, tensor.stride())

    def release_finished(self) -> None:
        self._attended = True
        self._fence_returned()
        while self._held and self._held[0][0].passed():
            self._held.popleft()

    def drain(self) -> None:
        self._attended = False
        if os.getpid() != self._owner:
            return
        self._fence_returned()
        while self._held:
            fence, _kept_while_waiting = self._held.popleft()
            fence.wait()

    def _take_back(self, storage: object) -> None:
        self._returned.append(storage)
        if not self._attended:
            self.drain()

    def _fence_returned(self) -> None:
        if returned := [self._returned.popleft() for _ in range(len(self._returned))]:
            self.hold(self._backend.fence_everything(), returned)


def _pinned(tensor: Tensor) -> Tensor:
    if is_dense(tensor) and 0 in tensor.stride():
        tensor = tensor.contiguous()  # pin_memory keeps strides, and cannot write to overlaps
    return tensor.pin_memory()


@functools.lru_cache(maxsize=64)
def _takes_non_blocking(kind: Any) -> bool:
    try:
        inspect.signature(kind.to).bind(None, "cuda", non_blocking=True)
    except (AttributeError, TypeError, ValueError):
        return False
    return True
