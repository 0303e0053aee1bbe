"""What `on_train_epoch_start` has set in the data holds after a resume, or that is refused."""

import functools
import io
import operator
import pickle
import random
import threading

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import typedmp
from tests.forked_ranks import on_ranks
from tests.frameworks.lightning_runs import make_trainer, models, saver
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
        self.mined = self.shard = None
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
    with pytest.raises(typedmp.StateError, match=r"dataset\.transform.* on_train_start"):
        run(replace, path)
    assert run(replace, path, hooks=("on_train_start", "on_train_epoch_start")) == whole[6:]
    assert run(replace, tmp_path / f"step={STEPS}.ckpt") == whole[STEPS:]


def scaling_by(factor):
    return lambda number: number * factor


def look_at_a_shard(data, epoch):
    data.level, data.shard = epoch + 1, np.arange(3) + epoch


OTHER_CHANGES = {
    "closure": lambda data, epoch: setattr(data, "transform", scaling_by(epoch)),
    "partial": lambda data, n: setattr(data, "transform", functools.partial(operator.mul, n)),
    "list": lambda data, epoch: data.log.append(epoch),
    "array from None": lambda data, epoch: setattr(data, "mined", np.arange(2000) + epoch),
    "a cache and its key": look_at_a_shard,
}


@pytest.mark.parametrize("hook", OTHER_CHANGES.values(), ids=OTHER_CHANGES)
def test_any_other_change_is_refused_in_mid_epoch_and_nothing_is_set(tmp_path, hook):
    run(hook, callbacks=[saver(tmp_path, "steps")])
    loader = typedmp.DataLoader(Curriculum(), shuffle=True, seed=0)
    with pytest.raises(typedmp.StateError, match="on_train_epoch_start had changed"):
        run(hook, tmp_path / f"step={STEPS + 2}.ckpt", loader)
    assert loader.dataset.level == 0


def test_a_list_that_the_hook_extends_is_refused_between_epochs(tmp_path):
    run(OTHER_CHANGES["list"], callbacks=[saver(tmp_path)])
    with pytest.raises(typedmp.StateError, match=r"had changed dataset\.log\[1\]"):
        run(OTHER_CHANGES["list"], tmp_path / f"step={2 * STEPS}.ckpt")


def test_between_epochs_a_hook_may_assign_it_anew(tmp_path):
    def choose(data, epoch):
        data.log, data.transform = [epoch % 2, 5], steps[epoch % 2]

    steps, both = (Scale(1), Scale(2)), ("on_train_start", "on_train_epoch_start")
    whole = run(choose, callbacks=[saver(tmp_path)])
    for step in (STEPS, 2 * STEPS):
        assert run(choose, tmp_path / f"step={step}.ckpt") == whole[step:]
        assert run(choose, tmp_path / f"step={step}.ckpt", hooks=both) == whole[step:]


def test_a_file_that_a_look_opens_is_no_change(tmp_path):
    def look(data, _):
        if data.shard is None:
            data.shard, data.opened_by = io.BytesIO(), id(data)

    whole = run(look, callbacks=[saver(tmp_path, "steps")])
    assert run(look, tmp_path / "step=6.ckpt") == whole[6:]


@pytest.mark.parametrize("step", [2, 6, 8])
def test_a_generator_that_on_train_start_gives_a_stream_goes_on(tmp_path, step):
    class Draws(torch.utils.data.IterableDataset):
        def __len__(self):
            return STEPS

        def __iter__(self):
            for index in range(STEPS):
                yield {"index": index, "noise": self.generator.random()}

    class Model(models.Recorder):
        def on_train_start(self):
            self.trainer.train_dataloader.dataset.generator = random.Random(1)

    def drawn(resume=None, **options):
        (stream := Draws()).generator = random.Random(1)
        return fit(typedmp.DataLoader(stream, seed=0), resume, Model(), **options)

    whole = drawn(callbacks=[saver(tmp_path, "steps")])
    assert drawn(tmp_path / f"step={step}.ckpt") == whole[step:]


def test_the_trainer_can_be_pickled_during_the_fit():
    def note_a_copy(*_):
        copies.append(pickle.loads(pickle.dumps(trainer)))

    copies, trainer = [], make_trainer(max_epochs=1)
    loader = typedmp.DataLoader(Plain(2))
    with register_optimizer_step_post_hook(note_a_copy):
        trainer.fit(models.Recorder(), loader)
    assert [each.fit_loop.batch_idx for each in copies] == [0, 1]


def test_a_buffer_that_the_hook_empties_and_the_program_restores_is_left_alone(tmp_path):
    class Model(models.Recorder):
        def on_train_epoch_start(self):
            loader.dataset.log = []

        def on_after_backward(self):
            loader.dataset.log.append(self.global_step)

    loader = typedmp.DataLoader(Curriculum(), seed=0)
    fit(loader, None, Model(), callbacks=[saver(tmp_path, "steps")])
    loader = typedmp.DataLoader(Curriculum(), seed=0)
    loader.dataset.log = [12, 13]
    fit(loader, tmp_path / "step=14.ckpt", Model())
    assert loader.dataset.log == [12, 13, 14, 15]


def test_a_samplers_attribute_is_put_back_beside_its_epoch(tmp_path):
    class Shifted(torch.utils.data.DistributedSampler):
        shift = 0

        def __iter__(self):
            return ((index + self.shift) % STEPS for index in super().__iter__())

    def shifted(resume=None, **options):
        sampler = Shifted(data := Curriculum(), 1, 0)
        loader = typedmp.DataLoader(data, sampler=sampler, seed=0)
        return run(lambda _, n: n == 1 and setattr(sampler, "shift", 1), resume, loader, **options)

    whole = shifted(callbacks=[saver(tmp_path, "steps")])
    for step in (2 * STEPS, 2 * STEPS + 2):
        assert shifted(tmp_path / f"step={step}.ckpt") == whole[step:]


def test_a_value_outlasts_a_reload_that_keeps_the_dataset(tmp_path):
    reloaded = functools.partial(run, HOOKS["once"], reload_dataloaders_every_n_epochs=1)
    whole = reloaded(callbacks=[saver(tmp_path)])
    assert reloaded(tmp_path / f"step={2 * STEPS}.ckpt") == whole[2 * STEPS :]


def test_a_transform_that_an_earlier_epoch_has_replaced_is_refused(tmp_path):
    def replace_once(data, epoch):
        data.transform = Scale(2) if epoch == 1 else data.transform

    run(replace_once, callbacks=[saver(tmp_path)])
    with pytest.raises(typedmp.StateError, match=r"had changed dataset\.transform"):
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
