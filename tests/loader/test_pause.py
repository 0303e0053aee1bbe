import time

import pytest
import torch

import typedmp

WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "worker_method": "thread"}]


class Watched:
    def __init__(self):
        self.reads = torch.zeros(20, dtype=torch.int64).share_memory_()

    def __len__(self):
        return 20

    def __getitem__(self, index):
        time.sleep(0.01)
        self.reads[index] += 1
        return index


@pytest.mark.parametrize("options", WORKERS)
def test_a_pause_stops_all_reading_and_loses_nothing(options):
    dataset = Watched()
    batches = iter(typedmp.DataLoader(dataset, None, **options))
    got = [next(batches), next(batches)]
    batches.pause()
    batches.pause()
    reads = dataset.reads.clone()
    time.sleep(0.1)
    assert list(batches) == []
    assert torch.equal(dataset.reads, reads)
    batches.resume()
    assert got + list(batches) == list(range(20))
    assert dataset.reads.tolist() == [1] * 20


@pytest.mark.parametrize("options", WORKERS)
def test_a_limit_holds_again_after_each_resume_until_lifted(options):
    batches = iter(typedmp.DataLoader(range(12), None, **options))
    batches.limit(3)
    assert (list(batches), list(batches)) == ([0, 1, 2], [])
    batches.resume()
    assert list(batches) == [3, 4, 5]
    batches.limit(None)
    batches.resume()
    assert list(batches) == list(range(6, 12))
    batches.pause()
    batches.resume()
    assert list(batches) == []


@pytest.mark.parametrize("bad", [-1, 1.5, True])
def test_a_bad_limit(bad):
    with pytest.raises(ValueError, match="limit takes a number"):
        iter(typedmp.DataLoader(range(3))).limit(bad)
