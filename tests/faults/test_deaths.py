"""Workers that die or stall: what the error says, and when it comes."""

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import resource
import signal
import sys
import threading

import psutil
import pytest

from tests.faults.support import (
    METHODS,
    MIB,
    Items,
    Stream,
    at,
    die,
    eventually,
    hang_in_c,
    is_running,
    load,
    nap,
    pid,
)
from typedmp import WorkerDied, WorkerTimeout


def crash():
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


@pytest.mark.parametrize("method", METHODS)
def test_a_kill_names_the_signal_the_samples_and_memory(census, method):
    iterator = iter(load(Items(100, at(13, die)), method, batch_size=4))
    with pytest.raises(WorkerDied, match=r"worker 1 .*SIGKILL.*samples 12, 13, 14, 15\b.*memory"):
        list(iterator)
    assert not census.leaks()
    with pytest.raises(WorkerDied):  # and never a clean end
        next(iterator)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (crash, "SIGSEGV"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "SIGTERM"),
        (lambda: os._exit(3), "code 3"),
        (sys.exit, "code 0"),
    ],
)
def test_other_deaths_do_not_blame_memory(action, words):
    with pytest.raises(WorkerDied, match=f"{words}.*sample 5") as caught:
        list(load(Items(10, at(5, action))))
    assert "memory" not in str(caught.value)


def test_a_death_at_the_start_is_named():
    with pytest.raises(WorkerDied, match="while starting"):
        list(load(Items(10), worker_init_fn=lambda _: die()))


def test_a_death_before_a_large_dataset_is_read_does_not_block_the_start():
    class Lethal:
        def __reduce__(self):
            return os._exit, (5,)

    dataset = Items(10)
    dataset.first, dataset.bulk = Lethal(), bytes(8 * MIB)
    with pytest.raises(WorkerDied, match="code 5 while starting"):
        list(load(dataset, "forkserver"))


def test_a_death_in_a_stream_is_not_its_end():
    with pytest.raises(WorkerDied, match="its stream"):
        list(load(Stream(10, at(5, die))))


def test_a_death_is_seen_while_waiting_for_another_worker():
    with pytest.raises(WorkerDied, match="worker 1"):
        next(iter(load(Items(10, lambda index: die() if index else nap()))))


def test_only_next_reports_a_death_and_the_next_epoch_has_new_workers():
    loader = load(Items(20, pid), persistent_workers=True)
    iterator = iter(loader)
    os.kill(worker := next(iterator), signal.SIGKILL)
    assert eventually(lambda: not is_running(worker))
    iterator.pause()
    iterator.resume()
    assert loader.state_dict()
    assert loader.stats().batches == 1
    with pytest.raises(WorkerDied):
        list(iterator)
    assert len(list(loader)) == 20


def test_a_worker_killed_in_mid_message_tears_no_batch(monkeypatch, tmp_path):
    def make(index):
        (tmp_path / str(os.getpid())).touch()
        return bytes(8 * MIB)

    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", "none")
    iterator = iter(load(Items(1, make), num_workers=1))
    assert eventually(lambda: os.listdir(tmp_path))
    worker = psutil.Process(int(os.listdir(tmp_path)[0]))
    assert eventually(lambda: worker.status() == psutil.STATUS_SLEEPING)  # on the full socket
    worker.kill()
    with pytest.raises(WorkerDied, match="sample 0"):
        next(iterator)


def stalled(method, stall, folder):
    """An iterator whose next batch is held up by `stall`."""

    def announce_and_stall():
        (folder / "stalling").touch()
        stall()

    iterator = iter(load(Items(6, at(0, announce_and_stall)), method, timeout=0.2))
    assert eventually((folder / "stalling").exists)
    return iterator


@pytest.mark.parametrize("stall", [nap, hang_in_c])
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_timeout_shows_the_stuck_workers_own_stack(tmp_path, method, stall):
    iterator = stalled(method, stall, tmp_path)
    with pytest.raises(WorkerTimeout, match=r"0.2 seconds.*sample 0") as caught:
        next(iterator)
    assert f" in {stall.__name__}\n" in str(caught.value)
    assert "pytest" not in str(caught.value)


def test_a_timeout_shows_a_threads_stack(tmp_path):
    gate = threading.Event()
    iterator = stalled("thread", gate.wait, tmp_path)
    with pytest.raises(WorkerTimeout, match=r"(?s)sample 0.*in announce_and_stall"):
        next(iterator)
    gate.set()


def test_a_worker_survives_its_timeout_however_deep_its_stack(tmp_path):
    def deep(levels=90):
        return deep(levels - 1) if levels else eventually((tmp_path / "go").exists)

    def in_many_threads():
        threads = [threading.Thread(target=deep) for _ in range(4)]
        for thread in threads:
            thread.start()
        deep()

    iterator = stalled("fork", in_many_threads, tmp_path)
    with pytest.raises(WorkerTimeout):
        next(iterator)
    (tmp_path / "go").touch()
    got = []
    while len(got) < 6:
        with contextlib.suppress(WorkerTimeout):
            got.append(next(iterator))
    assert got == list(range(6))


@pytest.mark.usefixtures("no_gc")
def test_a_timeout_does_not_keep_persistent_workers_alive(census):
    with contextlib.suppress(WorkerTimeout):
        list(load(Items(4, at(0, nap)), timeout=0.1, persistent_workers=True))
    assert not census.leaks()


@pytest.mark.usefixtures("impatient")
def test_work_left_from_an_earlier_epoch_is_not_blamed_on_this_one():
    loader = load(Items(10, at(1, nap)), num_workers=1, persistent_workers=True)
    next(iter(loader))
    loader.timeout = 0.2
    with pytest.raises(WorkerTimeout, match="for an earlier epoch"):
        next(iter(loader))


def test_a_worker_whose_exit_code_was_lost_leaves_nothing(census):
    """As when Ctrl-C comes between the call that reaps it and the storing of the result."""
    iterator = iter(load(Items(100), "fork"))
    next(iterator)
    victim = multiprocessing.active_children()[0].pid
    os.kill(victim, signal.SIGKILL)
    os.waitpid(victim, 0)
    with pytest.raises(WorkerDied):
        list(iterator)
    assert not multiprocessing.active_children()
    assert not census.leaks()
