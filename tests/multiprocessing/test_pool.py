"""Every call on a pool ends."""

import multiprocessing.pool
import os
import signal
import sys
import threading
import time

import pytest

import typedmp.multiprocessing as mp
from tests.sharing.support import PATIENCE, eventually, linux_only
from typedmp import WorkerDied
from typedmp.multiprocessing import _pool_workers

pytestmark = linux_only


class NeedsTwo(Exception):
    def __init__(self, first, second):
        super().__init__(first)


class Unloadable:
    def __reduce__(self):
        return open, ("/no/such/file",)


def raise_needs_two():
    raise NeedsTwo(1, 2)


def die_in_mid_result():
    def half(self, data):
        os.write(self.fileno(), b"\0\0\1\0half")
        os.kill(os.getpid(), signal.SIGKILL)

    mp.Connection.send_bytes = half


@pytest.fixture
def pool():
    with mp.get_context("fork").Pool(2) as pool:
        yield pool


@pytest.mark.parametrize(
    ("function", "args", "error"),
    [
        (raise_needs_two, (), NeedsTwo),
        (sys.exit, (0,), WorkerDied),
        (os._exit, (0,), WorkerDied),
        (signal.default_int_handler, (2, None), WorkerDied),
        (die_in_mid_result, (), WorkerDied),
        (id, (Unloadable(),), FileNotFoundError),
        (Unloadable, (), FileNotFoundError),
        (threading.Lock, (), multiprocessing.pool.MaybeEncodingError),
        (id, (threading.Lock(),), TypeError),
    ],
)
def test_a_failed_call_raises_and_harms_no_other(pool, function, args, error):
    other = pool.apply_async(time.sleep, (0.1,))
    with pytest.raises(error):
        pool.apply_async(function, args).get(PATIENCE)
    assert other.get(PATIENCE) is None
    assert pool.map(abs, range(-20, 0)) == list(range(20, 0, -1))
    pool.close()
    pool.join()
    assert not mp.active_children()


def test_a_callback_that_raises_fails_its_call(pool):
    with pytest.raises(ZeroDivisionError):
        pool.map_async(abs, [1], callback=lambda _: 1 / 0).get(PATIENCE)
    assert pool.apply(abs, (-1,)) == 1


def test_an_iterable_that_raises_fails_its_item(pool):
    results = pool.imap(abs, (1 // n for n in (1, 0)))
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert list(pool.imap_unordered(abs, [])) == []


def test_workers_killed_while_idle_are_replaced(pool):
    for worker in mp.active_children():
        worker.kill()
    assert eventually(lambda: not mp.active_children())
    assert pool.map(abs, [-1, -2]) == [1, 2]


def test_an_initializer_that_fails_ends_the_call():
    with mp.get_context("fork").Pool(1, os._exit, (4,)) as pool:
        for _ in range(2):
            with pytest.raises(WorkerDied, match="exit code 4"):
                pool.apply(int)


def test_terminating_ends_deaf_workers_and_pending_calls(monkeypatch):
    monkeypatch.setattr(_pool_workers, "_SECONDS_TO_TERMINATE", 0.1)
    with mp.get_context("fork").Pool(1, signal.signal, (signal.SIGTERM, signal.SIG_IGN)) as pool:
        pool.apply(int)
        call, items = pool.apply_async(time.sleep, (600,)), pool.imap(abs, [1])
    pool.join()
    assert not mp.active_children()
    for wait in (call.get, items.next):
        with pytest.raises(WorkerDied, match="terminated"):
            wait(PATIENCE)


def test_a_callback_may_terminate_the_pool(pool):
    pool.apply_async(abs, (1,), callback=lambda _: pool.terminate()).wait(PATIENCE)
    assert eventually(lambda: not mp.active_children())


def test_bad_arguments_and_misuse_are_refused_as_by_the_standard_pool(pool):
    for arguments in ({"processes": 0}, {"maxtasksperchild": 0}):
        with pytest.raises(ValueError, match="must be"):
            mp.Pool(**arguments)
    with pytest.raises(ValueError, match="still running"):
        pool.join()
    pool.close()
    with pytest.raises(ValueError, match="not running"):
        pool.map(abs, [1])


def test_results_behave_as_the_standard_pools(pool):
    seen = []
    slow, failed = pool.apply_async(time.sleep, (600,)), pool.map_async(int, ["1", "x"], 1)
    with pytest.raises(multiprocessing.TimeoutError):
        slow.get(0.01)
    with pytest.raises(ValueError, match="not ready"):
        slow.successful()
    failed.wait(PATIENCE)
    assert (failed.ready(), failed.successful()) == (True, False)
    assert isinstance(slow, multiprocessing.pool.AsyncResult)
    assert pool.starmap_async(pow, [(2, 3)], callback=seen.append).get(PATIENCE) == seen[0] == [8]
    pool.apply_async(int, ("x",), error_callback=seen.append).wait(PATIENCE)
    assert isinstance(seen[1], ValueError)
    assert pool.map(abs, []) == []
    assert list(pool.imap(abs, range(-7, 0), 3)) == list(range(7, 0, -1))
    assert sorted(pool.imap_unordered(abs, range(-7, 0), 2)) == list(range(1, 8))
    with pytest.raises(multiprocessing.TimeoutError):
        pool.imap(time.sleep, [600]).next(0.01)
    with pytest.raises(ValueError, match="chunksize"):
        pool.imap(abs, [1], 0)


def test_a_call_keeps_its_pool_alive_and_no_longer():
    result = mp.get_context("fork").Pool(1).map_async(abs, [-1, -2])
    assert result.get(PATIENCE) == [1, 2]
    assert eventually(lambda: not mp.active_children())
