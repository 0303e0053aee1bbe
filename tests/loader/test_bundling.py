"""Several small batches to a message: only where it cannot change a batch."""

import os
import random
import signal
import sys

import pytest
import torch

import typedmp
from typedmp._engine import bundling

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and kills a worker")


@pytest.fixture(autouse=True)
def _every_batch_counts_as_short(monkeypatch):
    monkeypatch.setattr(bundling, "_SHORT_SECONDS", 60)
    monkeypatch.setattr(bundling, "_BATCHES_TO_JUDGE_BY", 0.5)


class Noisy(list):
    fatal = None

    def __getitem__(self, index):
        if index == self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return index, random.random()


def build(loader_class=typedmp.DataLoader, length=600, **options):
    torch.manual_seed(0)
    options = {"batch_size": 2, "num_workers": 2, "multiprocessing_context": "fork"} | options
    return loader_class(Noisy(range(length)), collate_fn=list, **options)


def most_in_hand(loader):
    batches = iter(loader)
    return max(len(batches._epoch.scheduler.undelivered()) for _ in batches)


def test_bundled_batches_are_torchs():
    assert most_in_hand(build(shuffle=True)) == 2 * 2 * bundling.BUNDLE
    assert list(build(shuffle=True)) == list(build(torch.utils.data.DataLoader, shuffle=True))


def test_a_state_resumes_from_the_batch_that_was_delivered():
    loader = build(seed=0)
    batches = iter(loader)
    for _ in range(100):
        next(batches)
    resumed = build(seed=0)
    resumed.load_state_dict(loader.state_dict())
    assert list(resumed) == list(batches)


@pytest.mark.parametrize(
    "options",
    [
        {"prefetch_factor": 2},
        {"persistent_workers": True},
        {"timeout": 60},
        {"worker_restarts": 1},
        {"sampler": list(range(600))},
        {"shuffle": True, "generator": torch.Generator()},
    ],
    ids=lambda options: "-".join(options),
)
def test_where_reading_further_could_show_it_does_not(options):
    with build(**options) as loader:
        assert most_in_hand(loader) == 4


def test_a_death_names_the_batches_that_may_be_to_blame():
    loader = build()
    loader.dataset.fatal = 500
    with pytest.raises(
        typedmp.WorkerDied, match=r"samples \d+, \d+, or one of its next \d+ batches"
    ):
        list(loader)


def test_reading_ahead_shrinks_again_when_batches_grow():
    class Growing(Noisy):
        def __getitem__(self, index):
            return bytes(300_000 if index >= 200 else 1)

    options = {"collate_fn": list, "num_workers": 2, "multiprocessing_context": "fork"}
    batches = iter(typedmp.DataLoader(Growing(range(400)), **options))
    in_hand = [len(batches._epoch.scheduler.undelivered()) for _ in batches]
    assert len(in_hand) == 400
    assert max(in_hand[:200]) == 2 * 2 * bundling.BUNDLE
    assert set(in_hand[300:390]) == {4}
