"""A loader goes into `torch.distributed.checkpoint` as it is, on one rank and on several."""

import itertools

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

import typedmp
from tests.distributed.launch import attempt
from tests.forked_ranks import on_ranks
from tests.loader import datasets as made
from typedmp.pipes import IterableWrapper

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

LENGTH = 36


def with_draw(index):
    return index, typedmp.rng().random()


class SplitsItself(made.Rewinding):
    """A stream whose place differs by rank, in a loader that knows nothing of ranks."""

    def share(self):
        rank = dist.get_rank() if dist.is_initialized() else 0
        return list(range(100 * rank, 100 * rank + 9 + rank))

    def __iter__(self):
        for sample in super().__iter__():
            yield sample[:1]


def pipe():
    return IterableWrapper(range(LENGTH)).shuffle(buffer_size=5).sharding_filter().map(with_draw)


THREADS = {"num_workers": 2, "worker_method": "thread"}
KINDS = {
    "map": lambda: {"dataset": made.Augmented(LENGTH), "shuffle": True},
    "map, unseeded": lambda: {
        "dataset": [(n,) for n in range(LENGTH)],
        "shuffle": True,
        "seed": None,
    },
    "map with state": lambda: {"dataset": made.Counting(LENGTH), "shuffle": True},
    "pipe": lambda: {"dataset": pipe()},
    "pipe, workers": lambda: {"dataset": pipe(), **THREADS},
    "stream": lambda: {"dataset": SplitsItself(), "distributed": False},
}
POINTS = {"before the first batch": (0, 0), "in an epoch": (1, 2), "between epochs": (1, 0)}


def build(kind, **options):
    defaults = {"batch_size": 2, "seed": 1, "collate_fn": list, "distributed": True}
    return typedmp.DataLoader(**defaults | KINDS[kind]() | options)


def advance(loader, epochs, batches):
    for _ in range(epochs):
        list(loader)
    running = iter(loader) if batches else loader
    return running, list(itertools.islice(running, batches)) if batches else []


def check_resumes(folder, kind, point, how):
    loader = build(kind)
    running, _ = advance(loader, *POINTS[point])
    state = {"loader": loader, "weight": torch.ones(2)}
    pending = getattr(dcp, how)(state, checkpoint_id=folder)
    expected = list(running), list(loader)  # an asynchronous save is still being written
    if how == "async_save":
        pending.result()
    resumed = build(kind)
    dcp.load({"loader": resumed, "weight": torch.zeros(2)}, checkpoint_id=folder)
    assert (list(resumed), list(resumed)) == expected
    assert expected[0]


CASES = [(kind, point, "save") for kind in KINDS for point in POINTS]
CASES += [(kind, "in an epoch", "async_save") for kind in ("map", "pipe, workers")]


@pytest.mark.parametrize("case", CASES, ids=", ".join)
def test_in_one_process(tmp_path, case):
    check_resumes(tmp_path, *case)


def test_into_a_loader_that_has_run(tmp_path):
    loader = build("pipe, workers")
    running, _ = advance(loader, 0, 3)
    dcp.save({"loader": loader}, checkpoint_id=tmp_path)
    rest = list(running)
    advance(loader, 1, 1)
    dcp.load({"loader": loader}, checkpoint_id=tmp_path)
    assert list(loader) == rest


ELASTIC = ["map", "map, unseeded", "pipe", "pipe, workers"]


def samples(batches):
    return [sample for batch in batches for sample in batch]


def save_on_these_ranks(folder):
    found = {case: attempt(check_resumes, folder / ", ".join(case), *case) for case in CASES}
    for kind in ELASTIC:
        loader = build(kind, uneven="keep")
        running, seen = advance(loader, 0, 3)
        dcp.save({"loader": loader}, checkpoint_id=folder / kind)
        found[kind] = samples(seen), samples(running), samples(loader)
    return found


def load_on_these_ranks(folder):
    def rest_and_next_epoch(kind):
        loader = build(kind, uneven="keep", batch_size=5 if "map" in kind else 2)
        dcp.load({"loader": loader}, checkpoint_id=folder / kind)
        return samples(loader), samples(loader)

    return {kind: attempt(rest_and_next_epoch, kind) for kind in ELASTIC}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return folder, on_ranks(save_on_these_ranks, 2, folder)


@pytest.mark.parametrize("case", CASES, ids=", ".join)
def test_each_of_two_ranks_gets_its_own_state_back(saved, case):
    assert [found[case].unwrap() for found in saved[1]] == [None, None]


@pytest.fixture(scope="module", params=[1, 4], ids=["on one rank", "on four ranks"])
def reloaded(request, saved):
    return on_ranks(load_on_these_ranks, request.param, saved[0])


@pytest.mark.parametrize("kind", ELASTIC)
def test_another_number_of_ranks_goes_on_with_each_sample_once(saved, reloaded, kind):
    seen, rest, following = (
        sorted(samples(found[kind][part] for found in saved[1])) for part in range(3)
    )
    assert sorted(index for index, *_ in seen + rest) == list(range(LENGTH))
    if kind == "pipe" and len(reloaded) == 4:  # its two shards cannot be dealt out among four
        assert all("strict=False" in found[kind].error for found in reloaded)
        return
    resumed = [found[kind].unwrap() for found in reloaded]
    assert sorted(samples(first for first, _ in resumed)) == rest
    assert [index for index, *_ in sorted(samples(second for _, second in resumed))] == [
        index for index, *_ in following
    ]
