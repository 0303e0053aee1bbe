"""`typedmp.integrations` in one process. test_two_ranks.py runs the same checks in two."""

import os

import pytest
import torch

import typedmp
from tests.effort import some
from tests.frameworks.hugging_face_runs import (
    CHECKS,
    Pair,
    accelerate,
    accelerator,
    epochs,
    forget_the_accelerator,
    trained,
    trainer,
)
from tests.frameworks.support import Counting, Noisy, Plain, indices
from typedmp.integrations import PreparedLoader, adapt_trainer, prepare_loader


@pytest.mark.parametrize("name", some(CHECKS, 2))
def test_one_process(name, tmp_path):
    CHECKS[name](tmp_path)


@pytest.mark.parametrize("option", [{"seed": 0}, {"skip_errors": 1}, {"num_workers": "auto"}])
def test_accelerate_alone_does_not_drop_an_option_in_silence(option):
    with pytest.raises(TypeError, match=f"drop its {next(iter(option))}.*prepare_loader"):
        accelerator().prepare(typedmp.DataLoader(Noisy(), **option))


def test_accelerate_alone_prepares_a_loader_that_has_only_torchs_options():
    assert len(list(accelerator().prepare(typedmp.DataLoader(Noisy(), 4)))) == 6


def test_a_dataclass_reaches_the_device(monkeypatch):
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", "meta")
    forget_the_accelerator()
    loader = typedmp.DataLoader([(1, 2)] * 4, 2, collate_fn=typedmp.collate_as(Pair))
    batches = list(prepare_loader(accelerate.Accelerator(), loader))
    forget_the_accelerator()
    assert [batch.y.device.type for batch in batches] == ["meta"] * 2


class Failing(Plain):
    def state_dict(self):
        raise OSError("no state today")

    def load_state_dict(self, state):
        raise AssertionError


def test_a_state_that_fails_does_not_cost_the_trainer_its_checkpoint(tmp_path):
    def start(**arguments):
        return adapt_trainer(trainer(tmp_path, Failing(), max_steps=5, **arguments))

    with pytest.warns(typedmp.LoaderWarning, match="will read again.*no state today"):
        seen, _ = trained(start(save_strategy="steps", save_steps=3))
    assert trained(start(), f"{tmp_path}/checkpoint-3")[0] == seen[3:]


def test_a_state_that_fails_does_not_stop_a_prepared_loader():
    loader = prepare_loader(accelerator(), typedmp.DataLoader(Failing(), 4))
    batches = iter(loader)
    next(batches)
    with pytest.raises(typedmp.StateError, match="no state today"):
        loader.state_dict()
    assert len(list(batches)) == 5


def test_a_step_of_more_batches_than_a_state_can_go_back(monkeypatch, tmp_path):
    """As when the first of nine processes reads for all."""
    monkeypatch.setattr("typedmp.integrations._wrapped.MOST_BEHIND", 0)
    CHECKS["load_state_goes_on_exactly: pipe"](tmp_path)


def test_one_process_gets_the_loaders_own_batches_and_states():
    def loader():
        return typedmp.DataLoader(Noisy(broken=[5]), 4, shuffle=True, seed=3, skip_errors=1)

    prepared, alone = prepare_loader(accelerator(), loader()), loader()
    for _, _ in zip(range(2), zip(prepared, alone, strict=True), strict=False):
        pass
    resumed = loader()
    resumed.load_state_dict(prepared.state_dict())
    whole = epochs(loader())
    assert epochs(resumed) == [whole[0][2:], whole[1]]
    assert epochs(prepare_loader(accelerator(), loader())) == whole


def test_a_worker_that_dies_is_replaced(tmp_path):
    class Fatal(Plain):
        def __getitem__(self, index):
            if index == 9 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)
            return super().__getitem__(index)

    loader = typedmp.DataLoader(Fatal(), 4, num_workers=1, worker_restarts=1)
    with pytest.warns(typedmp.LoaderWarning):
        (epoch,) = epochs(prepare_loader(accelerator(), loader), 1)
    assert indices(epoch) == list(range(24))


def test_preparing_the_result_again_leaves_it_alone():
    host = accelerator()
    loader = prepare_loader(host, typedmp.DataLoader(Noisy(), 4))
    assert host.prepare(torch.nn.Linear(1, 1), loader)[1] is loader
    assert (loader.total_batch_size, len(loader.dataset), len(loader)) == (4, 24, 6)


