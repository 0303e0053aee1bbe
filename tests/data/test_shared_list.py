import copy
import dataclasses
import gc
import multiprocessing
import os
import pickle
import sys
import threading
import tracemalloc
from collections.abc import Sequence

import numpy as np
import psutil
import pytest
import torch
import torch.distributed as dist

import typedmp
from tests.data.compare import assert_same
from tests.data.memory_datasets import Growth, Records, record
from tests.distributed.launch import torchrun
from typedmp import SharedList
from typedmp._loader.checks import copied_memory
from typedmp._loader.checks.copied_memory import CopiedMemoryCheck

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("length", [0, 1, 7])
def test_it_reads_like_a_list(length):
    plain = [record(number) for number in range(length)]
    shared = SharedList(iter(plain))
    assert isinstance(shared, Sequence)
    assert (len(shared), list(shared), list(reversed(shared))) == (length, plain, plain[::-1])
    for index in range(-length, length):
        assert shared[index] == shared[np.int32(index)] == shared[torch.tensor(index)]
        assert shared[index] == plain[index]
    for part in (slice(None), slice(1, -1), slice(None, None, -2), slice(50, 60)):
        assert shared[part] == plain[part]
    for index in (length, -length - 1, 2**70):
        with pytest.raises(IndexError, match="out of range"):
            shared[index]
    with pytest.raises(TypeError, match="str"):
        shared["0"]
    with pytest.raises(TypeError, match="assignment"):
        shared[0] = None


def test_records_of_every_kind_come_back_as_they_were_and_as_copies():
    table = torch.arange(1_000_000.0).view(-1, 4)
    plain = [
        *(None, "é", b"x" * 3_000_000, table[5], table[:3].T, table[0, 0], table[:0]),
        *(torch.ones(2, dtype=torch.bfloat16), np.arange(6).reshape(2, 3).T, [np.float32(1)]),
    ]
    shared = SharedList(plain)
    assert "2.9 MiB" in repr(shared)  # a row does not bring its table along
    shared[3].zero_()
    shared[8].fill(0)
    assert_same(list(shared), plain)


def test_a_record_that_cannot_be_pickled_is_named():
    with pytest.raises(TypeError, match=r"(?s)lock.*record 1: \{'guard'"):
        SharedList([0, {"guard": threading.Lock()}])


def test_building_does_not_hold_the_records():
    tracemalloc.start()
    try:
        shared = SharedList(bytes(10_000) for _ in range(3000))
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()
    assert len(shared) == 3000


@pytest.mark.parametrize("protocol", [2, 5])
def test_an_ordinary_pickle_outlives_the_list(protocol):
    saved = pickle.dumps(SharedList("abc"), protocol)
    gc.collect()
    assert list(pickle.loads(saved)) == list(copy.deepcopy(SharedList("abc"))) == list("abc")


@on_linux
def test_nothing_outlives_the_list():
    gc.collect()
    before = psutil.Process().num_fds()
    SharedList(range(10))[3]
    assert psutil.Process().num_fds() == before


@pytest.fixture(scope="module")
def many():
    return SharedList((record(number) | {"text": "x" * 500}) for number in range(40_000))


@on_linux
@pytest.mark.parametrize(
    ("loader", "method"),
    [
        *((typedmp.DataLoader, method) for method in ("fork", "forkserver", "spawn")),
        *((torch.utils.data.DataLoader, method) for method in ("fork", "forkserver")),
    ],
)
def test_a_worker_reads_the_very_same_memory(many, loader, method):
    options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": method}
    [(total, growth)] = loader(Growth(many), **options)
    assert total == 40 * sum(range(1000))
    assert growth < 2 << 20  # of 23 MiB


@on_linux
def test_a_message_holds_no_copy(many):
    message = multiprocessing.reduction.ForkingPickler.dumps(many)
    assert len(message) < 1000
    assert pickle.loads(message)[-1] == many[-1]


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_records_of_a_local_class_reach_workers(method):
    if method not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform has no {method}")

    def build():
        @dataclasses.dataclass
        class Point:
            x: int

        return SharedList(map(Point, range(4)))

    points = build()
    gc.collect()
    [batch] = typedmp.DataLoader(points, 4, num_workers=1, multiprocessing_context=method)
    assert batch.x.tolist() == [0, 1, 2, 3]


