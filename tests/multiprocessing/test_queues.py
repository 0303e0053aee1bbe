import multiprocessing.connection
import os
import pickle
import queue
import threading

import pytest
import torch

import typedmp.multiprocessing as mp
from tests.sharing.kinds import KINDS, TORCH_NOTICES, describe, grid, make
from tests.sharing.support import PATIENCE, Peer, linux_only, run, running
from typedmp._ipc.sockets import descriptors

pytestmark = [linux_only, pytest.mark.filterwarnings(f"ignore:{TORCH_NOTICES}")]


@pytest.fixture
def context():
    return mp.get_context("fork")


@pytest.fixture(scope="module")
def spawned():
    with Peer("spawn") as peer:
        yield peer


def describe_there(kept, tensor):
    return describe(tensor)


def put_all(channel, items):
    for item in items:
        channel.put(item)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_reaches_a_new_interpreter(spawned, kind):
    sent = make(kind)
    assert spawned(describe_there, sent) == describe(sent) == describe(make(kind))


@pytest.mark.parametrize("backing", ["memfd", "file", "none"])
def test_every_kind_can_be_read_after_its_sender_has_exited(context, monkeypatch, backing):
    monkeypatch.setenv("TYPEDMP_SHARED_MEMORY", backing)
    channel = context.Queue()
    run(put_all, channel, map(make, KINDS))
    for kind in KINDS:
        assert describe(channel.get_nowait()) == describe(make(kind))


@pytest.mark.parametrize("name", ["Queue", "SimpleQueue", "JoinableQueue"])
def test_what_cannot_cross_raises_in_put_and_costs_nothing(context, name):
    channel = getattr(mp, name)[object](ctx=context)
    with pytest.raises(RuntimeError, match="non-leaf"):
        channel.put(grid().requires_grad_() + 1)
    with pytest.raises(TypeError, match="lock"):
        channel.put([grid(), threading.Lock()])
    channel.put("next")
    assert channel.get() == "next"
    assert channel.empty()


def test_a_bounded_queue_counts_its_places():
    channel = mp.Queue[int](2, ctx=mp.get_context("fork"))
    with pytest.raises(TypeError):
        channel.put(threading.Lock())
    put_all(channel, [1, 2])
    assert (channel.qsize(), channel.full()) == (2, True)
    with pytest.raises(queue.Full):
        channel.put_nowait(3)
    with pytest.raises(queue.Full):
        channel.put(3, timeout=0.01)
    assert [channel.get(), channel.get()] == [1, 2]
    with pytest.raises(queue.Empty):
        channel.get(timeout=0.01)
    with pytest.raises(queue.Empty):
        channel.get_nowait()


def test_put_never_blocks_and_keeps_order(context):
    channel = context.Queue()
    items = [(n, torch.tensor(n), bytes(100_000 if n % 100 == 50 else 0)) for n in range(1000)]
    put_all(channel, items)
    assert [channel.get(timeout=PATIENCE) for _ in items] == items


def test_put_takes_a_snapshot_of_containers(context):
    channel, item = context.Queue(), [1]
    channel.put(item)
    item.append(2)
    assert channel.get() == [1]


def test_a_process_writes_its_backlog_before_it_exits(context):
    channel = context.Queue()
    with running(put_all, channel, map(torch.tensor, range(1000))):
        assert [channel.get(timeout=PATIENCE).item() for _ in range(1000)] == list(range(1000))


def test_cancel_join_thread_lets_a_process_exit(context):
    def flood(channel):
        channel.cancel_join_thread()
        channel.put(bytes(1 << 20))

    channel = context.Queue()
    with running(flood, channel) as process:
        process.join(PATIENCE)
        assert process.exitcode == 0


def test_many_producers_and_consumers_lose_nothing(context):
    tasks, sums = context.JoinableQueue(20), context.SimpleQueue()

    def consume():
        got = []
        for number, tensor in iter(tasks.get, None):
            got.append(number if tensor.eq(number).all() else None)
            tasks.task_done()
        sums.put(got)

    def produce(start):
        for n in range(start, 600, 2):
            tasks.put((n, torch.full((40_000 if n % 50 == 0 else 3,), n)))

    with running(consume), running(consume):
        with running(produce, 0), running(produce, 1):
            pass
        tasks.join()
        put_all(tasks, [None, None])
        assert sorted(sums.get() + sums.get()) == list(range(600))


def test_task_done_cannot_outrun_put(context):
    with pytest.raises(ValueError, match="too many"):
        context.JoinableQueue().task_done()


def test_a_reader_killed_while_waiting_leaves_the_queue_usable(context):
    channel, ready = context.Queue(), context.Event()
    reader = context.Process(target=lambda: (ready.set(), channel.get()))
    reader.start()
    assert ready.wait(PATIENCE)
    reader.join(0.2)
    reader.kill()
    reader.join()
    channel.put(1)
    assert channel.get(timeout=PATIENCE) == 1


def test_a_closed_queue_refuses(context):
    channel = context.Queue()
    with pytest.raises(ValueError, match="close the queue"):
        channel.join_thread()
    channel.put(bytes(1 << 20))
    channel.close()
    channel.join_thread()  # ends although nobody reads, because nobody can
    for use in (channel.get, lambda: channel.put(1)):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_a_queue_is_passed_only_to_a_starting_process(context):
    with pytest.raises(RuntimeError, match="inheritance"):
        pickle.dumps(context.Queue())


def test_a_pipe_is_a_standard_connection():
    reader, writer = mp.Pipe[int](duplex=False)
    with pytest.raises(OSError, match="read-only"):
        reader.send(1)
    writer.send_bytes(pickle.dumps(1))
    assert multiprocessing.connection.wait([reader], PATIENCE) == [reader]
    assert reader.recv() == 1
    writer.close()
    with pytest.raises(EOFError):
        reader.recv()


def reply_on(kept, connection):
    connection.send(grid())


def test_a_connection_can_itself_be_sent(spawned):
    mine, theirs = mp.Pipe()
    spawned(reply_on, theirs)
    assert torch.equal(mine.recv(), grid())


def test_descriptors_left_by_an_interrupted_send_are_skipped():
    first, second = mp.Pipe()
    stray = descriptors.Descriptor(os.open(os.devnull, os.O_RDONLY))
    descriptors.send_descriptors(first._side, b"whatever", [stray])
    first.send(grid())
    assert torch.equal(second.recv(), grid())
