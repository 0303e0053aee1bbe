"""Pipes over real gloo ranks."""

import itertools
import random

import pytest
import torch
import torch.distributed as dist

from tests.distributed.launch import torchrun
from tests.pipes.support import numbers
from typedmp.pipes import (
    DataLoader2,
    DistributedReadingService,
    IterableWrapper,
    MultiProcessingReadingService,
    SequentialReadingService,
)

RANKS = 3


def on_a_rank():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(rank)
    random.seed(rank)

    def loader(pipe, uneven="keep", workers=0):
        services = DistributedReadingService(uneven=uneven), MultiProcessingReadingService(workers)
        return DataLoader2(pipe, reading_service=SequentialReadingService(*services))

    def epochs(*arguments):
        with loader(*arguments) as made:
            return [list(made), list(made)]

    shuffled = numbers(31).shuffle()
    by_chance = numbers(31).apply(lambda items: random.sample(list(items), 31))
    found = {
        "no marker": epochs(shuffled),
        "marker": epochs(shuffled.sharding_filter(), "keep", 2),
        "dispatch": epochs(shuffled.sharding_round_robin_dispatch(), "keep", 2),
        "own randomness": epochs(by_chance),
        "drop": list(DataLoader2(shuffled, reading_service=DistributedReadingService())),
        "pad": epochs(shuffled, "pad")[0],
        "fullsync": epochs(shuffled.fullsync(), "keep", 1)[0],
        "direct fullsync": list(IterableWrapper(range(4 + rank)).fullsync()),
        "unasked": list(DataLoader2(numbers(5).sharding_filter())),
    }
    with loader(shuffled, "keep", 2) as first, loader(shuffled, "keep", 1) as second:
        items = iter(first)
        list(itertools.islice(items, 3))
        second.load_state_dict(first.state_dict())
        found["resume"] = [list(items), list(first)], [list(second), list(second)]
    dist.destroy_process_group()
    return found


@pytest.fixture(scope="module")
def ranks():
    return torchrun(on_a_rank, RANKS)


@pytest.mark.parametrize("name", ["no marker", "marker", "dispatch", "own randomness"])
def test_the_ranks_together_give_each_item_once_in_a_new_order(ranks, name):
    for epoch in range(2):
        assert sorted(x for rank in ranks for x in rank[name][epoch]) == list(range(31))
    assert all(set(first) != set(second) for first, second in (rank[name] for rank in ranks))


@pytest.mark.parametrize(
    ("name", "length"), [("drop", 10), ("pad", 11), ("fullsync", 10), ("direct fullsync", 4)]
)
def test_the_ranks_end_together(ranks, name, length):
    assert [len(rank[name]) for rank in ranks] == [length] * RANKS


def test_a_pipe_is_not_split_over_ranks_unasked(ranks):
    assert all(rank["unasked"] == list(range(5)) for rank in ranks)


def test_each_rank_resumes(ranks):
    for expected, found in (rank["resume"] for rank in ranks):
        assert found == expected