def on_each_rank():
    dist.init_process_group("gloo")
    rank, read = dist.get_rank(), []
    shared = SharedList((read.append(n) or n for n in range(5)), distributed=True)
    with pytest.raises(RuntimeError if rank else ZeroDivisionError, match="division by zero"):
        SharedList((1 / n for n in range(5)), distributed=True)
    groups = [dist.new_group([each]) for each in range(2)]
    alone = SharedList([rank], distributed=groups[rank])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: f"machine-{rank}")
        apart = SharedList([rank], distributed=True)
    dist.destroy_process_group()
    return list(shared), len(read), os.fstat(shared._file._descriptor).st_ino, *alone, *apart


def test_the_ranks_of_a_machine_share_one():
    first, second = torchrun(on_each_rank, 2)
    assert first == ([0, 1, 2, 3, 4], 5, second[2], 0, 0)
    assert second == ([0, 1, 2, 3, 4], 0, first[2], 1, 1)


def test_distributed_needs_a_group_only_if_there_are_other_ranks(monkeypatch):
    assert list(SharedList([1], distributed=True)) == [1]
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="init_process_group"):
        SharedList([1], distributed=True)


def warnings_of_a_forked_reader(dataset, read):
    def work(connection):
        check, kept, said = CopiedMemoryCheck(dataset), [], []
        for batch in range(32):
            kept.append(read(batch))
            said.append(check.after_batch())
        connection.send([text for text in said if text])

    here, there = multiprocessing.Pipe()
    worker = multiprocessing.get_context("fork").Process(target=work, args=(there,))
    gc.disable()  # a collection in either process would copy the pages of every record
    try:
        worker.start()
        there.close()
        said = here.recv()
    finally:
        gc.enable()
    worker.join()
    return said


class Untouchable:
    def refuse(self, *_):
        raise SystemExit("the user's code was called")

    __len__ = __iter__ = __getitem__ = __sizeof__ = __getattribute__ = items = values = refuse


@pytest.mark.parametrize("base", [list, tuple, dict, set])
def test_the_check_runs_none_of_the_users_code(base):
    kind = type("Kind", (Untouchable, base), {"__hash__": object.__hash__})
    container = kind(dict.fromkeys((Untouchable() for _ in range(2000)), kind()))
    assert copied_memory._estimated_size(container) > 2000 * 16
    assert CopiedMemoryCheck(Records(container)).after_batch() is None


@on_linux
def test_the_loader_names_the_attribute_that_its_workers_copy():
    dataset = Records(np.array(list(map(record, range(200_000)))))
    options = {"shuffle": True, "num_workers": 2, "multiprocessing_context": "fork"}
    with pytest.warns(typedmp.LoaderWarning, match=r"dataset\.records .*SharedList") as caught:
        assert len(list(typedmp.DataLoader(dataset, 5000, **options))) == 40
    assert [each.category for each in caught].count(typedmp.LoaderWarning) == 1


@on_linux
def test_a_worker_that_copies_a_list_says_so_once(many):
    dataset = torch.utils.data.Subset(Records(list(map(record, range(200_000)))), range(200_000))
    [text] = warnings_of_a_forked_reader(
        dataset, lambda n: sum(dataset[i] for i in range(n, 200_000, 32))
    )
    assert text.startswith("dataset.dataset.records holds about")
    assert "SharedList" in text
    # Memory that the worker allocates is no copy.
    assert not warnings_of_a_forked_reader(dataset, lambda _: np.ones(1 << 19))
    assert not warnings_of_a_forked_reader(Records(many), lambda n: len(many[n::32]))


@on_linux
def test_reusing_heap_that_the_parent_freed_is_no_copy():
    dataset = Records(list(map(record, range(200_000))))
    np.ones(3 << 20)  # once this is freed, glibc serves smaller blocks from its heap
    blocks = [np.ones(1 << 19) for _ in range(30)]
    del blocks[:-1]  # the last keeps the heap from shrinking
    assert not warnings_of_a_forked_reader(dataset, lambda _: np.ones(1 << 19))
