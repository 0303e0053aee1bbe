"""Under `seed=`, order and randomness are a function of seed, epoch and position."""

import random

import numpy as np
import pytest
import torch
from torch.utils import data

import typedmp
from tests.effort import UNFORKED
from tests.loader.datasets import Augmented, DrawingSampler, Stream, draws, listed


def masked(samples):
    return samples, draws()


def epochs(count=2, dataset=None, **options):
    options = {"batch_size": 4, "shuffle": True, "seed": 7, "collate_fn": masked} | options
    with typedmp.DataLoader(dataset or Augmented(), **options) as loader:
        return [list(loader) for _ in range(count)]


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 1},
        {"num_workers": 4, "prefetch_factor": 1},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": UNFORKED},
    ],
)
def test_any_workers_give_the_same_batches(options):
    assert epochs(**options) == epochs()


def test_every_draw_differs_across_samples_epochs_generators_and_seeds():
    batches = [batch for seed in (1, 2) for epoch in epochs(seed=seed) for batch, _ in epoch]
    numbers = [number for batch in batches for sample in batch for number in sample[1:]]
    assert len(set(numbers)) == len(numbers) == 2 * 2 * 23 * 4
    orders = [[s[0] for batch, _ in epoch for s in batch] for epoch in epochs(3)]
    assert len(set(map(tuple, orders))) == 3
    assert sorted(orders[0]) == list(range(23))


def test_a_samples_draws_do_not_depend_on_the_batch_size():
    small, large = (epochs(1, batch_size=n, collate_fn=listed)[0] for n in (2, 5))
    assert [s for batch in small for s in batch] == [s for batch in large for s in batch]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": None, "sampler": DrawingSampler(23)},
        {"shuffle": None, "sampler": data.WeightedRandomSampler([1.0] * 23, 9)},
        {"shuffle": None, "dataset": Stream()},
    ],
    ids=["shuffle", "foreign sampler", "weighted", "stream"],
)
def test_the_training_loops_generators_neither_change_nor_matter(options, workers):
    def run(seed, load):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        got = epochs(num_workers=workers, **options) if load else None
        return got, (random.random(), np.random.random(), torch.rand(()).item())

    first, after = run(1, load=True)
    assert after == run(1, load=False)[1]
    assert first == run(2, load=True)[0]
    assert first[0] != first[1]


class OwnDraws(Augmented):
    def __getitem__(self, index):
        return index, typedmp.rng().random(), typedmp.rng().random()


def test_rng_is_reproducible_on_threads():
    options = {"dataset": OwnDraws(), "collate_fn": listed}
    assert epochs(num_workers=3, worker_method="thread", **options) == epochs(**options)


def test_without_a_seed_rng_follows_torchs():
    def run(seed):
        torch.manual_seed(seed)
        options = {"dataset": OwnDraws(), "collate_fn": listed, "shuffle": False}
        both = epochs(seed=None, num_workers=2, persistent_workers=True, **options)
        return [number for epoch in both for batch in epoch for s in batch for number in s[1:]]

    assert run(0) == run(0) != run(1)
    assert len(set(run(0))) == 2 * 23 * 2


def test_set_epoch_chooses_the_epoch():
    loader = typedmp.DataLoader(Augmented(), 4, shuffle=True, seed=7, collate_fn=masked)
    loader.set_epoch(2)
    assert [list(loader), list(loader)] == epochs(4)[2:]


def test_an_iterator_dropped_unread_uses_no_epoch():
    loader = typedmp.DataLoader(Augmented(), 4, shuffle=True, seed=7, collate_fn=masked)
    iter(loader)
    iter(loader)
    first, second = iter(loader), iter(loader)
    assert [list(first), list(second)] == epochs()


class Spawning(torch.utils.data.Dataset):
    def __init__(self, algorithm):
        self.rng = np.random.Generator(algorithm(5))

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return self.rng.spawn(1)[0].random()


@pytest.mark.parametrize("algorithm", [np.random.PCG64, np.random.Philox, np.random.MT19937])
def test_the_children_of_a_kept_generator_follow_the_seed(algorithm):
    def two_epochs(**options):
        loader = typedmp.DataLoader(dataset, None, **options)
        return [*loader, *loader]

    dataset = Spawning(algorithm)
    seeded = two_epochs(seed=0)
    assert seeded == two_epochs(seed=0, num_workers=2)
    assert len(set(seeded)) == len(set(two_epochs(num_workers=2))) == 12
    assert (dataset[0], dataset.rng.random()) == ((new := Spawning(algorithm))[0], new.rng.random())
