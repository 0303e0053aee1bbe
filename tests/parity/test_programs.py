"""Small programs that lean on how torch's loader works. Each gives the same result with ours.

test_calls.py generates the iterator protocol's cases. These are the ones that it cannot generate.
"""

import multiprocessing.util
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils import data
from torch.utils.data.dataloader import _BaseDataLoaderIter

import typedmp
from tests import warm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torch needs fork for closures")

FORKED = {"num_workers": 1, "multiprocessing_context": "fork"}
PERSISTENT = FORKED | {"persistent_workers": True}
with_and_without_workers = pytest.mark.parametrize("workers", [{}, FORKED], ids=["alone", "worker"])


@pytest.fixture(params=[data.DataLoader, typedmp.DataLoader], ids=["torch", "typedmp"])
def loader_class(request):
    """The expected values are written out, and torch's loader shows that they are right."""
    torch.manual_seed(0)
    return request.param


def lists(batches):
    return [torch.as_tensor(batch).tolist() for batch in batches]


class Rows:
    def __init__(self, length, read=int):
        self.length, self.read = length, read

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.read(index)


# Shortcuts are only for torch's own classes, unpatched


@pytest.mark.parametrize(
    ("kind", "method", "patch", "expected"),
    [
        (data.SequentialSampler, "__iter__", lambda _: iter([3, 0]), [[3, 0]]),
        (data.BatchSampler, "__iter__", lambda _: iter([[1], [1]]), [[1], [1]]),
        (data.TensorDataset, "__getitem__", lambda _, i: (-i,), [[0, -1], [-2, -3]]),
        (data.TensorDataset, "__len__", lambda _: 3, [[0, 1], [2]]),
        (data.TensorDataset, "__getitems__", lambda _, each: [(7,)], [[7], [7]]),
    ],
)
def test_a_patched_class_of_torchs(loader_class, monkeypatch, kind, method, patch, expected):
    monkeypatch.setattr(kind, method, patch, raising=False)
    loader = loader_class(data.TensorDataset(torch.arange(4)), 2)
    assert lists(column for (column,) in loader) == expected


def test_a_patched_random_sampler(loader_class, monkeypatch):
    monkeypatch.setattr(data.RandomSampler, "__iter__", lambda _: iter([2, 2, 1]))
    assert lists(loader_class(range(3), 2, shuffle=True)) == [[2, 2], [1]]


def test_a_method_set_on_one_dataset(loader_class):
    dataset = data.TensorDataset(torch.arange(4))
    dataset.__getitems__ = lambda indices: [sum(indices)]
    assert lists(loader_class(dataset, 2)) == [[1], [5]]


