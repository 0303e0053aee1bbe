"""Real gloo ranks take each other's batches, and compare what they are about to split."""

import itertools
import random

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import ConcatDataset, StackDataset, TensorDataset

from tests.forked_ranks import on_ranks
from tests.pipes.support import numbers
from typedmp import DataLoader, Subset
from typedmp.pipes import DataLoader2, FileLister, IterableWrapper

RANKS = 3


def unequal_files():
    return IterableWrapper([(0, 7), (7, 9), (9, 99)]).sharding_filter().flatmap(lambda f: range(*f))


def load(data, **options):
    return DataLoader(data, 4, **{"collate_fn": list, "distributed": True, **options})


def refusal(run):
    try:
        run()
    except ValueError as error:
        return str(error)
    return None


class Mine:
    def __iter__(self):
        return iter(range(dist.get_rank(), 40, RANKS))


def on_a_rank(folder):
    rank, found = dist.get_rank(), {}
    for uneven in "pad", "drop":
        found[uneven] = list(load(unequal_files(), uneven=uneven))
        sized = load(numbers(101), uneven=uneven, shards=6)
        found[uneven, "length"] = len(sized), len(list(sized))
    saving, resumed = load(unequal_files()), load(unequal_files())
    running = iter(saving)
    list(itertools.islice(running, 4))
    resumed.load_state_dict(saving.state_dict())
    found["resume"] = list(running), list(resumed)
    order = random.Random(rank).sample(range(40), 40)
    differing = {
        "sampler": load(range(40), sampler=order),
        "subset": load(Subset(range(40), order)),
        "list": load(IterableWrapper(order)),
        "share": load(IterableWrapper(Mine())),
        "generator": load(IterableWrapper(n for n in order)),
        "map-style list": load(order),
        "wrapped subset": load(StackDataset(Subset(range(len(order)), order))),
        "concatenated subset": load(ConcatDataset([Subset(range(len(order)), order)])),
        "labels": load(TensorDataset(torch.tensor(order))),
    }
    stock = torch.utils.data.DataLoader(numbers().sharding_filter(), num_workers=1)
    found["torch's loader"] = refusal(lambda: list(stock))
    found |= {name: refusal(loader.__iter__) for name, loader in differing.items()}
    (mount := folder / str(rank)).mkdir()
    for name in "abc":
        (mount / name).write_text(name)
    alike = {
        "mounts": FileLister(mount).open_files().readlines(return_path=False),
        "objects": IterableWrapper([object() for _ in range(3)]).map(bool),
        "peeked": IterableWrapper(n for n in range(30)),
    }
    found |= {name: list(load(pipe, uneven="keep")) for name, pipe in alike.items()}
    features = TensorDataset(torch.full([30], rank / 1e6), torch.arange(30))
    found["features"] = [labels.tolist() for _, labels in DataLoader(features, distributed=True)]
    marked = numbers(4).sharding_filter()
    found["undecided"] = refusal(load(marked, distributed=None).__iter__)
    found["unsplit"] = list(load(marked, distributed=False)), list(DataLoader2(marked))
    return found


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_ranks(on_a_rank, RANKS, tmp_path_factory.mktemp("mounts"))


def items(ranks, name):
    return sorted(item for rank in ranks for batch in rank[name] for item in batch)


def test_padding_repeats_fewer_batches_than_there_are_ranks(ranks):
    assert [len(rank["pad"]) for rank in ranks] == [9] * RANKS
    assert set(items(ranks, "pad")) == set(range(99))


def test_dropping_loses_fewer_batches_than_there_are_ranks(ranks):
    assert [len(rank["drop"]) for rank in ranks] == [8] * RANKS
    assert len(set(items(ranks, "drop"))) == len(items(ranks, "drop"))


def test_lengths_and_resumes_count_the_batches_that_are_taken(ranks):
    for rank in ranks:
        assert (rank["pad", "length"], rank["drop", "length"]) == ((9, 9), (9, 9))
        assert rank["resume"][0] == rank["resume"][1] == rank["pad"][4:]


MAP_STYLE = "sampler", "subset", "map-style list", "wrapped subset", "concatenated subset", "labels"


@pytest.mark.parametrize("name", [*MAP_STYLE, "list", "share", "generator"])
def test_every_rank_refuses_data_that_starts_differently(ranks, name):
    assert all("starts with other items on rank 1" in rank[name] for rank in ranks)


def test_the_comparison_passes_other_mounts_and_opaque_items_and_costs_none(ranks):
    found = [items(ranks, name) for name in ("mounts", "objects", "peeked")]
    assert found == [["a", "b", "c"], [True] * 3, list(range(30))]


def test_the_comparison_passes_features_that_ranks_have_rounded_differently(ranks):
    assert items(ranks, "features") == list(range(30))


def test_a_marker_in_a_process_group_needs_a_decision(ranks):
    assert all("distributed=False" in rank["undecided"] for rank in ranks)
    assert all("Use typedmp.DataLoader" in rank["torch's loader"] for rank in ranks)
    assert all(rank["unsplit"] == ([[0, 1, 2, 3]], [0, 1, 2, 3]) for rank in ranks)
