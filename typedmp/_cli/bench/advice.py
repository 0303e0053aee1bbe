"""Tries other workers on the user's dataset, and says which settings to use."""

from collections.abc import Sized
from dataclasses import dataclass

from typedmp._cli.bench.comparison import Comparison
from typedmp._cli.bench.errors import BenchError
from typedmp._cli.bench.target import is_iterable
from typedmp._cli.bench.timing import take_turns, usable_cores
from typedmp._cli.bench.trials import Setup, Timing, Trials
from typedmp._engine.stats import LoaderStats

_ROUNDS = 2
# A smaller gain may be noise.
_WORTH_CHANGING = 1.1
_WORTH_PERSISTING = 0.1
_REMEDIES = {
    "fetch": "make the dataset cheaper",
    "collate": "use smaller dtypes or a cheaper collate_fn",
    "send": "return a few large tensors, not many objects",
}


@dataclass(frozen=True)
class Advice:
    settings: dict[str, object]
    tried: dict[Setup, float]
    """Samples a second."""
    notes: list[str]


def candidates(dataset: object, workers: int) -> list[Setup]:
    """The setups to try, starting with the user's."""
    some = workers or min(usable_cores(), 4)
    counts = dict.fromkeys([workers, some // 2, some, some * 2, 0])
    setups = [Setup("typedmp", count) for count in counts]
    return setups if is_iterable(dataset) else [*setups, Setup("typedmp", max(some, 2), True)]


def passes_for(setups: list[Setup]) -> int:
    return _ROUNDS * len(setups) + any(setup.threads for setup in setups)


def advise(trials: Trials, setups: list[Setup], comparison: Comparison) -> Advice:
    timings, notes = _time_all(trials, setups)
    rates = {setup: _samples_per_second(timing) for setup, timing in timings.items()}
    given = setups[0]
    best = choose(rates, given)
    if best.threads and not _gives_same_batches(trials, best, comparison):
        notes.append(
            "Threads were fastest, but their batches were not shown to be the same. That is"
            " harmless if the dataset draws random numbers, and harmful if it is not thread-safe."
        )
        best = choose({setup: rate for setup, rate in rates.items() if not setup.threads}, given)

    settings, timing = best.arguments(), timings[best]
    if not best.workers:
        notes.append(
            f"Without workers, loading adds {1000 / timing.batches_per_second:.3g} ms to each"
            " training step. If that matters, keep workers: they load while the step runs."
        )
    elif not best.threads and (share := _start_up_share(trials, timing)) > _WORTH_PERSISTING:
        settings["persistent_workers"] = True
        notes.append(
            f"The wait for the first batch is {share:.0%} of an epoch. Persistent workers start"
            " only once, but do not see later changes to the dataset."
        )
    if best.workers != given.workers and is_iterable(trials.dataset):
        notes.append(
            "An iterable dataset's batches depend on the number of workers, and it must split"
            " itself among them."
        )
    return Advice(settings, rates, [_bottleneck(comparison.stats), *notes])


def choose(rates: dict[Setup, float], given: Setup) -> Setup:
    """Of the setups about as fast as the fastest: the user's, or else the plainest."""
    good = [setup for setup in rates if rates[setup] * _WORTH_CHANGING >= max(rates.values())]
    return min(good, key=lambda setup: (setup != given, setup.threads, setup.workers))


def stage_seconds(stats: LoaderStats) -> dict[str, float]:
    """The time that a batch takes in each stage of loading."""
    totals = stats.fetch_seconds, stats.collate_seconds, stats.send_seconds
    return {stage: total / stats.batches for stage, total in zip(_REMEDIES, totals, strict=True)}


def _time_all(trials: Trials, setups: list[Setup]) -> tuple[dict[Setup, Timing], list[str]]:
    timings: dict[Setup, list[Timing]] = {setup: [] for setup in setups}
    failures: dict[Setup, str] = {}
    # Processes go first: they would inherit, and share, any file that the dataset opens here.
    processes = {s: timings[s] for s in setups if s.workers and not s.threads}
    others = {s: timings[s] for s in setups if s not in processes}
    for setup, so_far in [*take_turns(processes, _ROUNDS), *take_turns(others, _ROUNDS)]:
        try:
            so_far.append(trials.time(setup, hurry=True))
        except BenchError as error:
            if setup == setups[0]:
                raise
            failures[setup] = f"Not considered, since {error}"
    typical = {s: Timing.typical(timings[s]) for s in setups if s not in failures}
    return typical, list(failures.values())


def _gives_same_batches(trials: Trials, setup: Setup, comparison: Comparison) -> bool:
    try:
        return None not in comparison.digests and trials.digests(setup) == comparison.digests
    except BenchError:
        return False


def _samples_per_second(timing: Timing) -> float:
    assert timing.stats is not None
    return timing.batches_per_second * timing.stats.samples / timing.stats.batches


def _start_up_share(trials: Trials, timing: Timing) -> float:
    """How much of an epoch the wait for its first batch takes; 0 if its length is unknown."""
    assert timing.stats is not None
    if trials.whole_epoch:
        samples = timing.stats.samples
    elif trials.counts_start_up or is_iterable(trials.dataset):
        return 0
    else:
        assert isinstance(trials.dataset, Sized)
        samples = len(trials.dataset)
    start_up = 0 if trials.counts_start_up else timing.first_batch_seconds
    return timing.first_batch_seconds / (start_up + samples / _samples_per_second(timing))


def _bottleneck(stats: LoaderStats) -> str:
    stages = stage_seconds(stats)
    stage = max(stages, key=stages.__getitem__)
    return f"The costliest stage is {stage}. To load faster still, {_REMEDIES[stage]}."
