"""Accelerate and Trainer runs. Each check holds for one process and on each of several."""

import contextlib
import dataclasses
import functools

import pytest
import torch

import typedmp
from tests.frameworks.support import Counting, Lazy, Noisy, Plain, indices, rows
from typedmp.integrations import PreparedLoader, adapt_trainer, prepare_loader
from typedmp.pipes import IterableWrapper

accelerate, transformers = Lazy("accelerate"), Lazy("transformers")


def forget_the_accelerator():
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


def accelerator(**config):
    forget_the_accelerator()
    loading = accelerate.DataLoaderConfiguration(**config)
    return accelerate.Accelerator(cpu=True, dataloader_config=loading)


def epochs(loader, count=2):
    return [[rows(batch) for batch in loader] for _ in range(count)]


def everyones(value):
    return accelerate.utils.gather_object([value])


PARITY = {
    "shuffled": (Noisy(23), {"shuffle": True}, {}),
    "workers": (Noisy(23), {"shuffle": True, "num_workers": 1}, {}),
    "drop_last": (Noisy(23), {"shuffle": True, "drop_last": True}, {}),
    "seedable": (Noisy(23), {"shuffle": True}, {"use_seedable_sampler": True}),
    "split batches": (Noisy(23), {"shuffle": True}, {"split_batches": True}),
    "dispatched": (Noisy(23), {}, {"dispatch_batches": True}),
    "stream": (Counting(23), {"num_workers": 1}, {}),
    "stream, not dispatched": (Counting(23), {}, {"dispatch_batches": False}),
}


def same_batches_as_accelerate_gives(name, folder):
    dataset, options, config = PARITY[name]
    torch.manual_seed(0)
    stock = accelerator(**config).prepare(torch.utils.data.DataLoader(dataset, 4, **options))
    expected = epochs(stock)
    torch.manual_seed(0)
    ours = prepare_loader(accelerator(**config), typedmp.DataLoader(dataset, 4, **options))
    assert epochs(ours) == expected
    assert expected[0]
    assert sum(everyones(ours.stats().batches)) >= 2 * len(expected[0])
    with contextlib.suppress(TypeError):
        assert len(ours) == len(stock)


def seed_decides_order_and_draws(splitter, folder):
    def run(global_seed, **options):
        torch.manual_seed(global_seed)
        host = accelerator()
        options["distributed"] = splitter == "the loader splits" and host.num_processes > 1
        loader = typedmp.DataLoader(Noisy(), 3, shuffle=True, seed=1, **options)
        return epochs(prepare_loader(host, loader))

    ours = run(1)
    assert run(2, num_workers=2) == ours
    ranks = everyones(ours)
    orders = [indices(batch for rank in ranks for batch in rank[epoch]) for epoch in (0, 1)]
    assert [sorted(order) for order in orders] == [list(range(24))] * 2
    assert orders[0] != orders[1]
    draws = [noise for rank in ranks for epoch in rank for batch in epoch for _, noise in batch]
    assert len(set(draws)) == 48


def automatic_workers_keep_the_processes_in_one_order(_, folder):
    host = accelerator()
    torch.manual_seed(host.process_index)
    loader = prepare_loader(host, typedmp.DataLoader(Noisy(), 3, shuffle=True, num_workers="auto"))
    ranks = everyones(epochs(loader))
    loader.close()
    orders = [indices(batch for rank in ranks for batch in rank[epoch]) for epoch in (0, 1)]
    assert [sorted(order) for order in orders] == [list(range(24))] * 2
    assert orders[0] != orders[1]


def metrics_and_accumulation_see_the_end(_, folder):
    host = accelerator()
    host.gradient_accumulation_steps = 100
    gathered, synced = [], []
    for batch in prepare_loader(host, typedmp.DataLoader(Noisy(21), 4, seed=0)):
        gathered += host.gather_for_metrics(batch["index"]).tolist()
        with host.accumulate():
            synced.append(host.sync_gradients)
    assert gathered == list(range(21))
    assert synced == [False] * (len(synced) - 1) + [True]


