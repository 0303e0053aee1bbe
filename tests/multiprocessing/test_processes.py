import importlib
import multiprocessing
import multiprocessing.util
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor

import psutil
import pytest
import torch

import typedmp.multiprocessing as mp
from tests.sharing.kinds import describe, grid, make
from tests.sharing.support import PATIENCE, eventually, linux_only, run
from typedmp._errors import WorkerDied
from typedmp.multiprocessing import reductions

pytestmark = linux_only

FORK = {"start_method": "fork"}


class Diverged(Exception):
    def __init__(self, step, *, loss):
        super().__init__(f"step {step}")
        self.loss = loss


def train(rank, model, *, steps):
    for _ in range(steps):
        inputs = torch.randn(16, 2)
        model.zero_grad()
        (model(inputs) - inputs @ torch.tensor([[2.0], [-3.0]])).square().mean().backward()
        model.weight.data -= 0.1 * model.weight.grad
    return torch.tensor(rank)


class Marker(mp.get_context("forkserver" if os.name == "posix" else "spawn").Process):
    def __init__(self, tensors, conjugate, replies):
        super().__init__(target=self.mark, args=(conjugate,))
        self.tensors = tensors
        self.replies = replies

    def mark(self, conjugate):
        for tensor in self.tensors:
            tensor[0] = 1
        self.replies.put((describe(conjugate), multiprocessing.current_process() is self))


def fail_or_hang(rank, how, pids):
    pids[rank] = os.getpid()
    if rank == 1:
        eventually(pids.all)
        how()
    time.sleep(PATIENCE * 2)


def diverge():
    raise Diverged(7, loss=1.5)


def double_in_place(tensor):
    return tensor.mul_(2)


def die(*args):
    os.kill(os.getpid(), signal.SIGKILL)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_hogwild_trains_one_model_and_returns_each_ranks_result():
    model = torch.nn.Linear(2, 1, bias=False)
    assert mp.launch(train, 2)(model, steps=100) == [0, 1]
    assert torch.allclose(model.weight, torch.tensor([[2.0, -3.0]]), atol=0.01)


def test_a_process_takes_more_regions_than_a_fork_server_can_pass():
    tensors = [torch.zeros(40_000) for _ in range(300)]
    replies = mp.get_context("forkserver").Queue()
    process = Marker(tensors, make("conjugate"), replies)
    process.start()
    assert replies.get(timeout=PATIENCE) == (describe(make("conjugate")), True)
    process.join()
    assert all(tensor[0] == 1 for tensor in tensors)


def test_a_closure_can_be_launched_in_a_new_process():
    base = 10
    assert mp.launch(lambda rank, by: base + by, 1, start_method="forkserver")(5) == [15]


def test_spawn_passes_the_rank_and_arguments():
    marks = torch.zeros(3).share_memory_()
    assert mp.spawn(lambda rank, by: marks[rank].add_(by + rank), (10,), 3, **FORK) is None
    assert marks.tolist() == [10, 11, 12]


def test_spawn_can_return_before_the_ranks_end():
    go = mp.get_context("fork").Event()
    group = mp.start_processes(lambda rank: go.wait(), nprocs=2, join=False, **FORK)
    assert not group.join(0.01)
    assert len(set(group.pids())) == 2
    go.set()
    assert group.join(PATIENCE)


def test_a_failing_rank_ends_the_others_and_raises_its_own_exception():
    pids = torch.zeros(3, dtype=torch.int64).share_memory_()
    with pytest.raises(Diverged, match="step 7") as caught:
        mp.spawn(fail_or_hang, (diverge, pids), 3, **FORK)
    assert caught.value.loss == 1.5
    cause = caught.value.__cause__
    assert isinstance(cause, mp.ProcessRaisedException)
    assert cause.error_index == 1
    assert "in diverge" in "".join(traceback.format_exception(caught.value))
    assert all(map(is_gone, pids.tolist()))


@pytest.mark.parametrize(
    ("how", "message"), [(die, "signal SIGKILL"), (lambda: sys.exit(3), "exit code 3")]
)
def test_a_rank_that_dies_is_named(how, message):
    pids = torch.zeros(2, dtype=torch.int64).share_memory_()
    with pytest.raises(mp.ProcessExitedException, match=f"process 1 terminated with {message}"):
        mp.launch(fail_or_hang, 2, **FORK)(how, pids)
    assert all(map(is_gone, pids.tolist()))


def test_a_rank_that_ignores_termination_is_killed():
    def stubborn(rank, pids):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        fail_or_hang(rank, diverge, pids)

    pids = torch.zeros(2, dtype=torch.int64).share_memory_()
    group = mp.spawn(stubborn, (pids,), 2, join=False, **FORK)
    with pytest.raises(Diverged):
        group.join(grace_period=0.05)
    assert all(map(is_gone, pids.tolist()))


def test_joining_again_does_not_hide_a_failure():
    group = mp.spawn(lambda rank: diverge(), join=False, **FORK)
    for _ in range(2):
        with pytest.raises(Diverged):
            group.join()


@pytest.mark.parametrize("kind", ["Queue", "JoinableQueue", "SimpleQueue"])
def test_a_queue_for_forks_tells_a_spawned_process_what_to_use(kind):
    queue = getattr(mp.get_context("fork"), kind)[int]()
    assert type(queue) is getattr(mp, kind)
    with pytest.raises(RuntimeError, match=rf'get_context\("spawn"\)\.{kind}\(\)'):
        mp.spawn(print, (queue,))


