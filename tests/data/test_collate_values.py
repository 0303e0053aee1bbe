"""Collation loses nothing of a value: neither digits, nor a mask, nor a tensor's class."""

import contextlib
from typing import Annotated

import numpy as np
import pytest
import torch
from jaxtyping import UInt8
from torch import Tensor

from tests.data.compare import as_worker, assert_same
from typedmp import DataLoader, Jagged, Pad, collate_as, default_collate, default_convert

FIELDS = [Tensor, Annotated[Tensor, Pad(0)], Annotated[Tensor, Jagged()]]
TIME = 1_700_000_001.5


def batch_of(field, column):
    return collate_as(tuple[field])([(value,) for value in column])[0]


@pytest.mark.parametrize("place", [contextlib.nullcontext, as_worker])
@pytest.mark.parametrize("first", [1, True, 1.0, np.float32(1), np.int8(1), torch.tensor(1.0)])
def test_a_float_keeps_its_digits_whatever_comes_before_it(place, first):
    with place():
        for field in FIELDS[:2]:
            assert batch_of(field, [first, TIME]).tolist() == [1, TIME]
        for field in FIELDS:
            assert batch_of(field, [[first, TIME]])[0].tolist() == [1, TIME]
            assert batch_of(field, [[[first]], ([TIME],)])[1].tolist() == [[TIME]]


def test_other_numbers_keep_their_dtypes():
    for value, dtype in [(1, torch.int64), (True, torch.bool), (np.float32(1), torch.float32)]:
        assert batch_of(Tensor, [[value], [value]]).dtype is dtype
    assert batch_of(Tensor, [[TIME * 1j]]).tolist() == [[TIME * 1j]]
    assert_same(default_collate([1, 2.5]), torch.utils.data.default_collate([1, 2.5]))


HIDDEN = np.ma.masked_array([1.0, -9999.0], mask=[False, True])


@pytest.mark.parametrize(
    "column",
    [[HIDDEN], [np.ones(2), HIDDEN], [np.float64(1), HIDDEN[1]], [1, HIDDEN[1]], [[HIDDEN]]],
)
def test_masked_elements_are_refused(column):
    with pytest.raises(TypeError, match=r"sample\['x'\].* has masked elements"):
        default_collate([{"x": value} for value in column])
    for field in FIELDS:
        with pytest.raises(TypeError, match="has masked elements"):
            batch_of(field, column)


def test_a_mask_that_hides_nothing_or_is_kept_is_no_error():
    plain = np.ma.masked_array([1.0, 2.0], mask=False)
    assert default_collate([plain]).tolist() == batch_of(Tensor, [plain]).tolist() == [[1, 2]]
    assert default_convert(HIDDEN) is batch_of(list[np.ndarray], [HIDDEN])[0] is HIDDEN


class Marked(Tensor):
    """As torchvision's `tv_tensors`: an operation gives a plain tensor, unless it is a copy."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if not all(issubclass(cls, each) for each in types):
            return NotImplemented
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs or {})
        if func in (Tensor.clone, Tensor.to, Tensor.detach):
            copy = result.as_subclass(cls)
            vars(copy).update(vars(args[0]))
            return copy
        return result.as_subclass(Tensor) if isinstance(result, cls) else result


class Image(Marked):
    pass


class Boxes(Marked):
    pass


def boxes(count, form="XYXY"):
    made = torch.ones(count, 4).as_subclass(Boxes)
    made.format = form
    return made


@pytest.mark.parametrize("workers", [0, 1])
def test_a_field_of_a_subclass_gives_that_class_with_its_attributes(workers):
    image = torch.ones(3, 2, 2, dtype=torch.uint8).as_subclass(Image)
    declared = tuple[Image, UInt8[Image, "..."], Annotated[Boxes, Pad(0)] | None, *FIELDS]
    samples = [(image, image, boxes(n), image, boxes(n), boxes(n)) for n in (1, 2)]
    [batch] = DataLoader(samples, 2, collate_fn=collate_as(declared), num_workers=workers)
    assert list(map(type, batch[:5])) == [Image, Image, Boxes, Tensor, Tensor]
    assert batch[0].tolist() == batch[1].tolist() == batch[3].tolist() == [image.tolist()] * 2
    assert batch[2].tolist() == batch[4].tolist() == [[[1] * 4, [0] * 4], [[1] * 4] * 2]
    assert (batch[2].format, batch[5].values().shape) == ("XYXY", (3, 4))


def test_samples_that_one_instance_cannot_stand_for_are_refused():
    with pytest.raises(RuntimeError, match=r"XYXY.*XYWH.*list\[Boxes\]"):
        batch_of(Boxes, [boxes(1), boxes(1, "XYWH")])
    with pytest.raises(TypeError, match=r"has type Tensor.*declared as Boxes"):
        batch_of(Boxes, [boxes(1), torch.ones(1, 4)])
    for field in (Annotated[Boxes, Jagged()], torch.nn.Parameter):
        with pytest.raises(TypeError, match="cannot build"):
            collate_as(tuple[field])
