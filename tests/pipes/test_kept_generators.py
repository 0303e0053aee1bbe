"""Under a seed, the generators that a step's function keeps follow each item's position."""

import itertools
import random

import numpy as np
import pytest
import torch

from typedmp import DataLoader
from typedmp.pipes import IterableWrapper, SequenceWrapper


class Noise:
    def __init__(self):
        self.rng = np.random.default_rng()

    def __call__(self, item):
        return item, self.rng.random()

    def several(self, item):
        for _ in range(self.rng.integers(1, 4)):
            yield self(item)


NOISE = Noise()


def numbers():
    return IterableWrapper(range(24))


def in_a_filter():
    generator = torch.Generator().manual_seed(random.SystemRandom().randrange(99))
    return numbers().filter(lambda _: torch.rand((), generator=generator) < 0.7).map(Noise())


PIPES = {
    "map": lambda: numbers().map(Noise()),
    "a global transform": lambda: numbers().map(lambda item: NOISE(item)),
    "filter": in_a_filter,
    "flatmap": lambda: numbers().flatmap(Noise().several),
    "before a shuffle": lambda: numbers().map(Noise()).shuffle(buffer_size=4),
    "dispatched": lambda: numbers().map(Noise()).sharding_round_robin_dispatch(),
    "map-style": lambda: SequenceWrapper(range(24)).map(Noise()).to_iter_datapipe(),
}


def loader_of(data, **options):
    return DataLoader(data, None, collate_fn=lambda item: item, seed=0, **options)


@pytest.mark.parametrize("name", PIPES)
def test_draws_never_repeat_and_do_not_depend_on_workers_or_a_resume(name):
    running = iter(loader := loader_of(PIPES[name](), shards=2))
    start, state = list(itertools.islice(running, 7)), loader.state_dict()
    first, second = [*start, *running], list(loader)
    assert len({draw for _, draw in first + second}) == len(first + second) > 24
    (resumed := loader_of(PIPES[name](), shards=2)).load_state_dict(state)
    assert (start + list(resumed), list(resumed)) == (first, second)
    for options in {"multiprocessing_context": "fork"}, {"worker_method": "thread"}:
        assert list(loader_of(PIPES[name](), shards=2, num_workers=2, **options)) == first


def test_the_program_finds_its_generator_as_it_left_it():
    ours, untouched = random.Random(1), random.Random(1)
    for _ in loader_of(numbers().map(lambda _: ours.random())):
        assert ours.random() == untouched.random()


def test_without_a_seed_the_generator_is_left_alone():
    ours, other = random.Random(1), random.Random(1)
    loader = DataLoader(numbers().map(lambda _: ours.random()), None)
    assert list(loader) == [other.random() for _ in range(24)]


class UsesAGlobalTransform(list):
    def __getitem__(self, index):
        return NOISE(index)


def test_a_global_transform_of_a_map_style_dataset_follows_the_seed_too():
    here = list(loader_of(UsesAGlobalTransform(range(6))))
    forked = {"num_workers": 2, "multiprocessing_context": "fork"}
    assert list(loader_of(UsesAGlobalTransform(range(6)), **forked)) == here
