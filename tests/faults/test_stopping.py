"""Who waits for the sample in hand when an epoch ends early, and what signals do to workers."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
import time

import psutil
import pytest

import typedmp
from tests.faults.support import Items, Stream, at, die, eventually, load, nap, pid


def writer(folder):
    """Sample 1 writes a file in two halves. Later ones only leave a mark."""

    def make(index):
        if index == 1:
            with open(folder / "features", "w") as file:
                file.write("first half,")
                file.flush()
                time.sleep(1)
                file.write("second half")
        elif index:
            (folder / f"began {index}").touch()
        return index

    return make


def is_half_written(folder):
    return (folder / "features").exists() and (folder / "features").stat().st_size


class Awaits(Items):
    async def __getitem__(self, index):
        return await asyncio.to_thread(self.make, index)


@pytest.mark.parametrize(
    ("kind", "method", "options"),
    [
        (Items, "fork", {}),
        (Items, "forkserver", {"seed": 0}),
        (Items, "thread", {}),
        (Items, "fork", {"num_workers": "auto", "max_cores": 0.03}),
        (Awaits, "fork", {}),
        (Stream, "fork", {}),
    ],
)
def test_break_lets_a_worker_finish_its_sample_and_start_no_other(tmp_path, kind, method, options):
    batches = (
        {"batch_size": None}
        if kind is Stream
        else {"batch_size": 1, "batch_sampler": [[0], [1, 2, 3]]}
    )
    batches = iter(
        load(kind(4, writer(tmp_path)), method, **{"num_workers": 1} | batches | options)
    )
    next(batches)
    assert eventually(lambda: is_half_written(tmp_path))
    del batches
    assert os.listdir(tmp_path) == ["features"]
    assert (tmp_path / "features").read_text() == "first half,second half"


@pytest.mark.parametrize("method", ["inline", "fork"])
def test_samples_in_flight_under_concurrency_are_finished_too(tmp_path, method):
    batches = iter(load(Items(2, writer(tmp_path)), method, concurrency=2))
    assert eventually(lambda: is_half_written(tmp_path))
    del batches
    assert (tmp_path / "features").read_text() == "first half,second half"


def napping(folder):
    def make(index):
        if index:
            (folder / str(os.getpid())).touch()
            nap()

    return make


def test_a_timeout_or_a_death_waits_for_no_other_worker(tmp_path, waits):
    def fatal(index):
        return (
            eventually(lambda: os.listdir(tmp_path)) and die()
            if index == 0
            else napping(tmp_path)(1)
        )

    with pytest.raises(typedmp.WorkerDied):
        list(load(Items(4, fatal)))
    with pytest.raises(typedmp.WorkerTimeout):
        list(load(Items(4, at(1, nap)), timeout=0.5))
    assert waits == []


@pytest.mark.parametrize("where", ["next", "step", "with"])
def test_nothing_waits_after_ctrl_c(tmp_path, waits, where):
    steps = []

    def is_waiting_for_a_sample_that_naps():
        frame = sys._current_frames()[threading.main_thread().ident] if steps else None
        return frame is not None and frame.f_code.co_name == "select"

    def press():
        """As a terminal does, to every process."""
        assert eventually(lambda: len(os.listdir(tmp_path)) == 2)
        assert where != "next" or eventually(is_waiting_for_a_sample_that_naps)
        for worker in os.listdir(tmp_path) if where == "step" else ():
            os.kill(int(worker), signal.SIGINT)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def train():
        loader = load(Items(4, napping(tmp_path)))
        presser.start()
        if where == "with":
            with loader:
                kept = iter(loader)
                nap()
                del kept
        for _ in loader:
            steps.append(None)
            time.sleep(600 * (where == "step"))

    presser = threading.Thread(target=press)
    with pytest.raises(KeyboardInterrupt):
        train()
    presser.join()
    assert waits == []


def test_a_ctrl_c_that_the_program_has_got_over_does_not_hurry_a_later_break(tmp_path):
    def make(index):
        if index == 0:
            signal.raise_signal(signal.SIGINT)
        return writer(tmp_path)(index)

    batches = iter(load(Items(2, make), num_workers=1))
    next(batches)
    assert eventually(lambda: is_half_written(tmp_path))
    del batches
    assert (tmp_path / "features").read_text() == "first half,second half"


@pytest.fixture
def handled_by(tmp_path):
    """Installs a handler that notes which processes have run it."""
    before = {}

    def install(number):
        before[number] = signal.signal(number, lambda *_: (tmp_path / str(os.getpid())).touch())
        return lambda: {int(name) for name in os.listdir(tmp_path)}

    yield install
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("installed", ["before", "after"])
@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP])
def test_a_signal_to_the_whole_job_is_the_training_processs_alone(
    handled_by, number, method, installed
):
    ran_in = handled_by(number) if installed == "before" else None
    batches = iter(load(Items(40, pid), method, worker_restarts=1))
    workers = {next(batches), next(batches)}
    ran_in = ran_in or handled_by(number)
    helpers = {psutil.Process(each).ppid() for each in workers}
    helpers |= {each.pid for each in multiprocessing.active_children()}
    for process in workers | helpers | {os.getpid()}:
        os.kill(process, number)
    assert set(batches) == workers
    assert ran_in() == {os.getpid()}


def test_a_signal_that_the_program_does_not_handle_kills_a_worker():
    batches = iter(load(Items(10**6, pid)))
    os.kill(next(batches), signal.SIGTERM)
    with pytest.raises(typedmp.WorkerDied, match="SIGTERM"):
        list(batches)


def test_a_datasets_own_timer_still_runs_the_programs_handler(handled_by):
    ran_in = handled_by(signal.SIGALRM)
    (worker,) = load(Items(1, lambda _: signal.raise_signal(signal.SIGALRM) or os.getpid()))
    assert ran_in() == {worker}


class CleansUp(Items):
    """What its worker puts on it is dropped, and so finalized, when the worker leaves."""

    def __init__(self, clean_up):
        super().__init__(1)
        self.clean_up = clean_up

    def __getitem__(self, index):
        clean_up = self.clean_up
        self.handle = type("Handle", (), {"__del__": lambda _: clean_up()})()
        return index


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="only Linux tells")
def test_a_worker_that_only_lacks_a_core_finishes_its_clean_up(impatient, tmp_path):
    core = {min(os.sched_getaffinity(0))}

    def compute(seconds):
        os.sched_setaffinity(0, core)
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass
        (tmp_path / str(seconds)).touch()

    fork = multiprocessing.get_context("fork")
    rivals = [fork.Process(target=compute, args=(60,)) for _ in range(4)]
    for rival in rivals:
        rival.start()
    try:
        list(load(CleansUp(lambda: compute(0.5)), num_workers=1))
    finally:
        for rival in rivals:
            rival.kill()
            rival.join()
            rival.close()
    assert (tmp_path / "0.5").exists()