def test_a_subclass_of_a_tensor_dataset_under_a_subset(loader_class):
    class Scaled(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 10

    assert lists(loader_class(data.Subset(Scaled(torch.arange(9)), [4, 2]), 2)) == [[40, 20]]


def test_an_object_that_claims_to_be_a_sampler_of_torchs(loader_class):
    class Proxy:
        __class__ = data.SequentialSampler
        data_source = range(4)

        def __iter__(self):
            return iter([3, 1])

    assert lists(loader_class(range(4), 2, sampler=Proxy())) == [[3, 1]]


def test_tensors_and_indices_replaced_in_mid_epoch(loader_class):
    table = data.TensorDataset(torch.arange(6))
    subset = data.Subset(table, list(range(6)))
    batches = iter(loader_class(subset, 2))
    seen = [next(batches)]
    table.tensors = (torch.arange(6) * 10,)
    seen.append(next(batches))
    subset.indices = [0] * 6
    assert lists(column for (column,) in [*seen, *batches]) == [[0, 1], [20, 30], [0, 0]]


# Users' objects are theirs


class Curriculum(Rows):
    """It has `set_epoch`, and each worker also changes its own copy."""

    def __init__(self):
        self.length, self.epoch, self.opened, self.reads = 2, 0, None, []

    def set_epoch(self, epoch):
        self.epoch, self.opened = epoch, [epoch]

    def __getitem__(self, index):
        self.reads.append(index)
        return self.opened == "by the worker", len(self.reads)


@pytest.mark.filterwarnings("ignore:Curriculum.opened has changed both")
def test_what_a_worker_changed_on_its_dataset_stays(loader_class):
    def open_files(_):
        data.get_worker_info().dataset.opened = "by the worker"

    loader = loader_class(Curriculum(), None, worker_init_fn=open_files, **PERSISTENT)
    seen = []
    for epoch in range(3):
        loader.dataset.set_epoch(epoch)
        seen += loader
    assert seen == [[True, count] for count in range(1, 7)]


@pytest.mark.parametrize("workers", [{}, PERSISTENT], ids=["alone", "persistent"])
@pytest.mark.parametrize(
    "set_epoch",
    [lambda self: 1 / 0, lambda self, *, epoch: 1 / 0, lambda self, phase, epoch: 1 / 0],
    ids=["no argument", "a keyword", "two arguments"],
)
def test_set_epoch_is_never_called_unasked(loader_class, set_epoch, workers):
    dataset = type("Phased", (Rows,), {"set_epoch": set_epoch})(2)
    loader = loader_class(dataset, 2, **workers)
    for epoch in range(3):
        dataset.epoch = epoch
        assert lists(loader) == [[0, 1]]


@with_and_without_workers
def test_nothing_is_written_into_the_dataset_or_the_samplers(loader_class, workers):
    dataset = Curriculum()
    dataset.reads = type("Forgetful", (list,), {"append": lambda *_: None})()
    sampler = data.RandomSampler(dataset)
    batch_sampler = data.BatchSampler(sampler, 2, drop_last=False)
    before = [vars(each).copy() for each in (dataset, sampler, batch_sampler)]
    assert len(list(loader_class(dataset, batch_sampler=batch_sampler, **workers))) == 1
    assert [vars(each) for each in (dataset, sampler, batch_sampler)] == before


class Saving:
    """Counts the calls of a `state_dict` that raises, in any process."""

    def __init__(self):
        self.calls = multiprocessing.Value("i", 0, lock=False)

    def __len__(self):
        return 300

    def state_dict(self):
        self.calls.value += 1
        raise ZeroDivisionError

    def load_state_dict(self, state):
        raise AssertionError("nobody asked for this")


class SavingRows(Saving):
    def __getitem__(self, index):
        return index


class SavingSampler(Saving):
    def __iter__(self):
        return iter(range(len(self)))


class SavingStream(SavingSampler, data.IterableDataset):
    pass


@with_and_without_workers
@pytest.mark.parametrize("kind", [SavingRows, SavingSampler, SavingStream])
def test_a_failing_state_dict_is_no_burden_on_a_run_that_never_saves(loader_class, kind, workers):
    source = kind()
    arguments = {"dataset": range(300), "sampler": source} if kind is SavingSampler else {}
    loader = loader_class(**{"dataset": source, "batch_size": None} | arguments | workers)
    assert list(loader) == list(range(300))
    assert source.calls.value < 100


# Batches are ordinary memory


@pytest.mark.parametrize("make", [np.ones, torch.ones], ids=["array", "tensor"])
def test_a_kept_batch_is_private_after_a_fork(make):
    """torch shares a worker's tensors with later forks, so only its arrays behave like this."""
    loader = typedmp.DataLoader([make(200_000)], None, collate_fn=lambda each: each, **FORKED)
    (kept,) = loader
    child = multiprocessing.get_context("fork").Process(target=np.asarray(kept).fill, args=(5,))
    child.start()
    child.join()
    assert (child.exitcode, float(np.asarray(kept).max())) == (0, 1)


@with_and_without_workers
@pytest.mark.parametrize("size", [3, 400_000])
def test_a_batch_is_no_view(loader_class, size, workers):
    (batch,) = loader_class([torch.ones(size)] * 2, 2, **workers)
    assert batch._base is None
    assert batch.untyped_storage().nbytes() == batch.nbytes
    batch.detach_().requires_grad_().sum().backward()
    assert batch.grad.shape == (2, size)


# Subclasses, and the private names that real programs use


@with_and_without_workers
def test_an_iterator_from_get_iterator(loader_class, workers):
    batches = loader_class(range(5), 2, **workers)._get_iterator()
    assert isinstance(batches, _BaseDataLoaderIter)
    assert (len(batches), batches._num_yielded) == (3, 0)
    assert [batches._num_yielded for _ in batches] == [1, 2, 3]


def test_a_persistent_iterator_that_is_reset_by_hand(loader_class):
    loader = loader_class(Rows(4, lambda index: (index, os.getpid())), None, **PERSISTENT)
    batches = iter(loader)
    first = next(batches)
    batches._reset(loader)
    assert batches._num_yielded == 0
    assert list(batches) == [[index, first[1]] for index in range(4)]


def test_the_workers_of_a_persistent_iterator(loader_class):
    options = PERSISTENT | {"num_workers": 2}
    loader = loader_class(Rows(2, lambda _: os.getpid()), None, **options)
    assert loader._iterator is None
    pids = list(loader)
    workers = list(loader._iterator._workers)
    assert [(each.pid, each.is_alive()) for each in workers] == [(pid, True) for pid in pids]
    loader._iterator._shutdown_workers()
    assert not any(each.is_alive() for each in workers)
    loader._iterator = None
    assert set(loader).isdisjoint(pids)


def test_workers_shut_down_in_mid_epoch(loader_class):
    batches = iter(loader_class(range(100), **FORKED))
    (worker,) = batches._workers
    next(batches)
    batches._shutdown_workers()
    batches._shutdown_workers()
    assert not worker.is_alive()


def test_the_index_sampler(loader_class):
    batched, single = loader_class(range(3), 2), loader_class(range(3), None)
    assert batched._index_sampler is batched.batch_sampler
    assert single._index_sampler is single.sampler


@pytest.mark.parametrize("name", ["seed", "device", "distributed", "uneven", "concurrency"])
@pytest.mark.parametrize("form", ["class attribute", "property", "before", "after", "method"])
def test_a_subclass_keeps_an_attribute_that_has_an_options_name(loader_class, form, name):
    value = (lambda self: 0) if form == "method" else "meta"

    class Own(loader_class):
        def __init__(self):
            if form == "before":
                setattr(self, name, value)
            super().__init__(range(4), 4, shuffle=True)
            if form == "after":
                setattr(self, name, value)

    if form in ("class attribute", "property", "method"):
        setattr(Own, name, property(lambda _: value) if form == "property" else value)
    loader = Own()
    assert getattr(loader, name)() == 0 if form == "method" else getattr(loader, name) == value
    batches = lists(loader)
    torch.manual_seed(0)
    assert batches == lists(data.DataLoader(range(4), 4, shuffle=True))


# Threads


@pytest.mark.parametrize("workers", [{}, FORKED | {"num_workers": 2}], ids=["alone", "workers"])
def test_threads_that_share_an_iterator_get_each_batch_once(workers):
    """torch's sampler is a generator, which now and then refuses a second thread."""
    batches = iter(typedmp.DataLoader(Rows(400, lambda n: time.sleep(0) or n), 2, **workers))
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lists, [batches] * 4))
    assert sorted(batch for share in shares for batch in share) == lists(torch.arange(400).split(2))


