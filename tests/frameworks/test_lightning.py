import itertools
import os
import pickle
import subprocess
import sys

import psutil
import pytest
import torch

import typedmp
from tests.effort import some
from tests.frameworks.lightning_runs import (
    CHECKPOINTS,
    EPOCHS,
    fit,
    fit_and_resume,
    lightning,
    make_trainer,
    models,
    saver,
)
from tests.frameworks.support import Counting, Lazy, Noisy, Plain, indices, rows
from typedmp._loader.checks import lightning as callback_check
from typedmp.pipes import IterableWrapper

LOADERS = {
    "plain": {},
    "workers": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
    "seed": {"seed": 5},
    "seed, persistent": {"seed": 5, "num_workers": 2, "persistent_workers": True},
}


@pytest.mark.parametrize(("persistent", "seed_workers"), [(False, True), (True, False)])
def test_fit_sees_what_it_sees_with_torch(persistent, seed_workers):
    def run(loader_class):
        lightning.seed_everything(3, workers=seed_workers, verbose=False)
        options = {"shuffle": True, "num_workers": 2, "persistent_workers": persistent}
        return fit(loader_class(Noisy(), batch_size=4, **options))

    ours, stock = run(typedmp.DataLoader), run(torch.utils.data.DataLoader)
    assert len(ours.seen) == EPOCHS * 6
    assert ours.seen == stock.seen
    assert ours.loader.stats().batches == EPOCHS * 6


@pytest.mark.parametrize("persistent", [False, True])
def test_no_worker_outlives_fit(persistent):
    class Pids(Noisy):
        def __getitem__(self, index):
            return {"index": index, "noise": os.getpid()}

    loader = typedmp.DataLoader(Pids(), num_workers=2, persistent_workers=persistent)
    workers = {batch[0][1] for _, batch in fit(loader, max_steps=5).seen}
    assert len(workers) == 2
    assert not [pid for pid in workers if psutil.pid_exists(pid)]


def test_each_epoch_of_a_seeded_loader_is_the_one_it_gives_alone():
    def loader():
        return typedmp.DataLoader(Noisy(), batch_size=4, shuffle=True, seed=1, num_workers=2)

    model, alone = fit(loader()), loader()
    for epoch in range(EPOCHS):
        assert indices(model.epoch(epoch)) == [i for b in alone for i in b["index"].tolist()]


def test_a_stream_without_a_length_is_read_once_an_epoch():
    model = fit(typedmp.DataLoader(Counting(), batch_size=4, num_workers=2))
    for epoch in range(EPOCHS):
        assert sorted(indices(model.epoch(epoch))) == list(range(24))


# Workers are dear, so each kind of checkpoint gets one of the loaders that have them.
RESUMES = [
    *itertools.product(["plain", "seed"], CHECKPOINTS),
    *some(zip(itertools.cycle(["workers", "persistent", "seed, persistent"]), CHECKPOINTS), 2),
    ("persistent", "epoch end"),
    ("seed, persistent", "mid-epoch"),
]


@pytest.mark.parametrize(("loader", "where"), RESUMES)
def test_a_resumed_fit_goes_on_as_the_whole_one_did(tmp_path, loader, where):
    whole, resumed = fit_and_resume(tmp_path, where, LOADERS[loader])
    assert resumed == whole
    assert resumed[0][-1][0] == EPOCHS - 1


@pytest.mark.parametrize("every", [1, 2])
@pytest.mark.parametrize("the_same_object", [False, True])
def test_a_seeded_loader_that_is_reloaded_goes_on_to_the_next_epoch(
    tmp_path, every, the_same_object
):
    class Data(lightning.LightningDataModule):
        loader = None

        def train_dataloader(self):
            self.loader = self.loader if the_same_object and self.loader else grown(16)
            return self.loader

    def run(**options):
        return fit(Data(), reload_dataloaders_every_n_epochs=every, **options).seen

    savers = [saver(tmp_path / "steps", "steps"), saver(tmp_path / "epochs")]
    whole = run(callbacks=savers)
    assert whole == fit(grown(16)).seen
    for kind, step in [("steps", 4), ("steps", 6), ("steps", 8), ("epochs", 4), ("epochs", 8)]:
        assert run(resume=tmp_path / kind / f"step={step}.ckpt") == whole[step:], (kind, step)


@pytest.mark.parametrize(
    ("kind", "step"), [("steps", 2), ("steps", 4), ("steps", 6), ("epochs", 4)]
)
def test_a_fit_resumes_after_it_has_estimated_its_steps(tmp_path, monkeypatch, kind, step):
    """That sets the loader up, and starts it, before the checkpoint's loop is read."""

    def configure_optimizers(model):
        assert model.trainer.estimated_stepping_batches == 12
        return torch.optim.SGD(model.parameters(), lr=0.1)

    monkeypatch.setattr(models.Recorder, "configure_optimizers", configure_optimizers)
    whole = fit(grown(16), callbacks=[saver(tmp_path, kind)])
    assert fit(grown(16), resume=tmp_path / f"step={step}.ckpt").seen == whole.seen[step:]