def numbers(length=48):
    return IterableWrapper(range(length))


SOURCES = {
    "pipe": lambda: typedmp.DataLoader(numbers().shuffle(), 4),
    "marked pipe": lambda: typedmp.DataLoader(numbers().shuffle().sharding_filter(), 4, seed=0),
    "pipe with workers": lambda: typedmp.DataLoader(numbers().shuffle(), 4, num_workers=2),
    "large sampler": lambda: typedmp.DataLoader(
        range(48), 4, sampler=typedmp.LargeRandomSampler(range(48))
    ),
    "large sampler, auto": lambda: typedmp.DataLoader(
        range(48), 4, sampler=typedmp.LargeRandomSampler(range(48)), num_workers="auto"
    ),
    "budget": lambda: typedmp.DataLoader(
        range(48), batch_sampler=typedmp.BudgetBatchSampler([3] * 28 + [4] * 12 + [6] * 8, 12)
    ),
    "sizes that do not divide": lambda: typedmp.DataLoader(
        range(48), batch_sampler=[range(3), range(3, 7), range(7, 28), range(28, 48)]
    ),
}


def each_sample_arrives_once(name, folder):
    for dispatch in (False, True):
        host = accelerator(dispatch_batches=dispatch, even_batches=name != "budget")
        torch.manual_seed(host.process_index)
        loader = prepare_loader(host, SOURCES[name]())
        for _ in range(2):
            if dispatch:
                seen = [int(n) for batch in loader for n in last_cut_off(host, batch)]
            else:
                seen = [int(n) for batch in loader for n in batch]
            assert sorted(n for rank in everyones(seen) for n in rank) == list(range(48))


def last_cut_off(host, batch):
    """Accelerate pads the last step that it dispatches, and says how many rows are real."""
    if not host.gradient_state.end_of_dataloader:
        return batch
    return batch[: max(host.gradient_state.remainder - host.process_index * len(batch), 0)]


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    x: torch.Tensor
    y: torch.Tensor


def a_dataclass_is_dispatched(_, folder):
    samples = IterableWrapper([(number, -number) for number in range(8)])
    loader = typedmp.DataLoader(samples, 2, collate_fn=typedmp.collate_as(Pair))
    batches = list(prepare_loader(accelerator(), loader))
    assert all(type(each) is Pair and each.x.equal(-each.y) for each in batches)
    seen = everyones([int(n) for each in batches for n in each.x])
    assert sorted(n for rank in seen for n in rank) == list(range(8))


PADDED = {
    "a sample": lambda: typedmp.DataLoader(range(11), 2, distributed=True),
    "a last step's only sample": lambda: typedmp.DataLoader(range(13), 2, distributed=True),
    "a sampler's batch": lambda: typedmp.DataLoader(
        range(5), batch_sampler=[[0, 1], [2], [3, 4]], distributed=True
    ),
    "a pipe": lambda: typedmp.DataLoader(numbers(9), 2, distributed=True),
    "a pipe that we split": lambda: typedmp.DataLoader(numbers(13), 2),
}


def metrics_leave_our_padding_out(name, folder):
    host = accelerator(dispatch_batches=False)
    given, tensors, objects = PADDED[name](), [], []
    for batch in prepare_loader(host, given):
        tensors += host.gather_for_metrics({"rows": (batch,)})["rows"][0].tolist()
        objects += host.gather_for_metrics(batch.tolist())
        assert host.gather_for_metrics(batch.sum()).numel() >= 1
    assert sorted(tensors) == sorted(objects) == list(range(len(given.dataset)))


SKIPS = {
    "seed": (Noisy, {"shuffle": True, "seed": 1, "num_workers": 1}, {}),
    "seedable": (Plain, {"shuffle": True}, {"use_seedable_sampler": True}),
    "dispatched": (Noisy, {"shuffle": True, "seed": 1}, {"dispatch_batches": True}),
    "stream": (Counting, {"num_workers": 1}, {}),
}


