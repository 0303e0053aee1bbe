"""`DataLoader(distributed=True)` under a real torchrun. The ranks report what they loaded."""

import io
import itertools
import os
import signal
import sys
from collections import Counter

import psutil
import pytest
import torch

from tests.distributed.launch import attempt, torchrun
from typedmp import DataLoader, IterableDataset, get_worker_info
from typedmp.distributed import init
from typedmp.pipes import IterableWrapper

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks workers and kills a rank")

LENGTH, BATCH = 25, 2
EVERYTHING = list(range(LENGTH))


class Noisy:
    """Each index with a random number, as an augmentation would draw it."""

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        return index, torch.rand(()).item()


class Stream(IterableDataset):
    """Has no length, and knows nothing of ranks or workers."""

    def __iter__(self):
        return iter(EVERYTHING)


class WorkerShare(IterableDataset):
    """Splits itself over workers, as streams written for torch's loader do, but not over ranks."""

    def __iter__(self):
        info = get_worker_info()
        return iter(EVERYTHING if info is None else EVERYTHING[info.id :: info.num_workers])


def lopsided(number):
    """After sharding, this leaves some ranks far more than others, and one of three nothing."""
    return number % 6 in (0, 3, 4)


DATA = {
    "map": (lambda: EVERYTHING, EVERYTHING),
    "map of one": (lambda: [0], [0]),
    "pipe": (lambda: IterableWrapper(EVERYTHING), EVERYTHING),
    "pipe of unknown length": (
        lambda: IterableWrapper(EVERYTHING).sharding_filter().filter(lopsided),
        list(filter(lopsided, EVERYTHING)),
    ),
    "dispatched pipe": (
        lambda: IterableWrapper(EVERYTHING).shuffle().sharding_round_robin_dispatch(),
        EVERYTHING,
    ),
    "stream": (lambda: IterableWrapper(Stream()), EVERYTHING),
    "stream split by worker": (lambda: IterableWrapper(WorkerShare()), EVERYTHING),
}
SHUFFLED = {
    "map": lambda: (EVERYTHING, {"shuffle": True}),
    "pipe": lambda: (IterableWrapper(EVERYTHING).shuffle().sharding_filter(), {}),
}
SHARES = list(itertools.product(DATA, [0, 2]))
SHUFFLES = list(itertools.product(SHUFFLED, [0, 2]))


def make(data, workers=0, **options):
    # Under Python 3.14's default, each of the many workers here would import torch anew.
    options["multiprocessing_context"] = "fork" if workers else None
    return DataLoader(data, BATCH, num_workers=workers, collate_fn=list, **options)


def shares(world, kind, workers):
    """Returns the batches and the length of an epoch, for each way to settle the remainder."""
    results = {}
    for uneven in ("keep", "pad", "drop"):
        loader = make(DATA[kind][0](), workers, distributed=True, uneven=uneven)
        batches = []
        for batch in loader:
            batches.append(batch)
            if uneven != "keep":
                world.all_reduce(torch.ones(1))  # as a training step would
        results[uneven] = batches, attempt(len, loader).value
    return results


def epochs(world, kind, workers):
    torch.manual_seed(world.rank)
    data, options = SHUFFLED[kind]()
    options["persistent_workers"] = workers > 0
    loader = make(data, workers, distributed=True, uneven="keep", **options)
    return [list(loader) for _ in range(3)]


def unasked(world):
    return [list(make(data)) for data in (EVERYTHING, IterableWrapper(EVERYTHING))]


def refusals(world):
    with pytest.raises(ValueError, match=r"wrap it in typedmp\.pipes\.IterableWrapper"):
        iter(make(Stream(), distributed=True))
    with pytest.raises(ValueError, match="needs the same loader on every rank"):
        iter(make(EVERYTHING[: LENGTH - world.rank], distributed=True))


def seeded(workers=0, distributed=True):
    options = {"distributed": True, "uneven": "keep"} if distributed else {}
    return make(Noisy(), workers, shuffle=True, seed=7, **options)


def interrupted(world):
    """Runs an epoch and two steps. Returns those steps' batches, and the state as a file."""
    loader = seeded(workers=2)
    list(loader)
    iterator = iter(loader)
    batches = [next(iterator), next(iterator)]
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    return batches, file.getvalue()


def resumed(world, file):
    loader = seeded()
    loader.load_state_dict(torch.load(io.BytesIO(file), weights_only=True))
    return list(loader), list(loader)


def killed_while_loading():
    """The last rank dies in mid-epoch. Returns the workers that it had."""

    def load(loader):
        for step, _ in enumerate(loader):
            if step == 1:
                pids.extend(world.all_gather_object([c.pid for c in psutil.Process().children()]))
                world.barrier()
            if step == 2 and world.rank == world.size - 1:
                os.kill(os.getpid(), signal.SIGKILL)

    pids = []
    with init(timeout=3600) as world:
        loader = make(IterableWrapper(range(1000)), 2, distributed=True, uneven="pad")
        with pytest.raises(RuntimeError, match=r"(?i)connection|rank"):
            load(loader)
    return pids[-1]


