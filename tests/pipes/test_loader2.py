"""DataLoader2: its services, pausing, and every way of ending."""

import itertools
import multiprocessing
import os
import signal
import time

import psutil
import pytest

import typedmp
from tests.pipes.support import Doubled, eventually, numbers, pipe_threads
from typedmp.pipes import (
    DataLoader2,
    InProcessReadingService,
    MultiProcessingReadingService,
    SequenceWrapper,
    SequentialReadingService,
)

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="shares counters by fork")

SERVICES = {
    "none": None,
    "in process": InProcessReadingService(prefetch_cnt=3),
    "processes": MultiProcessingReadingService(2, "fork", 3, 3),
    "threads": MultiProcessingReadingService(2, worker_method="thread"),
}
SHAPES = {
    "plain": lambda p: p,
    "threads": lambda p: Doubled(p.prefetch(4).sharding_filter()).threadpool_map(
        lambda x: x // 2, scheduled_tasks=4
    ),
    "dispatch": lambda p: p.prefetch(4).sharding_round_robin_dispatch().prefetch(4),
}


@pytest.fixture(params=SERVICES)
def service(request):
    return SERVICES[request.param]


@pytest.fixture(params=SHAPES)
def shape(request):
    return SHAPES[request.param]


@pytest.fixture(autouse=True)
def _nothing_is_left():
    def children():
        found = psutil.Process().children()
        return {child.pid for child in found if child.status() != psutil.STATUS_ZOMBIE}

    before, threads = children(), set(pipe_threads())
    yield
    eventually(lambda: set(pipe_threads()) <= threads and children() <= before)


def test_a_pause_stops_all_reading_and_loses_nothing(service, shape):
    reads = multiprocessing.RawArray("b", 90)

    def read(x):
        time.sleep(0.001)
        reads[x] += 1
        return x

    with DataLoader2(shape(numbers(90).map(read)), reading_service=service) as loader:
        items, found = iter(loader), []
        for _ in range(2):
            found += itertools.islice(items, 5)
            items.pause()
            before = list(reads)
            time.sleep(0.05)
            assert list(items) == []
            assert list(reads) == before
            items.resume()
        assert sorted([*found, *items]) == list(range(90))
    assert set(reads) == {1}


def test_a_limit_holds_again_until_it_is_lifted(service, shape):
    with DataLoader2(shape(numbers()), reading_service=service) as loader:
        items = iter(loader)
        items.limit(3)
        first = list(items)
        items.resume()
        second = list(items)
        items.limit(None)
        items.resume()
        assert (len(first), len(second)) == (3, 3)
        assert sorted([*first, *second, *items]) == sorted(loader) == list(range(20))


@pytest.mark.parametrize("when", ["not started", "mid-epoch", "paused", "after an error"])
def test_shutdown_from_any_state(service, shape, when):
    source = numbers().cycle().map(lambda x: 1 // (x - 9 if when == "after an error" else 1))
    loader = DataLoader2(shape(source), reading_service=service)
    if when != "not started":
        items = iter(loader)
        next(items)
    if when == "paused":
        items.pause()
    if when == "after an error":
        with pytest.raises(ZeroDivisionError):
            list(items)
    loader.shutdown()
    loader.shutdown()
    eventually(lambda: not pipe_threads())
    with pytest.raises(RuntimeError, match="shut down"):
        iter(loader)


def test_an_early_exit_starts_the_next_epoch_afresh_and_dropping_ends_it(service, shape):
    loader = DataLoader2(shape(numbers(60)), reading_service=service)
    next(iter(loader))
    assert sorted(loader) == list(range(60))
    next(iter(loader))


def dies_once(flag):
    def step(x):
        if x == 31 and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    return step


def test_a_dead_worker_is_an_error(shape, tmp_path):
    pipe = shape(numbers(60)).map(dies_once(tmp_path / "died"))
    loader = DataLoader2(pipe, reading_service=SERVICES["processes"])
    with loader, pytest.raises(typedmp.WorkerDied):
        list(loader)


@pytest.mark.parametrize("name", ["plain", "dispatch"])
def test_a_replaced_worker_changes_nothing(name, tmp_path):
    pipe = SHAPES[name](numbers(900)).shuffle(buffer_size=5).map(dies_once(tmp_path / "died"))
    service = MultiProcessingReadingService(2, "fork", worker_restarts=1)
    with DataLoader2(pipe, reading_service=service, seed=1) as loader:
        with pytest.warns(typedmp.LoaderWarning):
            disturbed = list(loader)
        loader.seed(1)
        assert disturbed == list(loader)


@pytest.mark.usefixtures("impatient")
def test_a_stuck_worker_times_out():
    service = MultiProcessingReadingService(1, "fork", timeout=0.3)
    loader = DataLoader2(numbers().map(lambda _: time.sleep(600)), reading_service=service)
    with loader, pytest.raises(typedmp.WorkerTimeout):
        list(loader)


def test_init_runs_once_and_reset_each_epoch_on_a_workers_share():
    calls = itertools.count()

    def init(pipe, info):
        call = next(calls)
        return pipe.map(lambda x: (x, info.worker_id, info.num_workers, call))

    def reset(pipe, info, seed):
        return pipe.header(2).map(lambda item: (item, seed))

    service = MultiProcessingReadingService(2, "fork", worker_init_fn=init, worker_reset_fn=reset)
    with DataLoader2(numbers(), reading_service=service) as loader:
        epochs = [list(loader), list(loader)]
    for epoch in epochs:
        assert [item for item, _ in epoch] == [(x, x % 2, 2, 0) for x in range(4)]
    assert len({seed for epoch in epochs for _, seed in epoch}) == 4


def test_a_function_that_returns_no_pipe_is_refused():
    service = InProcessReadingService(init_fn=lambda pipe, info: None)
    with pytest.raises(TypeError, match="must return the pipe"):
        list(DataLoader2(numbers(), reading_service=service))


def test_two_local_services_are_refused():
    with pytest.raises(ValueError, match="takes one"):
        SequentialReadingService(InProcessReadingService(), MultiProcessingReadingService())


def test_a_map_style_pipe_under_both_loaders():
    table = SequenceWrapper(range(6)).map(lambda x: (x, str(x)))
    assert list(DataLoader2(table)) == list(table)
    batches = typedmp.DataLoader(table, 3, num_workers=1)
    assert [first.tolist() for first, _ in batches] == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("workers", [0, 2, "auto"])
def test_stats_count_the_items_and_name_the_steps(workers):
    pipe = numbers(16).map(lambda x: time.sleep(0.002) or x).batch(2)
    with DataLoader2(pipe, reading_service=MultiProcessingReadingService(workers)) as loader:
        assert sorted(loader) == list(pipe)
        stats = loader.stats()
    assert (stats.batches, stats._setup.automatic) == (8, workers == "auto")
    assert stats.step_seconds["map(<lambda>)"] > 0.02
    assert "batch(2)" in stats.step_seconds


def test_automatic_workers_resume_exactly():
    def make():
        pipe = numbers(60).shuffle().map(lambda x: (x, typedmp.rng().random()))
        return DataLoader2(pipe, reading_service=MultiProcessingReadingService("auto"))

    with make() as first, make() as second:
        items = iter(first)
        list(itertools.islice(items, 21))
        second.load_state_dict(first.state_dict())
        assert list(second) == list(items)
