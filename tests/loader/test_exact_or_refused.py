"""A resume gives what the saved run would have given, or raises."""

import datetime
import decimal
import itertools
import pathlib
import random
import threading
import uuid

import numpy as np
import pytest
import torch
from torch.utils import data

from tests.loader.test_resume import after, through_a_file
from typedmp import DataLoader, LoaderWarning, StateError, pipes


def resumed(build, batches, between_steps=lambda: None, **options):
    """A new loader with the state of one that has given that many, and what that one gives next."""
    saving, loader = build(), build()
    unread = iter(saving)
    for _ in itertools.islice(unread, batches):
        between_steps()
    loader.load_state_dict(through_a_file(saving.state_dict()), **options)
    return loader, list(unread)


class Numbers(data.IterableDataset):
    """A stream, a sampler or a map-style dataset, with something more in its state."""

    def __init__(self, extra):
        self.extra, self.place = extra, 0

    def __iter__(self):
        worker = data.get_worker_info()
        while self.place < 12:
            self.place += 1
            if worker is None or self.place % worker.num_workers == worker.id:
                yield self.place - 1

    def state_dict(self):
        return {"place": self.place, "extra": self.extra()}

    def load_state_dict(self, state):
        self.place, self.loaded = state["place"], state["extra"]


class Indexed:
    __init__, state_dict = Numbers.__init__, Numbers.state_dict
    load_state_dict = Numbers.load_state_dict

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return index


HOLDERS = {
    "stream": lambda extra: {"dataset": Numbers(extra)},
    "sampler": lambda extra: {"dataset": range(12), "sampler": Numbers(extra)},
    "map-style": lambda extra: {"dataset": Indexed(extra)},
    "pipe": lambda extra: {"dataset": pipes.IterableWrapper(Numbers(extra))},
}


@pytest.mark.parametrize(("holder", "workers"), [(each, n) for each in HOLDERS for n in (0, 2)])
@pytest.mark.parametrize(
    ("extra", "cause"),
    [(lambda: 1 / 0, "ZeroDivision"), (threading.Lock, "lock"), (object, "not plain data")],
)
def test_a_state_that_fails_is_raised_by_saving_alone(holder, workers, extra, cause):
    loader = DataLoader(**HOLDERS[holder](extra), batch_size=None, num_workers=workers)
    batches = iter(loader)
    got = list(itertools.islice(batches, 3))
    with pytest.raises(StateError, match=cause):
        loader.state_dict()
    assert sorted([*got, *batches]) == list(range(12))


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_state_dict_that_is_not_implemented_counts_as_none(holder):
    def refuse():
        raise NotImplementedError

    loader, rest = resumed(lambda: DataLoader(**HOLDERS[holder](refuse), batch_size=None), 5)
    assert list(loader) == rest == list(range(5, 12))


def test_plain_values_come_back_as_they_were():
    values = [
        *(
            pathlib.Path("a/b"),
            pathlib.PureWindowsPath("c:/d"),
            uuid.uuid4(),
            decimal.Decimal("1.10"),
        ),
        *(datetime.datetime.now(datetime.UTC), datetime.date.min, datetime.timedelta(1, 2, 3)),
        *(1j, bytearray(b"x"), slice(2), torch.Size([2]), torch.float16, torch.device("cpu")),
        torch.tensor(0.3, dtype=torch.bfloat16),
    ]
    loader, _ = resumed(lambda: DataLoader(Numbers(lambda: values)), 2)
    next(iter(loader))
    assert list(map(repr, loader.dataset.loaded)) == list(map(repr, values))


class KeepsAGenerator:
    """It draws its later indices only when it comes to them."""

    def __init__(self, make):
        self.parts = {"rng": make()}

    def __iter__(self):
        rng = self.parts["rng"]
        yield from range(10)
        for _ in range(10):
            is_torchs = isinstance(rng, torch.Generator)
            yield int(99 * (torch.rand((), generator=rng) if is_torchs else rng.random()))


def torch_generator():
    return torch.Generator().manual_seed(random.SystemRandom().getrandbits(32))


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("batches", [0, 2, 7, 99])
@pytest.mark.parametrize("make", [np.random.default_rng, random.Random, torch_generator])
def test_a_generator_that_a_sampler_keeps_is_saved(make, batches, seed):
    saving, loader = (
        DataLoader(range(99), 2, sampler=KeepsAGenerator(make), seed=seed, collate_fn=list)
        for _ in range(2)
    )
    list(saving)
    unread = iter(saving)
    list(itertools.islice(unread, batches))
    loader.load_state_dict(through_a_file(saving.state_dict()))
    expected = [list(unread)] * (batches < 99) + [list(saving)]
    assert [list(loader) for _ in expected] == expected


class SavesTheGlobalGenerator:
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return index, torch.rand(()).item()

    def state_dict(self):
        return torch.get_rng_state()

    def load_state_dict(self, state):
        torch.set_rng_state(state)


