"""Loaders as training code uses them. tests/stubs checks this file with torch's imports too."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, assert_type

import torch
from torch import Tensor

from typedmp import DataLoader, Dataset, DistributedSampler, Subset, TensorDataset

S = TypeVar("S")
B = TypeVar("B")
Row = dict[str, Tensor]


class Rows(Dataset[Row]):
    classes = ("cat", "dog")

    def __getitem__(self, index: int) -> Row:
        return {"x": torch.zeros(1), "labels": torch.tensor(index)}

    def __len__(self) -> int:
        return 4


class Untyped(Dataset[Any]):
    classes = ("cat", "dog")

    def __getitem__(self, index: Any) -> Any:
        return Rows()[index]

    def __len__(self) -> int:
        return 4


class Blocks(Rows):
    def __getitems__(self, indices: list[int]) -> Tensor:
        return torch.tensor(indices)


def count(samples: list[Row]) -> int:
    return len(samples)


def unknown(value: object) -> Any:
    return value


def test_a_dict_batch_is_a_dict() -> None:
    def step(batch: Row) -> None:
        assert set(batch) == {"x"}

    for batch in DataLoader(Rows(), batch_size=2):
        assert_type(batch, Row)
        batch["x"] = batch["x"].float()
        batch.pop("labels")
        step(batch)


def test_the_dataset_keeps_its_class() -> None:
    assert_type(DataLoader(Rows(), batch_size=2).dataset, Rows)
    assert_type(DataLoader(Untyped()).dataset, Untyped)
    assert_type(DataLoader(Subset(Rows(), [0])).dataset.indices, Sequence[int])
    assert "cat" in DataLoader(Rows(), collate_fn=count).dataset.classes


def test_a_dataset_of_unknown_class_may_have_anything() -> None:
    def describe(loader: "DataLoader[Row]", dataset: Dataset[Row]) -> None:
        assert_type(loader.dataset[0], Row)
        assert len(loader.dataset) == len(DataLoader(dataset).dataset)
        assert loader.dataset.classes

    describe(DataLoader(Rows()), Rows())


def test_samplers_have_their_own_attributes() -> None:
    def reshuffle(sampler: DistributedSampler[object]) -> None:
        sampler.set_epoch(2)

    loader = DataLoader(Rows(), batch_size=2, sampler=DistributedSampler(Rows(), 1, 0))
    loader.sampler.set_epoch(1)
    assert_type(len(loader.sampler), int)
    assert loader.batch_sampler.batch_size == len(loader.batch_sampler) == 2
    reshuffle(DistributedSampler(Rows(), 1, 0))


def test_a_variable_takes_a_loader_over_another_dataset() -> None:
    plain = DataLoader(Rows())
    collated = DataLoader(Rows(), collate_fn=count)
    if len(plain) > 1:
        plain = DataLoader(Subset(Rows(), [0]))
        collated = DataLoader(Subset(Rows(), [0]), collate_fn=count)
    assert len(plain) == len(collated) == 1


def test_untyped_arguments_do_not_lose_the_batch() -> None:
    def make(dataset: Any, size: Any, collate: Callable[[Any], Any]) -> "DataLoader[Row]":
        return DataLoader(dataset=dataset, batch_size=size, collate_fn=collate)

    def vaguely(dataset: Any, size: int | Any, collate: Any) -> "DataLoader[Row]":
        return DataLoader(dataset, size, collate_fn=collate)

    two = unknown(2)
    assert_type(next(iter(DataLoader(Rows(), shuffle=unknown(True), timeout=unknown(0)))), Row)
    assert_type(next(iter(DataLoader(Rows(), two, collate_fn=count))), int)
    assert_type(next(iter(DataLoader(Untyped(), two, collate_fn=count))), int)
    assert_type(next(iter(DataLoader(unknown(Rows()), two, collate_fn=count))), int)
    assert len(make(Rows(), 2, count)) == len(vaguely(Rows(), 2, count)) == 2


def test_a_collate_fn_may_know_better_than_the_samples() -> None:
    def firsts(samples: list[tuple[Tensor, Tensor]]) -> Tensor:
        return torch.stack([x for x, _ in samples])

    def halve(block: Tensor) -> float:
        return float(block.sum()) / 2

    table = TensorDataset(torch.zeros(4), torch.zeros(4))
    assert_type(next(iter(DataLoader(table, collate_fn=firsts))), Tensor)
    assert_type(next(iter(DataLoader(Blocks(), 2, collate_fn=halve))), float)


def subclasses() -> None:
    """Only checked, since torch's class takes one type argument at run time."""

    class Mine(DataLoader[S, B]):
        def describe(self) -> str:
            return "mine"

    class OfRows(DataLoader[Row, int]):
        def __init__(self, rows: list[Row], name: str) -> None:
            super().__init__(rows, collate_fn=count)
            self.name = name

    assert_type(Mine(Rows(), collate_fn=count), Mine[Row, int])
    assert_type(Mine(Rows()).dataset[0], Row)
    assert_type(Mine(Rows()).describe(), str)
    assert_type(OfRows([], name="rows"), OfRows)
