"""Resumes with several training loaders, with accumulation, and of validation that draws."""

import functools

import pytest
import torch

import typedmp
from tests.frameworks.lightning_runs import lightning, make_trainer, saver
from tests.frameworks.support import Lazy, Noisy, rows
from typedmp.pipes import IterableWrapper

utilities = Lazy("lightning.pytorch.utilities")

pytestmark = pytest.mark.filterwarnings(
    "ignore:The dirpath has changed",
    "ignore:..fit.ckpt_path=None.. was called without a model",
    "ignore:.*there is no last checkpoint available",
)


def sized(steps, seed=1):
    return typedmp.DataLoader(Noisy(2 * steps), 2, seed=seed)


def unsized(steps, seed=1):
    pipe = IterableWrapper(range(2 * steps)).shuffle().map(Noisy().__getitem__).filter(bool)
    return typedmp.DataLoader(pipe, 2, seed=seed)


def fit(folder, resume, train, validation, options, unmovable=None):
    """All that the model is given, each after the number of steps that came before it."""
    seen = []
    getattr(validation, "cache_clear", list)()  # Each run is a program of its own.

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch, index):
            seen.append((self.global_step, index, [each and rows(each) for each in batch]))
            return self.weight

        def validation_step(self, batch, _):
            seen.append((self.global_step - 1, "validation", rows(batch)))

        def on_before_batch_transfer(self, batch, _):
            if self.global_step == unmovable:
                raise OSError("the batch is unreadable")
            return batch

        def train_dataloader(self):
            return train()

        def val_dataloader(self):
            return validation()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    savers = [saver(folder, "steps", every_n_train_steps=1)]
    savers.append(lightning.callbacks.OnExceptionCheckpoint(folder, "failed"))
    make_trainer(savers, **options).fit(Model(), ckpt_path=resume, weights_only=True)
    return seen


def padded(*loaders):
    return utilities.CombinedLoader(list(loaders), "max_size")


VALIDATES = {"limit_val_batches": 1, "val_check_interval": 2}
# An epoch of each has four steps.
RUNS = {
    "cycled": (lambda: [unsized(3, 2), unsized(4), sized(1, 3)], None, {}),
    "padded": (lambda: padded(sized(1, 2), sized(4)), None, {}),
    "padded, no length": (lambda: padded(unsized(2, 2), unsized(4)), None, {}),
    "accumulated": (lambda: [unsized(7)], None, {"accumulate_grad_batches": 2}),
    "validated": (lambda: [unsized(4)], lambda: unsized(2), VALIDATES),
    "validated seldom": (
        lambda: [sized(4)],
        lambda: sized(1),
        {"limit_val_batches": 1, "check_val_every_n_epoch": None, "val_check_interval": 4},
    ),
    "validation reloaded": (
        lambda: [sized(4)],
        lambda: sized(1),
        VALIDATES | {"reload_dataloaders_every_n_epochs": 1},
    ),
    "one validation loader, asked for again": (
        lambda: [sized(4)],
        functools.cache(lambda: sized(1)),
        VALIDATES | {"reload_dataloaders_every_n_epochs": 1},
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_fit_that_is_resumed_again_and_again_is_the_whole_one(tmp_path, name):
    whole, folder = fit(tmp_path, None, *RUNS[name]), tmp_path
    for step in (4, 6, 7):
        resume, folder = folder / f"step={step}.ckpt", tmp_path / str(step)
        assert fit(folder, resume, *RUNS[name]) == [each for each in whole if each[0] >= step]


@pytest.mark.parametrize("has_length", [True, False])
@pytest.mark.parametrize("broken", [2, 6])
def test_an_error_in_one_loader_costs_the_others_no_batch(tmp_path, has_length, broken):
    def run(name, resume, *errors):
        pipe = IterableWrapper(range(10)).map(Noisy(broken=errors).__getitem__)
        last = typedmp.DataLoader(pipe if has_length else pipe.filter(bool), 2, seed=3)
        return fit(tmp_path / name, resume, lambda: [sized(3), last], None, {"max_epochs": 2})

    with pytest.raises(OSError, match="unreadable"):
        run("first", None, broken)
    done = broken // 2 - (not has_length)
    assert run("second", tmp_path / "first/failed.ckpt") == run("whole", None)[done:]


def test_a_batch_that_could_not_be_moved_is_not_lost(tmp_path):
    run = (lambda: [sized(4)]), None, {"max_epochs": 1}
    with pytest.raises(OSError, match="unreadable"):
        fit(tmp_path, None, *run, unmovable=2)
    resumed = fit(tmp_path / "second", tmp_path / "failed.ckpt", *run)
    assert resumed == fit(tmp_path / "whole", None, *run)[2:]
