"""The two warnings that save a run. Any warning that a test does not expect fails it."""

import functools
import random
import threading

import numpy as np
import pytest
import torch

import typedmp
from tests.faults.support import Items, Stream, files_blamed, load
from typedmp import LoaderWarning
from typedmp.pipes import IterableWrapper

GENERATORS = {
    "numpy": (np.random.default_rng, lambda source: source.random()),
    "legacy": (np.random.RandomState, lambda source: source.rand()),
    "python": (random.Random, lambda source: source.random()),
    "torch": (torch.Generator, lambda source: torch.rand((), generator=source).item()),
}


class Noisy(Items):
    def __init__(self, source, draw):
        self.count, self.source, self.draw = 4, source, draw

    def __getitem__(self, _):
        return self.draw(self.source)


def noisy(name="numpy"):
    make, draw = GENERATORS[name]
    return Noisy(make(), draw)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.parametrize("name", GENERATORS)
def test_a_kept_generator_is_named_once_and_not_reseeded(name, method):
    loader = load(noisy(name), method)
    with pytest.warns(LoaderWarning, match=r"dataset\.source is a random generator") as caught:
        first, second = list(loader), list(loader)
    assert files_blamed(caught) == [__file__]
    assert first == second
    assert first[0] == first[1]


class Jitter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.source = random.Random()

    def forward(self, value):
        return value + self.source.random()


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (torch.nn.Sequential(*[torch.nn.Identity() for _ in range(15)], Jitter()), "source"),
        (np.random.default_rng().normal, r"make\.__self__"),
        (random.Random().expovariate, r"make\.__self__"),
        (functools.partial(lambda _, rng: rng.random(), rng=random.Random()), r"\['rng'\]"),
    ],
)
def test_a_generator_is_found_in_a_transform(make, path):
    with pytest.warns(LoaderWarning, match=rf"dataset\.dataset\..*{path} is"):
        list(load(typedmp.Subset(Items(5, make), [1, 2, 3, 4])))


def reseed_in_worker(worker):
    torch.utils.data.get_worker_info().dataset.source.seed(worker)


class Hostile:
    @property
    def __dict__(self):
        raise RuntimeError("not to be looked at")


HARMLESS = {
    "unused": lambda: load(Noisy(random.Random(), lambda _: 0)),
    "no-workers": lambda: load(noisy(), "inline"),
    "threads": lambda: load(noisy(), "thread"),
    "one-persistent-worker": lambda: load(noisy(), num_workers=1, persistent_workers=True),
    "reseeded-in-worker": lambda: load(noisy("python"), worker_init_fn=reseed_in_worker),
    "reseeded-by-sample": lambda: load(
        Noisy(torch.Generator(), lambda source: source.manual_seed(1).initial_seed())
    ),
    "global": lambda: load(Noisy(random.random, lambda draw: draw())),
    "numpy-global": lambda: load(Noisy(np.random.rand, lambda draw: draw())),
    "system": lambda: load(Noisy(random.SystemRandom(), lambda source: source.random())),
    "hostile": lambda: load(Noisy(Hostile(), lambda _: 0)),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_generator_gives_no_warning(name):
    assert len(list(HARMLESS[name]())) == 4


class Unsharded(Stream):
    def share(self):
        return range(self.count)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.parametrize(("count", "batch_size"), [(1, None), (3, 2), (20, None), (20, 16)])
def test_workers_that_yield_the_same_data_are_named_once(method, count, batch_size):
    dataset = Unsharded(count, lambda index: {"x": torch.full((3,), index), "name": str(index)})
    loader = load(dataset, method, num_workers=3, batch_size=batch_size)
    with pytest.warns(LoaderWarning, match="Workers 0 and 1 yield the same data") as caught:
        assert len(list(loader)) == len(list(loader))
    assert files_blamed(caught) == [__file__]
    assert loader.stats().samples == 2 * 3 * count


SOUND_STREAMS = {
    "sharded": lambda: load(Stream(20)),
    "one-worker": lambda: load(Unsharded(20), num_workers=1),
    "random": lambda: load(Unsharded(10, lambda _: random.random())),
    "constant": lambda: load(Stream(20, lambda _: torch.zeros(2))),
    "same-header": lambda: load(Stream(20, lambda index: index if index > 3 else -1)),
    "unpicklable": lambda: load(Stream(20, lambda _: threading.Lock()), collate_fn=bool),
    "pipe": lambda: load(IterableWrapper(range(20))),
}


@pytest.mark.parametrize("name", SOUND_STREAMS)
def test_a_sound_stream_gives_no_warning(name):
    assert len(list(SOUND_STREAMS[name]())) == 20


def test_empty_streams_give_no_warning():
    assert list(load(Unsharded(0))) == []
