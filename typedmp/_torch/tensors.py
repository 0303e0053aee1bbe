"""Taking tensors apart into plain dense tensors, and putting them together again."""

# pyright: reportPrivateUsage=false, reportPrivateImportUsage=false

import copyreg
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, UntypedStorage

Reduction: TypeAlias = tuple[Callable[..., Tensor], tuple[object, ...]]
"""A function and the arguments from which it rebuilds a tensor."""

# Any: torch leaves the private helpers that are reached through these names untyped.
_torch: Any = torch
_Tensor: Any = Tensor

_STRIDED = torch.strided
_USUAL_REDUCERS = (_Tensor.__reduce_ex__, _torch.nn.Parameter.__reduce_ex__)
_QUANTIZED_AS = {torch.quint8: torch.uint8, torch.qint8: torch.int8, torch.qint32: torch.int32}


def is_dense(tensor: Tensor) -> bool:
    """Whether a storage, a dtype and strides say all there is to say about `tensor`."""
    return (
        type(tensor) is Tensor
        and tensor.layout is _STRIDED
        and not (
            tensor.requires_grad
            or tensor.is_nested
            or tensor.is_quantized
            or tensor.is_conj()
            or tensor.is_neg()
            or tensor._is_zerotensor()
            or tensor.__dict__
        )
    )


def view_of(
    storage: UntypedStorage,
    dtype: torch.dtype,
    offset: int,
    shape: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    """A dense tensor on `storage`. It has no base, so it counts as a leaf."""
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, stride)


def bytes_of(storage: UntypedStorage) -> Tensor:
    """The whole of `storage` as a tensor of bytes."""
    return view_of(storage, torch.uint8, 0, (storage.nbytes(),), (1,))


def reduces_itself(kind: type[Tensor]) -> bool:
    """Whether a subclass has its own way to be pickled, or is more than data and attributes."""
    subclass: Any = kind
    return kind is not Tensor and (
        subclass.__reduce_ex__ not in _USUAL_REDUCERS
        or subclass.__torch_dispatch__ is not _Tensor.__torch_dispatch__
        or kind in copyreg.dispatch_table
    )


def take_apart(tensor: Tensor) -> Reduction | None:
    """Reduce a tensor that is not dense to simpler ones. None if its class does that itself."""
    kind = type(tensor)
    with _torch._C.DisableTorchFunctionSubclass():
        if tensor.requires_grad and not tensor.is_leaf:
            raise RuntimeError(
                "cannot send a non-leaf tensor that requires grad, because autograd does not "
                "cross processes: call detach() on it first"
            )
        if reduces_itself(kind):
            return None
        if kind is not Tensor or tensor.requires_grad or tensor.__dict__:
            _torch.utils.hooks.warn_if_has_hooks(tensor)
            state = _torch._utils._get_obj_state(tensor)
            return _dress, (tensor.detach(), kind, tensor.requires_grad, state)
    if tensor.is_nested:
        return _nested, (tensor.values(), *_nested_geometry(tensor))
    if tensor.is_mkldnn:
        return _mkldnn, (tensor.to_dense(),)
    if tensor.is_quantized:
        return _take_quantized_apart(tensor)
    if tensor.is_conj():
        return _conjugate, (tensor.conj(),)
    if tensor.is_neg():
        return _negative, (torch._neg_view(tensor),)
    if tensor._is_zerotensor():
        return _same, (torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device),)
    return _take_sparse_apart(tensor)


def take_storage_apart(storage: object) -> tuple[Callable[..., object], tuple[object, ...]]:
    """Reduce a typed or untyped storage to a tensor of bytes."""
    if isinstance(storage, UntypedStorage):
        return _storage, (bytes_of(storage),)
    typed: Any = storage
    return _typed_storage, (typed._untyped_storage, typed.dtype)


def reduce_meta(tensor: Tensor) -> Reduction:
    """Reduce a dense tensor on the meta device, which has a geometry but no elements."""
    geometry = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
    return _meta, (tensor.untyped_storage().nbytes(), tensor.dtype, *geometry)


def _nested_geometry(tensor: Any) -> tuple[Tensor, ...]:
    parts = (
        tensor._nested_tensor_size(),
        tensor._nested_tensor_strides(),
        tensor._nested_tensor_storage_offsets(),
    )
    return tuple(part.clone() for part in parts)


def _take_sparse_apart(tensor: Tensor) -> Reduction:
    shape = tuple(tensor.shape)
    if tensor.layout is torch.sparse_coo:
        return _coo, (tensor._indices(), tensor._values(), shape, tensor.is_coalesced())
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        indices = (tensor.crow_indices(), tensor.col_indices())
    elif tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        indices = (tensor.ccol_indices(), tensor.row_indices())
    else:
        raise TypeError(f"cannot send a tensor with layout {tensor.layout} to another process")
    return _compressed, (*indices, tensor.values(), shape, str(tensor.layout).split(".")[-1])


