"""A prepared loader keeps its batch type."""

import importlib
from typing import Any, assert_type

import torch
from torch import Tensor

from typedmp import DataLoader, LoaderStats, TensorDataset
from typedmp.integrations import PreparedLoader, adapt_trainer, prepare_loader


def accelerator() -> Any:  # Any: Accelerate has no types
    return importlib.import_module("accelerate").Accelerator(cpu=True)


def test_batches_keep_their_type() -> None:
    loader = prepare_loader(accelerator(), DataLoader(TensorDataset(torch.ones(4)), batch_size=2))
    assert_type(loader, PreparedLoader[list[Tensor]])
    assert_type(next(iter(loader)), list[Tensor])
    assert_type(next(iter(loader.skip_first_batches(1))), list[Tensor])
    assert_type(loader.stats(), LoaderStats)
    loader.load_state_dict(loader.state_dict())


class Trainer:
    def get_train_dataloader(self) -> list[int]:
        return []

    get_eval_dataloader = get_test_dataloader = get_train_dataloader


def test_a_trainer_keeps_its_class() -> None:
    assert_type(adapt_trainer(Trainer(), seed=0, worker_method="thread"), Trainer)
    assert_type(adapt_trainer(Trainer(), num_workers="auto"), Trainer)
    assert_type(adapt_trainer(Trainer(), retries=2, shards=8, trace="trace.json"), Trainer)
