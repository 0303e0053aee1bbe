"""A variable that holds a source takes the pipes that are made from it."""

from collections.abc import Iterator
from typing import Any, BinaryIO, assert_type

import torch
from torch import Tensor

from typedmp import Dataset, Subset, TensorDataset
from typedmp.pipes import (
    FileLister,
    FileOpener,
    IterableWrapper,
    SampleMultiplexer,
    SequenceWrapper,
)


class Words(Dataset[str]):
    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> str:
        return "ab"[index]


class Doubled(IterableWrapper[int]):
    def __init__(self, size: int) -> None:
        super().__init__(range(size))
        self.size = size

    def __iter__(self) -> Iterator[int]:
        return (2 * number for number in super().__iter__())


def test_a_variable_takes_the_next_step() -> None:
    numbers = IterableWrapper(range(4))
    numbers = numbers.shuffle()
    assert_type(next(iter(numbers)), int)
    mixed = SampleMultiplexer({numbers.cycle(): 1.0})
    mixed = mixed.shuffle(buffer_size=2)
    assert_type(next(iter(mixed)), int)
    paths = FileLister(__file__)
    paths = paths.sharding_filter()
    streams = FileOpener(paths, "b")
    streams = streams.shuffle()
    assert_type(list(streams.header(0)), list[tuple[str, BinaryIO]])
    table = SequenceWrapper(Words())
    table = table.map(str.upper)
    assert_type(table[0], str)


def test_what_a_sequence_wrapper_takes() -> None:
    def wrap(dataset: Dataset[str]) -> None:
        assert_type(SequenceWrapper(dataset)[0], str)

    wrap(Words())
    words: list[str] = ["a"]
    by_name: dict[str, float] = {"a": 0.5}
    assert_type(SequenceWrapper(words)[0], str)
    assert_type(SequenceWrapper(by_name)["a"], float)
    assert_type(SequenceWrapper(Subset(Words(), [1]))[0], str)
    assert_type(SequenceWrapper(TensorDataset(torch.zeros(2)))[0], tuple[Tensor, ...])


def test_subclasses_and_instance_checks() -> None:
    doubled = Doubled(2)
    assert_type(doubled.size, int)
    anything: Any = doubled
    assert isinstance(anything, IterableWrapper)