def test_a_failing_rank_keeps_its_last_output(tmp_path):
    def last_words(rank):
        sys.stdout = (tmp_path / "log").open("w")
        print("the loss is NaN")
        multiprocessing.util.Finalize(None, time.sleep, (PATIENCE,), exitpriority=0)
        diverge()

    with pytest.raises(Diverged):
        mp.spawn(last_words, **FORK)
    assert (tmp_path / "log").read_text() == "the loss is NaN\n"


def test_ranks_end_with_their_owner():
    pids = torch.zeros(2, dtype=torch.int64).share_memory_()
    owner = mp.get_context("fork").Process(
        target=lambda: mp.spawn(fail_or_hang, (list, pids), 2, **FORK)
    )
    owner.start()
    eventually(pids.all)
    owner.kill()
    owner.join()
    assert eventually(lambda: all(map(is_gone, pids.tolist())))


def test_launch_needs_a_result_that_can_cross():
    with pytest.raises(TypeError, match="lock"):
        mp.launch(lambda rank: threading.Lock(), 1, **FORK)()
    with pytest.raises(mp.ProcessExitedException, match="before returning"):
        mp.launch(lambda rank: sys.exit(0), 1, **FORK)()


def test_launch_returns_results_larger_than_a_pipe():
    results = mp.launch(lambda rank: bytes([rank]) * 1_000_000, 2, **FORK)()
    assert results == [b"\0" * 1_000_000, b"\1" * 1_000_000]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mp.spawn(print, nprocs=0), ValueError, "at least 1"),
        (lambda: mp.spawn(print, args=grid()), TypeError, "must be a tuple"),
        (lambda: mp.launch(None, 1), TypeError, "must be a function"),
        (lambda: mp.get_context("thread"), ValueError, "thread"),
        (lambda: mp.spawn(print, (threading.Lock(),)), TypeError, "lock"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_pool_shares_tasks_and_results(method):
    with mp.get_context(method).Pool(1, maxtasksperchild=3) as pool:
        tensors = [torch.ones(2), torch.ones(2)]
        results = pool.map(double_in_place, tensors, chunksize=2)
        assert [result.data_ptr() for result in results] == [t.data_ptr() for t in tensors]
        assert tensors[0].tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="non-leaf"):
            pool.apply(abs, (grid().requires_grad_() + 1,))
        assert pool.starmap(pow, [(2, 3)]) == [8]


def test_a_pool_replaces_workers_that_retire():
    with mp.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        assert len({pool.apply(os.getpid) for _ in range(3)}) == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda pool: pool.apply(die),
        lambda pool: pool.map(die, [1]),
        lambda pool: list(pool.imap(die, [1])),
        lambda pool: list(pool.imap_unordered(die, [1])),
    ],
)
def test_a_killed_pool_worker_fails_the_call_and_is_replaced(call):
    with mp.get_context("fork").Pool(2) as pool:
        with pytest.raises(WorkerDied, match="exit code -9"):
            call(pool)
        assert pool.map(abs, [-1, -2]) == [1, 2]
        pool.close()
        pool.join()


def test_a_context_serves_code_written_for_the_standard_one():
    context = mp.get_context("fork")
    with ProcessPoolExecutor(1, context) as executor:
        assert executor.submit(grid).result(PATIENCE).equal(grid())
    loader = torch.utils.data.DataLoader(
        range(4), 2, num_workers=1, multiprocessing_context=context
    )
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]


def test_every_name_of_torchs_module_is_here():
    spawning = importlib.import_module("torch.multiprocessing.spawn")
    exported = {name for name in spawning.__all__ if hasattr(torch.multiprocessing, name)}
    assert {*torch.multiprocessing.__all__, *exported} <= set(mp.__all__)


def test_reducers_and_their_partners_share_memory():
    tensor = grid()
    rebuild, arguments = reductions.reduce_tensor(tensor[1:])
    assert rebuild is reductions.rebuild_tensor
    assert rebuild(*arguments).data_ptr() == tensor[1:].data_ptr()
    rebuild, arguments = reductions.reduce_storage(tensor.untyped_storage())
    assert rebuild is reductions.rebuild_storage
    assert rebuild(*arguments) is tensor.untyped_storage()


def echo_described(connection):
    while True:
        connection.send(describe(connection.recv()))


@pytest.mark.filterwarnings("ignore:(?i).*(nested tensors|sparse|quantiz)")
def test_init_reductions_serves_the_standard_library():
    def check():
        reductions.init_reductions()
        context = multiprocessing.get_context("fork")
        mine, theirs = context.Pipe()
        echo = context.Process(target=echo_described, args=(theirs,), daemon=True)
        echo.start()
        theirs.close()
        for kind in ("conjugate", "quantized", "uint16 subclass", "parameter subclass", "jagged"):
            mine.send(make(kind))
            assert mine.recv() == describe(make(kind))

    run(check)


def test_importing_registers_and_starts_nothing():
    script = """
import threading, multiprocessing, torch
from multiprocessing.reduction import ForkingPickler
before = dict(ForkingPickler._extra_reducers)
import typedmp.multiprocessing, typedmp.multiprocessing.reductions
for kind, reducer in ForkingPickler._extra_reducers.items():
    assert kind.__module__.startswith("typedmp") or not reducer.__module__.startswith("typedmp")
assert before.items() <= ForkingPickler._extra_reducers.items()
assert threading.active_count() == 1
assert multiprocessing.get_start_method(allow_none=True) is None
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=PATIENCE).returncode == 0
