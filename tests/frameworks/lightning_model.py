"""A Lightning module that notes every batch that it is given."""

import lightning
import torch

import typedmp
from tests.frameworks.support import Plain, rows


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen = []
        self.evaluated = []
        self.loader = None

    def training_step(self, batch, _):
        self.seen.append((self.current_epoch, rows(batch)))
        self.loader = self.trainer.train_dataloader
        return (self.weight - batch["index"].float().mean()) ** 2

    def validation_step(self, batch, _, dataloader_idx=0):
        self.evaluated.append((dataloader_idx, rows(batch)))

    def test_step(self, batch, batch_idx, dataloader_idx=0):
        self.evaluated.append((dataloader_idx, rows(batch)))

    def predict_step(self, batch, _, dataloader_idx=0):
        return rows(batch)

    def val_dataloader(self):
        return typedmp.DataLoader(Plain(4), batch_size=2, seed=0)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def epoch(self, number):
        return [batch for epoch, batch in self.seen if epoch == number]


class IndexRecorder(lightning.pytorch.callbacks.BasePredictionWriter):
    """Notes the indices that Lightning says each prediction is for."""

    def __init__(self):
        super().__init__("batch")
        self.indices = []

    def write_on_batch_end(self, trainer, module, prediction, batch_indices, *_):
        self.indices.append(list(batch_indices or ()))
