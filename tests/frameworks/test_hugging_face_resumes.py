"""Pipes that were split otherwise, padding, and loaders that a framework would rebuild."""

import json
import lzma

import pytest
import torch

import typedmp
from tests.forked_ranks import on_ranks
from tests.frameworks import released_runs
from tests.frameworks.hugging_face_runs import (
    accelerator,
    epochs,
    everyones,
    forget_the_accelerator,
    numbers,
    trained,
    trainer,
    transformers,
)
from tests.frameworks.released_runs import ITEMS, STEPS
from tests.frameworks.support import Noisy, Plain, ignore_framework_warnings, indices
from typedmp.integrations import adapt_trainer, prepare_loader


def states_of_the_release_go_on(_):
    runs = json.loads(lzma.decompress(released_runs.RECORDED.read_bytes()))
    for name, steps in runs[torch.distributed.get_rank()].items():
        for step in (STEPS + 2,) if name == "workers" else (1, STEPS, STEPS + 2):
            loader = released_runs.start(name, 5)
            loader.load_state_dict(steps[step - 1][1])
            if step % STEPS:
                rest = [batch for batch, _ in steps[step:][: -step % STEPS]]
                assert next(iter(loader)).tolist() == rest[0]
                state, loader = loader.state_dict(), released_runs.start(name, 6)
                loader.load_state_dict(state)
                assert [batch.tolist() for batch in loader] == rest[1:]
            seen = [n for batch in loader for n in batch.tolist()]
            assert sorted(n for rank in everyones(seen) for n in rank) == list(range(ITEMS))
            state = loader.state_dict()
            assert state["position"] == {"epoch": 2 + (step > STEPS), "running": False}
            assert state["loader"]["kind of dataset"] == "pipe"


def a_trainers_checkpoint_without_our_state_goes_on(folder):
    def start(**arguments):
        pipe, config = numbers(24).map(Plain().__getitem__), {"dispatch_batches": False}
        return trainer(folder, pipe, num_train_epochs=2, accelerator_config=config, **arguments)

    seen, _ = trained(start(save_strategy="steps", save_steps=3))
    resumed, _ = trained(adapt_trainer(start()), f"{folder}/checkpoint-3")
    assert resumed[0] == seen[3]
    assert sorted(indices(b for rank in everyones(resumed[1:]) for b in rank)) == list(range(24))


def dispatched_padding_is_the_uninterrupted_runs(_):
    def start():
        loader = typedmp.DataLoader(Noisy(15), 3, shuffle=True, seed=1)
        return prepare_loader(accelerator(dispatch_batches=True), loader)

    (whole,), first, second = epochs(start(), 1), start(), start()
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert epochs(second, 1) == [whole[1:]]
    assert {*indices(batch for rank in everyones(whole) for batch in rank)} == {*range(15)}


def accelerate_alone_does_not_split_what_it_would_split_wrongly(_):
    host = accelerator(dispatch_batches=False)
    for loader in (
        typedmp.DataLoader(range(8), 2, sampler=typedmp.LargeRandomSampler(range(8))),
        typedmp.DataLoader(range(8), batch_sampler=typedmp.BudgetBatchSampler([1] * 8, 2)),
        typedmp.DataLoader(numbers(8).shuffle(), 2),
        typedmp.DataLoader(numbers(8), 2, num_workers=2),
    ):
        with pytest.raises(TypeError, match=r"repeat and lose.*prepare_loader"):
            host.prepare(loader)
    with pytest.raises(TypeError, match="drop its shuffle"):
        host.prepare(typedmp.DataLoader(numbers(8).shuffle(), 2, shuffle=False))
    for dataset, shuffle in [(numbers(8), False), (range(8), True)]:
        batches = host.prepare(typedmp.DataLoader(dataset, 2, shuffle=shuffle))
        assert sorted(torch.cat([host.gather(each) for each in batches]).tolist()) == [*range(8)]


def a_trainers_own_loader_keeps_its_draws(folder):
    def make():
        sampler = torch.utils.data.DistributedSampler(range(12))
        return typedmp.DataLoader(Noisy(12), 3, sampler=sampler, seed=1)

    made = adapt_trainer(with_its_own_loader(folder, make(), num_train_epochs=1))
    assert [trained(made)[0]] == epochs(make(), 1)


def on_each_rank(check, folder):
    ignore_framework_warnings()
    check(folder)


@pytest.mark.parametrize(
    "check",
    [
        states_of_the_release_go_on,
        a_trainers_checkpoint_without_our_state_goes_on,
        dispatched_padding_is_the_uninterrupted_runs,
        accelerate_alone_does_not_split_what_it_would_split_wrongly,
        a_trainers_own_loader_keeps_its_draws,
    ],
)
def test_on_two_processes(check, tmp_path):
    assert transformers.Trainer, "imported once, before the fork"
    forget_the_accelerator()
    assert on_ranks(on_each_rank, 2, check, str(tmp_path)) == [None, None]


def with_its_own_loader(folder, loader, **arguments):
    made = trainer(folder, Noisy(), **arguments)
    made.get_train_dataloader = made.get_eval_dataloader = lambda *_: loader
    return made


def test_a_trainer_that_makes_our_loader_resumes_with_its_options(tmp_path):
    def start(**arguments):
        loader = typedmp.DataLoader(Noisy(12), 3, shuffle=True, seed=1)
        return adapt_trainer(with_its_own_loader(tmp_path, loader, **arguments), seed=1)

    seen, weight = trained(start(save_strategy="steps", save_steps=6))
    assert trained(start(), f"{tmp_path}/checkpoint-6") == (seen[6:], weight)


@pytest.mark.parametrize("kind", [torch.utils.data.DataLoader, typedmp.DataLoader])
def test_a_trainers_own_loader_does_not_go_without_an_option(tmp_path, kind):
    made = adapt_trainer(with_its_own_loader(tmp_path, kind(Noisy())), seed=0, skip_errors=1)
    with pytest.raises(TypeError, match=r"adapt_trainer's seed, skip_errors\. .*prepare"):
        made.get_train_dataloader()
    with pytest.raises(TypeError, match=r"adapt_trainer's seed\. "):
        made.get_eval_dataloader()


def test_a_transformers_that_makes_its_loaders_elsewhere_is_refused(tmp_path, monkeypatch):
    made = trainer(tmp_path, Noisy())
    monkeypatch.delattr(type(made), "get_eval_dataloader")
    with pytest.raises(TypeError, match=r"transformers \d.* no get_eval_dataloader"):
        adapt_trainer(made, seed=0)
