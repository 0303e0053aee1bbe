"""`progress`, `samples_at` and `batch_at` say and give what a loop was given."""

import itertools
import random
import threading

import numpy as np
import pytest
import torch
from torch.utils import data

import typedmp
from tests.effort import some
from tests.loader import datasets as made
from tests.loader.datasets import Augmented, listed
from typedmp import DataLoader, Progress, pipes


def noisy(samples):
    return [*samples, random.random()]


def pipe():
    return pipes.IterableWrapper(range(23)).shuffle().map(lambda n: (n, random.random()))


class Curriculum(Augmented):
    def set_epoch(self, epoch):
        self.level = epoch

    def __getitem__(self, index):
        return (*super().__getitem__(index), self.level)


class KeepsAGenerator(Augmented):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng()

    def __getitem__(self, index):
        return index, self.generator.random()


KINDS = {
    "shuffle": lambda: {"dataset": Augmented(), "shuffle": True},
    "drop last": lambda: {"dataset": Augmented(), "shuffle": True, "drop_last": True},
    "weighted": lambda: {
        "dataset": Augmented(),
        "sampler": data.WeightedRandomSampler([1.0] * 23, 17),
    },
    "large": lambda: {"dataset": Augmented(), "sampler": typedmp.LargeRandomSampler(range(23))},
    "distributed": lambda: {
        "dataset": Augmented(),
        "sampler": data.DistributedSampler(range(23), 2, 1),
    },
    "drawing sampler": lambda: {"dataset": Augmented(), "sampler": made.DrawingSampler(23)},
    "batch sampler": lambda: {
        "dataset": Augmented(),
        "batch_size": 1,
        "batch_sampler": [[3, 1], [4], [1, 5, 9]],
    },
    "set_epoch": lambda: {"dataset": Curriculum(), "shuffle": True},
    "kept generator": lambda: {"dataset": KeepsAGenerator()},
    "one of three ranks": lambda: {"dataset": Augmented(), "shuffle": True, "distributed": (2, 3)},
    "stream": lambda: {"dataset": made.Stream()},
    "pipe": lambda: {"dataset": pipe()},
}


def build(kind, **options):
    defaults = {"batch_size": 5, "seed": 1, "collate_fn": noisy}
    return DataLoader(**defaults | KINDS[kind]() | options)


def run(loader, each_step=lambda: None):
    seen = {}
    for epoch in range(2):
        loader.set_epoch(epoch)
        samples = 0
        for step, batch in enumerate(loader):
            samples += len(batch) - 1
            assert loader.progress == Progress(epoch, step, samples)
            seen[epoch, step] = batch
            each_step()
    return seen


