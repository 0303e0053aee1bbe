"""A random generator that a map-style dataset keeps draws afresh, and follows `seed=`."""

import copy
import functools
import random

import numpy as np
import pytest
import torch

import typedmp
from tests.effort import sweep
from tests.faults.support import Items, Stream, load

GENERATORS = {
    "numpy": (np.random.default_rng, lambda source: source.random()),
    "legacy": (np.random.RandomState, lambda source: source.rand()),
    "legacy on PCG": (
        lambda: np.random.RandomState(np.random.PCG64()),
        lambda source: source.rand(),
    ),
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


def two_epochs(loader):
    with loader:
        return [*loader, *loader]


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("name", GENERATORS)
def test_it_draws_afresh_in_each_worker_and_epoch(name, persistent):
    assert len(set(two_epochs(load(noisy(name), persistent_workers=persistent)))) == 8


def test_the_draws_follow_from_its_own_state_under_any_start_method():
    def run(seed, method, **options):
        return two_epochs(load(Noisy(random.Random(seed), random.Random.random), method, **options))

    assert run(1, "fork") == run(1, "forkserver") == run(1, "fork", persistent_workers=True)
    assert not set(run(1, "fork")) & set(run(2, "fork"))


class Jitter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.source = random.Random()

    def forward(self, value):
        return self.source.random()


def closure():
    source = random.Random()
    return lambda _: source.random()


@pytest.mark.parametrize(
    "make",
    [
        torch.nn.Sequential(*[torch.nn.Identity() for _ in range(70)], Jitter()),
        np.random.default_rng().normal,
        random.Random().expovariate,
        functools.partial(lambda _, rng: rng.random(), rng=random.Random()),
        closure(),
    ],
)
def test_it_is_found_in_a_transform_among_many_datasets(make):
    many = typedmp.ConcatDataset([*(Items(0) for _ in range(1100)), Items(5, make)])
    assert len(set(two_epochs(load(typedmp.Subset(many, [1, 1, 1, 1]))))) == 8


@pytest.mark.parametrize("persistent", [False, True])
def test_a_worker_init_fn_that_seeds_it_wins(persistent):
    def seed_it(worker):
        torch.utils.data.get_worker_info().dataset.source.seed(worker)

    options = {"worker_init_fn": seed_it, "persistent_workers": persistent}
    forked = {"num_workers": 2, "multiprocessing_context": "fork"}
    theirs = torch.utils.data.DataLoader(noisy("python"), None, **forked, **options)
    assert two_epochs(load(noisy("python"), **options)) == [*theirs, *theirs]


@pytest.mark.parametrize("name", GENERATORS)
def test_under_a_seed_it_follows_the_sample_and_the_training_processs_copy_is_put_back(name):
    dataset, untouched = (Noisy(GENERATORS[name][0](), GENERATORS[name][1]) for _ in range(2))
    untouched.source = copy.deepcopy(dataset.source)
    expected = two_epochs(load(dataset, "inline", seed=0))
    assert (len(set(expected)), dataset[0]) == (8, untouched[0])
    for options in ({}, {"num_workers": "auto"}, {"num_workers": 1, "persistent_workers": True}):
        assert two_epochs(load(noisy(name), seed=0, **options)) == expected


@pytest.mark.parametrize("options", [{}, {"seed": 0}])
def test_two_that_were_seeded_alike_stay_in_step(options):
    sources = random.Random(3), random.Random(3), random.Random(4)
    dataset = Noisy(sources, lambda each: [source.random() for source in each])
    assert all(
        image == mask != other for image, mask, other in two_epochs(load(dataset, **options))
    )


def test_a_streams_is_left_alone_since_its_workers_may_have_to_shuffle_alike():
    class Shuffles(Stream):
        def __iter__(self):
            order = self.source.sample(range(self.count), self.count)
            return (order[place] for place in self.share())

    stream = Shuffles(20)
    stream.source = random.Random(0)
    assert sorted(load(stream)) == list(range(20))


class Hostile:
    @property
    def __dict__(self):
        raise RuntimeError("not to be looked at")


@pytest.mark.parametrize("source", [Hostile(), random.SystemRandom()])
def test_what_cannot_be_reseeded_does_no_harm(source):
    assert list(load(Noisy(source, lambda _: 0), seed=0)) == [0] * 4


IN_THE_MODULE = np.random.default_rng(0)


def from_the_module(_):
    return sum(IN_THE_MODULE.random() for _ in range(2))


class Draws:
    in_the_class, late = random.Random(0), None

    def __init__(self, way):
        self.way, self.kept = way, np.random.default_rng(0)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if self.way == "late":
            self.late = self.late or np.random.default_rng()
        if self.way == "module":
            return from_the_module(index)
        return getattr(self, self.way).random()

    def __call__(self, samples):
        return [self[0] for _ in samples]


@sweep(way=["kept", "in_the_class", "module", "late"], as_collate_fn=[False, True])
def test_under_a_seed_no_generator_depends_on_the_workers(way, as_collate_fn):
    def two_epochs(workers):
        parts = (range(8), Draws(way)) if as_collate_fn else (Draws(way), list)
        loader = typedmp.DataLoader(parts[0], 2, seed=0, num_workers=workers, collate_fn=parts[1])
        return [number for _ in range(2) for batch in loader for number in batch]

    assert two_epochs(0) == two_epochs(2) == two_epochs("auto")
    assert len(set(two_epochs(2))) == 16


def test_a_new_loader_for_each_epoch_draws_afresh_and_a_new_run_repeats():
    def run():
        dataset = Draws("kept")
        return [list(typedmp.DataLoader(dataset, None, num_workers=1)) for _ in range(2)]

    first, second = run()
    assert not set(first) & set(second)
    assert run() == [first, second]


def test_only_the_part_of_a_concatenation_that_is_read_is_seeded():
    class Counted(random.Random):
        seeds = 0

        def seed(self, key=None):
            Counted.seeds += 1
            super().seed(key)

    parts = [Draws("kept") for _ in range(20)]
    for part in parts:
        part.kept = Counted()
    whole = typedmp.Subset(typedmp.ConcatDataset(parts), range(0, 160, 9))
    first, second = (list(typedmp.DataLoader(whole, None, seed=0)) for _ in range(2))
    assert first == second
    assert Counted.seeds == 20 + 2 * len(whole)


def test_a_global_generator_on_the_dataset_is_the_new_workers_own():
    dataset = Draws("kept")
    dataset.kept = np.random.mtrand._rand
    forked, other = (
        list(typedmp.DataLoader(dataset, None, seed=0, num_workers=1, multiprocessing_context=way))
        for way in ("fork", "forkserver")
    )
    assert forked == other