def test_the_data_may_change_between_epochs(tmp_path):
    fit(grown(16), callbacks=[saver(tmp_path)], max_epochs=1)
    assert fit(grown(24), resume=tmp_path / "step=4.ckpt").seen == fit(grown(24)).seen[6:]


def test_thread_workers_run_under_seed_everything():
    lightning.seed_everything(3, workers=True, verbose=False)
    loader = typedmp.DataLoader(Plain(), 4, num_workers=2, worker_method="thread")
    assert indices(fit(loader).epoch(1)) == list(range(24))
    assert loader.worker_init_fn is not None


def test_a_stream_resumes_from_the_end_of_an_epoch(tmp_path):
    def loader():
        return typedmp.DataLoader(Counting(), batch_size=4, num_workers=2)

    whole = fit(loader(), callbacks=[saver(tmp_path)])
    assert fit(loader(), resume=tmp_path / "step=6.ckpt").seen == whole.seen[6:]


@pytest.mark.parametrize(
    ("kind", "step", "options"),
    [
        ("steps", 2, {}),
        ("steps", 6, {}),
        ("validations", 6, {"limit_val_batches": 1}),
        ("epochs", 6, {"max_steps": 18}),
    ],
)
def test_a_loader_without_a_length_loses_no_batch(tmp_path, kind, step, options):
    """Lightning reads one batch ahead of such a loader."""
    whole = fit(without_a_length(), callbacks=[saver(tmp_path, kind)], **options)
    resumed = fit(without_a_length(), resume=tmp_path / f"step={step}.ckpt", **options)
    assert resumed.seen == whole.seen[step:]


def test_a_checkpoint_from_after_fit_loses_no_batch(tmp_path):
    def loader():
        return typedmp.DataLoader(Counting(), batch_size=4, num_workers=2)

    trainer = make_trainer(max_steps=2)
    trainer.fit(models.Recorder(), loader())
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    resumed = fit(loader(), resume=tmp_path / "last.ckpt", max_steps=6)
    assert [batch for _, batch in resumed.seen] == [rows(batch) for batch in loader()][2:]


on_exception = pytest.mark.filterwarnings(
    "ignore:..fit.ckpt_path=None.. was called without a model",
    "ignore:.*there is no last checkpoint available",
)


@on_exception
@pytest.mark.parametrize("step", [0, 2, 5, 6])
def test_a_step_that_an_exception_ended_is_done_again(tmp_path, step):
    class Fails(models.Recorder):
        def training_step(self, batch, index):
            if self.global_step == step:
                raise OSError("preempted")
            return super().training_step(batch, index)

    trainer = make_trainer([lightning.callbacks.OnExceptionCheckpoint(tmp_path, "failed")])
    with pytest.raises(OSError, match="preempted"):
        trainer.fit(Fails(), grown(24))
    assert fit(grown(24), resume=tmp_path / "failed.ckpt").seen == fit(grown(24)).seen[step:]


@on_exception
@pytest.mark.parametrize("epoch", [0, 1])
def test_an_epoch_whose_first_hook_has_failed_is_not_left_out(tmp_path, epoch):
    class Fails(models.Recorder):
        def on_train_epoch_start(self):
            if self.current_epoch == epoch:
                raise OSError("preempted")

    trainer = make_trainer([lightning.callbacks.OnExceptionCheckpoint(tmp_path, "failed")])
    with pytest.raises(OSError, match="preempted"):
        trainer.fit(Fails(), grown(24))
    assert fit(grown(24), resume=tmp_path / "failed.ckpt").seen == fit(grown(24)).seen[6 * epoch :]


@pytest.mark.parametrize("has_length", [True, False])
def test_a_run_that_resumed_at_an_epochs_last_step_resumes_again(tmp_path, has_length):
    def run(name, resume=None):
        loader = grown(24) if has_length else without_a_length()
        return fit(loader, callbacks=[saver(tmp_path, "steps", name=name)], resume=resume).seen

    whole = run("first {step}")
    run("second {step}", tmp_path / "first step=6.ckpt")
    for step in (8, 12, 14):
        assert run("third {step}", tmp_path / f"second step={step}.ckpt") == whole[step:]


def test_a_run_that_max_steps_has_stopped_goes_on(tmp_path):
    fit(without_a_length(), max_steps=8, callbacks=[saver(tmp_path)])
    resumed = fit(without_a_length(), max_steps=14, resume=tmp_path / "step=8.ckpt")
    assert resumed.seen == fit(without_a_length()).seen[8:14]


