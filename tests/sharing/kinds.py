"""One tensor of every kind, and what it means for a copy of it to be faithful."""

import warnings

import torch
from torch import Tensor, nn


class Tagged(Tensor):
    pass


class Slotted(Tensor):
    __slots__ = ("unit",)


class Stateful(Tensor):
    def __getstate__(self):
        return self.unit.upper()

    def __setstate__(self, state):
        self.unit = state.lower()


class SelfReducing(Tensor):
    def __reduce_ex__(self, protocol):
        return super().__reduce_ex__(protocol)


class Weight(nn.Parameter):
    pass


class Wrapper(Tensor):
    @staticmethod
    def __new__(cls, inner):
        return Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

    def __init__(self, inner):
        self.inner = inner

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return func(*(a.inner if isinstance(a, cls) else a for a in args), **(kwargs or {}))


def grid():
    return torch.arange(24.0).reshape(4, 6)


def waves():
    return torch.complex(grid(), grid() + 1)


def rows():
    return [grid()[:1], grid()[1:]]


def with_unit(tensor):
    tensor.unit = "metre"
    return tensor


def per_channel(zero_points, dtype):
    return torch.quantize_per_channel(grid(), torch.arange(1.0, 5.0) / 4, zero_points, 0, dtype)


KINDS = {
    "dense": grid,
    "scalar": lambda: torch.tensor(3),
    "empty": lambda: torch.empty(0, 3),
    "bool": lambda: grid() > 5,
    "bfloat16": lambda: grid().bfloat16(),
    "uint16": lambda: grid().to(torch.uint16),
    "float8": lambda: grid().to(torch.float8_e4m3fn),
    "slice": lambda: grid()[1:, ::2],
    "transposed": lambda: grid().T,
    "expanded": lambda: torch.arange(3).expand(4, 3),
    "from numpy": lambda: torch.from_numpy(grid().numpy()),
    "attribute": lambda: with_unit(grid()),
    "requires grad": lambda: grid().requires_grad_(),
    "inference": torch.inference_mode()(grid),
    "zero": lambda: torch._efficientzerotensor(3),
    "conjugate": lambda: waves().conj(),
    "negative": lambda: waves().conj().imag,
    "conjugate requiring grad": lambda: waves().conj().requires_grad_(),
    "meta": lambda: torch.empty(4, 6, device="meta")[1:, ::2],
    "meta parameter": lambda: nn.Parameter(torch.empty(3, device="meta")),
    "mkldnn": lambda: grid().to_mkldnn(),
    "parameter": lambda: with_unit(nn.Parameter(grid())),
    "frozen parameter": lambda: nn.Parameter(torch.arange(3), requires_grad=False),
    "parameter subclass": lambda: with_unit(Weight(grid())),
    "sparse parameter": lambda: nn.Parameter(grid().to_sparse()),
    "subclass": lambda: with_unit(grid().as_subclass(Tagged)),
    "uint16 subclass": lambda: grid().to(torch.uint16).as_subclass(Tagged),
    "subclass with slots": lambda: with_unit(grid().as_subclass(Slotted)),
    "subclass with state": lambda: with_unit(grid().as_subclass(Stateful)),
    "self-reducing subclass": lambda: with_unit(grid()[1:].as_subclass(SelfReducing)),
    "wrapper subclass": lambda: Wrapper(grid()),
    "coo": lambda: grid().to_sparse(),
    "uncoalesced coo": lambda: torch.sparse_coo_tensor([[1, 1]], [2.0, 3.0], (3,)),
    "coo requiring grad": lambda: grid().to_sparse().requires_grad_(),
    "csr": lambda: grid().to_sparse_csr(),
    "csr requiring grad": lambda: grid().to_sparse_csr().requires_grad_(),
    "csc": lambda: grid().to_sparse_csc(),
    "bsr": lambda: grid().to_sparse_bsr((2, 2)),
    "bsc": lambda: grid().to_sparse_bsc((2, 2)),
    "nested": lambda: torch.nested.nested_tensor(rows()),
    "nested transposed": lambda: torch.nested.nested_tensor(rows()).transpose(1, 2),
    "nested chunk": lambda: torch.nested.nested_tensor(rows()).chunk(2, dim=-1)[1],
    "nested empty": lambda: torch.nested.nested_tensor([]),
    "nested requiring grad": lambda: torch.nested.nested_tensor(rows(), requires_grad=True),
    "jagged": lambda: torch.nested.nested_tensor(rows(), layout=torch.jagged),
    "jagged with holes": lambda: torch.nested.narrow(
        grid(), 1, torch.tensor([0, 1, 2, 3]), torch.tensor([2, 1, 3, 2]), layout=torch.jagged
    ),
    "jagged requiring grad": lambda: torch.nested.nested_tensor(
        rows(), layout=torch.jagged, requires_grad=True
    ),
    "quantized": lambda: torch.quantize_per_tensor(grid(), 0.5, 3, torch.quint8),
    "quantized slice": lambda: torch.quantize_per_tensor(grid(), 0.5, 3, torch.qint32)[1:, ::2],
    "quantized nibbles": lambda: torch.quantize_per_tensor(grid(), 2.0, 1, torch.quint4x2),
    "quantized per channel": lambda: per_channel(torch.arange(4), torch.qint8),
    "quantized with float zeros": lambda: per_channel(torch.arange(4.0), torch.quint8),
}

# torch announces, once in each process, that these kinds are in beta or deprecated.
TORCH_NOTICES = "(?i).*(nested tensors|sparse|quantiz|mkldnn)"


def make(kind):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", TORCH_NOTICES)
        return KINDS[kind]()


def values(tensor):
    tensor = tensor.detach()
    if tensor.is_meta:
        return tensor.shape, tensor.stride(), tensor.storage_offset()
    if tensor.is_nested:
        return [values(row) for row in tensor.unbind()]
    if tensor.is_quantized:
        return tensor.qscheme(), values(tensor.dequantize())
    dense = tensor.to_dense().cpu().resolve_conj().resolve_neg().clone()
    return dense.shape, dense.tolist()


def describe(tensor):
    """Everything that must be equal on both sides."""
    return {
        "type": type(tensor),
        "dtype": tensor.dtype,
        "layout": str(tensor.layout),
        "device": tensor.device,
        "requires_grad": tensor.requires_grad,
        "leaf": tensor.is_leaf,
        "coalesced": tensor.is_sparse and tensor.is_coalesced(),
        "unit": getattr(tensor, "unit", None),
        "values": values(tensor),
    }
