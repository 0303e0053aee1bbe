"""Parity with torch, resuming, and pipes in workers."""

import gzip
import json
import pickle

import pytest
import torch

import typedmp
from tests.parity.compare import describe
from tests.platforms.datasets import Counting, Mixed
from typedmp.pipes import FileLister, IterableWrapper


def test_two_epochs_are_torchs():
    def epochs(kind):
        torch.manual_seed(0)
        loader = kind(Mixed(), batch_size=3, shuffle=True, num_workers=2, persistent_workers=True)
        return describe([list(loader), list(loader)])

    assert epochs(typedmp.DataLoader) == epochs(torch.utils.data.DataLoader)


def test_hundreds_of_large_batches_can_be_kept():
    """macOS gives a process 256 descriptors."""
    data = typedmp.TensorDataset(torch.arange(300.0).view(-1, 1).expand(-1, 2**16 + 1))
    kept = [rows for (rows,) in typedmp.DataLoader(data, num_workers=1)]
    assert [(rows[0, 0].item(), rows[0, -1].item()) for rows in kept] == [
        (number, number) for number in range(300)
    ]


def test_a_large_dataset_and_large_pickled_batches_cross():
    texts = [str(number) * 2**21 for number in range(8)]
    assert list(typedmp.DataLoader(texts, batch_size=None, num_workers=1)) == texts


def test_a_seeded_loader_resumes_with_other_workers():
    def loader(workers):
        return typedmp.DataLoader(Mixed(), batch_size=2, shuffle=True, seed=1, num_workers=workers)

    first, second = loader(0), loader(2)
    batches = iter(first)
    next(batches)
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert describe(list(second)) == describe(list(batches))


def test_a_stream_resumes_from_its_own_state():
    with typedmp.DataLoader(Counting(), None, num_workers=2, persistent_workers=True) as loader:
        batches = iter(loader)
        assert [next(batches) for _ in range(7)] == list(range(7))
        state = loader.state_dict()
        assert list(batches) == list(range(7, 20))
        loader.load_state_dict(state)
        assert list(loader) == list(range(7, 20))


def test_a_pipe_of_files_and_lambdas_runs_in_workers_and_resumes(tmp_path):
    for shard in range(4):
        lines = (json.dumps({"n": 5 * shard + n, "é": "ü"}) + "\r\n" for n in range(5))
        (tmp_path / f"größe {shard}.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode()))
    files = FileLister(str(tmp_path), "*.gz").sharding_filter().open_files().decompress()
    pipe = files.parse_jsonl().map(lambda row: row["n"]).shuffle(buffer_size=4)
    options = {"num_workers": 2, "persistent_workers": True, "seed": 0}
    with typedmp.DataLoader(pipe, None, **options) as loader:
        batches = iter(loader)
        start = [next(batches) for _ in range(6)]
        state, rest = loader.state_dict(), list(batches)
        assert sorted(start + rest) == list(range(20))
        loader.load_state_dict(state)
        assert list(loader) == rest


def test_a_pipe_is_dispatched_to_workers():
    pipe = IterableWrapper(range(30)).sharding_round_robin_dispatch().map(lambda n: 2 * n)
    assert list(typedmp.DataLoader(pipe, None, num_workers=2)) == list(range(0, 60, 2))


@pytest.mark.parametrize(
    "options",
    [{"num_workers": 2, "worker_method": "thread"}, {"num_workers": "auto"}, {"concurrency": 2}],
    ids=str,
)
def test_other_ways_to_load_give_the_same_order(options):
    loader = typedmp.DataLoader(Mixed(), batch_size=4, **options)
    assert torch.cat([batch["index"] for batch in loader]).tolist() == list(range(12))
