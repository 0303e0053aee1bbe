"""What torch's loader yields, by the type of its samples."""

from collections import UserDict
from collections.abc import Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar, assert_type, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import (
    ChainDataset,
    ConcatDataset,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
    get_worker_info,
    random_split,
)

import typedmp

T = TypeVar("T")
X = torch.zeros(4)
UNKNOWN = cast(Any, "text")


class Samples(Dataset[T]):
    def __init__(self, sample: T) -> None:
        self.sample = sample

    def __getitem__(self, i: int) -> T:
        return self.sample

    def __len__(self) -> int:
        return 4


class Stream(IterableDataset[int]):
    def __iter__(self) -> Iterator[int]:
        yield from range(4)


class Plain(Generic[T]):
    """A dataset that subclasses nothing."""

    def __init__(self, sample: T) -> None:
        self.sample = sample

    def __getitem__(self, index: int) -> T:
        return self.sample

    def __len__(self) -> int:
        return 4


class Blocks(Samples[int]):
    def __getitems__(self, indices: list[int]) -> Tensor:
        return torch.tensor(indices)


class Point(NamedTuple):
    x: Tensor
    y: int


class Record(TypedDict):
    x: Tensor
    name: str


def total(samples: list[tuple[Tensor, int]]) -> int:
    return sum(label for _, label in samples)


def firsts(samples: list[tuple[Tensor, Tensor]]) -> Tensor:
    return torch.stack([x for x, _ in samples])


def describe(sample: int) -> str:
    return str(sample)


def halve(block: Tensor) -> Tensor:
    return block / 2


pairs = Samples[tuple[Tensor, int]]((X, 1))


def test_numbers_and_text() -> None:
    assert_type(next(iter(DataLoader(Samples(X)))), Tensor)
    assert_type(next(iter(DataLoader(Samples[float](1.0), 2, True))), Tensor)
    assert_type(next(iter(DataLoader(Samples[NDArray[np.float64]](np.zeros(1))))), Tensor)
    assert_type(next(iter(DataLoader(Samples[str]("a")))), list[str])
    assert_type(next(iter(DataLoader(Stream(), batch_size=2))), Tensor)


def test_tuples() -> None:
    for x, y in DataLoader(pairs, batch_size=2, shuffle=True):
        assert_type(x, Tensor)
        assert_type(y, Tensor)
    assert_type(next(iter(DataLoader(TensorDataset(X, X)))), list[Tensor])
    assert_type(next(iter(DataLoader(Samples[tuple[Tensor, str]]((X, "a"))))), Any)


def test_dicts() -> None:
    assert_type(next(iter(DataLoader(Samples[dict[str, Tensor]]({"x": X})))), dict[str, Tensor])
    assert_type(next(iter(DataLoader(Samples[dict[str, str]]({"x": "a"})))), Any)
    for batch in DataLoader(Samples[dict[str, Tensor | int]]({"x": X, "y": 1})):
        batch["x"] = batch["x"] + batch["y"]


def test_what_cannot_be_known_is_not_guessed() -> None:
    # Each line would be an error if the batch, or that field of it, were taken for a tensor.
    next(iter(DataLoader(Samples[Any]("a"))))[0].upper()
    next(iter(DataLoader(Samples[tuple[Tensor, Any]]((X, "a")))))[1][0].upper()
    next(iter(DataLoader(Samples[tuple[int, Any, int]]((1, "a", 1)))))[1][0].upper()
    next(iter(DataLoader(Samples[tuple[Any, ...]](("a",)))))[0][0].upper()
    next(iter(DataLoader(Samples[dict[str, Any]]({"x": "a"}))))["x"][0].upper()
    next(iter(DataLoader(cast(Any, Samples("a")))))[0].upper()
    next(iter(default_collate([UNKNOWN]))).upper()
    options: dict[str, Any] = {"collate_fn": repr}
    next(iter(DataLoader(pairs, **options))).upper()
    assert_type(next(iter(DataLoader(Samples(Point(X, 1))))), Any)
    assert_type(next(iter(DataLoader(Samples(Record(x=X, name="a"))))), Any)
    assert_type(next(iter(DataLoader(Samples[Mapping[str, int]](UserDict(x=1))))), Any)
    assert_type(next(iter(DataLoader(Samples[int](1), batch_size=None))), Any)


