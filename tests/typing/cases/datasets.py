"""torch's datasets and samplers under typedmp's names."""

from collections.abc import Iterator
from typing import Any, assert_type

import numpy as np
import torch
import torch.utils.data as stock
from torch import Tensor

from typedmp import (
    BatchSampler,
    ChainDataset,
    ConcatDataset,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    Sampler,
    SequentialSampler,
    StackDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    get_worker_info,
    random_split,
)


class Words(Dataset[str]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> str:
        return "word"


class Shard(IterableDataset[int]):
    def __iter__(self) -> Iterator[int]:
        info = get_worker_info()
        if info is None:
            return iter(range(4))
        assert_type(info.seed, int)
        return iter(range(info.id, 4, info.num_workers))


def test_tensor_dataset() -> None:
    table = TensorDataset(torch.zeros(4, 3), torch.zeros(4))
    assert_type(table[0], tuple[Tensor, ...])
    assert_type(table[:2], tuple[Tensor, ...])
    for batch in DataLoader(table, batch_size=2):
        assert_type(batch, list[Tensor])


def test_subsets() -> None:
    numbers: list[float] = [0.5, 1.5]
    assert_type(Subset(Words(), [0, 1]), Subset[str])
    assert_type(Subset(Words(), np.arange(2))[0], str)
    assert_type(Subset(numbers, range(2))[0], float)
    assert_type(Subset(stock.Subset(Words(), [0]), [0])[0], str)


def test_random_split() -> None:
    train, test = random_split(Words(), [0.5, 0.5], torch.Generator().manual_seed(0))
    assert_type(train, Subset[str])
    assert_type(DataLoader(test), DataLoader[str, list[str], Subset[str]])
    rows, _ = random_split(stock.TensorDataset(torch.zeros(4)), [3, 1])
    assert_type(rows[0], tuple[Tensor, ...])
    assert_type(next(iter(DataLoader(rows))), list[Tensor])


def test_joined_datasets() -> None:
    labels: list[int] = [0, 1, 2, 3]
    assert_type(ConcatDataset([Words(), Words()]), ConcatDataset[str])
    assert_type(ConcatDataset([Words(), Words()])[5], str)
    assert_type(ChainDataset([Shard(), Shard()]), ChainDataset[int])
    assert_type(next(iter(DataLoader(ChainDataset([Shard()])))), Tensor)
    assert_type(StackDataset(Words(), labels), StackDataset[tuple[str, int]])
    assert_type(next(iter(DataLoader(StackDataset(labels, labels)))), list[Tensor])
    named = StackDataset(word=Words(), label=labels)
    assert_type(next(iter(DataLoader(named))), Any)


def test_they_mix_with_torchs() -> None:
    def ours(dataset: Dataset[str], sampler: Sampler[int]) -> str:
        return dataset[next(iter(sampler))]

    def torchs(dataset: stock.Subset[str], sampler: stock.RandomSampler) -> int:
        return len(dataset) + len(sampler)

    assert_type(ours(stock.Subset(Words(), [0]), stock.SequentialSampler([0])), str)
    assert_type(torchs(Subset(Words(), [0]), RandomSampler([0])), int)


def test_samplers() -> None:
    generator = torch.Generator()
    assert_type(list(SequentialSampler(Words())), list[int])
    assert_type(list(RandomSampler(Words(), generator=generator)), list[int])
    assert_type(list(SubsetRandomSampler([0, 2], generator)), list[int])
    assert_type(list(WeightedRandomSampler(torch.ones(4), 2)), list[int])
    assert_type(list(BatchSampler(range(4), 2, drop_last=False)), list[list[int]])
    shard = DistributedSampler(Words(), num_replicas=2, rank=0)
    shard.set_epoch(1)
    assert_type(shard, DistributedSampler[int])
    assert_type(list(shard), list[int])
    assert_type(next(iter(DataLoader(Words(), sampler=shard))), list[str])