def skipping_gives_the_rest(name, folder):
    dataset, options, config = SKIPS[name]

    def start():
        torch.manual_seed(0)
        host = accelerator(**config)
        return host, prepare_loader(host, typedmp.DataLoader(dataset(), 3, **options))

    whole = epochs(start()[1], 3)
    host, loader = start()
    loader.set_epoch(1)
    rest = host.skip_first_batches(loader, 2)
    assert epochs(rest, 1) + epochs(loader, 1) == [whole[1][2:], whole[2]]
    if dataset is not Counting:
        assert len(rest) == len(whole[1]) - 2
        assert sum(everyones(loader.stats().samples)) == 48 - 2 * 3 * host.num_processes


def pipe():
    return IterableWrapper([Plain()[index] for index in range(24)]).shuffle().sharding_filter()


RESUMES = {
    **SKIPS,
    "pipe": (pipe, {"seed": 1, "num_workers": 1}, {}),
    "pipe that splits itself": (pipe, {"seed": 1, "distributed": True}, {}),
    "unseeded": (Plain, {"shuffle": True}, {}),
    "persistent": (Plain, {"shuffle": True, "num_workers": 1, "persistent_workers": True}, {}),
    "stream, not dispatched": (Counting, {}, {"dispatch_batches": False}),
    "first process saves": (Noisy, {"shuffle": True, "seed": 1}, {}),
}


def resume_points(per_epoch):
    return 1, per_epoch - 1, per_epoch, per_epoch + 2


