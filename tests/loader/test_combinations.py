"""Options that have to work together, and draws that are refused because they cannot repeat."""

import asyncio
import inspect
import os
import random
import signal
import sys
import time

import pytest
import torch

import typedmp
from tests.distributed.launch import attempt
from tests.faults.support import Items
from tests.forked_ranks import on_ranks
from tests.loader.datasets import draws
from typedmp import DataLoader, DistributedSampler

forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")

ON_THREADS = [
    {"concurrency": 4},
    {"concurrency": 4, "num_workers": 1},
    {"num_workers": 2, "worker_method": "thread"},
    {"num_workers": 2, "worker_method": "thread", "concurrency": 2},
]


def flat(loader):
    return [value for batch in loader for value in batch.tolist()]


class Keeps(Items):
    def __init__(self):
        self.count, self.source = 8, random.Random(0)

    def __getitem__(self, _):
        return self.source.random()


@pytest.mark.parametrize("options", ON_THREADS)
@pytest.mark.parametrize("dataset", [Items(8, lambda _: random.random()), Keeps()])
def test_a_seed_on_threads_refuses_draws_from_a_shared_generator(dataset, options):
    batches = iter(DataLoader(dataset, 2, seed=0, skip_errors=9, **options))
    for _ in range(2):
        with pytest.raises(ValueError, match=r"typedmp\.rng\(\).*collate_fn"):
            next(batches)


@pytest.mark.parametrize("options", ON_THREADS[:2])
def test_under_concurrency_collate_fn_may_draw_from_the_global_generators(options):
    def run(**more):
        return list(DataLoader(range(12), 3, seed=0, collate_fn=lambda s: (s, draws()), **more))

    assert run(**options) == run()


@pytest.mark.parametrize("options", [*ON_THREADS, {"concurrency": 4, "num_workers": "auto"}])
def test_without_a_seed_draws_on_threads_do_not_repeat(options):
    dataset = Items(64, lambda _: time.sleep(0.001) or random.random())
    assert len(set(flat(DataLoader(dataset, 4, **options)))) == 64


class Awaits(Items):
    async def __getitem__(self, index):
        await asyncio.sleep(0)
        return self.make(index)


def test_an_async_dataset_without_concurrency_is_seeded_as_any_other():
    def run(kind):
        with DataLoader(kind(9, lambda _: draws()), 2, seed=0, collate_fn=list) as loader:
            return list(loader)

    assert run(Awaits) == run(Items)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_sys_exit_in_an_async_dataset_comes_out_of_next(concurrency):
    dataset = Awaits(8, lambda index: sys.exit("no bucket") if index == 5 else index)
    with DataLoader(dataset, 2, concurrency=concurrency) as loader:
        with pytest.raises(SystemExit, match="no bucket"):
            list(loader)
        dataset.make = int
        assert flat(loader) == list(range(8))


@pytest.mark.parametrize("concurrency", [1, 2])
def test_retries_apply_while_a_bulk_load_is_searched_for_bad_samples(concurrency):
    class Bulk(list):
        passing_errors = 1

        def __getitems__(self, indices):
            if 0 in indices:
                raise ValueError("damaged")
            if 1 in indices and self.passing_errors:
                self.passing_errors -= 1
                raise ConnectionError
            return indices

    options = {"retries": 1, "skip_errors": 3, "concurrency": concurrency}
    assert flat(DataLoader(Bulk(range(3)), 3, **options)) == [1, 2]


@forks
@pytest.mark.filterwarnings("ignore:Restarting a worker")
def test_the_sample_that_kills_a_worker_is_named_under_concurrency():
    def make(index):
        time.sleep(0.02 if index == 5 else 0.1)
        return os.kill(os.getpid(), signal.SIGKILL) if index == 5 else index

    loader = DataLoader(Items(8, make), 2, num_workers=1, concurrency=8, worker_restarts=5)
    with pytest.raises(typedmp.WorkerDied, match="loading sample 5, for the second time"):
        list(loader)


def test_a_trace_that_cannot_be_written_costs_only_the_trace(tmp_path):
    batches = iter(DataLoader(range(1200), trace=tmp_path / "trace.json"))
    (tmp_path / "trace.json").unlink()
    with pytest.warns(typedmp.LoaderWarning, match="The trace ends here"):
        assert flat(batches) == list(range(1200))


@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: typedmp.Subset(each, range(4))])
def test_a_forwarded_getitems_does_not_pass_over_a_wrappers_getitem(wrap):
    class Doubles:
        inner = typedmp.Subset(range(4), range(4))

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __len__(self):
            return 4

        def __getitem__(self, index):
            return 2 * self.inner[index]

    assert flat(DataLoader(wrap(Doubles()), 4)) == [0, 2, 4, 6]


def test_assigning_an_option_sets_it_on_our_class_and_never_on_a_subclass():
    class Subclass(DataLoader):
        def set_seed(self, seed):
            self.seed = seed

    def order(loader):
        loader.set_epoch(0)
        return flat(loader)

    ours, theirs = DataLoader(range(20), shuffle=True), Subclass(range(20), shuffle=True, seed=1)
    ours.seed = 1
    theirs.set_seed(2)
    theirs.seed = 3
    assert order(ours) == order(theirs) == order(DataLoader(range(20), shuffle=True, seed=1))


def test_each_added_option_is_a_parameter_an_attribute_and_a_key_of_loader_options():
    parameters = inspect.signature(DataLoader.__init__).parameters
    theirs = inspect.signature(torch.utils.data.DataLoader.__init__).parameters
    added = {name: each.default for name, each in parameters.items() if name not in theirs}
    assert added.items() <= vars(DataLoader([])).items()
    assert "seed" in added.keys() <= typedmp.LoaderOptions.__annotations__.keys()
    with pytest.raises(TypeError, match="unexpected keyword argument 'sede'"):
        DataLoader([], sede=0)


@pytest.mark.parametrize("options", [{"shuffle": True}, {"shuffle": True, "num_workers": "auto"}])
def test_ranks_given_as_numbers_ask_for_a_seed_only_if_they_shuffle(options):
    assert flat(DataLoader(range(4), 2, distributed=(1, 2))) == [1, 3]
    with pytest.raises(ValueError, match="Pass the same seed= on every rank"):
        iter(DataLoader(range(4), 2, distributed=(1, 2), **options))


def seeded_draws_on_a_rank():
    rank, dataset = torch.distributed.get_rank(), Items(4, lambda _: random.random())

    class SameIndices(DistributedSampler):
        def __iter__(self):
            return iter(range(4))

    def run(**options):
        return attempt(lambda: flat(DataLoader(dataset, 2, seed=0, **options)))

    return {
        "unknown": run(),
        "alike": run(distributed=False),
        "peers": run(sampler=SameIndices(dataset, 1, 0)),
        "shares": run(sampler=SameIndices(dataset, 2, rank)),
    }


@forks
def test_in_a_process_group_a_seed_has_to_know_which_ranks_share_data():
    first, second = on_ranks(seeded_draws_on_a_rank, 2)
    alone = flat(DataLoader(Items(4, lambda _: random.random()), 2, seed=0))
    for rank in (first, second):
        with pytest.raises(Exception, match=r"all 2 ranks.*distributed=True.*seed=seed \+ rank"):
            rank["unknown"].unwrap()
        assert rank["alike"].unwrap() == rank["peers"].unwrap() == alone
    assert not set(first["shares"].unwrap()) & set(second["shares"].unwrap())
