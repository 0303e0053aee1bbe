"""Finds each library's best configuration for a job, and races them."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from benchmarks.peers.configurations import THREADS, Configuration, two_workers
from benchmarks.race import race, require_same
from benchmarks.workloads import TORCH, TYPEDMP, Job
from typedmp._cli.bench.batches import touch
from typedmp._cli.bench.timing import timed_run

BASELINE = "torch, 2 workers"
OUR_DEFAULT = "typedmp, 2 workers"
OUR_BEST = "typedmp, best"

_TRIAL_SECONDS = 0.15
_LEAST_TRIAL_BATCHES = 8
_FURTHER_TRIALS = 3
# A short trial is noisy, so a runner-up this close also goes to the final.
_CLOSE = 1.15


@dataclass(frozen=True)
class Result:
    configuration: str
    samples_per_second: float
    speedup: float
    """Over the baseline."""


def contest(
    job: Job,
    libraries: Mapping[str, Callable[[Job], Iterable[Configuration]]],
    rounds: int,
    least_seconds: float = 0,
) -> dict[str, Result]:
    """The baseline, the best of each library, and our default. The search's times are discarded."""
    expected = timed_run(partial(job.load, TORCH, num_workers=0), touch).readings
    entries = {BASELINE: ("torch", [two_workers(job, TORCH)])}
    for library, configurations in libraries.items():
        if library == "typedmp":
            entries[OUR_DEFAULT] = library, [two_workers(job, TYPEDMP)]
        leaders = shortlist(library, configurations(job), expected, least_seconds)
        entries[f"{library}, best"] = library, leaders

    finalists = {(library, c.label): c.build for library, some in entries.values() for c in some}
    seconds = race(finalists, rounds, least_seconds)
    baseline = statistics.median(next(iter(seconds.values())))

    def result(library: str, label: str) -> Result:
        typical = statistics.median(seconds[library, label])
        return Result(label, job.samples / typical, baseline / typical)

    def best(library: str) -> Result:
        results = (result(*finalist) for finalist in finalists if finalist[0] == library)
        return max(results, key=lambda each: each.samples_per_second)

    return {
        name: result(library, some[0].label) if name in (BASELINE, OUR_DEFAULT) else best(library)
        for name, (library, some) in entries.items()
    }


def shortlist(
    library: str,
    configurations: Iterable[Configuration],
    expected: list[float],
    least_seconds: float = 0,
) -> list[Configuration]:
    """An epoch shorter than `least_seconds` gets more trials: one may meet a slow spell."""
    estimates = {each: _estimate_epoch(library, each, expected) for each in configurations}
    short = [each for each, seconds in estimates.items() if seconds < least_seconds]
    for each in short * _FURTHER_TRIALS:
        estimates[each] = min(estimates[each], _estimate_epoch(library, each, expected))
    leaders = sorted(estimates, key=estimates.__getitem__)[:2]
    return [each for each in leaders if estimates[each] <= _CLOSE * estimates[leaders[0]]]


def _estimate_epoch(library: str, configuration: Configuration, expected: list[float]) -> float:
    """Seconds for a whole epoch, going by its start."""

    def enough(batches: int, seconds: float) -> bool:
        return batches >= _LEAST_TRIAL_BATCHES and seconds > _TRIAL_SECONDS

    done = timed_run(configuration.build, touch, enough)
    count = len(done.readings) if done.cut_short else len(expected)
    require_same((library, configuration.label), done.readings, expected[:count])
    return done.arrivals[-1] + done.seconds_per_batch(max(THREADS)) * (len(expected) - count)
