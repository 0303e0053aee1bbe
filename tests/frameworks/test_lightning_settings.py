"""What `on_train_epoch_start` has set in the data holds after a resume, or that is refused."""

import threading

import pytest
import torch

import typedmp
from tests.forked_ranks import on_ranks
from tests.frameworks.lightning_runs import models, saver
from tests.frameworks.support import Plain, ignore_framework_warnings
from tests.frameworks.test_told_samplers import STEPS, fit


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, number):
        return number * self.factor


class Curriculum(Plain):
    level = 0

    def __init__(self):
        super().__init__(STEPS)
        self.size, self.config, self.transform = (1, 1), {"offset": 0}, Scale(1)
        self.steps, self.log, self.handle, self.is_open = 0, [], None, False

    def __getitem__(self, index):
        if not self.is_open:
            self.handle, self.is_open = threading.Lock(), True
        with self.handle:
            noise = self.transform(self.size[0]) + self.level + self.config["offset"]
        return {"index": index, "noise": noise}


def run(hook, resume=None, loader=None, hooks=("on_train_epoch_start",), **options):
    loader = loader or typedmp.DataLoader(Curriculum(), shuffle=True, seed=0)
    methods = dict.fromkeys(hooks, lambda self: hook(loader.dataset, self.current_epoch))
    return fit(loader, resume, type("Model", (models.Recorder,), methods)(), **options)


HOOKS = {
    "class default": lambda data, epoch: setattr(data, "level", epoch + 1),
    "tuple": lambda data, epoch: setattr(data, "size", (epoch + 2, 1)),
    "entry": lambda data, epoch: data.config.update(offset=epoch),
    "in a transform": lambda data, epoch: setattr(data.transform, "factor", epoch),
    "once": lambda data, epoch: epoch == 1 and setattr(data, "level", 5),
    "step by step": lambda data, _: setattr(data, "level", data.level + 1),
    "a log and a look": lambda data, epoch: data.log.append((epoch, data[0], object())),
}


@pytest.mark.parametrize("hook", HOOKS.values(), ids=HOOKS)
def test_a_plain_value_is_put_back(tmp_path, hook):
    whole = run(hook, callbacks=[saver(tmp_path, "steps")])
    for step in (2, 2 * STEPS, 2 * STEPS + 2):
        assert run(hook, tmp_path / f"step={step}.ckpt") == whole[step:]


def test_workers_get_it_when_the_uninterrupted_runs_did(tmp_path):
    def with_workers(resume=None, **options):
        loader = typedmp.DataLoader(Curriculum(), seed=0, num_workers=1)
        return run(HOOKS["class default"], resume, loader, **options)

    whole = with_workers(callbacks=[saver(tmp_path, "steps")])
    for step in (2, STEPS + 2):
        assert with_workers(tmp_path / f"step={step}.ckpt") == whole[step:]


def test_it_lasts_through_a_second_resume(tmp_path):
    whole = run(HOOKS["once"], callbacks=[saver(tmp_path, "steps")])
    run(HOOKS["once"], tmp_path / "step=6.ckpt", callbacks=[saver(tmp_path, "steps", "re {step}")])
    assert run(HOOKS["once"], tmp_path / "re step=10.ckpt") == whole[10:]


def test_another_transform_is_refused_unless_the_program_sets_it(tmp_path):
    def replace(data, epoch):
        data.transform = Scale(epoch + 1)

    whole, in_mid_epoch = run(replace, callbacks=[saver(tmp_path, "steps")]), STEPS + 2
    path = tmp_path / f"step={in_mid_epoch}.ckpt"
    with pytest.raises(typedmp.StateError, match=r"had set dataset\.transform .* on_train_start"):
        run(replace, path)
    assert run(replace, path, hooks=("on_train_start", "on_train_epoch_start")) == whole[6:]
    assert run(replace, tmp_path / f"step={STEPS}.ckpt") == whole[STEPS:]


def test_a_transform_that_an_earlier_epoch_has_replaced_is_refused(tmp_path):
    def replace_once(data, epoch):
        data.transform = Scale(2) if epoch == 1 else data.transform

    run(replace_once, callbacks=[saver(tmp_path)])
    with pytest.raises(typedmp.StateError, match=r"had set dataset\.transform"):
        run(replace_once, tmp_path / f"step={2 * STEPS}.ckpt")


def test_a_count_that_the_hook_resets_and_the_loop_keeps_is_left_alone(tmp_path):
    class Model(models.Recorder):
        def on_train_epoch_start(self):
            loader.dataset.steps = 0

        def on_after_backward(self):
            loader.dataset.steps += 1

    loader = typedmp.DataLoader(Curriculum(), seed=0)
    fit(loader, None, Model(), callbacks=[saver(tmp_path, "steps")])
    loader = typedmp.DataLoader(Curriculum(), seed=0)
    loader.dataset.steps = 2
    fit(loader, tmp_path / f"step={3 * STEPS + 2}.ckpt", Model())
    assert loader.dataset.steps == STEPS


def stop_and_resume(folder):
    def by_rank(data, epoch):
        data.level = 10 * torch.distributed.get_rank() + epoch

    ignore_framework_warnings()
    stopped = run(by_rank, max_steps=3, callbacks=[saver(folder)])
    return stopped + run(by_rank, f"{folder}/step=3.ckpt"), run(by_rank)


def test_each_rank_gets_its_own_value_after_a_stop_in_mid_epoch(tmp_path):
    assert models.Recorder, "imported once, before the fork"
    for in_two_runs, whole in on_ranks(stop_and_resume, 2, str(tmp_path)):
        assert in_two_runs == whole


def test_a_length_that_follows_the_epoch(tmp_path):
    class Growing(Plain):
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __len__(self):
            return STEPS + self.epoch

    def growing(resume=None, **options):
        loader = typedmp.DataLoader(Growing(), shuffle=True, seed=0)
        return run(Growing.set_epoch, resume, loader, **options)

    whole = growing(callbacks=[saver(tmp_path, "steps")])
    assert growing(tmp_path / f"step={STEPS + 2}.ckpt") == whole[STEPS + 2 :]
