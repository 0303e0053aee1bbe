"""Iterators keep to their own epoch, and `set_epoch` reaches persistent workers."""

import threading

import numpy as np
import pytest
import torch

import typedmp
from tests.faults.support import MIB, Items, Stream, die, load, once


@pytest.mark.parametrize(
    ("method", "kind"), [("inline", Stream), ("thread", Items), ("fork", Items), ("fork", Stream)]
)
def test_two_iterators_are_independent(method, kind):
    loader = load(kind(10), method)
    assert list(zip(loader, loader, strict=True)) == [(n, n) for n in range(10)]


@pytest.mark.parametrize(("method", "kind"), [("thread", Items), ("fork", Items), ("fork", Stream)])
def test_a_newer_iterator_takes_persistent_workers_over_and_the_older_says_so(method, kind):
    loader = load(kind(10), method, persistent_workers=True)
    older = iter(loader)
    next(older)
    newer = iter(loader)
    with pytest.raises(RuntimeError, match="newer iterator"):
        next(older)
    del older
    assert list(newer) == list(range(10))


class Stores(Items):
    epoch = 0

    def __init__(self):
        self.count = 2

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, _):
        return self.epoch


class StoresElsewhere(Stores):
    def __init__(self):
        self.count, self.settings, self.lock = 2, {"stage": 0}, threading.Lock()

    def set_epoch(self, epoch):
        self.settings["stage"] = epoch

    def __getitem__(self, _):
        return self.settings["stage"]


class RewritesALargeArray(Stores):
    def __init__(self):
        self.count, self.table = 2, np.zeros(MIB, dtype=np.int64)

    def set_epoch(self, epoch):
        self._epoch = self.table[:] = epoch

    def __getitem__(self, _):
        return int(self.table[-1])


class SharesATensor(Stores):
    def __init__(self):
        self.count, self.cell = 2, torch.tensor(0).share_memory_()

    def set_epoch(self, epoch):
        self.cell.fill_(epoch)

    def __getitem__(self, _):
        return int(self.cell)


class Forwards(Stores):
    def __init__(self):
        self.count, self.base = 2, RewritesALargeArray()

    def set_epoch(self, epoch):
        self.base.set_epoch(epoch)

    def __getitem__(self, index):
        return self.base[index]


class Streams(Stream):
    def __init__(self):
        self.count, self.epoch = 2, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return ((self.epoch, index) for index in self.share())


def epochs_seen(loader):
    return {batch if isinstance(batch, int) else next(iter(batch)) for batch in loader}


@pytest.mark.parametrize("through", ["dataset", "loader"])
@pytest.mark.parametrize(
    "kind", [Stores, StoresElsewhere, RewritesALargeArray, SharesATensor, Forwards, Streams]
)
def test_set_epoch_reaches_persistent_workers(kind, through):
    dataset = kind()
    loader = load(dataset, persistent_workers=True)
    assert epochs_seen(loader) == {0}
    for epoch in (3, 3, 1, 0):
        (dataset if through == "dataset" else loader).set_epoch(epoch)
        assert epochs_seen(loader) == {epoch}


@pytest.mark.parametrize("method", ["thread", "fork", "forkserver"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: typedmp.Subset(inner, [0, 1]),
        lambda inner: typedmp.ConcatDataset([Items(0), inner]),
        lambda inner: typedmp.StackDataset(only=inner),
    ],
)
def test_set_epoch_reaches_a_wrapped_dataset(wrap, method):
    def first(batch):
        return batch["only"] if isinstance(batch, dict) else batch

    inner = Stores()
    loader = load(wrap(inner), method, persistent_workers=True, collate_fn=first)
    assert list(loader) == [0, 0]
    inner.set_epoch(1)
    assert list(loader) == [1, 1]
    loader.set_epoch(2)
    assert list(loader) == [2, 2]


def test_what_a_worker_keeps_on_the_dataset_stays():
    class Counts(Stores):
        def __getitem__(self, _):
            self.calls += 1
            return self.epoch, self.calls

    dataset = Counts()
    dataset.calls = 0
    loader = load(dataset, num_workers=1, persistent_workers=True)
    assert list(loader) == [[0, 1], [0, 2]]
    dataset.set_epoch(1)
    assert list(loader) == [[1, 3], [1, 4]]


def test_an_epoch_that_was_left_at_once_still_carries_its_change():
    dataset = Stores()
    loader = load(dataset, persistent_workers=True)
    list(loader)
    dataset.set_epoch(1)
    iter(loader)
    assert list(loader) == [1, 1]


def test_a_replacement_worker_knows_the_epoch(tmp_path):
    class Mortal(Stores):
        def __getitem__(self, _):
            if self.epoch:
                once(tmp_path / "died", die)()
            return self.epoch

    loader = load(Mortal(), persistent_workers=True, worker_restarts=1)
    list(loader)
    loader.set_epoch(4)
    with pytest.warns(typedmp.LoaderWarning):
        assert list(loader) == [4, 4]


def test_a_worker_asks_a_stream_for_nothing_after_its_end():
    class StartsOver(typedmp.IterableDataset):
        asked = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.asked += 1
            if self.asked % 3 == 0:
                raise StopIteration
            return self.asked

    options = {"num_workers": 1, "persistent_workers": True, "prefetch_factor": 8}
    with typedmp.DataLoader(StartsOver(), None, **options) as loader:
        assert [list(loader) for _ in range(3)] == [[1, 2], [4, 5], [7, 8]]
