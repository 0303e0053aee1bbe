"""SharedList, cached and the large samplers keep the type of their samples."""

from collections.abc import Sequence
from typing import assert_type

import torch
from torch import Tensor

from typedmp import (
    BudgetBatchSampler,
    DataLoader,
    Dataset,
    LargeRandomSampler,
    LargeWeightedSampler,
    SharedList,
    Subset,
    TensorDataset,
    cached,
)


class Names(Dataset[str]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> str:
        return str(index)


def length(name: str) -> int:
    return len(name)


def test_a_shared_list_is_a_sequence_of_its_records() -> None:
    records = SharedList((str(n), n) for n in range(3))
    assert_type(records[0], tuple[str, int])
    assert_type(records[1:], list[tuple[str, int]])
    assert_type(next(iter(records)), tuple[str, int])
    wider: Sequence[tuple[object, int]] = records
    assert len(wider) == 3
    assert_type(next(iter(DataLoader(SharedList[int](range(3)), batch_size=3))), Tensor)


def test_a_cache_keeps_the_type_of_its_samples() -> None:
    names = cached(Names())
    assert_type(names[0], str)
    assert cached(Subset(Names(), [0])).indices == [0]
    assert_type(cached(Subset(Names(), [0]))[0], str)
    assert_type(cached(TensorDataset(torch.ones(2)))[0], tuple[Tensor, ...])
    assert_type(names.map(length)[0], int)
    assert_type(names.map(length).map(lambda size: size / 2)[0], float)
    assert_type(next(iter(DataLoader(names.map(length), batch_size=2))), Tensor)
    dataset: Dataset[str] = names
    assert dataset is names


def test_large_samplers_yield_indices() -> None:
    assert_type(next(iter(LargeRandomSampler(Names()))), int)
    sampler = LargeWeightedSampler(torch.ones(4), num_samples=2)
    assert_type(sampler.indices(key=0, start=0, count=1), list[int])
    assert len(DataLoader(Names(), sampler=sampler)) == 2


def test_a_budget_sampler_yields_batches() -> None:
    sampler = BudgetBatchSampler(torch.tensor([2, 2]), budget=4)
    assert_type(next(iter(sampler)), list[int])
    assert len(DataLoader(Names(), batch_sampler=sampler)) == 1
