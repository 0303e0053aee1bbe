"""Caches, repeats and branches: an item that is given twice is the same both times."""

import random

import pytest
import torch

import typedmp
from tests.effort import UNFORKED
from tests.pipes.support import all_shards, numbers
from typedmp.pipes import IterableWrapper, SequenceWrapper


def eight():
    return numbers(1).map(lambda _: torch.tensor(8.0))


@pytest.mark.parametrize(
    "make",
    [
        lambda: eight().in_memory_cache(),
        lambda: eight().repeat(3),
        lambda: eight().in_memory_cache().cycle(2),
        lambda: SequenceWrapper([torch.tensor(8.0)]).to_iter_datapipe(),
        lambda: eight().enumerate().to_map_datapipe().to_iter_datapipe(),
    ],
)
def test_a_step_that_works_in_place_changes_no_later_item(make):
    pipe = make().map(lambda x: x.div_(2).item())
    assert {item for _ in range(3) for item in pipe} == {4}


@pytest.mark.parametrize(("workers", "context"), [(2, "fork"), ("auto", "fork"), (1, UNFORKED)])
def test_a_cache_outlasts_its_workers(tmp_path, workers, context):
    def load(number):
        with (tmp_path / "log").open("a") as log:
            log.write("x")
        return [number]

    pipe = numbers(150).map(load).in_memory_cache().map(lambda item: item.pop())
    options = {"num_workers": workers, "multiprocessing_context": context}
    with typedmp.DataLoader(pipe, None, **options) as loader:
        assert sorted(loader) == sorted(loader) == list(range(150))
    assert len((tmp_path / "log").read_text()) == 150


def test_a_cache_does_not_freeze_the_loaders_shuffle():
    loader = typedmp.DataLoader(numbers(30).shuffle().in_memory_cache(), None, shuffle=True)
    assert list(loader) != list(loader)


def crops():
    return numbers(40).map(lambda _: (random.random(),) * 2).unzip(2, buffer_size=5)


def test_branches_that_would_see_other_draws_are_not_paired():
    images, masks = crops()
    with pytest.raises(ValueError, match="cached branch"):
        images.in_memory_cache().zip(masks)
    with pytest.raises(ValueError, match="reads far ahead"):
        list(images.batch(20).unbatch().zip(masks))
    with pytest.raises(ValueError, match="dispatched"):
        all_shards(images.sharding_round_robin_dispatch().zip(masks), 2)


def test_branches_that_are_both_cached_stay_paired():
    images, masks = crops()
    pairs = images.in_memory_cache().zip(masks.in_memory_cache())
    assert all(image == mask for _ in range(2) for image, mask in pairs)


def test_branches_that_are_joined_by_key_see_the_same_draws():
    left, right = IterableWrapper(range(40)).map(lambda n: (n, random.random())).fork(2)
    pairs = [
        pair for part in all_shards(left.zip_with_iter(right, lambda x: x[0]), 2) for pair in part
    ]
    assert len(pairs) == 40
    assert all(first == second for first, second in pairs)
