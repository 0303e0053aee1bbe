# ruff: noqa: F722, F821  (ruff reads jaxtyping's axes as forward references)
import pickle
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, NotRequired, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Bool, Float, Float32, Int, Int64
from torch import Tensor

from typedmp import DataLoader, Jagged, Pad, collate_as


@dataclass
class Images:
    image: Float[Tensor, "batch 3 h w"]
    mask: Bool[Tensor, "batch h w"] | None
    label: Int64[Tensor, "batch"]


def sample(**changes):
    return {"image": torch.zeros(3, 4, 5), "mask": np.ones((4, 5), bool), "label": 1} | changes


def test_axes_are_bound_anew_for_each_batch():
    collate = pickle.loads(pickle.dumps(collate_as(Images)))
    assert collate([sample()] * 2).image.shape == (2, 3, 4, 5)
    assert collate([sample(image=torch.zeros(3, 9, 9), mask=None)]).mask is None


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"image": torch.zeros(3, 4, 5).byte()}, TypeError, r"Images.image .* dtype torch.uint8"),
        ({"label": 0.5}, TypeError, r"Images.label is declared as Int64\[Tensor, 'batch'\]"),
        ({"image": torch.zeros(1, 4, 5)}, RuntimeError, r"Images.image .* shape \(2, 1, 4, 5\)"),
        ({"label": [1]}, RuntimeError, r"Images.label .* shape \(2, 1\)"),
        (
            {"mask": np.ones((5, 4), bool)},
            RuntimeError,
            r"Images.mask .* \(2, 5, 4\).\nImages.image .* \(2, 3, 4, 5\)",
        ),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(change, kind, message):
    with pytest.raises(kind, match=message):
        collate_as(Images)([sample(**change)] * 2)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_check_too(method):
    samples = [sample(), sample(image=torch.zeros(1, 4, 5))]
    options = {"num_workers": 1, "multiprocessing_context": method}
    batches = iter(DataLoader(samples, collate_fn=collate_as(Images), **options))
    assert next(batches).label.tolist() == [1]
    with pytest.raises(RuntimeError, match=r"Images\.image"):
        next(batches)


@pytest.mark.parametrize("mark", [Pad(0), Jagged()])
def test_lengths_that_vary(mark):
    class Text(NamedTuple):
        targets: Annotated[Int[Tensor, "batch n-1"], mark]
        tokens: Annotated[Int64[Tensor, "batch n"] | None, mark]

    collate = collate_as(Text)
    assert collate([([2, 3], [1, 2, 3]), ([5], [4, 5])]).tokens[1][:2].tolist() == [4, 5]
    assert collate([([], [1])]).targets.dtype is torch.int64
    with pytest.raises(RuntimeError, match=r"Text\.targets"):
        collate([([1], [1])])
    with pytest.raises(TypeError, match="'n' is not defined"):
        collate([([1], None)])


def test_names_hold_across_nested_and_derived_fields():
    class Extras(TypedDict):
        pair: tuple[Float32[Tensor, "batch d"], Tensor]
        more: dict[str, tuple[Float[Tensor, "batch d"], ...]]
        absent: NotRequired[Float[Tensor, "batch d"]]

    @dataclass
    class Batch:
        x: Float[Tensor, "*lead d"]
        extras: Extras
        boxes: list[Float[Tensor, "d 4"]]
        twice: Float[Tensor, "batch 4"] = field(init=False)

        def __post_init__(self):
            self.twice = self.x.repeat(1, 2)

    def collate(x=2, pair=2, more=2, box=4):
        extras = {"pair": (torch.ones(pair), 0), "more": {"a": [torch.ones(more)]}}
        return collate_as(Batch)([(torch.ones(x), extras, torch.ones(n, box)) for n in (7, 8)])

    assert [len(boxes) for boxes in collate().boxes] == [7, 8]  # a list's items stand alone
    for change, where in [
        ({"pair": 3}, r"Batch.extras\['pair'\]\[0\] is declared"),
        ({"more": 3}, r"Batch.extras\['more'\]\['a'\]\[0\] is declared"),
        ({"x": 3, "pair": 3, "more": 3}, "Batch.twice is declared"),
        ({"box": 5}, r"declared as list\["),
    ]:
        with pytest.raises((RuntimeError, TypeError), match=where):
            collate(**change)


@pytest.mark.parametrize("array", [np.ndarray, Annotated[Tensor, Pad(0)]])
def test_only_tensors_can_be_declared(array):
    try:
        hint = Int[array, "b n"]
    except TypeError:
        pytest.skip("jaxtyping itself refuses it on this Python")
    with pytest.raises(TypeError, match="a jaxtyping field is of Tensor"):
        collate_as(tuple[hint])
