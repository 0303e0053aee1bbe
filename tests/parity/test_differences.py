"""Where torch's loader is wrong or silent, ours is right or warns: see docs/differences.md."""

import multiprocessing.util
import random
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils import data

import typedmp
from tests.parity.test_programs import FORKED, PERSISTENT, Rows, lists
from typedmp import DataLoader, LoaderWarning
from typedmp.pipes import IterableWrapper

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these fork their workers")

THREE = FORKED | {"num_workers": 3}


class Epochs(Rows):
    def __init__(self):
        self.length, self.epoch = 1, 0

    def set_epoch(self, epoch, scale=1):
        self.epoch = epoch * scale

    def __getitem__(self, index):
        return self.epoch


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: data.ConcatDataset([rows])])
def test_a_datasets_set_epoch_reaches_persistent_workers(wrap):
    rows = Epochs()
    with DataLoader(wrap(rows), None, **PERSISTENT) as loader:
        assert [rows.set_epoch(n, scale=10) or list(loader) for n in (0, 1, 2)] == [[0], [10], [20]]


def test_options_that_are_set_later_reach_persistent_workers():
    with DataLoader(Rows(3, lambda n: 6 // n + random.random()), 3, **PERSISTENT) as loader:
        with pytest.raises(ZeroDivisionError):
            list(loader)
        loader.skip_errors, loader.seed, loader.collate_fn = 1, 7, sorted
        loader.set_epoch(0)
        fresh = DataLoader(loader.dataset, 3, skip_errors=1, seed=7, collate_fn=sorted)
        assert list(loader) == list(fresh)


@pytest.mark.parametrize("workers", [FORKED, {"num_workers": 2, "worker_method": "thread"}])
@pytest.mark.parametrize("make", [list, np.array, torch.tensor])
def test_a_batch_sampler_may_refill_one_container(make, workers):
    class Refilled:
        def __iter__(self):
            batch = make([0, 0])
            for start in range(0, 12, 2):
                batch[0], batch[1] = start, start + 1
                yield batch

    loader = DataLoader(Rows(12), batch_sampler=Refilled(), **workers)
    assert lists(loader) == lists(torch.arange(12).split(2))


def test_seed_on_a_background_thread_refuses_draws_that_the_loop_would_share():
    def loader(draw):
        return DataLoader(Rows(20, draw), None, seed=1)

    own, shared = (lambda _: typedmp.rng().random()), (lambda _: random.random())
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(list, loader(own)).result() == list(loader(own))
        with pytest.raises(ValueError, match=r"typedmp\.rng\(\)"):
            pool.submit(list, loader(shared)).result()
        # The thread that made the loader is its training loop's.
        assert pool.submit(lambda: list(loader(shared))).result() == list(loader(shared))


def test_killing_a_worker_that_is_still_flushing_is_a_warning(impatient):
    def start(_):
        multiprocessing.util.Finalize(None, time.sleep, [600], exitpriority=0)

    with pytest.warns(LoaderWarning, match="killed"):
        assert lists(DataLoader(range(2), 2, worker_init_fn=start, **FORKED)) == [[0, 1]]


PIPES = {
    "plain": lambda: IterableWrapper(range(23)),
    "marked": lambda: IterableWrapper(range(23)).shuffle().sharding_filter(),
    "batched": lambda: IterableWrapper(range(46)).batch(2),
    "batched after the marker": lambda: IterableWrapper(range(23)).sharding_filter().batch(2),
}


@pytest.mark.filterwarnings("ignore:.*drop_last")
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("workers", [{}, {"num_workers": 3, "worker_method": "thread"}])
@pytest.mark.parametrize("name", PIPES)
def test_the_length_of_a_pipes_loader_is_what_it_delivers(name, workers, drop_last):
    loader = DataLoader(PIPES[name](), 5, drop_last=drop_last, collate_fn=list, **workers)
    assert len(loader) == sum(1 for _ in loader)


class Shared(data.IterableDataset):
    def __init__(self, length):
        self.length = length

    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(worker.id, self.length, worker.num_workers))


def test_drop_last_warns_when_the_workers_together_drop_more_than_a_batch():
    assert len(list(iter(DataLoader(Shared(14), 4, drop_last=True, **THREE)))) == 3
    with pytest.warns(LoaderWarning, match="drop_last"):
        assert len(list(iter(DataLoader(Shared(21), 4, drop_last=True, **THREE)))) == 3


@pytest.mark.parametrize("in_a_batch_sampler", [False, True])
def test_a_distributed_sampler_that_repeats_an_epoch_is_named_once(in_a_batch_sampler):
    sampler = data.DistributedSampler(range(8), 2, 0)
    batches = data.BatchSampler(sampler, 2, drop_last=False)
    order = {"batch_sampler": batches} if in_a_batch_sampler else {"sampler": sampler}
    loader = DataLoader(range(8), **order)
    with pytest.warns(LoaderWarning, match="set_epoch") as caught:
        epochs = [lists(loader) for _ in range(4)]
    assert (len(caught), epochs) == (1, epochs[:1] * 4)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_distributed_sampler_that_is_used_rightly_gives_no_warning(shuffle):
    sampler = data.DistributedSampler(range(8), 2, 0, shuffle=shuffle)
    loader = DataLoader(range(8), sampler=sampler)
    for epoch in range(3):
        if shuffle:
            sampler.set_epoch(epoch)
        assert len(list(loader)) == 4


def test_workers_have_their_own_place_in_an_archive_opened_before_the_fork(tmp_path):
    arrays = {str(number): np.full(3000, number) for number in range(60)}
    np.savez(tmp_path / "all.npz", **arrays)
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        for name, array in arrays.items():
            array.tofile(tmp_path / name)
            archive.add(tmp_path / name, name)

    def read(index):
        with tar.extractfile(members[index]) as member:
            start = member.read(8)
            time.sleep(0.001)  # another worker moves the offset now, if it is shared
            from_tar = np.frombuffer(start + member.read(), int)
        return [*set(from_tar.tolist()), *set(npz[str(index)].tolist())]

    with np.load(tmp_path / "all.npz") as npz, tarfile.open(tmp_path / "all.tar") as tar:
        members = tar.getmembers()
        assert list(DataLoader(Rows(60, read), None, **THREE)) == [[n, n] for n in range(60)]
