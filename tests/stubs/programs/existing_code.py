"""Correct code as people write it for plain torch. The stubs must add no error to it."""

# Subclasses name the loader's iterator, which torch keeps private.
# pyright: reportPrivateUsage=false

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterDataPipe,
    RandomSampler,
    Sampler,
    Subset,
    TensorDataset,
    functional_datapipe,
)
from torch.utils.data.dataloader import _BaseDataLoaderIter
from torch.utils.data.datapipes.iter import IterableWrapper, Mapper

T = TypeVar("T")
Pair = tuple[Tensor, int]


class Pairs(Dataset[Pair]):
    def __getitem__(self, index: int) -> Pair:
        return torch.zeros(1), index

    def __len__(self) -> int:
        return 4


class Undeclared(Dataset[Any]):
    def __getitem__(self, index: int) -> Pair:
        return torch.zeros(1), index

    def __len__(self) -> int:
        return 4


class ByName(Dataset[int]):
    def __getitem__(self, index: str) -> int:
        return len(index)


class Inherits(DataLoader[T]):
    def describe(self) -> str:
        return f"{len(self)} batches of {self.batch_size}"


class Fixed(DataLoader[Pair]):
    def __init__(self, size: int) -> None:
        super().__init__(Pairs(), batch_size=size)


class Forwards(DataLoader[T]):
    def __init__(self, dataset: Dataset[T], *args: Any, **kwargs: Any) -> None:
        super().__init__(dataset, *args, **kwargs)
        self.epoch = 0

    def __iter__(self) -> _BaseDataLoaderIter:
        self.epoch += 1
        return super().__iter__()


class Reversed(Sampler[int]):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def __iter__(self) -> Iterator[int]:
        return reversed(range(self.size))


class Buckets(DistributedSampler[list[int]]):
    def __init__(self, dataset: Dataset[Any]) -> None:
        super().__init__(dataset, num_replicas=1, rank=0)

    def __iter__(self) -> Iterator[list[int]]:
        yield list(range(self.num_samples))


@functional_datapipe("twice_over")
class Twice(IterDataPipe[T]):
    def __init__(self, source: IterDataPipe[T]) -> None:
        self.source = source

    def __iter__(self) -> Iterator[T]:
        for element in self.source:
            yield from (element, element)


class Lengths(Mapper[int]):
    def __init__(self, source: IterDataPipe[str]) -> None:
        super().__init__(source, len)


def make_loader(
    dataset: Dataset[T], size: int | None, collate: Callable[[list[T]], Any] | None = None
) -> DataLoader[T]:
    return DataLoader(dataset, batch_size=size, collate_fn=collate)


def count(batches: Iterable[Any]) -> int:
    return sum(1 for _ in batches)


def test_annotations() -> None:
    loader: DataLoader[Pair] = DataLoader(Pairs(), batch_size=2)
    anything: DataLoader[Any] = DataLoader(TensorDataset(torch.zeros(4)), 2)
    undeclared: DataLoader[Pair] = DataLoader(Undeclared(), batch_size=2)
    loaders: dict[str, DataLoader[Any]] = {"a": loader, "b": anything, "c": undeclared}
    assert [count(each) for each in loaders.values()] == [2, 2, 2]
    assert count(make_loader(Subset(Pairs(), range(2)), None)) == 2


def test_subclasses() -> None:
    loader = Inherits(Pairs(), batch_size=2)
    assert loader.describe() == "2 batches of 2"
    for x, _ in loader:
        assert x.shape == (2, 1)
    collated = Inherits(Pairs(), batch_size=2, collate_fn=len)
    assert count(collated) == count(Fixed(2)) == count(Forwards(Pairs(), 2)) == 2


def test_options() -> None:
    pairs = Pairs()
    assert count(DataLoader(ByName(), sampler=["a", "bc"])) == 2
    assert count(DataLoader(pairs, sampler=Reversed(4), generator=torch.Generator())) == 4
    assert count(DataLoader(pairs, batch_sampler=BatchSampler(RandomSampler(pairs), 2, False))) == 2
    assert count(DataLoader(pairs, batch_sampler=Buckets(pairs))) == 1
    assert count(DataLoader(pairs, 4, False, None, None, 0, len)) == 1
    loader = DataLoader(pairs, num_workers=1, multiprocessing_context="spawn")
    loader.multiprocessing_context = multiprocessing.get_context("spawn")
    loader.worker_init_fn = print
    loader.collate_fn = len
    loader.name = "train"


def test_registered_steps() -> None:
    pipe = Lengths(IterableWrapper(["a"])).twice_over()
    assert list(pipe) == [1, 1]
