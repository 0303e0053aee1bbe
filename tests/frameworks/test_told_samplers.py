"""Samplers and datasets with a `set_epoch` resume exactly in a framework, or are refused."""

import functools

import pytest
import torch

import typedmp
from tests.forked_ranks import on_ranks
from tests.frameworks import hugging_face_runs
from tests.frameworks.lightning_runs import lightning, make_trainer, models, saver
from tests.frameworks.support import Noisy, Plain, ignore_framework_warnings, rows
from tests.loader.test_reshuffles import (
    SIZE,
    ByKeptGenerator,
    InSetEpoch,
    ReseededInSetEpoch,
    ResetInSetEpoch,
)
from typedmp.integrations import adapt_trainer, prepare_loader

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
        (ByKeptGenerator, 1, "steps", 2),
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


class ByEpoch(Plain):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, index):
        return {"index": index, "noise": self.epoch}


def fit_with_hook(hook, action, resume=None, loader=None, **options):
    model = type("Model", (models.Recorder,), {hook: lambda self: action(self, loader)})()
    if loader is None:
        loader = typedmp.DataLoader(ByEpoch(STEPS), shuffle=True, seed=0)
    return fit(loader, resume, model, **options)


def look_at_a_batch(_, loader):
    next(iter(loader))


def tell_the_next(model, loader):
    loader.dataset.set_epoch(model.current_epoch + 1)


@pytest.mark.parametrize("kind", ["epochs", "validations"])
def test_a_number_that_is_set_at_an_epochs_end_is_put_back(tmp_path, kind):
    run = functools.partial(fit_with_hook, "on_train_epoch_end", tell_the_next, **SAVERS[kind])
    whole = run(callbacks=[saver(tmp_path, kind)])
    assert run(f"{tmp_path}/step={2 * STEPS}.ckpt") == whole[2 * STEPS :]


@pytest.mark.parametrize("step", [STEPS, 2 * STEPS])
def test_a_number_whose_hook_lightning_leaves_out_is_refused(tmp_path, step):
    fit_with_hook("on_train_epoch_end", tell_the_next, callbacks=[saver(tmp_path, "steps")])
    with pytest.raises(typedmp.StateError, match="Call set_epoch in on_train_epoch_start"):
        fit_with_hook("on_train_epoch_end", tell_the_next, f"{tmp_path}/step={step}.ckpt")


@pytest.mark.parametrize(("hook", "strict"), [("on_fit_end", True), ("on_train_epoch_end", False)])
def test_a_dataset_that_is_never_told_resumes_after_the_first_epoch(tmp_path, hook, strict):
    def run(resume=None, **options):
        model = type("Model", (models.Recorder,), {hook: lambda self: None})()
        loader = typedmp.DataLoader(ByEpoch(STEPS), shuffle=True, seed=0, strict_resume=strict)
        return fit(loader, resume, model, **options)

    whole = run(callbacks=[saver(tmp_path, "steps")])
    assert run(f"{tmp_path}/step={STEPS}.ckpt") == whole[STEPS:]


@pytest.mark.parametrize("hook", ["on_train_epoch_start", "on_train_epoch_end"])
def test_a_callback_that_saves_before_the_modules_last_hook_is_exact_or_refused(tmp_path, hook):
    class Saves(lightning.Callback):
        def on_train_epoch_end(self, trainer, _):
            trainer.save_checkpoint(tmp_path / f"{trainer.current_epoch}.ckpt")

    whole = fit_with_hook(hook, tell_the_next, callbacks=[Saves()])
    if hook == "on_train_epoch_start":
        assert fit_with_hook(hook, tell_the_next, tmp_path / "1.ckpt") == whole[2 * STEPS :]
    else:
        with pytest.raises(typedmp.StateError, match="Call set_epoch in on_train_epoch_start"):
            fit_with_hook(hook, tell_the_next, tmp_path / "1.ckpt")


@pytest.mark.parametrize(
    "hook", ["on_train_start", "on_train_epoch_start", "on_after_backward", "on_train_epoch_end"]
)
@pytest.mark.parametrize(
    ("kind", "steps"), [("steps", (2, 4, 6)), ("epochs", (4,)), ("validations", (8,))]
)
def test_a_look_at_a_batch_in_a_hook_costs_no_epoch(tmp_path, hook, kind, steps):
    def run(resume=None, **options):
        loader = typedmp.DataLoader(Noisy(STEPS), shuffle=True, seed=0)
        return fit_with_hook(hook, look_at_a_batch, resume, loader, **SAVERS[kind], **options)

    whole = run(callbacks=[saver(tmp_path, kind)])
    assert whole == fit(typedmp.DataLoader(Noisy(STEPS), shuffle=True, seed=0))
    for step in steps:
        assert run(f"{tmp_path}/step={step}.ckpt") == whole[step:]


def test_a_look_as_each_epoch_starts_resumes_without_a_seed(tmp_path):
    def run(resume=None, **options):
        loader = typedmp.DataLoader(Plain(2 * STEPS), 2, shuffle=True)
        return fit_with_hook("on_train_epoch_start", look_at_a_batch, resume, loader, **options)

    whole = run(callbacks=[saver(tmp_path, "epochs")])
    assert run(f"{tmp_path}/step={STEPS}.ckpt") == whole[STEPS:]


