"""What an epoch's plan decides: whose turn it is, and the keys of ranks and of resumes."""

import itertools
import random

import pytest
import torch
from torch.utils import data

from tests.loader.datasets import Counting
from typedmp import DataLoader
from typedmp.pipes import IterableWrapper

FORKED = {"num_workers": 1, "multiprocessing_context": "fork"}


class Draws(data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return random.random()


class WorkerSeeds(Draws):
    def __getitem__(self, index):
        return data.get_worker_info().seed


def resumed_after(build, batches):
    running = iter(loader := build())
    assert len(list(itertools.islice(running, batches))) == batches
    (resumed := build()).load_state_dict(loader.state_dict())
    return resumed, running


@pytest.mark.parametrize("batches", range(1, 4))
def test_without_workers_a_resume_goes_on_with_the_shard_whose_turn_it_was(batches):
    resumed, running = resumed_after(
        lambda: DataLoader(IterableWrapper(range(9)), None, shards=3), batches
    )
    assert list(resumed) == list(running)


def test_a_sample_that_a_distributed_sampler_repeats_has_other_draws_on_each_rank():
    samplers = (data.DistributedSampler(range(1), 2, rank) for rank in range(2))
    loaders = (DataLoader(Draws(), None, sampler=sampler, seed=0) for sampler in samplers)
    assert len({drawn for loader in loaders for drawn in loader}) == 2


def test_each_ranks_workers_have_seeds_of_their_own():
    loaders = (
        DataLoader(WorkerSeeds(), None, seed=0, distributed=(n, 2), **FORKED) for n in (0, 1)
    )
    assert len({seed for loader in loaders for seed in loader}) == 2


def test_without_a_seed_each_resume_of_an_epoch_draws_afresh():
    def build():
        torch.manual_seed(0)
        return DataLoader(Draws(), None, **FORKED)

    firsts = [next(iter(resumed_after(build, batches)[0])) for batches in (1, 2)]
    assert len({next(iter(build())), *firsts}) == 3


def test_under_auto_a_dataset_with_a_state_stays_in_one_worker():
    def build(**options):
        return DataLoader(Counting(), 2, seed=0, collate_fn=list, **options)

    assert list(build(num_workers="auto", multiprocessing_context="fork")) == list(build())
