"""Under a seed, the generators that a step's function keeps follow each item's position."""

import itertools
import random
import threading

import numpy as np
import pytest
import torch

from typedmp import DataLoader
from typedmp.pipes import IterableWrapper, SequenceWrapper


class Noise:
    def __init__(self, seed=None):
        self.rng = np.random.default_rng(seed)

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


def by_default():
    generator = random.Random()
    return numbers().map(lambda item, generator=generator: (item, generator.random()))


def merged():
    noise, partners = Noise(), IterableWrapper(range(23, -1, -1)).map(abs)
    return numbers().zip_with_iter(partners, abs, merge_fn=lambda item, _: noise(item))


PIPES = {
    "map": lambda: numbers().map(Noise()),
    "a global transform": lambda: numbers().map(lambda item: NOISE(item)),
    "filter": in_a_filter,
    "flatmap": lambda: numbers().flatmap(Noise().several),
    "before a shuffle": lambda: numbers().map(Noise()).shuffle(buffer_size=4),
    "dispatched": lambda: numbers().map(Noise()).sharding_round_robin_dispatch(),
    "a default argument": by_default,
    "threadpool_map": lambda: numbers().threadpool_map(Noise()),
    "merged": merged,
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


def in_two_columns(pairs, first, second):
    return pairs.map(first, input_col=0).map(second, input_col=1)


def in_two_branches(pairs, first, second):
    images, masks = pairs.unzip(2)
    return images.map(first).zip(masks.map(abs).map(second))


PAIRS = {
    "columns": lambda *two: in_two_columns(numbers().zip(numbers()), *two),
    "marked": lambda *two: in_two_columns(numbers().zip(numbers()).sharding_filter(), *two),
    "shuffled": lambda *two: in_two_columns(numbers().zip(numbers()).shuffle(), *two).shuffle(),
    "branches": lambda *two: in_two_branches(numbers().zip(numbers()), *two),
    "cycled": lambda one, other: numbers().map(one).cycle(2).zip(numbers().map(other).cycle(2)),
    "twice": lambda one, other: (both := numbers().map(one).zip(numbers().map(other))).concat(both),
    "inner": lambda *two: IterableWrapper(range(2)).flatmap(lambda _: PAIRS["columns"](*two)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_two_steps_stay_in_step_if_their_generators_start_in_one_state(name):
    pairs = list(loader_of(PAIRS[name](Noise(1), Noise(1)), shards=2))
    assert all(image == mask for image, mask in pairs)
    assert len({image[1] for image, _ in pairs}) == len(pairs) >= 24
    for two in (Noise(1), Noise(2)), (NOISE, NOISE):
        assert all(image != mask for image, mask in loader_of(PAIRS[name](*two), shards=2))


GROUPS = {
    "groupby": lambda noise: numbers().groupby(lambda n: noise(n)[1] < 0.5, group_size=3),
    "bucketbatch": lambda noise: numbers().bucketbatch(
        3, sort_key=lambda bucket: sorted(bucket, key=lambda n: noise(n)[1])
    ),
}


@pytest.mark.parametrize("name", GROUPS)
def test_groups_follow_the_seed(name):
    first, second = (list(loader_of(GROUPS[name](Noise()), shards=2)) for _ in range(2))
    assert first == second


def test_a_generator_that_is_not_drawn_from_leaves_calls_on_their_threads():
    both = threading.Barrier(2, timeout=30)
    pipe = IterableWrapper(range(5)).threadpool_map(lambda n: n and NOISE and both.wait())
    assert sum(loader_of(pipe)) == 2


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


def test_a_merge_draws_alike_however_far_a_resume_reads_the_second_pipe():
    def build():
        partners = IterableWrapper([n ^ 3 for n in range(24)]).map(int)
        return loader_of(
            numbers().zip_with_iter(partners, int, merge_fn=lambda *_: random.random())
        )

    whole = list(build())
    for taken in range(1, 6):
        list(itertools.islice(saving := build(), taken))
        (resumed := build()).load_state_dict(saving.state_dict())
        assert list(resumed) == whole[taken:]
