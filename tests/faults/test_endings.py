"""However an epoch ends, its workers end: promptly, in order if they can, and without a trace."""

import concurrent.futures
import errno
import gc
import itertools
import os
import signal
import socket
import subprocess
import threading
import time

import psutil
import pytest
import torch

import typedmp
from tests.effort import UNFORKED
from tests.faults.owner import Farewell
from tests.faults.support import (
    FOREVER,
    MIB,
    Items,
    Stream,
    at,
    eventually,
    hang_in_c,
    is_running,
    load,
    nap,
    pid,
)
from tests.waiting import during_the_next_wait
from typedmp._ipc import Channel


def bulky(index):
    return torch.full((MIB // 4,), index), bytes(MIB)


def by_break(make):
    for _ in make():
        break


def by_del(make):
    iterator = iter(make())
    next(iterator)
    del iterator


def by_closing_the_loader(make):
    loader = make()
    iterator = iter(loader)
    next(iterator)
    loader.close()
    assert list(iterator) == []
    return loader, iterator


def by_with(make):
    with make() as loader:
        iterator = iter(loader)
        next(iterator)
    return loader, iterator


def by_exception(make):
    try:
        for _ in map(len, make()):
            raise ZeroDivisionError
    except ZeroDivisionError as error:
        return error


ENDINGS = [by_break, by_del, by_closing_the_loader, by_with, by_exception]


@pytest.mark.usefixtures("no_gc")
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("method", ["fork", "forkserver", "thread"])
@pytest.mark.parametrize("end", ENDINGS)
def test_an_ending_leaves_nothing(census, end, method, persistent):
    kept = end(lambda: load(Items(100, bulky), method, persistent_workers=persistent))
    assert eventually(lambda: not census.leaks(), 60 * (method == "thread")), census.leaks()
    del kept


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("method", "stall"), [("fork", nap), ("fork", hang_in_c), ("forkserver", hang_in_c)]
)
def test_stuck_workers_share_one_deadline(census, waits, tmp_path, method, stall):
    def make(index):
        (tmp_path / str(index)).touch()
        stall()

    iterator = iter(load(Items(100, make), method, num_workers=8))
    assert eventually(lambda: len(os.listdir(tmp_path)) == 8)
    del iterator
    assert 0 < sum(waits) <= 0.3
    assert not census.leaks()


@pytest.mark.timeout(FOREVER / 2)
@pytest.mark.usefixtures("impatient")
def test_a_process_that_the_worker_started_does_not_hold_up_its_end(tmp_path):
    def make(_):
        sleeper = subprocess.Popen(["sleep", str(FOREVER)], close_fds=False)
        (tmp_path / str(sleeper.pid)).touch()
        hang_in_c()

    iterator = iter(load(Items(1, make), "forkserver", num_workers=1))
    assert eventually(lambda: os.listdir(tmp_path))
    sleeper = int(os.listdir(tmp_path)[0])
    try:
        del iterator
        assert is_running(sleeper)
    finally:
        os.kill(sleeper, signal.SIGKILL)


class Opener(Items):
    """Opens a handle in its worker. Sample 2 takes for ever, in a way that can be interrupted."""

    def __init__(self, folder):
        self.count, self.folder = 3, folder

    def __getitem__(self, index):
        if index == 2:
            (self.folder / "busy").touch()
            nap()
        self.handle = Farewell(self.folder / f"closed-{index}")
        self.handle.cycle = self.handle
        return index


def finalized_after_a_break(dataset, method, folder):
    for index in load(dataset, method):
        assert eventually((folder / "busy").exists)
        if index == 1:
            break
    return sorted(path.name for path in folder.glob("closed-*"))


@pytest.mark.usefixtures("impatient", "patient")
@pytest.mark.parametrize("method", sorted({"fork", "forkserver", UNFORKED}))
def test_finalizers_run_in_idle_and_in_busy_workers(tmp_path, method):
    assert finalized_after_a_break(Opener(tmp_path), method, tmp_path) == ["closed-0", "closed-1"]


@pytest.mark.usefixtures("impatient", "patient")
def test_finalizers_run_under_wrappers(tmp_path):
    wrapped = typedmp.Subset(typedmp.ConcatDataset([Opener(tmp_path)]), range(3))
    assert finalized_after_a_break(wrapped, "fork", tmp_path) == ["closed-0", "closed-1"]


@pytest.mark.usefixtures("patient")
def test_a_forked_worker_does_not_finalize_what_the_owner_made(tmp_path):
    dataset = Items(4)
    dataset.handle = Farewell(tmp_path / "closed")
    assert list(load(dataset)) == [0, 1, 2, 3]
    assert not (tmp_path / "closed").exists()


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("persistent", [False, True])
def test_a_generator_is_closed_when_its_epoch_is_left(tmp_path, persistent):
    class Reader(Stream):
        def __iter__(self):
            try:
                yield from range(1000)
            finally:
                (tmp_path / "closed").touch()

    loader = load(Reader(0), num_workers=1, persistent_workers=persistent)
    next(iter(loader))
    assert eventually((tmp_path / "closed").exists)


@pytest.mark.usefixtures("patient")
def test_a_stop_does_not_cut_short_the_closing_of_a_source(tmp_path):
    class Reader(Stream):
        def __iter__(self):
            try:
                yield from range(1000)
            finally:
                (tmp_path / "closing").touch()
                time.sleep(0.3)
                (tmp_path / "closed").touch()

    with load(Reader(0), num_workers=1, persistent_workers=True) as loader:
        next(iter(loader))
        assert eventually((tmp_path / "closing").exists)
    assert (tmp_path / "closed").exists()


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("closed", ["loader", "iterator"])
@pytest.mark.parametrize("method", ["fork", "thread"])
def test_closing_wakes_a_thread_that_waits_for_a_batch(method, closed, persistent):
    gate = threading.Event()
    dataset = Items(10, at(1, lambda: gate.wait(FOREVER)))
    loader = load(dataset, method, persistent_workers=persistent)
    iterator = iter(loader)
    assert next(iterator) == 0
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        rest = pool.submit(list, iterator)
        time.sleep(0.1)
        try:
            (loader if closed == "loader" else iterator).close()
            assert rest.result(30) == []
        finally:
            gate.set()
            loader.close()


@pytest.mark.parametrize("method", ["fork", "thread"])
def test_closing_at_any_moment_from_another_thread_is_clean(method):
    loader = load(Items(10**6), method, persistent_workers=True)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for attempt in range(15):
            iterator = iter(loader)
            next(iterator)
            rest = pool.submit(list, iterator)
            time.sleep(attempt / 3000)
            loader.close()
            got = rest.result(30)
            assert got == list(range(1, len(got) + 1))


def test_workers_outlive_the_thread_that_started_them():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        iterator = pool.submit(iter, load(Items(20))).result()
    assert list(iterator) == list(range(20))


@pytest.mark.usefixtures("no_gc")
def test_a_loader_in_a_reference_cycle_ends_with_the_cycle(census):
    dataset = Items(100)
    dataset.loader = load(dataset, persistent_workers=True)
    dataset.iterator = iter(dataset.loader)
    del dataset
    assert census.leaks()
    gc.collect()
    assert not census.leaks()


@pytest.mark.usefixtures("no_gc")
def test_an_abandoned_iterator_is_silent_in_later_workers(capfd):
    def collect(index):
        gc.unfreeze()
        gc.collect()
        return index

    cycle = [iter(load(Items(100, pid)))]
    cycle.append(cycle)
    workers = next(cycle[0]), next(cycle[0])
    del cycle
    assert list(load(Items(2, collect))) == [0, 1]
    assert all(map(is_running, workers))
    assert capfd.readouterr() == ("", "")


def test_later_workers_hold_none_of_the_sockets_of_earlier_ones():
    def sockets(_):
        return len(psutil.Process().net_connections("unix"))

    alone = list(load(Items(2, sockets)))
    earlier = iter(load(Items(100)))
    assert list(load(Items(2, sockets))) == alone == [alone[0]] * 2
    assert next(earlier) == 0


def test_huge_index_batches_and_huge_answers_do_not_deadlock():
    class Echo(Items):
        def __getitems__(self, indices):
            return indices

    batches = [list(range(n, n + 200_000)) for n in range(8)]
    options = {"batch_size": 1, "batch_sampler": batches, "prefetch_factor": 3}
    with load(Echo(0), collate_fn=list, persistent_workers=True, **options) as loader:
        assert next(iter(loader)) == batches[0]
        assert list(loader) == batches


def test_an_index_that_is_a_view_travels_without_its_storage():
    order = torch.arange(MIB)
    sizes = Items(0, lambda index: index.untyped_storage().nbytes())
    assert list(load(sizes, sampler=[order[0], order[1]])) == [8, 8]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR2])
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_leave_signals_for_the_whole_job_to_the_owner(method, number):
    dataset = Items(8, at(2, lambda: os.kill(os.getpid(), number)))
    assert list(load(dataset, method)) == list(range(8))


