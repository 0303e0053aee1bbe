"""The type of a batch on its way from the constructor to the loop."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Unpack, assert_type

import torch
import torch.utils.data as stock
from torch import Tensor
from torch.distributed import ProcessGroup
from torch.distributed.device_mesh import DeviceMesh

from typedmp import Batches, DataLoader, LoaderOptions, collate_as, to_device
from typedmp.distributed import Group
from typedmp.integrations import PreparedLoader

Pair = tuple[Tensor, int]
PAIRS: list[Pair] = [(torch.zeros(3), label) for label in range(4)]


@dataclass
class Batch:
    image: Tensor
    label: Tensor


class Remote:
    def __len__(self) -> int:
        return 4

    async def __getitem__(self, index: int) -> Pair:
        return PAIRS[index]


def total(samples: list[Pair]) -> int:
    return sum(label for _, label in samples)


def test_batches_takes_any_loader_of_them() -> None:
    def train(batches: Batches[Batch]) -> int:
        for batch in batches:
            assert_type(batch, Batch)
        return len(batches)

    others = [(torch.zeros(1), 0.5)]
    assert train(DataLoader(PAIRS, collate_fn=collate_as(Batch))) == 4
    assert train(DataLoader(others, collate_fn=collate_as(Batch))) == 1


def test_batches_takes_whatever_yields_them() -> None:
    def count(batches: Batches[Batch]) -> int:
        return len([assert_type(batch, Batch) for batch in batches])

    def prepared(loader: PreparedLoader[Batch]) -> int:
        return count(loader)

    assert count([Batch(torch.zeros(1), torch.zeros(1))]) == 1
    table = stock.TensorDataset(torch.zeros(4), torch.zeros(4))
    assert count(stock.DataLoader(table, 2, collate_fn=collate_as(Batch))) == 2
    assert callable(prepared)


def test_untyped_arguments_keep_a_declared_batch() -> None:
    def load(dataset: Any, config: Any) -> None:
        collate = collate_as(Batch)
        ours = DataLoader(PAIRS, config.size, shuffle=config.shuffle, collate_fn=collate)
        unknown = DataLoader(dataset, config.size, num_workers=config.workers, collate_fn=collate)
        assert_type(next(iter(ours)), Batch)
        assert_type(next(iter(unknown)), Batch)

    load(PAIRS, SimpleNamespace(size=2, shuffle=True, workers=0))


def test_options_keep_the_batch() -> None:
    def load(**options: Unpack[LoaderOptions]) -> Batches[int]:
        assert_type(next(iter(DataLoader(PAIRS, **options))), list[Tensor])
        assert_type(next(iter(DataLoader(PAIRS, collate_fn=total, **options))), int)
        return DataLoader(PAIRS, collate_fn=total, **options)

    options: LoaderOptions = {"batch_size": 2, "shuffle": True, "seed": 0}
    assert len(load(**options)) == 2


def test_to_device_returns_what_it_was_given() -> None:
    for batch in DataLoader(PAIRS, collate_fn=collate_as(Batch)):
        assert_type(to_device(batch, "cpu"), Batch)
    for fields in DataLoader(PAIRS):
        assert_type(to_device(fields, torch.device("cpu"), non_blocking=True), list[Tensor])


def test_async_datasets() -> None:
    assert next(iter(DataLoader(Remote(), concurrency=2)))[0].shape == (1, 3)
    assert_type(next(iter(DataLoader(Remote(), 2, collate_fn=total))), int)


def test_a_loader_from_torchs() -> None:
    theirs = stock.DataLoader(stock.TensorDataset(torch.zeros(4)), batch_size=2)
    assert_type(DataLoader.from_torch(theirs, seed=0), DataLoader[tuple[Tensor, ...], Any])


def every_option(ours: Group, theirs: ProcessGroup, mesh: DeviceMesh) -> None:
    """Only checked."""
    loader = DataLoader(PAIRS, num_workers="auto", max_cores=1.5, max_memory=1, trace=Path("t"))
    assert_type(next(iter(loader)), list[Tensor])
    assert_type(loader.num_workers, int)
    DataLoader(PAIRS, retries=1, snapshot_every_n_steps=None, strict_resume=False)
    for group in (None, True, ours, theirs, mesh, (0, 2)):
        DataLoader(PAIRS, distributed=group)
