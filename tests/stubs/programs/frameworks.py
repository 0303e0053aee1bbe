"""Lightning's and torchdata's annotations and subclasses of torch's loader."""

# Their own signatures leave type arguments out.
# pyright: reportUnknownMemberType=false

from typing import Any, assert_type

import lightning
import torch
from lightning.pytorch.utilities.types import EVAL_DATALOADERS
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset
from torchdata.stateful_dataloader import StatefulDataLoader

Row = tuple[Tensor, ...]
rows = TensorDataset(torch.zeros(4))


class Data(lightning.LightningDataModule):
    def train_dataloader(self) -> DataLoader[Row]:
        return DataLoader(rows, batch_size=2)

    def val_dataloader(self) -> EVAL_DATALOADERS:
        return [DataLoader(rows), StatefulDataLoader(rows)]


class Resumable(StatefulDataLoader[Row]):
    def __init__(self) -> None:
        super().__init__(rows, batch_size=2, snapshot_every_n_steps=2)


def train(model: lightning.LightningModule, fabric: lightning.Fabric) -> None:
    lightning.Trainer().fit(model, DataLoader(rows), datamodule=Data())
    fabric.setup_dataloaders(DataLoader(rows), Resumable())
    stateful = StatefulDataLoader(rows, batch_size=2)
    plain: DataLoader[Row] = stateful
    assert_type(stateful.state_dict(), dict[str, Any])
    assert_type(len(plain), int)
    for (x,) in stateful:
        x.sum()


def mistakes(fabric: lightning.Fabric) -> None:
    # These show that the frameworks' own types are in force.
    fabric.setup_dataloaders(rows)  # error
    StatefulDataLoader(rows, batch_size="2")  # error
