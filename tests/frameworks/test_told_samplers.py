"""Samplers and datasets with a `set_epoch` resume exactly in a framework, or are refused."""

import pytest
import torch

import typedmp
from tests.frameworks import hugging_face_runs
from tests.frameworks.lightning_runs import make_trainer, models, saver
from tests.frameworks.support import Plain
from tests.loader.test_reshuffles import (
    SIZE,
    ByKeptGenerator,
    InSetEpoch,
    ReseededInSetEpoch,
    ResetInSetEpoch,
)
from typedmp.integrations import adapt_trainer

STEPS = 4
SAVERS = {"steps": {}, "epochs": {}, "validations": {"limit_val_batches": 1}}


class WithoutEpochAttribute(ResetInSetEpoch):
    def __init__(self):
        super().__init__()
        self.set_epoch(0)


def loader_with(sampler, workers):
    return typedmp.DataLoader(
        Plain(SIZE), SIZE // STEPS, sampler=sampler(), seed=0, num_workers=workers
    )


def fit(loader, resume=None, model=None, **options):
    model = model or models.Recorder()
    make_trainer(max_epochs=4, **options).fit(model, loader, ckpt_path=resume, weights_only=True)
    return model.seen


@pytest.mark.parametrize(
    ("sampler", "workers", "kind", "step"),
    [
        (ResetInSetEpoch, 0, "steps", STEPS + 2),
        (WithoutEpochAttribute, 1, "steps", STEPS + 2),
        (ReseededInSetEpoch, 1, "steps", 2 * STEPS),
        (ReseededInSetEpoch, 1, "epochs", 2 * STEPS),
        (ByKeptGenerator, 1, "steps", 2 * STEPS),
        (ByKeptGenerator, 0, "epochs", 2 * STEPS),
        (ByKeptGenerator, 0, "validations", 2 * STEPS),
    ],
)
def test_lightning_tells_a_sampler_once_before_it_is_read(tmp_path, sampler, workers, kind, step):
    whole = fit(loader_with(sampler, workers), callbacks=[saver(tmp_path, kind)], **SAVERS[kind])
    resumed = fit(loader_with(sampler, workers), f"{tmp_path}/step={step}.ckpt", **SAVERS[kind])
    assert resumed == whole[step:]


@pytest.mark.parametrize("kind", ["steps", "epochs"])
def test_lightning_starts_the_workers_after_the_programs_own_hook(tmp_path, kind):
    class Curriculum(Plain):
        level = 0

        def __getitem__(self, index):
            return {"index": index, "noise": self.level}

    class Model(models.Recorder):
        def on_train_epoch_start(self):
            self.trainer.train_dataloader.dataset.level = self.current_epoch

    def run(resume=None, **options):
        loader = typedmp.DataLoader(Curriculum(STEPS), num_workers=1, seed=0)
        return fit(loader, resume, Model(), **options)

    whole = run(callbacks=[saver(tmp_path, kind)])
    assert run(f"{tmp_path}/step={2 * STEPS}.ckpt") == whole[2 * STEPS :]


@pytest.mark.parametrize("kind", SAVERS)
def test_lightning_refuses_one_that_reshuffles_its_last_order(tmp_path, kind):
    fit(loader_with(InSetEpoch, 0), callbacks=[saver(tmp_path, kind)], **SAVERS[kind])
    with pytest.raises(typedmp.StateError, match="InSetEpoch makes each epoch's order"):
        fit(loader_with(InSetEpoch, 0), f"{tmp_path}/step={2 * STEPS}.ckpt", **SAVERS[kind])


def test_the_trainer_refuses_one_that_reshuffles_its_last_order(tmp_path):
    class Reshuffled(InSetEpoch, torch.utils.data.Dataset):
        def __getitem__(self, index):
            return {"index": self.order[index], "noise": 0}

    def train(resume=None, **arguments):
        arguments["per_device_train_batch_size"] = SIZE // STEPS
        made = adapt_trainer(hugging_face_runs.trainer(tmp_path, Reshuffled(), **arguments), seed=0)
        hugging_face_runs.trained(made, resume)

    train(save_strategy="epoch")
    with pytest.raises(typedmp.StateError, match="Reshuffled makes each epoch's order"):
        train(f"{tmp_path}/checkpoint-{STEPS}")
