"""Turns samples into bytes for storage, in a form that loads quickly."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from typedmp._ipc import RelativePickler, TensorPickler, window_at
from typedmp._torch.tensors import Reduction


class SamplePickler(RelativePickler):
    """Pickles one sample at a time. A tensor takes only its own elements, not its whole storage.

    Pickles that are `portable` load in any program. Others may name classes that cannot be
    imported, such as a function's local ones, which only this process and its workers have.
    """

    def __init__(
        self, *, portable: bool, in_band: Callable[[pickle.PickleBuffer], bool] | None = None
    ) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, buffer_callback=in_band)
        self._portable = portable
        self.local_classes: set[type] = set()

    def dumps(self, sample: object) -> bytes:
        self._file.seek(0)
        self._file.truncate()
        self.clear_memo()
        self.dump(sample)
        return self._file.getvalue()

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: object, /) -> Any:
        if self._portable:
            return TensorPickler.reducer_override(self, obj)
        reduction = super().reducer_override(obj)
        if isinstance(obj, type) and reduction is not NotImplemented:
            self.local_classes.add(obj)
        return reduction

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        if not tensor.is_contiguous():
            tensor = tensor.clone()  # closes gaps, and keeps an order such as channels-last
        elements = window_at(tensor.data_ptr(), tensor.nbytes, owner=tensor)
        geometry = tuple(tensor.shape), tensor.stride()
        return load_tensor, (pickle.PickleBuffer(elements), tensor.dtype, *geometry)

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        return load_on_device, (tensor.cpu(), tensor.device)


# Cache folders name the two functions below, so they can never move or change their arguments.


def load_tensor(
    elements: bytearray | memoryview,
    dtype: torch.dtype,
    shape: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    if not elements:
        return torch.empty(shape, dtype=dtype, device="cpu")
    flat = torch.frombuffer(elements, dtype=dtype)
    # In place, because autograd treats a view differently.
    return flat if len(shape) == 1 else flat.as_strided_(shape, stride)


def load_on_device(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.to(device)