def test_other_loaders_are_still_skipped_by_accelerate():
    host = accelerator()
    for _ in range(2):
        prepare_loader(host, typedmp.DataLoader(Noisy(), 4))
    stock = host.prepare(torch.utils.data.DataLoader(Plain(), 4))
    (rest,) = epochs(host.skip_first_batches(stock, num_batches=5), 1)
    assert indices(rest) == [20, 21, 22, 23]


def test_what_would_give_wrong_batches_is_refused(tmp_path):
    host = accelerator(use_stateful_dataloader=True)
    host.save_state(tmp_path)
    loader = prepare_loader(host, typedmp.DataLoader(Noisy(), 4))
    with pytest.raises(typedmp.StateError, match="does not say where the loader was"):
        host.load_state(tmp_path)
    with pytest.raises(TypeError, match=r"call accelerator\.skip_first_batches"):
        accelerate.skip_first_batches(loader, 1)
    with pytest.raises(ValueError, match="must not be negative"):
        host.skip_first_batches(loader, -1)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="would skip twice"):
        list(host.skip_first_batches(loader, 1))
    for wrong in (torch.utils.data.DataLoader(Noisy()), loader):
        with pytest.raises(TypeError, match=r"takes a typedmp\.DataLoader"):
            prepare_loader(host, wrong)


def test_the_position_is_saved_only_when_asked_for(tmp_path):
    host = accelerator()
    loader = prepare_loader(host, typedmp.DataLoader(Plain(), 4))
    next(iter(loader))
    host.save_state(tmp_path)
    host.load_state(tmp_path)
    assert indices(epochs(loader, 1)[0]) == list(range(24))


def test_each_loader_has_its_own_saved_position(tmp_path):
    def start():
        host = accelerator(use_stateful_dataloader=True)
        return host, [prepare_loader(host, typedmp.DataLoader(Plain(), n)) for n in (4, 6)]

    host, loaders = start()
    for loader in loaders:
        next(iter(loader))
    host.save_state(tmp_path)
    host, loaders = start()
    host.load_state(tmp_path)
    assert [next(iter(loader))["index"][0] for loader in loaders] == [4, 6]


@pytest.mark.parametrize("method", ["multiprocessing", "thread"])
def test_the_trainer_gets_our_options(tmp_path, method):
    made = trainer(tmp_path, Noisy(broken=[5]), num_train_epochs=1, dataloader_num_workers=2)
    seen, _ = trained(adapt_trainer(adapt_trainer(made), skip_errors=1, worker_method=method))
    assert sorted(indices(seen)) == [index for index in range(24) if index != 5]
    with pytest.raises(OSError, match="unreadable"):
        made.predict(Noisy(broken=[5]))


def test_the_trainer_retries_and_traces(tmp_path):
    class Flaky(Plain):
        failed = False

        def __getitem__(self, index):
            if index == 5 and not self.failed:
                self.failed = True
                raise OSError("try again")
            return super().__getitem__(index)

    made = trainer(tmp_path, Flaky(), num_train_epochs=1)
    adapt_trainer(made, retries=1, concurrency=2, trace=tmp_path / "trace.json")
    assert sorted(indices(trained(made)[0])) == list(range(24))
    trace = (tmp_path / "trace.json").read_text()
    assert len(made.predict(Counting(8)).predictions[-1]) == 8
    assert (tmp_path / "trace.json").read_text() == trace != ""


@pytest.mark.parametrize(
    ("option", "way_out"),
    [("distributed", "dispatch_batches"), ("pin_memory", "TrainingArguments")],
)
def test_the_trainer_refuses_what_is_its_own_to_decide(tmp_path, option, way_out):
    with pytest.raises(TypeError, match=way_out):
        adapt_trainer(trainer(tmp_path, Noisy()), **{option: True})


def test_a_trainers_checkpoint_without_our_state_or_with_other_data(tmp_path):
    def start(length=24, **arguments):
        made = trainer(tmp_path, Noisy(length), num_train_epochs=2, **arguments)
        return adapt_trainer(made, seed=1)

    seen, _ = trained(start(save_strategy="steps", save_steps=4))
    with pytest.raises(typedmp.StateError, match="length is 24"):
        trained(start(23), f"{tmp_path}/checkpoint-4")
    assert len(trained(start(23), f"{tmp_path}/checkpoint-8")[0]) == 8
    assert trained(start(ignore_data_skip=True), f"{tmp_path}/checkpoint-4")[0] == seen[:12]
    (tmp_path / "checkpoint-4" / "typedmp_loader_0_0.pt").unlink()
    assert trained(start(), f"{tmp_path}/checkpoint-4")[0] == seen[4:]


