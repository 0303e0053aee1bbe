"""`DataLoader.from_torch` gives the batches of the loader that it rebuilds, or says why not."""

import pytest
import torch
from torch.utils import data
from torch.utils.data.datapipes.iter import IterableWrapper
from torch.utils.data.datapipes.map import SequenceWrapper

import typedmp
from tests.parity.compare import describe

ROWS = range(11)
from_torch = typedmp.DataLoader.from_torch


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(ROWS)


class WithMethods(data.DataLoader):
    """It is its own dataset and collate function, as some of PyTorch Geometric's are."""

    def __init__(self):
        super().__init__(self, collate_fn=self.total)

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return index + torch.randint(9, ())

    def total(self, samples):
        return sum(samples)


def generator():
    return torch.Generator().manual_seed(3)


def with_larger_batches():
    loader = data.DataLoader(ROWS, 2)
    loader.batch_sampler.batch_size = 5
    return loader


LOADERS = {
    "plain": lambda: data.DataLoader(ROWS),
    "unbatched": lambda: data.DataLoader(ROWS, None, shuffle=True),
    "shuffled": lambda: data.DataLoader(ROWS, 3, shuffle=True, drop_last=True),
    "generator": lambda: data.DataLoader(ROWS, 3, shuffle=True, generator=generator()),
    "sampler": lambda: data.DataLoader(ROWS, 3, sampler=data.RandomSampler(ROWS, num_samples=5)),
    "batch sampler": lambda: data.DataLoader(ROWS, batch_sampler=[[1, 2], [0]], collate_fn=sum),
    "changed batch sampler": with_larger_batches,
    "no collation": lambda: data.DataLoader(ROWS, 3, collate_fn=data.default_convert),
    "workers": lambda: data.DataLoader(ROWS, 3, True, num_workers=1, persistent_workers=True),
    "stream": lambda: data.DataLoader(Stream(), 3, drop_last=True),
    "torch's pipe": lambda: data.DataLoader(IterableWrapper(ROWS).shuffle(), 3),
    "torch's map pipe": lambda: data.DataLoader(SequenceWrapper(ROWS), 3, shuffle=True),
    "subclass": WithMethods,
    "ours": lambda: typedmp.DataLoader(ROWS, 3, shuffle=True, seed=4),
}


def two_epochs(loader):
    torch.manual_seed(0)
    return describe([list(iter(loader)) for _ in range(2)])


@pytest.mark.parametrize("name", LOADERS)
def test_the_same_batches(name):
    with from_torch(LOADERS[name]()) as rebuilt:
        assert type(rebuilt) is typedmp.DataLoader
        assert two_epochs(rebuilt) == two_epochs(LOADERS[name]())


@pytest.mark.parametrize(
    ("name", "options", "arguments"),
    [
        ("generator", {"seed": 1}, {"batch_size": 3, "shuffle": True}),
        ("shuffled", {"batch_size": 4}, {"shuffle": True, "drop_last": True}),
        ("shuffled", {"sampler": [3, 2, 1, 0]}, {"batch_size": 3, "drop_last": True}),
        ("shuffled", {"batch_sampler": [[4]]}, {}),
        ("sampler", {"shuffle": True}, {"batch_size": 3}),
        ("unbatched", {"batch_size": 2}, {"shuffle": True}),
        ("plain", {"batch_size": None}, {}),
        ("workers", {"num_workers": 0}, {"batch_size": 3, "shuffle": True}),
    ],
)
def test_an_option_replaces_the_arguments_that_it_excludes(name, options, arguments):
    rebuilt = from_torch(LOADERS[name](), **options)
    assert two_epochs(rebuilt) == two_epochs(typedmp.DataLoader(ROWS, **options, **arguments))


@pytest.mark.parametrize("method", ["__iter__", "_get_iterator", "_index_sampler", "__len__"])
def test_a_loader_that_iterates_in_its_own_way_is_refused(method):
    own_way = type("OwnWay", (data.DataLoader,), {method: lambda self: 1})
    with pytest.raises(TypeError, match=f"OwnWay has its own {method}"):
        from_torch(type("Derived", (own_way,), {})(ROWS))


def test_a_patched_loader_and_other_objects_are_refused():
    loader = data.DataLoader(ROWS)
    loader._get_iterator = lambda: iter(())
    with pytest.raises(TypeError, match="the object has its own _get_iterator"):
        from_torch(loader)
    with pytest.raises(TypeError, match=r"takes a torch\.utils\.data\.DataLoader, not a .*range"):
        from_torch(ROWS)