@pytest.mark.parametrize(
    ("kind", "workers"),
    [(kind, workers) for n, kind in enumerate(KINDS) for workers in [0, *some([2, "auto"], 2, n)]],
)
def test_a_new_loader_finds_every_batch(kind, workers):
    seen, new = run(build(kind, num_workers=workers)), build(kind, num_workers=workers)
    for (epoch, step), batch in reversed(seen.items()):
        assert new.batch_at(epoch, step) == batch
        if kind not in ("stream", "pipe"):
            assert new.samples_at(epoch, step) == [sample[0] for sample in batch[:-1]]
    with pytest.raises(IndexError, match="ends before step"):
        new.batch_at(1, len(seen) // 2)
    assert new.progress == Progress(0, -1, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_running_loop_is_not_disturbed(kind):
    expected, loader = run(build(kind)), build(kind)

    def look():
        states = random.getstate(), torch.get_rng_state().tolist()
        assert [loader.batch_at(epoch, 1) for epoch in (1, 0)] == [expected[1, 1], expected[0, 1]]
        assert (random.getstate(), torch.get_rng_state().tolist()) == states

    assert run(loader, look) == expected


def test_only_that_batch_is_loaded_wherever_it_lies():
    loads = []

    class Huge:
        def __len__(self):
            return 10**12

        def __getitem__(self, index):
            loads.append(index)
            return index

    loader = DataLoader(Huge(), 4, sampler=typedmp.LargeRandomSampler(Huge()), seed=0)
    indices = loader.samples_at(7, 10**11)
    assert loads == []
    assert loader.batch_at(7, 10**11).tolist() == loads == indices


def test_a_batch_is_loaded_as_its_worker_loaded_it_and_leaves_nothing_open():
    class Lazy:
        handle = offset = None

        def __len__(self):
            return 8

        def __getitem__(self, index):
            self.handle = self.handle or threading.Lock()
            return index + (self.offset or 0), data.get_worker_info().id

    def set_up(_):
        data.get_worker_info().dataset.offset = 100

    for init in (None, set_up):
        loader = DataLoader(Lazy(), 2, seed=0, num_workers=2, worker_init_fn=init, collate_fn=list)
        assert [loader.batch_at(0, step) for step in range(4)] == list(loader)
        assert vars(loader.dataset) == {}
        assert data.get_worker_info() is None


@pytest.mark.filterwarnings("ignore:.*set_epoch")
def test_an_epoch_that_was_run_keeps_the_number_that_its_sampler_had():
    loader = build("distributed")
    seen = [list(loader), list(loader)]
    assert loader.batch_at(1, 0) == seen[1][0]


def counting_from_one(loader, epoch):
    loader.sampler.set_epoch(epoch + 1)
    return loader


def test_a_loop_that_numbers_epochs_its_own_way_gets_its_batch_or_an_error():
    ran, resumed, new = (build("distributed") for _ in range(3))
    next(iter(counting_from_one(ran, 0)))
    resumed.load_state_dict(ran.state_dict())
    for loader in ran, resumed, counting_from_one(new, 1):
        with pytest.raises(ValueError, match=r"Call loader.set_epoch\(1\), and then"):
            loader.batch_at(1, 0)
    new.set_epoch(1)
    assert counting_from_one(new, 1).batch_at(1, 0) == next(iter(counting_from_one(ran, 1)))


def test_a_new_sampler_may_start_at_minus_one():
    ran, new = (build("distributed") for _ in "ab")
    new.sampler.epoch = -1
    assert new.batch_at(1, 1) == run(ran)[1, 1]


class KeepsTheNextNumber(data.DistributedSampler):
    def set_epoch(self, epoch):
        self.epoch = epoch + 1


def test_a_sampler_that_keeps_another_number_than_it_is_given():
    ran, new = (build("distributed", sampler=KeepsTheNextNumber(range(23), 1, 0)) for _ in "ab")
    seen = run(ran)
    with pytest.raises(ValueError, match="keeps another number"):
        ran.batch_at(0, 1)
    new.set_epoch(1)
    assert new.batch_at(1, 1) == seen[1, 1]


@pytest.mark.parametrize("kind", ["shuffle", "pipe", "stream"])
def test_progress_and_addresses_after_a_resume(kind):
    saving, resumed = build(kind, num_workers=2), build(kind, num_workers=2)
    batches = iter(saving)
    whole = list(itertools.islice(batches, 3))
    resumed.load_state_dict(saving.state_dict())
    assert resumed.progress == saving.progress == Progress(0, 2, 15)
    whole += batches
    assert [resumed.batch_at(0, step) for step in range(len(whole))] == whole
    assert [resumed.progress.step for _ in resumed] == list(range(3, len(whole)))
    again = build(kind, num_workers=2)
    again.load_state_dict(resumed.state_dict())
    assert again.progress == Progress(0, len(whole) - 1, 23)


def test_after_a_resume_with_another_batch_size():
    saving, resumed = build("shuffle"), build("shuffle", batch_size=4)
    list(itertools.islice(saving, 2))
    resumed.load_state_dict(saving.state_dict())
    for batch in resumed:
        assert resumed.batch_at(0, resumed.progress.step) == batch
    with pytest.raises(ValueError, match="another batch size"):
        resumed.batch_at(0, 1)


@pytest.mark.parametrize(
    "options", [{"in_order": False, "num_workers": 2}, {"skip_errors": 9}, {"concurrency": 3}]
)
def test_the_step_is_an_address_also_when_batches_overtake_or_vanish(options):
    class Holes:
        def __len__(self):
            return 12

        def __getitem__(self, index):
            if "skip_errors" in options and index in (2, 3, 7):
                raise OSError
            return index, typedmp.rng().random()

    loader = DataLoader(Holes(), 2, seed=0, collate_fn=noisy, **options)
    for batch in loader:
        assert loader.progress.step == batch[0][0] // 2
        assert loader.batch_at(0, loader.progress.step) == batch


class Counts(data.IterableDataset):
    epochs = 0

    def __iter__(self):
        yield from range(self.epochs, 20)
        self.epochs += 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seed": None}, "seed="),
        ({"dataset": made.Counting()}, "has a state_dict"),
        ({"sampler": Counts()}, "another order each time"),
        ({"dataset": Counts()}, "does not repeat"),
        ({"dataset": pipes.IterableWrapper(Counts())}, "does not repeat"),
        ({"dataset": pipe(), "in_order": False, "num_workers": 2}, "no fixed order"),
    ],
)
def test_what_cannot_be_known_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        DataLoader(**{"dataset": range(20), "seed": 0} | options).batch_at(1, 0)


def test_a_pipe_has_no_indices():
    with pytest.raises(TypeError, match="batch_at"):
        build("pipe").samples_at(0, 0)


def test_a_subclass_may_have_a_progress_of_its_own():
    class WithBar(DataLoader):
        def __init__(self):
            self.progress = "a bar"
            super().__init__(range(2), collate_fn=listed)

    assert (WithBar().progress, list(WithBar())) == ("a bar", [[0], [1]])


def test_metrics_are_flat_numbers():
    list(loader := build("pipe", num_workers=2))
    metrics = loader.stats().metrics()
    assert all(type(name) is str and type(each) in (int, float) for name, each in metrics.items())
    assert metrics["samples"] == metrics["recent/samples"] == 23
    assert 0 < metrics["wait_share"] <= 1
    assert "worker_shares/1" in metrics


def test_a_set_epoch_that_the_program_never_calls_is_not_called():
    dataset = Curriculum()
    dataset.level = 9
    loader = build("set_epoch", dataset=dataset)
    seen = [list(loader), list(loader)]
    assert [loader.batch_at(epoch, 1) for epoch in (0, 1)] == [seen[0][1], seen[1][1]]


def test_an_address_may_be_a_numpy_or_torch_integer():
    loader = build("shuffle")
    assert loader.batch_at(np.int64(0), torch.tensor(1)) == list(loader)[1]


@pytest.mark.parametrize(
    "make",
    [lambda: {"dataset": made.Rewinding()}, lambda: {"dataset": range(20), "sampler": Counts()}],
)
def test_the_first_epoch_is_known_whatever_it_leaves_to_the_next(make):
    loader = DataLoader(**make(), batch_size=4, seed=0, collate_fn=list)
    assert loader.batch_at(0, 1) == list(loader)[1]


def test_a_batch_after_a_ranks_own_share_is_refused():
    loader = DataLoader(pipes.IterableWrapper(range(33)), 4, seed=1, distributed=(1, 2))
    with pytest.raises(ValueError, match="padding or another rank's"):
        loader.batch_at(0, len(loader) - 1)
