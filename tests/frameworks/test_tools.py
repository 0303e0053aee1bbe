import io
import time

import pytest
import torch
from tqdm import tqdm

import typedmp
from tests.frameworks.support import Counting, Plain


@pytest.mark.parametrize("wrap", [lambda loader: loader, iter], ids=["loader", "iterator"])
def test_tqdm_shows_a_total(wrap):
    shown = io.StringIO()
    loader = typedmp.DataLoader(Plain(), batch_size=5, num_workers=1)
    assert len(list(tqdm(wrap(loader), file=shown))) == 5
    assert "5/5" in shown.getvalue()


def test_tqdm_counts_a_stream_that_has_no_length():
    shown = io.StringIO()
    assert sum(1 for _ in tqdm(typedmp.DataLoader(Counting(), batch_size=5), file=shown)) == 5
    assert "5it" in shown.getvalue()


class Slow(Plain):
    def __getitem__(self, index):
        time.sleep(0.05)
        return index


@pytest.mark.filterwarnings("ignore:.*Profiler clears events at the end of each cycle")
@pytest.mark.parametrize("workers", [0, 1])
def test_the_profiler_shows_the_wait_for_each_batch(workers):
    loader = typedmp.DataLoader(Slow(4), num_workers=workers)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        assert len(list(loader)) == 4
    # The prefix is the one by which trace viewers find torch's loader.
    waits = [each for each in profile.events() if each.name.startswith("enumerate(DataLoader)#")]
    assert len(waits) == 4 + 1  # the last finds the end
    if not workers:  # a worker may be ahead of a slow test
        assert all(wait.cpu_time_total >= 40_000 for wait in waits[:4])
