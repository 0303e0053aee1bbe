import io
import pickle

import pytest
import torch

from tests.sharing.kinds import KINDS, TORCH_NOTICES, describe, grid, make, rows
from typedmp._ipc import TensorPickler

pytestmark = pytest.mark.filterwarnings(f"ignore:{TORCH_NOTICES}")


def dumps(value, pickler=TensorPickler):
    file = io.BytesIO()
    pickler(file).dump(value)
    return file.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_keeps_its_values(kind):
    assert describe(pickle.loads(dumps(make(kind)))) == describe(make(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_only_plain_dense_tensors_reach_the_subclass(kind):
    class Checking(TensorPickler):
        def reduce_dense(self, tensor):
            assert type(tensor) is torch.Tensor
            assert (tensor.layout, tensor.device.type) == (torch.strided, "cpu")
            assert not any([tensor.requires_grad, tensor.is_nested, tensor.is_quantized])
            assert not any([tensor.is_conj(), tensor.is_neg()])
            return super().reduce_dense(tensor)

    assert b"_load_from_bytes" not in dumps(make(kind), Checking)


def test_a_slice_carries_only_its_own_elements():
    assert len(dumps(torch.zeros(100_000)[:4])) < 300


def test_channels_last_is_kept():
    images = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    copy = pickle.loads(dumps(images))
    assert copy.stride() == images.stride()
    assert torch.equal(copy, images)


def test_one_tensor_stays_one_tensor():
    first, second = pickle.loads(dumps([grid()] * 2))
    assert first is second


def test_jagged_tensors_with_the_same_offsets_still_combine():
    jagged = torch.nested.nested_tensor(rows(), layout=torch.jagged)
    first, second = pickle.loads(dumps((jagged, jagged * 2)))
    assert torch.equal((first + second).values(), grid() * 3)


def test_a_lazy_parameter_stays_lazy():
    assert type(pickle.loads(dumps(torch.nn.UninitializedParameter()))).__name__.startswith("Unin")


def test_a_storage_crosses():
    storage = torch.arange(4, dtype=torch.uint8).untyped_storage()
    assert pickle.loads(dumps(storage)).tolist() == [0, 1, 2, 3]


def test_a_non_leaf_is_refused():
    with pytest.raises(RuntimeError, match="detach"):
        dumps(grid().requires_grad_() * 2)
