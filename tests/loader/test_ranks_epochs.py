"""Ranks that shuffle for different epochs would repeat some samples and lose others."""

import pytest
import torch.distributed

from tests.forked_ranks import on_ranks
from typedmp import DataLoader


@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.parametrize(("size", "seed"), [(8, 0), (40, None)])
def test_a_look_on_one_rank_is_refused(size, seed, sets_epoch):
    found = on_ranks(look_on_the_first_rank, 2, size, seed, sets_epoch)
    assert any("some samples would repeat and others be lost" in each for each in found)


def look_on_the_first_rank(size, seed, sets_epoch):
    loader, refusal = DataLoader(range(size), None, True, seed=seed, distributed=True), ""
    for epoch in range(2):
        if sets_epoch:
            loader.set_epoch(epoch)
        if epoch == 1 and torch.distributed.get_rank() == 0:
            next(iter(loader))
        try:
            list(loader)
        except ValueError as error:
            refusal = str(error)
        torch.distributed.barrier()
    return refusal


@pytest.mark.parametrize(
    ("shuffle", "lookers", "whole_pass", "sets_epoch"),
    [
        (True, (0, 1), False, False),
        (True, (0,), False, True),
        (True, (0,), True, True),
        (False, (0,), False, False),
    ],
)
def test_a_look_that_leaves_the_ranks_in_one_order_passes(shuffle, lookers, whole_pass, sets_epoch):
    found = on_ranks(train_around_a_look, 2, shuffle, lookers, whole_pass, sets_epoch)
    for first, second in zip(*found, strict=True):
        assert sorted(first + second) == list(range(40))


def train_around_a_look(shuffle, lookers, whole_pass, sets_epoch):
    loader, epochs = DataLoader(range(40), None, shuffle, seed=0, distributed=True), []
    for epoch in range(4):
        if epoch == 1 and torch.distributed.get_rank() in lookers:
            list(loader) if whole_pass else next(iter(loader))
        if sets_epoch:
            loader.set_epoch(epoch)
        epochs.append(list(loader))
        torch.distributed.barrier()
    return epochs