def run_all(file):
    def in_a_world(function, *args):
        with init(timeout=60) as world:
            return function(world, *args)

    calls = [(shares, *case) for case in SHARES] + [(epochs, *case) for case in SHUFFLES]
    calls += [(unasked,), (refusals,), (interrupted,)]
    outcomes = {(call[0].__name__, *call[1:]): attempt(in_a_world, *call) for call in calls}
    if file is not None:
        outcomes["resumed",] = attempt(in_a_world, resumed, file)
    # The rank that is about to die has to hand in its outcomes first.
    by_rank = in_a_world(lambda world: world.all_gather_object(outcomes))
    return by_rank, attempt(killed_while_loading)


class Run:
    def __init__(self, ranks, file=None):
        self.ranks = ranks
        *survivors, _ = torchrun(run_all, ranks, file, killed=[ranks - 1])
        self._by_rank = survivors[0][0]
        self.after_the_kill = [outcome for _, outcome in survivors]

    def results(self, *key):
        errors = [outcomes[key].error for outcomes in self._by_rank]
        assert not any(errors), "\n".join(filter(None, errors))
        return [outcomes[key].value for outcomes in self._by_rank]


@pytest.fixture(scope="module")
def two():
    return Run(2)


@pytest.fixture(scope="module")
def three(two):
    return Run(3, two.results("interrupted")[0][1])


@pytest.fixture(params=["two", "three"])
def run(request):
    return request.getfixturevalue(request.param)


def samples(batches_by_rank):
    return sorted(sample for batches in batches_by_rank for batch in batches for sample in batch)


def loaded(run, kind, workers, uneven):
    return [result[uneven][0] for result in run.results("shares", kind, workers)]


@pytest.mark.parametrize(("kind", "workers"), SHARES)
class TestRemainder:
    def test_keep_gives_each_sample_exactly_once(self, run, kind, workers):
        assert samples(loaded(run, kind, workers, "keep")) == DATA[kind][1]

    def test_pad_repeats_fewer_batches_than_there_are_ranks(self, run, kind, workers):
        padded, kept = (loaded(run, kind, workers, uneven) for uneven in ("pad", "keep"))
        assert [len(batches) for batches in padded] == [
            -(-sum(map(len, kept)) // run.ranks)
        ] * run.ranks
        assert sorted(set(samples(padded))) == DATA[kind][1]
        assert all(batch for batches in padded for batch in batches)

    def test_drop_loses_fewer_batches_than_there_are_ranks(self, run, kind, workers):
        dropped, kept = (loaded(run, kind, workers, uneven) for uneven in ("drop", "keep"))
        assert [len(batches) for batches in dropped] == [
            sum(map(len, kept)) // run.ranks
        ] * run.ranks
        assert Counter(samples(dropped)) <= Counter(DATA[kind][1])

    def test_len_is_true_or_refused(self, run, kind, workers):
        for result in run.results("shares", kind, workers):
            for batches, length in result.values():
                assert length == len(batches) or (length is None and "map" not in kind)


@pytest.mark.parametrize(("kind", "workers"), SHUFFLES)
def test_ranks_share_a_shuffle_that_changes_each_epoch(run, kind, workers):
    by_epoch = list(zip(*run.results("epochs", kind, workers), strict=True))
    assert [samples(epoch) for epoch in by_epoch] == [EVERYTHING] * 3
    # Rank 0 gets other samples each time, and not merely the same ones in another order.
    assert len({tuple(samples(epoch[:1])) for epoch in by_epoch}) == 3


def test_nothing_is_split_unasked(run):
    for result in run.results("unasked"):
        assert [samples([batches]) for batches in result] == [EVERYTHING] * 2


def test_what_cannot_be_split_correctly_is_refused_on_every_rank(run):
    assert run.results("refusals") == [None] * run.ranks


def reference_epochs():
    loader = seeded(distributed=False)
    return [samples([list(loader)]) for _ in range(3)]


def test_a_state_of_two_ranks_resumes_on_three(two, three):
    before = [batches for batches, _ in two.results("interrupted")]
    rest, following = zip(*three.results("resumed"), strict=True)
    assert len(samples(before)) == 2 * 2 * BATCH
    assert [samples([*before, *rest]), samples(following)] == reference_epochs()[1:]


def test_a_state_resumes_in_a_world_of_one(run):
    before, files = zip(*run.results("interrupted"), strict=True)
    with init(device="cpu") as world:
        rest, following = resumed(world, files[0])
    assert [samples([*before, rest]), samples([following])] == reference_epochs()[1:]


def test_a_killed_rank_is_an_error_on_the_others_and_leaves_no_workers(run):
    for outcome in run.after_the_kill:
        pids = outcome.unwrap()
        assert len(pids) >= 2
        assert not [pid for pid in pids if is_running(pid)]


def is_running(pid):
    try:
        process = psutil.Process(pid)
        psutil.wait_procs([process], timeout=30)
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
