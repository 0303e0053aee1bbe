"""A Lightning run that was stopped in mid-epoch goes on with the rest of that epoch."""

import pytest

import typedmp
from tests.frameworks.lightning_runs import fit, lightning, make_trainer, models, saver
from tests.frameworks.support import Noisy
from tests.frameworks.test_lightning import without_a_length
from tests.frameworks.test_told_samplers import ByEpoch

LOADERS = {
    "map": lambda: typedmp.DataLoader(Noisy(24), 4, shuffle=True, seed=1),
    "no length": without_a_length,
}
TRAINERS = {
    "plain": {},
    "validation": {"limit_val_batches": 1, "val_check_interval": 2},
    "accumulation": {"accumulate_grad_batches": 2},
}


def stopper(step):
    class Stops(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = trainer.global_step == step

    return Stops()


@pytest.mark.parametrize("saved", ["at the epoch's end", "after fit"])
@pytest.mark.parametrize("loader", LOADERS.values(), ids=LOADERS)
@pytest.mark.parametrize(
    ("stop", "step", "kind", "limit"),
    [
        ("max_steps", 2, "validation", {}),
        ("max_steps", 6, "plain", {"max_steps": 100}),
        ("max_steps", 7, "accumulation", {"max_steps": 100}),
        ("should_stop", 6, "validation", {"max_steps": 100}),
        ("should_stop", 7, "validation", {}),
    ],
)
def test_the_rest_of_the_epoch_comes_first(tmp_path, loader, saved, stop, step, kind, limit):
    options = TRAINERS[kind]
    savers = [saver(tmp_path, name="stop {step}", save_on_train_epoch_end=True)]
    stops = {"max_steps": step} if stop == "max_steps" else {}
    trainer = make_trainer(savers + ([] if stops else [stopper(step)]), **stops, **options)
    trainer.fit(stopped := models.Recorder(), loader())
    path = tmp_path / f"stop step={step}.ckpt"
    if saved == "after fit":
        trainer.save_checkpoint(path)
    whole, resumed = fit(loader(), **options), fit(loader(), resume=path, **options, **limit)
    assert (stopped.seen + resumed.seen, resumed.weight) == (whole.seen, whole.weight)


@pytest.mark.parametrize("between", ["test", "a relaunch"])
def test_a_checkpoint_after_more_than_the_fit(tmp_path, between):
    path, trainer = tmp_path / "last.ckpt", make_trainer(max_steps=8)
    trainer.fit(model := models.Recorder(), without_a_length())
    if between == "test":
        trainer.test(model, typedmp.DataLoader(Noisy(4)), verbose=False)
    else:
        trainer.save_checkpoint(path)
        (trainer := make_trainer(max_steps=8)).fit(model, without_a_length(), ckpt_path=path)
    trainer.save_checkpoint(path)
    assert fit(without_a_length(), resume=path).seen == fit(without_a_length()).seen[8:]


def test_a_stop_before_an_epochs_first_step(tmp_path):
    class Stops(lightning.Callback):
        def on_train_epoch_start(self, trainer, _):
            trainer.should_stop = trainer.current_epoch == 1

    for loader in LOADERS.values():
        (trainer := make_trainer([Stops()])).fit(models.Recorder(), loader())
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        assert fit(loader(), resume=tmp_path / "last.ckpt").seen == fit(loader()).seen[6:]


def test_the_validation_at_a_stop_uses_up_no_draws(tmp_path):
    def validated(callbacks=(), resume=None):
        trainer, model = make_trainer(callbacks, limit_val_batches=1), models.Recorder()
        trainer.fit(model, LOADERS["map"](), typedmp.DataLoader(Noisy(4), seed=0), ckpt_path=resume)
        return model.evaluated

    validated([stopper(8), saver(tmp_path)])
    assert validated(resume=tmp_path / "step=8.ckpt") == validated()[1:]


def test_the_stopped_epochs_last_hook_leaves_no_trace(tmp_path):
    class Model(models.Recorder):
        def on_train_epoch_end(self):
            self.trainer.train_dataloader.dataset.set_epoch(self.current_epoch + 1)

    def run(resume=None, **options):
        loader = typedmp.DataLoader(ByEpoch(4), shuffle=True, seed=0)
        make_trainer(**options).fit(model := Model(), loader, ckpt_path=resume)
        return model.seen

    assert run(max_steps=6, callbacks=[saver(tmp_path)]) + run(tmp_path / "step=6.ckpt") == run()