def test_the_trainer_keeps_its_persistent_evaluation_workers(tmp_path):
    made = trainer(tmp_path, Noisy(), dataloader_num_workers=1, dataloader_persistent_workers=True)
    made.eval_dataset = Noisy(8)
    adapt_trainer(made)
    for _ in range(2):
        made.evaluate()
    loader = made.get_eval_dataloader()
    assert isinstance(loader, PreparedLoader)
    assert loader.stats().samples == 16
    loader.close()


def test_a_bad_trainer_option_is_reported_at_once(tmp_path):
    with pytest.raises(ValueError, match="worker_method must be one of"):
        adapt_trainer(trainer(tmp_path, Noisy()), worker_method="threads")


def test_a_loader_that_the_trainer_did_not_prepare_is_left_with_a_warning(tmp_path):
    made, own = trainer(tmp_path, Noisy()), torch.utils.data.DataLoader(Noisy())
    made.get_train_dataloader = lambda: own
    with pytest.warns(typedmp.LoaderWarning, match="makes a DataLoader of its own"):
        assert adapt_trainer(made).get_train_dataloader() is own


def test_a_prepared_loader_is_listed_once_and_counts_as_torchs():
    host = accelerator()
    loader = prepare_loader(host, typedmp.DataLoader(Noisy(), 4))
    assert host.prepare(loader) is accelerator().prepare(loader) is loader
    assert len(host._dataloaders) == 1
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert (loader.batch_size, loader.num_workers) == (4, 0)


@pytest.mark.parametrize(
    ("configured", "smallest", "expected"), [("auto", True, 4), ("auto", False, 6), (2, True, 2)]
)
def test_deepspeed_learns_the_batch_size(monkeypatch, configured, smallest, expected):
    """With Accelerate's own plugin. DeepSpeed itself is not needed until a model is prepared."""
    plugin, key = (
        accelerate.DeepSpeedPlugin(is_train_batch_min=smallest),
        "train_micro_batch_size_per_gpu",
    )
    assert plugin.is_auto(key)
    plugin.deepspeed_config[key] = configured
    host = accelerator()
    monkeypatch.setattr(type(host), "deepspeed_plugin", plugin)
    for size in (4, 6, 5):
        prepare_loader(host, typedmp.DataLoader(Noisy(), size))
    assert plugin.deepspeed_config[key] == expected


def test_an_accelerate_whose_wrapper_has_changed_is_named(monkeypatch):
    monkeypatch.delattr(accelerate.data_loader.DataLoaderShard, "set_epoch")
    with pytest.raises(TypeError, match=r"insides of accelerate \d.* has no set_epoch"):
        prepare_loader(accelerator(), typedmp.DataLoader(Noisy()))


def test_an_accelerate_that_passes_our_loader_by_is_named(monkeypatch):
    monkeypatch.setattr(accelerate.data_loader.DataLoaderShard, "__iter__", lambda _: iter([0]))
    with pytest.raises(TypeError, match="does not read base_dataloader"):
        list(prepare_loader(accelerator(), typedmp.DataLoader(Noisy())))


def test_a_transformers_without_a_hook_that_we_use_is_named(tmp_path, monkeypatch):
    made = trainer(tmp_path, Noisy())
    monkeypatch.delattr(type(made), "get_resumed_dataloader")
    with pytest.warns(typedmp.LoaderWarning, match=r"transformers \d.* no get_resumed_dataloader"):
        adapt_trainer(made)
    assert isinstance(made.get_train_dataloader(), PreparedLoader)


def test_the_trainer_takes_no_second_number_of_workers(tmp_path):
    with pytest.raises(ValueError, match="dataloader_num_workers"):
        adapt_trainer(trainer(tmp_path, Noisy()), num_workers=2)


def test_the_trainer_trains_alike_with_an_automatic_number_of_workers(tmp_path):
    def run(**options):
        made = adapt_trainer(trainer(tmp_path, Noisy(), num_train_epochs=2), seed=1, **options)
        return trained(made), made.callback_handler.train_dataloader

    (expected, _), (result, loader) = run(), run(num_workers="auto")
    assert result == expected
    assert loader.stats().workers > 0
    loader.close()
