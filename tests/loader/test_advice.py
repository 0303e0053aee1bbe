"""The advice in `str(stats)` follows from the figures. benchmarks/advice.py shows that it helps."""

import pytest

from typedmp import LoaderStats
from typedmp._engine import LoaderSetup

BUSY = {"worker_shares": (1.0, 1.0), "fetch_seconds": 40}
IDLE = {"worker_shares": (0.3, 0.3)}


def stats(**changes):
    """Two workers on eight cores, for which the loop waits half of 20 seconds."""
    counts = {"batches": 100, "samples": 100, "skipped": 0, "restarts": 0, "shared_memory_bytes": 0}
    times = {"wait_seconds": 10, "consume_seconds": 10, "fetch_seconds": 0, "collate_seconds": 0}
    settings = {"workers": 2, "cores": 8, "prefetch": 2, "epochs": 1, "send_seconds": 0}
    given = counts | times | settings | changes
    setup = {name: given.pop(name) for name in LoaderSetup.__annotations__ if name in given}
    return LoaderStats(**given, _setup=LoaderSetup(**setup))


STARTS = {"startup_seconds": 9, "epochs": 10}
INLINE = {"workers": 0, "fetch_seconds": 10, "cpu_seconds": 10}
THREADS = {"worker_method": "thread", "worker_shares": (0.7, 0.7), "cpu_seconds": 19}
CASES = {
    "no time": ({"wait_seconds": 0, "consume_seconds": 0}, "the training step"),
    "fast": ({"wait_seconds": 0.5, "fetch_seconds": 9}, "the training step: nothing to change"),
    "slow start": (STARTS, "first batch: set persistent_workers=True"),
    "slow first batch": (STARTS | {"fetch_seconds": 80}, 'first batch: set num_workers="auto"'),
    "kept workers": (STARTS | {"persistent_workers": True}, 'set num_workers="auto"'),
    "first epoch": (STARTS | {"epochs": 1}, "if epochs are short"),
    "computing": (BUSY | {"cpu_seconds": 39}, "computing in fetch: raise num_workers to 5,"),
    "few cores": (BUSY | {"cpu_seconds": 39, "cores": 3}, "raise num_workers to 3,"),
    "no step": (BUSY | {"cpu_seconds": 20, "consume_seconds": 0}, "raise num_workers to 8,"),
    "full cores": (BUSY | {"cpu_seconds": 39, "cores": 2}, "in use: make the dataset cheaper"),
    "crowded": (BUSY | {"cpu_seconds": 5, "core_wait_seconds": 35}, "cores are all in use"),
    "busy machine": (BUSY | {"cpu_seconds": 5, "idle_cores": 0.1}, "cores are all in use"),
    "busy, and no workers": (INLINE | {"cpu_seconds": 3, "idle_cores": 0}, "cores are all in use"),
    "collate": (BUSY | {"cpu_seconds": 39, "cores": 2, "collate_seconds": 50}, "collate_fn"),
    "send": (BUSY | {"cpu_seconds": 39, "cores": 2, "send_seconds": 50}, "a few large tensors"),
    "pipe": (BUSY | {"cpu_seconds": 39, "cores": 2, "step_seconds": {"a": 1, "b": 9}}, "step, b"),
    "threads": (BUSY | {"cpu_seconds": 20, "worker_method": "thread"}, "to use processes"),
    "threads that slow the step": (THREADS | {"fetch_seconds": 28}, "to use processes"),
    "threads that hide the wait": (
        THREADS | {"fetch_seconds": 28, "wait_seconds": 1, "consume_seconds": 19},
        "to use processes",
    ),
    "stragglers on threads": (THREADS | {"fetch_seconds": 19}, "raise prefetch_factor to 8"),
    "waiting": (BUSY, "or a network: raise num_workers to 5"),
    "concurrent": (BUSY | {"concurrency": 10}, "raise concurrency to 24"),
    "one shard": (
        {"worker_shares": (1.0, 0.0), "fetch_seconds": 20, "useful_workers": 1},
        "a pipe of one shard",
    ),
    "three shards": (BUSY | {"useful_workers": 3}, "raise num_workers to 3"),
    "handover": (IDLE | {"fetch_seconds": 1}, "set num_workers=0"),
    "small batches": (IDLE | {"fetch_seconds": 9, "batches": 10**5}, "try num_workers=0"),
    "stragglers": (IDLE | {"fetch_seconds": 12}, "raise prefetch_factor to 8"),
    "no workers": (INLINE, "raise num_workers to 2"),
    "too cheap for workers": (INLINE | {"batches": 10**5}, "fetch: make the dataset cheaper"),
}


@pytest.mark.parametrize(("figures", "words"), CASES.values(), ids=CASES)
def test_the_line_names_the_bottleneck_and_a_remedy(figures, words):
    line = str(stats(**figures))
    assert words in line.partition("; the bottleneck is ")[2]
    assert "\n" not in line


@pytest.mark.parametrize("name", CASES)
def test_an_automatic_loader_is_not_told_to_choose_its_workers(name):
    line = str(stats(**CASES[name][0], automatic=True))
    assert "raise num_workers" not in line
    assert "raise prefetch_factor" not in line
    assert '"auto"' not in line


def test_it_goes_by_the_last_seconds_if_they_hold_enough_batches():
    assert "training step" in str(stats(**BUSY, recent=stats(wait_seconds=0)))
    assert "raise num_workers" in str(stats(**BUSY, recent=stats(wait_seconds=0, batches=3)))


def test_an_automatic_loader_gets_time_to_tune():
    assert "look again" in str(stats(**IDLE, automatic=True, wait_seconds=2, consume_seconds=1))