@pytest.mark.parametrize(("workers", "batches"), [(0, 0), (0, 2), (0, 9), (2, 0), (2, 1), (2, 9)])
def test_a_dataset_that_saves_the_global_generator(workers, batches):
    saving, loader = (
        DataLoader(SavesTheGlobalGenerator(), None, True, num_workers=workers) for _ in range(2)
    )
    unread = iter(saving)
    list(itertools.islice(unread, batches))
    state = saving.state_dict()
    expected = [list(unread)] * (batches < 9) + [list(saving)]
    loader.load_state_dict(state)
    assert [list(loader) for _ in expected] == expected


class LeftToChance(data.IterableDataset):
    def __iter__(self):
        return iter(random.Random().sample(range(40), 40))


CHANCE = {
    "stream": {"dataset": LeftToChance()},
    "stream in workers": {"dataset": LeftToChance(), "num_workers": 2},
    "sampler": {"dataset": range(40), "sampler": LeftToChance()},
    "pipe": {"dataset": pipes.IterableWrapper(LeftToChance())},
    "pipe in workers": {"dataset": pipes.IterableWrapper(LeftToChance()), "num_workers": 2},
}


@pytest.mark.parametrize("kind", CHANCE)
def test_a_replay_that_differs_is_refused(kind):
    loader, _ = resumed(lambda: DataLoader(**CHANCE[kind], batch_size=4), 4)
    with pytest.raises(StateError, match=r"seed=.*strict_resume=False"):
        next(iter(loader))


@pytest.mark.parametrize("kind", CHANCE)
def test_or_else_the_next_epoch_starts(kind):
    loader, _ = resumed(lambda: DataLoader(**CHANCE[kind], batch_size=4, strict_resume=False), 4)
    with pytest.warns(LoaderWarning, match="start of epoch 1"):
        assert set(torch.cat(list(loader)).tolist()) == set(range(40))
    assert loader.progress.epoch == 1


class Filtered(data.IterableDataset):
    def __iter__(self):
        return (n for n in range(400) if random.random() < 0.5)


@pytest.mark.parametrize("as_sampler", [False, True])
def test_a_random_filter_that_shares_its_generator_with_the_loop(as_sampler):
    def build(seed=None):
        source = {"dataset": range(400), "sampler": Filtered()} if as_sampler else {}
        return DataLoader(
            **source or {"dataset": Filtered()}, batch_size=16, seed=seed, collate_fn=list
        )

    random.seed(0)
    for loader, rest in (resumed(build, 4), resumed(lambda: build(0), 4, random.random)):
        assert list(loader) == rest
    with pytest.raises(StateError, match="seed="):
        list(resumed(build, 4, random.random)[0])


def test_a_replay_from_an_earlier_snapshot_draws_as_it_did():
    class Stateful(Numbers):
        def __iter__(self):
            while self.place < 400:
                self.place += 1
                if random.random() < 0.5:
                    yield self.place

    options = {"num_workers": 1, "snapshot_every_n_steps": 50, "batch_size": None}
    loader, rest = resumed(lambda: DataLoader(Stateful(int), **options), 90)
    assert list(loader) == rest


class Rotating:
    """Each epoch starts one further than the last."""

    start = 0

    def __iter__(self):
        yield from range(self.start, 20)
        self.start += 1


@pytest.mark.parametrize("batches", [2, 99])
def test_a_sampler_that_keeps_something_else_is_refused(batches):
    saving, loader = (DataLoader(range(20), 2, sampler=Rotating()) for _ in range(2))
    list(saving)
    loader.load_state_dict(after(batches, saving)[1])
    with pytest.raises(StateError, match="Rotating cannot be put back"):
        list(loader)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("told", "batches"), [(3, 0), (4, 2)])
def test_sampler_set_epoch_after_a_state_from_the_last_batch(told, batches, workers):
    def build():
        sampler = data.DistributedSampler(range(9), 1, 0)
        options = {"drop_last": True, "num_workers": workers, "collate_fn": list}
        return DataLoader(range(9), 4, sampler=sampler, **options)

    saving, loader = build(), build()
    saving.sampler.set_epoch(3)
    loader.load_state_dict(after(2, saving)[1])
    for each in (saving, loader):
        each.sampler.set_epoch(told)
    assert list(loader) == list(saving)[:batches]


def test_an_epoch_number_that_cannot_be_put_back_is_refused():
    class CountsFromOne(data.DistributedSampler):
        def set_epoch(self, epoch):
            self.epoch = epoch + 1

    saving, loader = (DataLoader(range(9), sampler=CountsFromOne(range(9), 1, 0)) for _ in range(2))
    saving.sampler.set_epoch(0)
    next(unread := iter(saving))
    loader.load_state_dict(saving.state_dict())
    with pytest.raises(StateError, match="Call its set_epoch yourself"):
        iter(loader)
    loader.sampler.set_epoch(0)
    assert list(loader) == list(unread)
