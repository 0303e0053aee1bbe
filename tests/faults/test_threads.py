"""`worker_method="thread"`: the same batches without processes, or a refusal with its reason."""

import os
import random
import threading

import numpy as np
import pytest
import torch

import typedmp
from tests.faults.support import BulkItems, Items, Stream, at, load, raises
from typedmp.pipes import IterableWrapper


def test_threads_of_this_process_load_at_the_same_time():
    together = threading.Barrier(4, timeout=60)

    def meet(_):
        together.wait()
        return os.getpid(), threading.get_ident()

    places = list(load(Items(8, meet), "thread", num_workers=4))
    assert {process for process, _ in places} == {os.getpid()}
    assert len({thread for _, thread in places} - {threading.get_ident()}) == 4


def drawn(index):
    return index + typedmp.rng().random()


def two_epochs(loader):
    return [[batch.tolist() for batch in loader] for _ in range(2)]


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("workers", [1, 4])
def test_rng_gives_the_batches_of_any_other_placement(workers, persistent):
    options = {"batch_size": 3, "shuffle": True, "seed": 1}
    dataset = Items(20, drawn)
    threads = load(dataset, "thread", num_workers=workers, persistent_workers=persistent, **options)
    assert two_epochs(threads) == two_epochs(load(dataset, "inline", **options))


@pytest.mark.parametrize("split", ["sharding_filter", "sharding_round_robin_dispatch"])
def test_a_pipe_gives_the_batches_that_processes_give(split):
    pipe = getattr(IterableWrapper(range(20)).shuffle(), split)().map(drawn)
    epochs = two_epochs(load(pipe, "thread", batch_size=3, seed=1))
    assert epochs == two_epochs(load(pipe, "fork", batch_size=3, seed=1))
    assert sorted(int(item) for batch in epochs[0] for item in batch) == list(range(20))


def global_states():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def test_the_training_loops_generators_are_left_alone():
    before = global_states()
    assert len(list(load(Items(20, drawn), "thread", shuffle=True, seed=1))) == 20
    assert global_states() == before


def test_the_search_for_a_bad_sample_does_not_rewind_the_training_loops_generators():
    searching, drew = threading.Event(), threading.Event()

    class Searched(BulkItems):
        def __getitems__(self, indices):
            if len(indices) == 1:
                searching.set()
                drew.wait(60)
            return super().__getitems__(indices)

    dataset = Searched(2, at(0, raises(KeyError())))
    iterator = iter(load(dataset, "thread", batch_size=2, skip_errors=1))
    searching.wait(60)
    torch.rand(3)
    after_the_draw = global_states()
    drew.set()
    assert list(iterator) == [1]
    assert global_states() == after_the_draw


def test_batches_need_not_be_picklable():
    lock = threading.Lock()
    assert list(load(Items(2, lambda _: lock), "thread")) == [lock, lock]


def test_out_of_order_a_slow_sample_holds_up_no_other():
    gate = threading.Event()
    iterator = iter(load(Items(10, at(0, gate.wait)), "thread", in_order=False))
    early = [next(iterator) for _ in range(8)]
    gate.set()
    assert sorted([*early, *iterator]) == list(range(10))


def test_system_exit_in_a_thread_reaches_the_consumer():
    iterator = iter(load(Items(3, at(0, raises(SystemExit(3)))), "thread"))
    with pytest.raises(SystemExit):
        next(iterator)
    with pytest.raises(RuntimeError, match="stopped by SystemExit"):
        next(iterator)


@pytest.mark.usefixtures("impatient")
def test_a_stuck_thread_does_not_hold_up_closing_and_loads_nothing_more():
    gate, entered, loaded = threading.Event(), threading.Event(), []

    def make(index):
        loaded.append(index)
        entered.set()
        gate.wait()

    iterator = iter(load(Items(10, make), "thread", num_workers=1))
    entered.wait(60)
    (thread,) = [each for each in threading.enumerate() if each.name == "typedmp-worker-0"]
    del iterator
    assert thread.is_alive()
    gate.set()
    thread.join(60)
    assert loaded == [0]


class WithState(Items):
    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@pytest.mark.parametrize(
    ("dataset", "options", "reason"),
    [
        (Stream(2), {}, "an IterableDataset, whose replicas"),
        (torch.utils.data.datapipes.map.SequenceWrapper([1]), {}, "sharded in place"),
        (WithState(2), {}, "a dataset with a state_dict"),
        (Items(2), {"worker_init_fn": print}, "worker_init_fn, which would act on"),
        (Items(2), {"multiprocessing_context": "fork"}, "starts processes"),
        (Items(2), {"worker_restarts": 1}, "a thread cannot be killed"),
    ],
)
def test_what_threads_cannot_do_safely_is_refused(dataset, options, reason):
    with pytest.raises(ValueError, match=reason):
        load(dataset, "thread", **options)


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="'multiprocessing', 'thread'"):
        typedmp.DataLoader(Items(2), worker_method="threads")
