"""Lightning runs, for one process or for each rank."""

import functools

import torch

import typedmp
from tests.frameworks.support import Lazy, Noisy, Plain

lightning = Lazy("lightning.pytorch")
models = Lazy("tests.frameworks.lightning_model")

EPOCHS = 3

# For an epoch of n steps: the Trainer's arguments, which saver's file to resume from, and its step.
CHECKPOINTS = {
    "mid-epoch": lambda n: ({}, "steps", n + 2),
    "last batch": lambda n: ({}, "steps", n),
    "epoch end": lambda n: ({}, "epochs", n),
    "validation end": lambda n: ({"limit_val_batches": 1}, "validations", n),
    "limited epoch end": lambda n: ({"limit_train_batches": n - 1}, "epochs", n - 1),
    "limited last batch": lambda n: ({"limit_train_batches": n - 2}, "steps", n - 2),
    "epoch end, max_steps": lambda n: ({"max_steps": EPOCHS * n}, "epochs", n),
    "mid-epoch validation": lambda n: (
        {"limit_val_batches": 1, "val_check_interval": 2},
        "validations",
        n + 2,
    ),
}
SAVERS = {
    "steps": {"every_n_train_steps": 2},
    "epochs": {},
    "validations": {"save_on_train_epoch_end": False},
}


def world_size():
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def make_trainer(callbacks=(), **options):
    savers = [each for each in callbacks if isinstance(each, lightning.callbacks.Checkpoint)]
    return lightning.Trainer(
        **{"max_epochs": EPOCHS, "limit_val_batches": 0, **options},
        accelerator="cpu",
        devices=world_size(),
        strategy="ddp" if world_size() > 1 else "auto",
        logger=False,
        callbacks=list(callbacks),
        enable_checkpointing=bool(savers),
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )


def fit(loader, *, resume=None, **options):
    model = models.Recorder()
    make_trainer(**options).fit(model, loader, ckpt_path=resume, weights_only=True)
    return model


def saver(folder, kind="epochs", name="{step}", **options):
    """Keeps every checkpoint, as `step=N.ckpt`."""
    arguments = SAVERS[kind] | options
    return lightning.callbacks.ModelCheckpoint(folder, name, save_top_k=-1, **arguments)


_whole_runs = {}


def fit_and_resume(folder, where, options, trainer_options=None):
    """What an uninterrupted run saw after a checkpoint, and what a run resumed from it saw.

    Calls that differ only in the step that they resume from share the uninterrupted run.
    """

    def loader():
        dataset = Noisy() if "seed" in options else Plain()
        return typedmp.DataLoader(dataset, batch_size=3, shuffle=True, **options)

    training, kind, step = CHECKPOINTS[where](8 // world_size())
    training |= trainer_options or {}
    key = repr((world_size(), options, training, kind))
    if key not in _whole_runs:
        torch.manual_seed(1)
        _whole_runs[key] = folder, fit(loader(), callbacks=[saver(folder, kind)], **training)
    folder, whole = _whole_runs[key]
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
    *(("plain", where) for where in ("mid-epoch", "last batch", "epoch end")),
    ("persistent", "epoch end"),
    ("seed, workers", "last batch"),
    ("seed, distributed", "mid-epoch"),
    ("seed, distributed", "epoch end"),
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