def test_a_checkpoint_that_a_resumed_run_writes_before_its_first_step(tmp_path):
    """Under `max_steps`, Lightning goes through the end of the saved epoch again."""

    def run(name, resume=None):
        savers = [saver(tmp_path, name=name)]
        return fit(without_a_length(), max_steps=18, callbacks=savers, resume=resume).seen

    whole = run("first {step}")
    run("second {step}", tmp_path / "first step=6.ckpt")
    assert run("third {step}", tmp_path / "second step=6.ckpt") == whole[6:]


@on_exception
def test_an_error_in_the_batch_that_is_read_ahead_loses_none(tmp_path):
    def loader(broken):
        pipe = IterableWrapper(range(24)).map(Noisy(broken=broken).__getitem__).filter(bool)
        return typedmp.DataLoader(pipe, 4, seed=1)

    with pytest.raises(OSError, match="unreadable"):
        fit(loader([13]), callbacks=[lightning.callbacks.OnExceptionCheckpoint(tmp_path, "failed")])
    assert fit(loader([]), resume=tmp_path / "failed.ckpt").seen == fit(loader([])).seen[2:]


def without_a_length():
    pipe = IterableWrapper(range(24)).shuffle().map(Noisy().__getitem__).filter(bool)
    return typedmp.DataLoader(pipe, 4, seed=1)


def grown(length, **options):
    return typedmp.DataLoader(Noisy(length), 4, shuffle=True, seed=1, **options)


@pytest.fixture(scope="module")
def from_a_smaller_dataset(tmp_path_factory):
    """A checkpoint from the second step of the second epoch."""
    folder = tmp_path_factory.mktemp("smaller")
    fit(grown(16), callbacks=[saver(folder, "steps")], max_steps=6)
    return folder / "step=6.ckpt"


def test_a_state_that_cannot_fit_names_a_way_that_lightnings_users_have(from_a_smaller_dataset):
    with pytest.raises(typedmp.StateError, match=r"length is 16.*strict_resume ?= ?False"):
        fit(grown(24), resume=from_a_smaller_dataset)


def test_a_refusal_at_the_epoch_s_start_is_the_error_that_fit_raises(from_a_smaller_dataset):
    loader = typedmp.DataLoader(typedmp.Subset(Noisy(24), range(8, 24)), 4, shuffle=True, seed=1)
    with pytest.raises(typedmp.StateError, match="a Subset or the sampler has other entries"):
        fit(loader, resume=from_a_smaller_dataset)


def test_that_way_goes_on_with_the_next_epochs_order(from_a_smaller_dataset):
    loader = grown(24)
    loader.strict_resume = False
    with pytest.warns(typedmp.LoaderWarning, match="length is 16"):
        model = fit(loader, resume=from_a_smaller_dataset)
    # Lightning keeps its own count of steps, and ends the interrupted epoch by that.
    assert [len(model.epoch(number)) for number in range(EPOCHS)] == [0, 4, 6]
    alone = grown(24)
    alone.set_epoch(2)
    assert model.epoch(1) == [rows(batch) for batch in alone][:4]
    assert sorted(indices(model.epoch(2))) == list(range(24))


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_each_package_finds_a_callback_that_can_be_pickled(package):
    module = Lazy(package)
    trainer = module.Trainer(accelerator="cpu", logger=False, barebones=True)
    (callback,) = pickle.loads(pickle.dumps(trainer)).callbacks
    assert isinstance(callback, module.Callback)
    assert callback.state_key == "TypedmpCallback"


def test_the_callback_imports_nothing():
    code = "import sys, _typedmp_lightning; assert not {'typedmp', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_fit_of_torchs_loader_is_as_without_the_callback(tmp_path):
    def run(with_callback, resume=None):
        torch.manual_seed(0)
        model, trainer = models.Recorder(), make_trainer()
        assert trainer.callbacks
        trainer.callbacks = trainer.callbacks if with_callback else []
        trainer.fit_loop.max_epochs = 2 if resume else 1
        loader = torch.utils.data.DataLoader(Noisy(8), 4, shuffle=True)
        trainer.fit(model, loader, ckpt_path=resume)
        trainer.save_checkpoint(tmp_path / ("second" if resume else "first"))
        saved = torch.load(tmp_path / ("second" if resume else "first"))
        return model.seen, saved["loops"], list(saved), saved["callbacks"]

    assert run(True) == run(False)
    assert run(True, tmp_path / "first") == run(False, tmp_path / "first")


def test_a_fit_is_refused_if_typedmp_is_not_installed(monkeypatch):
    monkeypatch.setattr(callback_check, "_is_registered", lambda package: False)
    with pytest.raises(RuntimeError, match="on the path but not installed"):
        fit(grown(8))
    assert len(list(grown(8))) == 2
    assert make_trainer().predict(models.Recorder(), typedmp.DataLoader(Noisy(2)))
