"""Mistakes with typedmp.integrations."""

from typing import Any

import torch
from torch import Tensor

from typedmp import DataLoader
from typedmp.integrations import adapt_trainer, prepare_loader


def accelerate(
    accelerator: Any, ours: DataLoader[int, Tensor], stock: torch.utils.data.DataLoader[int]
) -> None:
    prepare_loader(accelerator, stock)  # error
    prepare_loader(ours, accelerator)  # error
    prepare_loader(accelerator, ours).set_epochs(1)  # error
    for batch in prepare_loader(accelerator, ours):
        batch.keys()  # error


def hugging_face(trainer: Any) -> None:
    adapt_trainer("trainer")  # error
    adapt_trainer(trainer, worker_method="threads")  # error
    adapt_trainer(trainer, num_workers=2)  # error
    adapt_trainer(trainer, retries="2")  # error
