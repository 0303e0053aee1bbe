"""How `typedmp bench` compares batches, measures memory and picks settings."""

import multiprocessing
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from typedmp._cli.bench import advice
from typedmp._cli.bench.batches import digest, touch
from typedmp._cli.bench.comparison import Agreement, Comparison, Figures
from typedmp._cli.bench.memory import PeakMemory
from typedmp._cli.bench.progress import Progress
from typedmp._cli.bench.timing import Pass, take_turns
from typedmp._cli.bench.trials import Setup, Timing, Trials
from typedmp._engine.stats import LoaderStats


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
    done = Pass([None] * batches, arrivals, 200.0, cut_short=True)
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


INLINE, ONE, TWO, FOUR = (Setup("typedmp", workers) for workers in (0, 1, 2, 4))
THREADS = Setup("typedmp", 2, threads=True)
STATS = LoaderStats(
    **dict.fromkeys(["skipped", "restarts", "wait_seconds", "consume_seconds"], 0),
    fetch_seconds=1,
    collate_seconds=3,
    send_seconds=2,
    batches=100,
    samples=400,
    shared_memory_bytes=0,
    workers=2,
)


class Scripted(Trials):
    """Gives set times in place of a machine's."""

    def __init__(self, rates, first_batch_seconds=0.0, threads_agree=True):
        super().__init__(range(400), 4, None, Progress(1), None, whole_epoch=True)
        self.rates, self.first, self.threads_agree = rates, first_batch_seconds, threads_agree

    def time(self, setup, *, hurry=False):
        return Timing(self.rates.get(setup, 1), self.first, STATS)

    def digests(self, setup):
        return [b"same" if self.threads_agree else b"other"]

    def advise(self):
        figures = Figures(1, 0, None)
        comparison = Comparison(Agreement(True, ""), figures, figures, STATS, [b"same"])
        return advice.advise(self, advice.candidates(self.dataset, 2), comparison)


@pytest.mark.parametrize(
    ("trials", "settings", "note"),
    [
        (Scripted({TWO: 100, FOUR: 105}), {"num_workers": 2}, "costliest stage is collate"),
        (Scripted({TWO: 100, FOUR: 150}), {"num_workers": 4}, ""),
        (Scripted({ONE: 100, FOUR: 105}), {"num_workers": 1}, ""),
        (Scripted({INLINE: 200, TWO: 100}), {"num_workers": 0}, "adds 5 ms to each training step"),
        (Scripted({THREADS: 200, TWO: 100}), {"num_workers": 2, "worker_method": "thread"}, ""),
        (Scripted({THREADS: 200, TWO: 100}, threads_agree=False), {"num_workers": 2}, "Threads"),
        (Scripted({TWO: 100}, 0.5), {"num_workers": 2, "persistent_workers": True}, "50% of an"),
    ],
)
def test_advice_follows_the_measurements(trials, settings, note):
    given = trials.advise()
    assert given.settings == settings
    assert note in " ".join(given.notes)