def test_an_iterator_goes_on_after_ctrl_c_while_it_waits(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    dataset = Items(6, at(1, lambda: eventually((tmp_path / "go").exists)))
    iterator, loop = iter(load(dataset, num_workers=1, prefetch_factor=1)), threading.get_ident()
    assert next(iterator) == 0  # and no other message comes before "go"
    before = signal.signal(signal.SIGUSR1, interrupt)
    try:
        during_the_next_wait(lambda: signal.pthread_kill(loop, signal.SIGUSR1))
        with pytest.raises(KeyboardInterrupt):
            next(iterator)
    finally:
        signal.signal(signal.SIGUSR1, before)
    (tmp_path / "go").touch()
    assert list(iterator) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("step", ["read", "post"])
def test_ctrl_c_in_mid_message_spoils_no_later_epoch(monkeypatch, step):
    def interrupted(channel, *_):
        if step == "read":
            channel.socket.recv(3)
        raise KeyboardInterrupt

    loader = load(Items(20), persistent_workers=True)
    iterator = iter(loader)
    with monkeypatch.context() as patch:
        patch.setattr(Channel, step, interrupted)
        with pytest.raises(KeyboardInterrupt):
            list(iterator)
    with pytest.raises(RuntimeError, match="stopped by KeyboardInterrupt"):
        next(iterator)
    assert list(loader) == list(range(20))


def test_running_out_of_descriptors_at_the_start_leaves_nothing(census, monkeypatch):
    calls, pair = itertools.count(), socket.socketpair

    def scarce():
        if next(calls) == 10:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return pair()

    monkeypatch.setattr(socket, "socketpair", scarce)
    with pytest.raises(OSError, match="Too many open files"):
        iter(load(Items(100), num_workers=4))
    assert not census.leaks()
