"""How `typedmp bench` compares batches, measures memory and picks settings."""

import multiprocessing
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from typedmp._cli.bench.batches import digest, touch
from typedmp._cli.bench.comparison import Agreement, Comparison, Figures
from typedmp._cli.bench.memory import PeakMemory
from typedmp._cli.bench.search import find_settings
from typedmp._cli.bench.timing import Run, take_turns
from typedmp._cli.bench.trials import Pace, Setup, Trials


@dataclass
class Pair:
    left: object
    right: object


def varied():
    grid = torch.arange(6.0).reshape(2, 3)
    jagged = torch.nested.nested_tensor([grid[0], grid[1, :2]], layout=torch.jagged)
    tensors = [grid, grid + 1, grid.T, grid.reshape(3, 2), grid.bfloat16(), grid.view(torch.int32)]
    tensors += [grid[0, 0], grid[:0], grid.to_sparse(), (grid * 2).to_sparse(), jagged, jagged * 2]
    tensors += [grid * 1j, (grid * 1j).conj()]
    arrays = [grid.numpy(), grid.numpy().T, np.array(["a"]), np.array([None]), np.array(1)]
    return [*tensors, *arrays, [grid], (grid,), {"a": grid}, {"b": grid}, Pair(grid, 1), "a", b"a"]


def test_digests_tell_batches_apart_and_repeat():
    digests = [digest(batch) for batch in varied()]
    assert None not in digests
    assert len(set(digests)) == len(digests)
    assert digests == [digest(batch) for batch in varied()]


def test_digests_ignore_strides_and_identity():
    grid, word = torch.arange(6).reshape(2, 3), "word"
    assert digest([grid.T, grid[1]]) == digest([grid.T.contiguous(), grid[1].clone()])
    assert digest([word, word]) == digest([word, "".join(["wo", "rd"])])


def test_touch_reads_a_value_from_each_page():
    pages = torch.ones(3 * 1024)
    assert touch({"a": [pages, "text"], "b": Pair(pages, pages.to_sparse())}) == 6
    assert all(touch(batch) >= 0 for batch in varied())


def test_each_contender_goes_first_in_turn():
    assert "".join(name for name, _ in take_turns(dict.fromkeys("abc"), 3)) == "abcbcacab"


@pytest.mark.parametrize(("workers", "batches"), [(1, 8), (2, 8), (2, 9), (4, 8), (4, 11)])
def test_the_pace_leaves_out_start_up_and_is_not_flattered_by_waves(workers, batches):
    arrivals = [100.0 + number // workers for number in range(batches)]
    done = Run([None] * batches, arrivals, 200.0, cut_short=True)
    assert done.seconds_per_batch(workers) == 1 / workers


def hold_memory(connection):
    block = b"x" * (300 << 20)
    connection.send(len(block))
    connection.recv()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports PSS")
def test_peak_memory_counts_children():
    with PeakMemory() as before:
        pass
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=hold_memory, args=(theirs,))
    child.start()
    with ours, theirs:
        size = ours.recv()
        with PeakMemory() as during:
            pass
        ours.send(None)
        child.join()
    assert 0.6 * size < during.bytes - before.bytes < 1.5 * size


STATS = SimpleNamespace(fetch_seconds=1, collate_seconds=3, send_seconds=2, batches=100)


def ours(workers, **settings):
    return Setup("typedmp", workers, **settings)


class Scripted(Trials):
    """Gives set rates in place of a machine's. With a step, 1,000 samples a second fill it."""

    def __init__(self, rates, threads_agree=True, **fields):
        super().__init__(range(400), 4, None, None, **fields)
        self.rates, self.threads_agree = rates, threads_agree

    def pace(self, setup):
        rate = self.rates.get(setup, 1)
        return Pace(rate, rate / 1000 if self.step_seconds else None)

    def digests(self, setup):
        return [b"same" if self.threads_agree else b"other"]

    def advise(self):
        figures = Figures(1, 0, None, None)
        comparison = Comparison(Agreement(True, ""), figures, figures, STATS, [b"same"])
        return find_settings(self, 2, comparison)


TWO, THREADS = ours(2), ours(2, threads=True)
BY_WORKERS = {ours(workers): min(workers, 16) * 50 for workers in (2, 4, 8, 16, 32, 64)}
BY_CONCURRENCY = {ours(1, concurrency=n): min(n, 64) * 10 for n in (4, 16, 64, 256)}


@pytest.mark.parametrize(
    ("trials", "best", "note"),
    [
        (Scripted({TWO: 100, ours(4): 105}), TWO, "costliest stage is collate"),
        (Scripted({TWO: 100, ours(4): 150}), ours(4), ""),
        (Scripted(BY_WORKERS), ours(16), ""),
        (Scripted(BY_WORKERS | {ours("auto"): 780}), ours("auto"), "those of seed="),
        (Scripted(BY_CONCURRENCY), ours(1, concurrency=64), "must be thread-safe"),
        (Scripted(BY_CONCURRENCY | {ours(2, concurrency=64): 900}), ours(2, concurrency=64), ""),
        (Scripted(BY_CONCURRENCY | {TWO: 9}, threads_agree=False), TWO, "Threads were fastest"),
        (Scripted({ours(0): 200, TWO: 100}), ours(0), "adds 20 ms to each training step"),
        (Scripted({THREADS: 200, TWO: 100}), THREADS, ""),
        (Scripted({THREADS: 200, TWO: 100}, threads_agree=False), TWO, "Threads were fastest"),
        (Scripted({TWO: 900, ours(4): 950}, step_seconds=1), ours(4), ""),
        (
            Scripted({TWO: 100, ours(2, persistent=True): 200}, whole_epoch=True),
            ours(2, persistent=True),
            "start only once",
        ),
    ],
)
def test_advice_follows_the_measurements(trials, best, note):
    given = trials.advise()
    assert given.settings == best.arguments()
    assert note in " ".join(given.notes)


def test_the_search_stops_with_the_gains_or_once_the_step_is_kept_busy():
    tried = Scripted(BY_WORKERS).advise().tried
    assert (ours(32) in tried, ours(64) in tried) == (True, False)
    assert ours(4) not in Scripted({TWO: 990}, step_seconds=1).advise().tried
