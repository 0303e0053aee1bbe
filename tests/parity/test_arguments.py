import copy
import inspect
import pickle

import pytest
import torch
from torch.utils import data

import typedmp


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(range(5))


class SizedStream(Stream):
    def __len__(self):
        return 2


def test_torchs_parameters_come_first_and_alike():
    def shape(loader):
        parameters = inspect.signature(loader.__init__).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    theirs = shape(data.DataLoader)
    assert shape(typedmp.DataLoader)[: len(theirs)] == theirs


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (range(4), {"num_workers": -1}),
        (range(4), {"timeout": -1}),
        (range(4), {"timeout": 1}),
        (range(4), {"prefetch_factor": 2}),
        (range(4), {"persistent_workers": True}),
        (range(4), {"batch_size": 0}),
        (range(4), {"batch_size": None, "drop_last": True}),
        (range(4), {"shuffle": True, "sampler": [0]}),
        (range(4), {"batch_sampler": [[0]], "batch_size": 2}),
        (range(4), {"multiprocessing_context": "fork"}),
        (range(4), {"multiprocessing_context": "clone", "num_workers": 1}),
        (range(4), {"sampler": [9]}),
        (range(0), {"shuffle": True}),
        (data.TensorDataset(torch.zeros(4)), {"sampler": [9]}),
        (Stream(), {"shuffle": True}),
        (Stream(), {"sampler": [0]}),
    ],
)
def test_the_same_errors(dataset, options):
    with pytest.raises((ValueError, AssertionError, IndexError)) as theirs:
        next(iter(data.DataLoader(dataset, **options)))
    with pytest.raises(theirs.type):
        next(iter(typedmp.DataLoader(dataset, **options)))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"seed": -1}, ValueError, "seed must not be negative"),
        ({"seed": 1.5}, TypeError, "seed must be an integer"),
        ({"seed": 1, "generator": torch.Generator()}, ValueError, "seed and generator"),
        ({"skip_errors": True}, TypeError, "skip_errors must be an integer"),
        ({"worker_restarts": -1}, ValueError, "worker_restarts must not be negative"),
        ({"worker_method": "threads"}, ValueError, "worker_method must be one of"),
        ({"uneven": "trim"}, ValueError, "uneven must be one of"),
        (
            {"distributed": True, "sampler": data.DistributedSampler(range(4), 2, 0)},
            ValueError,
            "split the data twice",
        ),
    ],
)
def test_bad_values_of_our_options(options, error, cause):
    with pytest.raises(error, match=cause):
        typedmp.DataLoader(range(4), **options)


def test_a_prefetch_factor_of_zero_is_refused_at_iter():
    loader = typedmp.DataLoader(range(4), num_workers=1, prefetch_factor=0)
    with pytest.raises(AssertionError, match="prefetch_factor must be greater than 0"):
        iter(loader)


def test_distributed_refuses_what_it_cannot_split(monkeypatch):
    with pytest.raises(ValueError, match="IterableWrapper"):
        typedmp.DataLoader(Stream(), distributed=True)
    loader = typedmp.DataLoader(range(4), None, distributed=True)
    assert list(loader) == [0, 1, 2, 3]
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="no process group"):
        iter(loader)


def test_frozen_and_assignable_attributes():
    loader = typedmp.DataLoader(range(4), 2)
    with pytest.raises(ValueError, match="should not be set"):
        loader.batch_size = 3
    loader.collate_fn, loader.num_workers, loader.prefetch_factor = sum, 1, 1
    assert list(loader) == [1, 5]


def test_lengths():
    loader = typedmp.DataLoader(range(5), 2)
    assert len(loader) == len(iter(loader)) == 3
    unsized = typedmp.DataLoader(Stream(), None)
    with pytest.raises(TypeError):
        len(unsized)
    assert list(iter(unsized)) == [0, 1, 2, 3, 4]


def test_a_stream_longer_than_it_said_is_reported():
    loader = typedmp.DataLoader(SizedStream(), None)
    assert len(loader) == 2
    with pytest.warns(UserWarning, match="Length of IterableDataset .* was reported to be 2"):
        assert list(loader) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_independent_and_starts_at_the_same_epoch(clone):
    options = {"shuffle": True, "seed": 0, "num_workers": 1, "persistent_workers": True}
    with typedmp.DataLoader(range(20), None, **options) as loader:
        first = list(loader)
        with clone(loader) as twin:
            second = list(twin)
        assert list(loader) == second != first
