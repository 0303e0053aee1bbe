"""The loader's `pin_memory=` and `device=`: the last step before `next()` returns a batch.

A batch passes through two stages. *Preparing* pins it and starts its copies to a GPU. That takes
as long as copying the batch, so it runs on a helper thread while the program trains on the batch
before. *Delivering* runs in `next()`: it makes the program's stream wait for those copies, and
moves whatever could not be copied early.
"""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from typedmp._devices.cuda import Upload
from typedmp._devices.moving import can_move, move
from typedmp._devices.pinning import can_pin, pin
from typedmp._devices.select import pinning_device, present_device, with_index
from typedmp._devices.structure import map_leaves

_THREAD_NAME = "typedmp-pin"


def make_transfer(
    *, pin_memory: bool, pin_memory_device: str, device: torch.device | str | None
) -> "DeviceTransfer | None":
    """Return the transfer for these loader options, or None if they leave batches as they are.

    "cuda" means the GPU that is current now, on this thread. No thread is started and no device is
    initialised before the first batch, so workers can be forked after this call.
    """
    target = None if device is None else with_index(present_device(device))
    accelerator = pinning_device(pin_memory_device) if pin_memory else None
    if accelerator is None:
        return None if target is None else DeviceTransfer(pin_for=None, target=target)
    if target is not None and target.type == accelerator.type:
        return DeviceTransfer(pin_for=target, target=target)
    return DeviceTransfer(pin_for=with_index(accelerator), target=target)


@dataclass(slots=True)
class _PreparedBatch:
    """A batch between the two stages."""

    batch: object
    upload: Upload | None = None
    fully_moved: bool = False


class DeviceTransfer:
    """Pins batches, moves them to a device, or both. One thread at a time calls its methods."""

    def __init__(self, *, pin_for: torch.device | None, target: torch.device | None) -> None:
        self._pins = pin_for is not None
        self._target = target
        self._gpu = target if target is not None and target.type == "cuda" else None
        self._accelerator = self._gpu or pin_for
        self._helper: ThreadPoolExecutor | None = None

    def start(self, batch: object) -> Callable[[], object]:
        """Begin on a batch that is not due yet. Call the result when it is, or drop it.

        Errors are raised by that call. If it is interrupted, it can be made again.
        """
        if self._accelerator is None:
            return functools.partial(self.apply, batch)
        if self._helper is None:
            # As on torch's pinning thread, a copy must not take the cores from the workers.
            self._helper = ThreadPoolExecutor(1, _THREAD_NAME, torch.set_num_threads, (1,))
        try:
            future = self._helper.submit(self._prepare, batch)
        except RuntimeError:  # no thread can be had, as when the main thread has ended
            return functools.partial(self.apply, batch)
        return lambda: self._deliver(future.result())

    def apply(self, batch: object) -> object:
        """Do both stages on the calling thread, for a batch that is due now."""
        return self._deliver(self._prepare(batch))

    def close(self) -> None:
        """Drop the batches that were started, and end the thread. `start` would make a new one."""
        helper, self._helper = self._helper, None
        if helper is not None:
            # The garbage collector may close a loader on any thread, and none can join itself.
            on_helper = threading.current_thread().name.startswith(_THREAD_NAME)
            helper.shutdown(wait=not on_helper, cancel_futures=True)

    def _prepare(self, batch: object) -> _PreparedBatch:
        if self._accelerator is None:
            return _PreparedBatch(batch)
        with torch.accelerator.device_index(self._accelerator.index):
            return (
                _PreparedBatch(pin(batch)) if self._gpu is None else self._upload(batch, self._gpu)
            )

    def _upload(self, batch: object, gpu: torch.device) -> _PreparedBatch:
        upload = Upload(gpu)
        prepared = _PreparedBatch(batch, upload, fully_moved=True)

        def is_leaf(node: object) -> bool:
            return can_move(node) or (self._pins and can_pin(node))

        def prepare_leaf(leaf: object) -> object:
            if isinstance(leaf, Tensor) and upload.accepts(leaf):
                return upload.add(leaf)
            prepared.fully_moved = False
            return pin(leaf) if self._pins else leaf

        prepared.batch = map_leaves(batch, is_leaf, prepare_leaf)
        upload.seal()
        return prepared

    def _deliver(self, prepared: _PreparedBatch) -> object:
        if prepared.upload is not None:
            prepared.upload.hand_over()
        if self._target is None or prepared.fully_moved:
            return prepared.batch
        return move(prepared.batch, self._target, non_blocking=self._gpu is not None)
