"""What a cache refuses, and what finding out may cost."""

import copy
import multiprocessing
import os
import random
import signal
import sys
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import typedmp
from tests.data.memory_datasets import Counted, Noisy
from typedmp import DataLoader, LoaderWarning, cached
from typedmp._data.comparing import differ

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


class Made(Counted):
    def __init__(self, make, length=12):
        super().__init__(length)
        self.make = make

    def __getitem__(self, index):
        self.loads[index] += 1
        return self.make(index)


class ByEpoch(Made):
    def set_epoch(self, epoch):
        self._epoch = epoch

    def __getitem__(self, index):
        return super().__getitem__(index)(getattr(self, "_epoch", 0))


@pytest.mark.parametrize(
    "source",
    [
        *("torch's global", "numpy.random", "random module", "typedmp.rng()"),
        *(f"dataset.transforms[{n}]" for n in range(3)),
    ],
)
def test_random_samples_are_refused_each_time_and_the_generator_is_named(source):
    dataset = cached(Noisy(source))
    for index in (0, 0, 1):
        with pytest.raises(ValueError, match=r"\.map\(") as caught:
            dataset[index]
        assert source in str(caught.value)


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}])
def test_a_generator_made_for_each_sample_is_found_in_the_first_batch(options):
    dataset = cached(Made(lambda _: np.random.default_rng().random()))
    with pytest.raises(ValueError, match="is random"):
        next(iter(DataLoader(dataset, 2, **options)))


@pytest.mark.parametrize("draw", [random.random, lambda: random.Random().random()])
def test_a_random_part_of_a_dataset_is_found_before_the_second_epoch(draw):
    dataset = cached(Made(lambda index: draw() if index > 8 else 0))
    with pytest.raises(ValueError, match="random"):
        [*dataset, dataset[0]]


def test_draws_that_seldom_matter_are_not_frozen():
    source = Made(lambda _: random.random() < threshold)
    dataset, threshold = cached(source), 0
    with pytest.warns(LoaderWarning, match="does not store") as caught:
        assert not any(dataset)
    threshold = 1
    assert all(dataset)
    assert (len(caught), source.loads.sum()) == (1, 2 * 12 + 8)


def test_noise_that_is_seeded_by_the_index_is_cached_and_leaves_later_draws_alone():
    source = Made(lambda index: torch.rand((), generator=torch.manual_seed(index)).item())
    dataset = cached(source).map(lambda noise: (noise, torch.rand(()).item()))
    epochs = []
    for _ in range(2):
        torch.manual_seed(0)
        epochs.append(list(dataset))
    assert epochs[0] == epochs[1]
    assert source.loads.sum() <= 12 + 8


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.parametrize("start", [1, 3])
def test_samples_that_follow_the_epoch_are_refused_before_a_stale_one(options, start):
    source = ByEpoch(lambda index: lambda epoch: index * (epoch >= start))
    with DataLoader(cached(typedmp.Subset(source, range(12))), 4, **options) as loader:
        for epoch in range(start):
            loader.set_epoch(epoch)
            assert not torch.cat(list(loader)).any()
        loader.set_epoch(start)
        with pytest.raises(ValueError, match="follow set_epoch"):
            next(iter(loader))


def test_a_set_epoch_that_keeps_no_number_is_found_in_the_second_epoch():
    class Rotated(list):
        def set_epoch(self, epoch):
            self.append(self.pop(0))

    dataset = cached(Rotated(range(5)))
    assert list(dataset) == [0, 1, 2, 3, 4]
    dataset.set_epoch(1)
    with pytest.raises(ValueError, match="follow set_epoch"):
        dataset[0]


def test_a_change_in_a_late_epoch_is_delivered():
    dataset = cached(ByEpoch(lambda _: lambda epoch: epoch >= 20))

    def run():
        for epoch in range(22):
            dataset.set_epoch(epoch)
            yield set(dataset)

    with pytest.warns(LoaderWarning, match="loads them anew"):
        assert list(run()) == [{False}] * 20 + [{True}] * 2


