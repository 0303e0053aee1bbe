"""The run-time check must be able to fail, or executing the cases would prove nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
import numpy.typing as npt
import pytest
import torch
from torch import Tensor

from tests.typing.conformance import conforms
from typedmp import DataLoader

ROW = torch.zeros(2)


@dataclass
class Record:
    image: Tensor


class Entry(TypedDict):
    image: Tensor


class Closable(Protocol):
    def close(self) -> None: ...


@pytest.mark.parametrize(
    ("hint", "fitting", "unfitting"),
    [
        (Tensor, ROW, [ROW]),
        (list[Tensor], [ROW], [ROW, "a"]),
        (list[str], ["a"], ("a",)),
        (list[Any], [None], (None,)),
        (Sequence[int], (1,), ("a",)),
        (tuple[int, str], (1, "a"), (1, "a", 2)),
        (tuple[int, ...], (1, 2), (1, "a")),
        (Mapping[str, Tensor], {"a": ROW}, {"a": ["b"]}),
        (Mapping[str, Any], {"a": 1}, {1: 1}),
        (int | None, None, "a"),
        (Literal["a", 1], 1, True),
        (float, 1, "1"),
        (type[int], bool, str),
        (npt.NDArray[np.float32], np.zeros(1, np.float32), np.zeros(1)),
        (Record, Record(ROW), Record(1)),
        (Entry, {"image": ROW}, {"image": 1}),
        (Entry, {"image": ROW}, {}),
        (Closable, (row for row in ROW), ROW),
        (DataLoader[Any, Tensor], DataLoader([1]), DataLoader(["a"])),
    ],
)
def test_it_tells_fitting_values_from_others(hint, fitting, unfitting):
    assert conforms(fitting, hint)
    assert not conforms(unfitting, hint)
