"""Lightning runs, for one process or for each rank."""

import functools

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import typedmp
from tests.frameworks.support import Noisy, Plain, rows

EPOCHS = 3

# For an epoch of n steps: the arguments of ModelCheckpoint and Trainer, and the step to resume at.
CHECKPOINTS = {
    "mid-epoch": lambda n: ({"every_n_train_steps": 1}, {}, n + 2),
    "last batch": lambda n: ({"every_n_train_steps": 1}, {}, n),
    "epoch end": lambda n: ({}, {}, n),
    "validation end": lambda n: ({"save_on_train_epoch_end": False}, {"limit_val_batches": 1}, n),
    "limited epoch end": lambda n: ({}, {"limit_train_batches": n - 1}, n - 1),
}


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen = []
        self.loader = None

    def training_step(self, batch, _):
        self.seen.append((self.current_epoch, rows(batch)))
        self.loader = self.trainer.train_dataloader
        return (self.weight - batch["index"].float().mean()) ** 2

    def validation_step(self, batch, _):
        pass

    def val_dataloader(self):
        return typedmp.DataLoader(Plain(4), batch_size=2, seed=0)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def epoch(self, number):
        return [batch for epoch, batch in self.seen if epoch == number]


def fit(loader, *, resume=None, callbacks=(), **options):
    ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    model = Recorder()
    trainer = lightning.Trainer(
        **{"max_epochs": EPOCHS, "limit_val_batches": 0, **options},
        accelerator="cpu",
        devices=ranks,
        strategy="ddp" if ranks > 1 else "auto",
        logger=False,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    trainer.fit(model, loader, ckpt_path=resume, weights_only=True)
    return model


def fit_and_resume(folder, where, options, trainer_options=None):
    """What an uninterrupted run saw after a checkpoint, and what a run resumed from it saw."""

    def loader():
        dataset = Noisy() if "seed" in options else Plain()
        return typedmp.DataLoader(dataset, batch_size=3, shuffle=True, **options)

    ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    saving, training, step = CHECKPOINTS[where](8 // ranks)
    training |= trainer_options or {}
    torch.manual_seed(1)
    saver = ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)
    whole = fit(loader(), callbacks=[saver], **training)
    torch.manual_seed(2)
    resumed = fit(loader(), resume=f"{folder}/step={step}.ckpt", **training)
    return (whole.seen[step:], whole.weight.item()), (resumed.seen, resumed.weight.item())


DDP_LOADERS = {
    "plain": {},
    "persistent": {"num_workers": 1, "persistent_workers": True},
    "seed, workers": {"seed": 5, "num_workers": 1},
    "seed, distributed": {"seed": 5, "num_workers": 1, "distributed": True},
}
DDP_RESUMES = [
    (name, where) for name in DDP_LOADERS for where in ("mid-epoch", "last batch", "epoch end")
]
OPTIONS = {"seed": 7, "skip_errors": 1, "worker_restarts": 2, "device": "cpu", "uneven": "drop"}


def rebuilt_for_ddp():
    loader = typedmp.DataLoader(Noisy(), batch_size=4, shuffle=True, num_workers=2, **OPTIONS)
    model = fit(loader)
    used = model.loader
    return {
        "epochs": [model.epoch(number) for number in range(EPOCHS)],
        "rebuilt": used is not loader,
        "type": type(used),
        "options": {name: getattr(used, name) for name in OPTIONS},
        "batches": used.stats().batches,
    }


def split_by_the_loader():
    loader = typedmp.DataLoader(Noisy(), batch_size=4, shuffle=True, distributed=True)
    model = fit(loader, use_distributed_sampler=False)
    return [model.epoch(number) for number in range(EPOCHS)]


def resumed_under_ddp(folder, name, where):
    options = DDP_LOADERS[name]
    trainer_options = {"use_distributed_sampler": "distributed" not in options}
    return fit_and_resume(f"{folder}/{name} {where}", where, options, trainer_options)


def checks(folder):
    """What each of two ranks runs, by name."""
    return {
        "rebuilt": rebuilt_for_ddp,
        "split": split_by_the_loader,
        **{key: functools.partial(resumed_under_ddp, folder, *key) for key in DDP_RESUMES},
    }