def test_a_set_epoch_that_does_nothing_costs_nothing():
    class Indifferent(Counted):
        def set_epoch(self, epoch):
            pass

    dataset = cached(Indifferent())
    for epoch in range(20):
        dataset.set_epoch(epoch)
        list(dataset)
    assert dataset.loads.sum() <= 12 + 8


@pytest.mark.parametrize("options", [{}, {"num_workers": 3}])
@pytest.mark.parametrize("stored", [range(12), [7]])
def test_another_datasets_folder_is_neither_read_nor_written(tmp_path, options, stored):
    first = cached(Made(lambda index: index), folder=tmp_path, key="36px")
    assert [first[index] for index in stored] == list(stored)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    other = cached(Made(lambda index: time.sleep(0.05) or -index), folder=tmp_path, key="36px")
    with pytest.raises(ValueError, match="holds another dataset's samples"):
        next(iter(DataLoader(other, **options)))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@on_posix
def test_the_training_process_loads_nothing_for_its_workers(tmp_path):
    me = os.getpid()
    source = Made(lambda index: index if os.getpid() != me else pytest.fail("loaded here"))
    for _ in range(2):
        dataset = cached(source, folder=tmp_path, key="")
        assert torch.cat(list(DataLoader(dataset, 4, num_workers=2))).tolist() == list(range(12))


@on_posix
def test_a_process_that_is_killed_in_a_check_holds_up_no_other():
    def load(index):
        if index == 0 and source.loads[0] == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return index

    source = Made(load)
    dataset = cached(source)
    worker = multiprocessing.get_context("fork").Process(target=list, args=(dataset,))
    worker.start()
    while source.loads[0] < 2:
        time.sleep(0.01)
    assert dataset[1] == 1  # before the process is reaped
    worker.join()


class Opaque:
    def __init__(self, value):
        self.value = value


class NeverEqual(Opaque):
    __hash__ = None

    def __eq__(self, other):
        return False


class Ambiguous(NeverEqual):
    __hash__ = None

    def __eq__(self, other):
        raise RuntimeError


@dataclass
class Timed:
    value: object
    seconds: float = field(default_factory=time.perf_counter, compare=False)


@pytest.mark.parametrize("kind", [NeverEqual, Ambiguous])
def test_samples_that_cannot_be_compared_pass(kind):
    dataset = cached(Made(lambda _: kind(time.perf_counter_ns())))
    assert [each.value for each in dataset] == [each.value for each in dataset]


@pytest.mark.parametrize(
    "wrap",
    [
        *(float, str, Opaque, Timed, np.float32, np.array, torch.tensor),
        lambda x: {"a": [SimpleNamespace(b=torch.tensor([x, torch.nan, torch.inf]))]},
        lambda x: torch.tensor([x], dtype=torch.bfloat16),
        lambda x: np.array([str(x)]),
        lambda x: (float("nan"), np.arange(int(x))),
    ],
)
def test_values_are_compared_wherever_they_lie(wrap):
    assert not differ(wrap(1.0), wrap(1.0))
    assert differ(wrap(1.0), wrap(2.0))


def test_rounding_is_no_difference_and_a_cycle_ends():
    values = torch.linspace(-1, 1, 9)
    assert not differ(values, values + 1e-6)
    assert differ(values, values + 1e-4)
    assert differ(np.array([1.7e9]), np.array([1.7e9 + 0.001]))
    (cycle := [1]).append(cycle)
    assert not differ(cycle, copy.deepcopy(cycle))


def test_samples_that_follow_set_epoch_under_any_name():
    class Stages:
        is_late, loads = False, 0

        def __len__(self):
            return 20

        def __getitem__(self, index):
            self.loads += 1
            return index + 100 * self.is_late

        def set_epoch(self, epoch):
            self.is_late = epoch >= 2

    loader = typedmp.DataLoader(typedmp.cached(Stages()), None, skip_errors=99)
    for epoch in range(2):
        loader.set_epoch(epoch)
        assert list(loader) == list(range(20))
    loader.set_epoch(2)
    with pytest.raises(ValueError, match="follow set_epoch"):
        list(loader)