def load_state_goes_on_exactly(name, folder):
    dataset, options, config = RESUMES[name]
    main_only = name == "first process saves"
    if not torch.distributed.is_initialized():
        options = options | {"distributed": False}

    def train(global_seed, resume=None):
        """Each step's epoch, batch and a draw that stands for dropout."""
        torch.manual_seed(global_seed)
        host = accelerator(use_stateful_dataloader=True, **config)
        loader = prepare_loader(host, typedmp.DataLoader(dataset(), 3, **options))
        per_epoch = 8 // host.num_processes
        if resume:
            host.load_state(f"{folder}/{resume}")
        steps = []
        for epoch in range((resume or 0) // per_epoch, 3):
            for batch in loader:
                draw = None if main_only or dataset is Counting else torch.rand(()).item()
                steps.append((epoch, rows(batch), draw))
                saves = host.is_main_process or not main_only
                if saves and not resume and len(steps) in resume_points(per_epoch):
                    host.save_state(f"{folder}/{len(steps)}")
        host.wait_for_everyone()
        return steps

    whole = train(0)
    per_epoch = len(whole) // 3
    first = indices(batch for rank in everyones(whole) for _, batch, _ in rank[:per_epoch])
    assert sorted(first) == list(range(24))
    for step in resume_points(per_epoch):
        resumed = train(0 if name == "seedable" else 1, step)
        assert resumed == whole[step:], f"at step {step}"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen = []

    def forward(self, index, noise):
        if self.training:
            self.seen.append(rows({"index": index, "noise": noise}))
        loss = (self.weight - (index + noise % 7).float().mean()) ** 2
        return {"loss": loss, "logits": index}


def trainer(folder, dataset, **arguments):
    defaults = {
        "num_train_epochs": 3,
        "per_device_train_batch_size": 3,
        "per_device_eval_batch_size": 4,
        "save_strategy": "no",
        "logging_strategy": "no",
        "use_cpu": True,
        "dataloader_pin_memory": False,
        "disable_tqdm": True,
    }
    if torch.distributed.is_initialized():
        defaults["ddp_backend"] = "gloo"
    args = transformers.TrainingArguments(str(folder), **defaults | arguments)
    return transformers.Trainer(Model(), args, train_dataset=dataset)


def trained(made, resume=None):
    made.train(resume_from_checkpoint=resume)
    return made.model.seen, made.model.weight.item()


def trainer_sees_what_it_sees_alone(name, folder):
    dataset = {"map": Noisy(23), "stream": Counting()}[name]
    arguments = {"dataloader_num_workers": 1, "max_steps": 10}
    expected = trained(trainer(folder, dataset, **arguments))
    ours = adapt_trainer(trainer(folder, dataset, **arguments))
    assert trained(ours) == expected
    assert len(expected[0]) == 10
    assert isinstance(ours.callback_handler.train_dataloader, PreparedLoader)
    assert sum(everyones(ours.callback_handler.train_dataloader.stats().batches)) >= 10
    assert ours.predict(Noisy(21)).predictions[-1].tolist() == list(range(21))
    assert sum(everyones(ours.callback_handler.eval_dataloader.stats().samples)) >= 21


TRAINER_RESUMES = {
    "seed": (Noisy(), {"seed": 1}, {"dataloader_num_workers": 1}),
    "accumulation": (Noisy(), {"seed": 1}, {"gradient_accumulation_steps": 2}),
    "unseeded": (Plain(), {}, {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}),
    "stream": (Counting(), {}, {"max_steps": 4}),
    "pipe, at its end": (pipe().filter(bool), {"seed": 1}, {"max_steps": 12}),
    "pipe, accumulation": (pipe(), {"seed": 1}, {"gradient_accumulation_steps": 2}),
}


def trainer_resumes_exactly(name, folder):
    dataset, options, arguments = TRAINER_RESUMES[name]

    class SavesAroundTheFirstEpochsEnd(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_save = state.global_step - state.max_steps // 3 in (0, 1)

    first = adapt_trainer(trainer(folder, dataset, **arguments), **options)
    first.add_callback(SavesAroundTheFirstEpochsEnd())
    seen, weight = trained(first)
    per_step, per_epoch = first.args.gradient_accumulation_steps, first.state.global_step // 3
    for step in {per_epoch, per_epoch + 1}:
        again = adapt_trainer(trainer(folder, dataset, **arguments), **options)
        resumed = trained(again, f"{folder}/checkpoint-{step}")
        assert resumed == (seen[step * per_step :], weight), f"at step {step}"
        assert sum(everyones(again.callback_handler.train_dataloader.stats().batches)) > 0


def trainer_predicts_each_sample_of_a_pipe_once(_, folder):
    for workers, length in [(0, 21), (2, 17)]:
        config = {"dispatch_batches": False}
        made = trainer(folder, Noisy(), dataloader_num_workers=workers, accelerator_config=config)
        samples = numbers(length).map(Plain().__getitem__)
        found = adapt_trainer(made, concurrency=2).predict(samples).predictions[-1].tolist()
        alone = typedmp.DataLoader(samples, 4, num_workers=workers)
        assert found == indices(map(rows, alone))
        assert sorted(found) == list(range(length))


def single_samples_are_split_by_the_loader(_, folder):
    host = accelerator()
    if host.num_processes > 1:
        with pytest.raises(ValueError, match=r"batch_size=None.*distributed=True"):
            prepare_loader(host, typedmp.DataLoader(torch.arange(8), None))
    loader = typedmp.DataLoader(torch.arange(8), None, distributed=host.num_processes > 1)
    shares = everyones([int(each) for each in prepare_loader(host, loader)])
    assert sorted(each for share in shares for each in share) == list(range(8))


CASES = {
    single_samples_are_split_by_the_loader: ["map"],
    each_sample_arrives_once: SOURCES,
    a_dataclass_is_dispatched: ["pipe"],
    metrics_leave_our_padding_out: PADDED,
    trainer_predicts_each_sample_of_a_pipe_once: ["pipe"],
    same_batches_as_accelerate_gives: PARITY,
    seed_decides_order_and_draws: ["Accelerate splits", "the loader splits"],
    automatic_workers_keep_the_processes_in_one_order: ["map"],
    metrics_and_accumulation_see_the_end: ["map"],
    skipping_gives_the_rest: SKIPS,
    load_state_goes_on_exactly: RESUMES,
    trainer_sees_what_it_sees_alone: ["map", "stream"],
    trainer_resumes_exactly: TRAINER_RESUMES,
}
CHECKS = {
    f"{check.__name__}: {case}": functools.partial(check, case)
    for check, cases in CASES.items()
    for case in cases
}