@pytest.mark.parametrize("kind", ["steps", "epochs"])
def test_two_loaders_without_a_seed_resume_in_their_own_orders(tmp_path, kind):
    class Model(models.Recorder):
        def training_step(self, batch, index):
            super().training_step(batch[0], index)
            return super().training_step(batch[1], index)

    def run(resume=None, **options):
        new = [typedmp.DataLoader(Plain(2 * STEPS), 2, shuffle=True) for _ in range(2)]
        return fit(new, resume, Model(), **options)

    whole = run(callbacks=[saver(tmp_path, kind)])
    assert run(f"{tmp_path}/step={STEPS}.ckpt") == whole[2 * STEPS :]


@pytest.mark.parametrize("hook", ["on_train_begin", "on_epoch_begin"])
@pytest.mark.parametrize("step", [2, 3, 4])
def test_a_look_in_a_trainers_callback_leaves_the_resumed_position(tmp_path, hook, step):
    def look(self, *_, train_dataloader, **__):
        next(iter(train_dataloader))

    def train(resume=None, **arguments):
        made = hugging_face_runs.trainer(tmp_path, Noisy(12), **arguments)
        base = hugging_face_runs.transformers.TrainerCallback
        made.add_callback(type("Look", (base,), {hook: look}))
        return hugging_face_runs.trained(adapt_trainer(made, seed=0), resume)[0]

    whole = train(save_strategy="steps", save_steps=1)
    assert train(f"{tmp_path}/checkpoint-{step}") == whole[step:]


@pytest.mark.parametrize("loaders", [1, 2])
def test_a_checkpoint_from_within_an_epochs_first_step_has_its_number(tmp_path, loaders):
    class Saves(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == STEPS:
                trainer.save_checkpoint(tmp_path / "saved.ckpt")

    class Model(models.Recorder):
        def on_train_epoch_start(self):
            self.trainer.train_dataloader[0].dataset.set_epoch(self.current_epoch)

        def training_step(self, batch, index):
            return super().training_step(batch[0], index)

    def run(resume=None, **options):
        new = [typedmp.DataLoader(ByEpoch(STEPS), shuffle=True, seed=n) for n in range(loaders)]
        return fit(new, resume, Model(), **options)

    whole = run(callbacks=[Saves()])
    assert run(tmp_path / "saved.ckpt") == whole[STEPS:]


def test_under_accelerate_the_epoch_whose_last_step_saved_is_not_trained_again():
    def new():
        loader = typedmp.DataLoader(Plain(STEPS), shuffle=True, seed=0)
        return prepare_loader(hugging_face_runs.accelerator(), loader)

    def train(loader, epochs):
        for epoch in epochs:
            loader.set_epoch(epoch)
            yield from ((rows(batch), loader.state_dict()) for batch in loader)

    batches, states = zip(*train(new(), range(3)), strict=True)
    for first in (1, 2):
        (resumed := new()).load_state_dict(states[2 * STEPS - 1])
        assert tuple(batch for batch, _ in train(resumed, range(first, 3))) == batches[2 * STEPS :]


def test_a_prepared_loaders_state_has_the_keys_of_a_plain_one():
    loader = typedmp.DataLoader(Plain(STEPS), seed=0)
    prepared = prepare_loader(hugging_face_runs.accelerator(), loader)
    assert {tuple(prepared.state_dict()) for _ in prepared} == {tuple(loader.state_dict())}


@pytest.mark.filterwarnings("ignore:.*sampler has shuffling enabled")
def test_validating_on_the_training_loader_leaves_the_trainings_position(tmp_path):
    def run(resume=None, callbacks=()):
        model, loader = models.Recorder(), typedmp.DataLoader(Plain(8), shuffle=True, seed=0)
        trainer = make_trainer(callbacks, max_epochs=1, limit_val_batches=1.0, val_check_interval=3)
        trainer.fit(model, loader, loader, ckpt_path=resume, weights_only=True)
        return model.seen

    whole = run(callbacks=[saver(tmp_path, "steps")])
    assert run(f"{tmp_path}/step=4.ckpt") == whole[4:]


def look_on_the_first_rank_and_resume(folder):
    class Model(models.Recorder):
        def on_train_start(self):
            if self.global_rank == 0:
                next(iter(self.trainer.train_dataloader))
            torch.distributed.barrier()

    def run(resume=None, **options):
        loader = typedmp.DataLoader(Plain(2 * STEPS), shuffle=True, seed=0, distributed=True)
        return fit(loader, resume, Model(), use_distributed_sampler=False, **options)

    ignore_framework_warnings()
    whole = run(callbacks=[saver(folder, "steps")])
    return whole, [run(f"{folder}/step={step}.ckpt") == whole[step:] for step in (2, STEPS)]


def test_a_look_on_one_rank_leaves_the_ranks_in_one_order_and_resumes(tmp_path):
    assert lightning.Trainer, "imported once, before the fork"
    for rank, found in enumerate(on_ranks(look_on_the_first_rank_and_resume, 2, str(tmp_path))):
        loader = typedmp.DataLoader(Plain(2 * STEPS), shuffle=True, seed=0, distributed=(rank, 2))
        assert found == (fit(loader), [True, True])