def test_collate_fn() -> None:
    assert_type(next(iter(DataLoader(pairs, 2, collate_fn=total))), int)
    assert_type(next(iter(DataLoader(TensorDataset(X, X), collate_fn=firsts))), Tensor)
    assert_type(next(iter(DataLoader(Samples[int](1), None, collate_fn=describe))), str)
    assert_type(next(iter(DataLoader(Blocks(1), collate_fn=halve))), Tensor)
    assert_type(next(iter(DataLoader(Subset(pairs, [0]), collate_fn=total))), int)
    next(iter(DataLoader(pairs, collate_fn=lambda samples: samples[0][1]))).bit_length()
    next(iter(DataLoader(pairs, collate_fn=default_collate)))[1].sum()
    assert_type(default_collate([X, X]), Tensor)
    assert_type(default_collate([pairs[0]]), list[Tensor])


def test_default_collate_can_be_given_for_any_sample() -> None:
    def load(size: int | None, rows: list[dict[str, Tensor]], names: list[dict[str, str]]) -> None:
        next(iter(DataLoader(rows, 2, collate_fn=default_collate)))["x"].sum()
        next(iter(DataLoader(rows, size, collate_fn=default_collate)))["x"].sum()
        next(iter(DataLoader(names, size, collate_fn=default_collate)))["x"][0].upper()

    def guess_nothing(rows: list[dict[str, Any]], fields: list[tuple[Tensor, Any]]) -> None:
        default_collate(rows)["x"][0].upper()
        default_collate(fields)[1][0].upper()
        next(iter(DataLoader(rows, collate_fn=default_collate)))["x"][0].upper()
        next(iter(DataLoader(fields, collate_fn=default_collate)))[1][0].upper()

    next(iter(typedmp.DataLoader(pairs, 2, collate_fn=default_collate)))[1].sum()
    load(2, [{"x": X}], [{"x": "a"}])
    guess_nothing([{"x": "a"}], [(X, "a")])


def test_datasets() -> None:
    train, _ = random_split(pairs, [0.5, 0.5])
    assert_type(train[0], tuple[Tensor, int])
    assert_type(next(iter(DataLoader(train))), list[Tensor])
    assert_type(next(iter(DataLoader(Plain(X)))), Tensor)
    assert_type(next(iter(DataLoader([X, X]))), Tensor)
    assert_type(Subset(Plain(X), torch.arange(2))[0], Tensor)
    assert_type(ConcatDataset([pairs, pairs])[0], tuple[Tensor, int])
    assert_type((pairs + pairs)[0], tuple[Tensor, int])
    assert_type(next(iter(ChainDataset([Stream(), Stream()]))), int)
    assert_type(next(iter(Stream() + Stream())), int)
    assert_type(StackDataset(Samples(X), Samples[str]("a"))[0], tuple[Tensor, str])
    assert_type(StackDataset(x=Samples(X))[0], dict[str, Any])
    assert_type(TensorDataset(X)[0], tuple[Tensor, ...])


def test_samplers_and_workers() -> None:
    assert_type(next(iter(DistributedSampler(pairs, 1, 0))), int)
    assert_type(next(iter(WeightedRandomSampler(torch.ones(4), 4))), int)
    info = get_worker_info()
    assert_type(None if info is None else info.id, int | None)


def mistakes() -> None:
    for x, _ in DataLoader(pairs):
        x.upper()  # error
    for batch in DataLoader(pairs):
        batch.to("cpu")  # error
    DataLoader(Samples[str]("a"), collate_fn=total)  # error
    DataLoader(Samples[str]("a"), collate_fn=firsts)  # error
    DataLoader(Samples[int](1), 2, collate_fn=describe)  # error, but not on ty or pyrefly
    DataLoader(pairs, num_worker=2)  # error
    DataLoader(pairs, generator=42)  # error
    DataLoader(pairs, worker_init_fn=lambda: None)  # error
    DataLoader(sample for sample in range(3))  # error
    WeightedRandomSampler([1.0], 1, generator=42)  # error
    print(get_worker_info().id)  # error