def _take_quantized_apart(tensor: Tensor) -> Reduction:
    scheme: tuple[object, ...]
    if tensor.qscheme() == torch.per_tensor_affine:
        scheme = (tensor.q_scale(), tensor.q_zero_point(), None)
    else:
        scales, zeros = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
        scheme = (scales, zeros, tensor.q_per_channel_axis())
    storage, shape = tensor.untyped_storage(), tuple(tensor.shape)
    geometry = (int(tensor.storage_offset()), shape, tensor.stride())
    if tensor.dtype in _QUANTIZED_AS:
        codes = view_of(storage, _QUANTIZED_AS[tensor.dtype], *geometry)
        return _quantized, (codes, tensor.dtype, None, *scheme)
    # Several elements share a byte, so no integer tensor has this geometry.
    return _quantized, (bytes_of(storage), tensor.dtype, geometry, *scheme)


def _dress(data: Tensor, kind: Any, requires_grad: bool, state: object) -> Tensor:
    tensor: Tensor
    set_state = kind.__setstate__
    if kind is Tensor:
        tensor = data.detach().requires_grad_(requires_grad)
    else:
        tensor = _Tensor._make_subclass(kind, data, requires_grad)
    if set_state is not _Tensor.__setstate__:
        set_state(tensor, state)
    elif state:
        _torch._utils._set_obj_state(tensor, state)
    return tensor


def _same(tensor: Tensor) -> Tensor:
    return tensor


def _conjugate(tensor: Tensor) -> Tensor:
    return tensor.conj()


def _negative(tensor: Tensor) -> Tensor:
    return torch._neg_view(tensor)


def _mkldnn(dense: Tensor) -> Tensor:
    return dense.to_mkldnn()


def _meta(
    size: int, dtype: torch.dtype, offset: int, shape: Sequence[int], stride: Sequence[int]
) -> Tensor:
    storage = torch.empty(size, dtype=torch.uint8, device="meta").untyped_storage()
    return view_of(storage, dtype, offset, shape, stride)


def _storage(data: Tensor) -> UntypedStorage:
    if data.untyped_storage().nbytes() != data.nbytes:
        data = data.clone()
    return data.untyped_storage()


def _typed_storage(storage: UntypedStorage, dtype: torch.dtype) -> object:
    return _torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def _nested(values: Tensor, sizes: Tensor, strides: Tensor, offsets: Tensor) -> Tensor:
    if sizes.dim() == 0:
        return torch._nested_tensor_from_tensor_list([], values.dtype, None, values.device)
    # The offsets count from the start of the storage.
    values = values.clone() if values.storage_offset() else values
    return torch._nested_view_from_buffer(values, sizes.clone(), strides.clone(), offsets.clone())


def _coo(indices: Tensor, values: Tensor, shape: Sequence[int], coalesced: bool) -> Tensor:
    tensor: Tensor = _torch.sparse_coo_tensor(
        indices, values, shape, device=values.device, is_coalesced=coalesced, check_invariants=False
    )
    return tensor


def _compressed(
    compressed: Tensor, plain: Tensor, values: Tensor, shape: Sequence[int], layout: str
) -> Tensor:
    tensor: Tensor = _torch.sparse_compressed_tensor(
        compressed,
        plain,
        values,
        shape,
        layout=getattr(torch, layout),
        device=values.device,
        check_invariants=False,
    )
    return tensor


def _quantized(
    codes: Tensor,
    dtype: torch.dtype,
    geometry: tuple[int, Sequence[int], Sequence[int]] | None,
    scale: Any,
    zero: Any,
    axis: int | None,
) -> Tensor:
    offset, shape, stride = geometry or (codes.storage_offset(), codes.shape, codes.stride())
    storage = _storage(codes) if geometry else codes.untyped_storage()
    if axis is None:
        tensor = torch._empty_affine_quantized(
            shape, scale=scale, zero_point=zero, dtype=dtype, device=codes.device
        )
    else:
        tensor = torch._empty_per_channel_affine_quantized(
            shape, scales=scale, zero_points=zero, axis=axis, dtype=dtype, device=codes.device
        )
    return tensor.set_(storage, offset, shape, stride)


def counter_of_writes(tensor: Tensor) -> Callable[[], int] | None:
    """Gives how often it has been changed in place. An inference tensor does not count that."""
    return None if tensor.is_inference() else partial(getattr, tensor, "_version")
