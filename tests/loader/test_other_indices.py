"""In mid-epoch, a state is refused if its place in the order now means other samples."""

import array
import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.utils import data

from typedmp import DataLoader, LoaderWarning, StateError
from typedmp.pipes import IterableWrapper

SIZE = 200


class Row(NamedTuple):
    name: str
    weight: float


def order(seed):
    return random.Random(seed).sample(range(SIZE), SIZE)


def split(seed):
    return data.random_split(range(2 * SIZE), [SIZE] * 2, torch.Generator().manual_seed(seed))[0]


def last_fold(number):
    held_out = range(150 + 50 * number, 200 + 50 * number)
    return data.Subset(range(250), np.setdiff1d(range(250), held_out))


def first(pair):
    return pair[0]


CHOICES = {
    "list": lambda n: {"sampler": order(n)},
    "batches": lambda n: {"batch_sampler": data.BatchSampler(order(n), 20, False), "batch_size": 1},
    "subset sampler": lambda n: {"sampler": data.SubsetRandomSampler(torch.tensor(order(n)))},
    "weights": lambda n: {"sampler": data.WeightedRandomSampler(order(n), SIZE)},
    "seed": lambda n: {"sampler": data.DistributedSampler(range(SIZE), 1, 0, seed=n)},
    "shuffle": lambda n: {"sampler": data.DistributedSampler(range(SIZE), 1, 0, shuffle=not n)},
    "random_split": lambda n: {"dataset": split(n), "shuffle": True},
    "wrapped random_split": lambda n: {"dataset": data.ConcatDataset([split(n)])},
    "list of samples": lambda n: {"dataset": list(map(str, order(n)))},
    "pipe": lambda n: {"dataset": IterableWrapper([(str(i), 0.5) for i in order(n)]).map(first)},
    "replacement": lambda n: {"sampler": data.RandomSampler(range(SIZE), replacement=bool(n))},
    "numpy's integers": lambda n: {"dataset": list(np.array(order(n)))},
    "named tuples": lambda n: {"dataset": [Row(str(i), 0.5) for i in order(n)], "collate_fn": repr},
    "folds that start alike": lambda n: {"dataset": last_fold(n)},
}


def build(choice, number, state=None, **options):
    defaults = {"dataset": range(SIZE), "batch_size": 20, "seed": 0, "collate_fn": as_ints}
    loader = DataLoader(**defaults | CHOICES[choice](number) | options)
    if state is not None:
        loader.load_state_dict(state)
    return loader


def as_ints(samples):
    return list(map(int, samples))


def state_after(loader, batches):
    list(itertools.islice(loader, batches))
    return loader.state_dict()


@pytest.mark.parametrize("choice", CHOICES)
def test_other_indices_are_refused_and_the_same_resume(choice):
    state = state_after(build(choice, 0), 3)
    assert list(build(choice, 0, state)) == list(build(choice, 0))[3:]
    with pytest.raises(StateError, match="another seed than in the saved epoch"):
        iter(build(choice, 1, state))


@pytest.mark.parametrize(
    "load",
    [tuple, np.int32, torch.tensor, lambda x: list(np.array(x)), lambda x: array.array("q", x)],
)
def test_the_same_indices_may_come_in_another_container(load):
    def of(indices, state=None):
        subset, sampler = data.Subset(range(SIZE), indices), data.SubsetRandomSampler(indices)
        return build("list", 0, state, dataset=subset, sampler=sampler)

    state = state_after(of(order(0)), 3)
    assert list(of(load(order(0)), state)) == list(of(order(0)))[3:]


class Stream:
    def __init__(self, seed):
        self.order = order(seed)

    def __iter__(self):
        return iter(self.order)


BUFFERS = {
    "shuffle": lambda pipe: pipe.shuffle(buffer_size=100),
    "batch": lambda pipe: pipe.batch(150).unbatch(),
    "groupby": lambda pipe: pipe.groupby(lambda n: n % 3, buffer_size=100).unbatch(),
    "cycle": lambda pipe: pipe.cycle(2).shuffle(),
    "zip": lambda pipe: pipe.shuffle().zip(IterableWrapper(range(SIZE))).map(first),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("step", BUFFERS)
@pytest.mark.parametrize("source", [Stream, split])
def test_a_replay_is_checked_while_a_buffer_holds_the_first_item(source, step, workers):
    def of(number, state=None):
        pipe = BUFFERS[step](IterableWrapper(source(number)))
        return build("pipe", 0, state, dataset=pipe, num_workers=workers)

    state = state_after(of(0), 1)
    assert list(of(0, state)) == list(of(0))[1:]
    with pytest.raises(StateError, match="other items"):
        list(of(1, state))


def test_a_manifest_may_come_back_from_json():
    rows = [(f"{n}.jpg", n) for n in order(0)]
    state = state_after(build("list", 0, dataset=rows, collate_fn=len), 3)
    loader = build("list", 0, state, dataset=list(map(list, rows)), collate_fn=len)
    assert list(loader) == [20] * 7


class FillsItsList:
    def __init__(self):
        self.dataset = [None] * SIZE

    def __getitem__(self, index):
        self.dataset[index] = index
        return index


def test_a_list_inside_a_dataset_may_be_a_cache():
    list(saving := build("list", 0, dataset=FillsItsList()))
    loader = build("list", 0, state_after(saving, 3), dataset=FillsItsList())
    assert [index for batch in loader for index in batch] == order(0)[60:]


def test_the_way_out_starts_the_next_epoch():
    loader = build("list", 1, state_after(build("list", 0), 3), strict_resume=False)
    with pytest.warns(LoaderWarning, match="start of epoch 1"):
        assert [index for batch in loader for index in batch] == order(1)


@pytest.mark.parametrize("choice", ["list", "pipe"])
@pytest.mark.parametrize(("batches", "left"), [(10, 0), (11, 10)], ids=["last batch", "ended"])
def test_the_next_epoch_may_have_other_indices(choice, batches, left):
    assert len(list(build(choice, 1, state_after(build(choice, 0), batches)))) == left


def test_a_list_may_have_other_folders_and_samples_that_were_changed_in_place():
    def in_folder(name, state=None):
        samples = [(f"/{name}/{n}.jpg", {"folder": name}) for n in range(SIZE)]
        return build("list", 0, state, dataset=samples, collate_fn=len)

    assert list(in_folder("b", state_after(in_folder("a"), 3))) == [20] * 7


def test_the_loop_may_choose_the_indices_after_it_has_loaded_the_state():
    loader = build("list", 1, state_after(build("list", 0), 3))
    loader.sampler[:] = order(0)
    assert [index for batch in loader for index in batch] == order(0)[60:]


def test_a_distributed_sampler_takes_another_rank_s_state_without_a_process_group():
    def on_rank(rank, state=None):
        return build("seed", 0, state, sampler=data.DistributedSampler(range(SIZE), 2, rank))

    assert list(on_rank(1, state_after(on_rank(0), 3))) == list(on_rank(1))[3:]