def test_the_dataset_is_read_on_the_callers_thread(loader_class):
    loader = loader_class(Rows(3, lambda _: threading.get_ident()), None)
    assert set(loader) == {threading.get_ident()}


# Endings


def test_a_worker_has_time_to_flush_after_a_whole_epoch(loader_class, tmp_path):
    def flush():
        time.sleep(1)
        (tmp_path / "flushed").touch()

    def start(_):
        multiprocessing.util.Finalize(None, flush, exitpriority=0)

    assert len(list(loader_class(range(2), worker_init_fn=start, **FORKED))) == 2
    assert (tmp_path / "flushed").exists()


def test_a_workers_subprocess_can_be_interrupted(loader_class):
    def interrupt(_):
        with subprocess.Popen(["sleep", "20"]) as child:
            child.send_signal(signal.SIGINT)
        return child.returncode

    assert list(loader_class(Rows(1, interrupt), None, **FORKED)) == [-signal.SIGINT]


def test_an_http_error_keeps_its_type_and_code():
    """torch cannot build one from a message alone, and raises RuntimeError."""

    def fail(_):
        raise urllib.error.HTTPError("address", 503, "Busy", {}, None)

    with pytest.raises(urllib.error.HTTPError) as caught:
        list(typedmp.DataLoader(Rows(1, fail), **FORKED))
    with caught.value as error:  # it is a file too
        assert (error.code, error.reason) == (503, "Busy")


LIVE_AT_EXIT = """
import threading, typedmp
from typedmp.pipes import IterableWrapper

def start(dataset, **options):
    batches = iter(typedmp.DataLoader(dataset, num_workers=1, **options))
    next(batches)
    return batches

kept = [start(range(999)), start(range(999), persistent_workers=True)]
kept.append(start(IterableWrapper(range(999)).prefetch()))
kept.append(start(range(999), worker_method="thread"))
kept.append(kept)
"""


def test_exit_with_live_iterators_prints_nothing():
    done = subprocess.run([warm.python(), "-c", LIVE_AT_EXIT], capture_output=True, timeout=200)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
