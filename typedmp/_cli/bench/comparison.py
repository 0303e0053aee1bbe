"""Torch's loader against ours, with the same arguments."""

import itertools
from dataclasses import dataclass

from typedmp import LoaderStats
from typedmp._cli.bench.memory import PeakMemory
from typedmp._cli.bench.timing import take_turns
from typedmp._cli.bench.trials import Setup, Timing, Trials

_ROUNDS = 3


@dataclass(frozen=True)
class Agreement:
    agree: bool | None
    """None where the dataset makes it impossible to tell."""
    detail: str


@dataclass(frozen=True)
class Figures:
    samples_per_second: float
    first_batch_seconds: float
    peak_memory_bytes: int | None
    busy_share: float | None
    """The share of the time that is spent in steps, if there is a step."""


@dataclass(frozen=True)
class Comparison:
    agreement: Agreement
    torch: Figures
    typedmp: Figures
    stats: LoaderStats
    """Of our loader's median run."""
    digests: list[bytes | None]
    """Of our loader's batches."""


def compare(trials: Trials, workers: int) -> Comparison:
    theirs, ours = Setup("torch", workers), Setup("typedmp", workers)
    control = trials.warm_up(theirs)
    with PeakMemory() as their_peak:
        expected = trials.digests(theirs)
    with PeakMemory() as our_peak:
        got = trials.digests(ours)

    timings: dict[Setup, list[Timing]] = {ours: [], theirs: []}
    for setup, so_far in take_turns(timings, _ROUNDS):
        so_far.append(trials.time(setup))
    stats = Timing.typical(timings[ours]).stats
    assert stats is not None

    def figures(setup: Setup, peak: PeakMemory) -> Figures:
        timing = Timing.typical(timings[setup])
        rate = timing.batches_per_second * stats.samples / stats.batches
        return Figures(rate, timing.first_batch_seconds, peak.bytes, timing.busy_share)

    agreement = judge(control, expected, got)
    return Comparison(agreement, figures(theirs, their_peak), figures(ours, our_peak), stats, got)


def judge(
    control: list[bytes | None], expected: list[bytes | None], got: list[bytes | None]
) -> Agreement:
    """Compare our digests with torch's. `control` is from another run of torch's loader."""
    if None in expected or None in got:
        return Agreement(None, "they cannot be compared, because they cannot be pickled")
    if got == expected:
        return Agreement(True, "every container, dtype, shape and value is the same as torch's")
    if control != expected:
        return Agreement(
            None,
            "torch's own two runs differ from the same seed, so the dataset has state or"
            " randomness that the seed does not reach",
        )
    pairs = enumerate(itertools.zip_longest(expected, got))
    first = next(number for number, (theirs, ours) in pairs if theirs != ours)
    return Agreement(False, f"batch {first}, counting from 0, is the first that differs")
