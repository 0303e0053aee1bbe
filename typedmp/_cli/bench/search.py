"""Searches for the settings that load the user's dataset fastest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from typedmp import LoaderStats
from typedmp._cli.bench.comparison import Comparison
from typedmp._cli.bench.trials import Pace, Setup, Trials
from typedmp._cli.errors import CommandError
from typedmp._cli.target import is_iterable

MOST_WORKERS = 64
CONCURRENCIES = 4, 16, 64, 256
# A smaller gain may be noise. A step steadies the pace, so less counts then.
_GAIN, _GAIN_WITH_A_STEP = 1.1, 1.03
_REMEDIES = {
    "fetch": "make the dataset cheaper",
    "collate": "use smaller dtypes or a cheaper collate_fn",
    "send": "return a few large tensors, not many objects",
}


@dataclass(frozen=True)
class Advice:
    """The settings to use, and how they were found."""

    settings: dict[str, object]
    tried: dict[Setup, Pace]
    notes: list[str]


def find_settings(trials: Trials, workers: int, comparison: Comparison) -> Advice:
    """Raise each setting for as long as that gains, starting from the user's `workers`."""
    given = Setup("typedmp", workers)
    search = _Search(trials, given, comparison)
    indexed = not is_iterable(trials.dataset)

    # Processes go first: they would inherit, and share, any file that the dataset opens here.
    # An epoch that is over within a run is short enough for the workers' start to matter.
    processes = Setup("typedmp", max(workers, 1))
    if trials.whole_epoch:
        processes = search.climb([processes, replace(processes, persistent=True)])
    search.climb(_doubling(processes))
    search.measure(Setup("typedmp", "auto"))
    if indexed:
        threaded = search.climb(replace(processes, workers=1, concurrency=n) for n in CONCURRENCIES)
        if search.leads(threaded):
            search.climb(_doubling(threaded))
        search.check_threads()
    search.measure(Setup("typedmp", 0))
    if indexed:
        search.climb(_doubling(Setup("typedmp", 2, threads=True)))
        search.check_threads()

    best = search.best()
    notes = [*_notes(trials, comparison.stats, given, best, search.tried[best]), *search.notes]
    return Advice(best.arguments(), search.tried, notes)


def stage_seconds(stats: LoaderStats) -> dict[str, float]:
    """The time that a batch takes in each stage of loading."""
    totals = stats.fetch_seconds, stats.collate_seconds, stats.send_seconds
    return {stage: total / stats.batches for stage, total in zip(_REMEDIES, totals, strict=True)}


class _Search:
    """The setups that have been measured, and those of them that may be advised."""

    def __init__(self, trials: Trials, given: Setup, comparison: Comparison) -> None:
        self._trials, self._given, self._digests = trials, given, comparison.digests
        self._gain = _GAIN_WITH_A_STEP if trials.step_seconds else _GAIN
        self._threads_are_safe = True
        self._failed: set[Setup] = set()
        self.tried: dict[Setup, Pace] = {}
        self.notes: list[str] = []
        if given.workers:
            self.measure(given)

    def measure(self, setup: Setup) -> float:
        """Samples a second, or 0 if the setup fails. Each is run only once."""
        if setup not in self.tried and setup not in self._failed:
            try:
                self.tried[setup] = self._trials.pace(setup)
            except CommandError as error:
                if setup == self._given:
                    raise
                self._failed.add(setup)
                self.notes.append(f"Not considered, since {error}")
        return self.tried[setup].samples_per_second if setup in self.tried else 0.0

    def climb(self, ladder: Iterable[Setup]) -> Setup:
        """Try the setups in turn until one gains nothing, and return the last that gained."""
        rungs = iter(ladder)
        best = next(rungs)
        for setup in rungs if self.measure(best) else ():
            step_is_kept_busy = (self.tried[best].busy_share or 0) * self._gain >= 1
            if step_is_kept_busy or self.measure(setup) < self._gain * self.measure(best):
                break
            best = setup
        return best

    def leads(self, setup: Setup) -> bool:
        return setup in self._good()

    def best(self) -> Setup:
        """Of the setups about as fast as the fastest: the user's, or else the plainest."""

        def oddness(setup: Setup) -> tuple[bool, bool, bool, int, int]:
            fixed = setup.workers != "auto"
            threads = setup.uses_threads
            return setup != self._given, threads, fixed, setup.wave, setup.concurrency

        return min(self._good(), key=oddness)

    def check_threads(self) -> None:
        """Threads may be advised only if they give the batches that the user's setup gives."""
        if not self.tried or not (best := self.best()).uses_threads:
            return
        try:
            if None not in self._digests and self._trials.digests(best) == self._digests:
                return
        except CommandError:
            pass
        self._threads_are_safe = False
        self.notes.append(
            "Threads were fastest, but their batches were not shown to be the same. That is"
            " harmless if the dataset draws random numbers, and harmful if it is not thread-safe."
        )

    def _good(self) -> list[Setup]:
        rates = {
            setup: pace.samples_per_second
            for setup, pace in self.tried.items()
            if self._threads_are_safe or not setup.uses_threads
        }
        return [setup for setup in rates if rates[setup] * self._gain >= max(rates.values())]


def _doubling(setup: Setup) -> Iterable[Setup]:
    yield setup
    while setup.wave < MOST_WORKERS:
        yield (setup := replace(setup, workers=min(2 * setup.wave, MOST_WORKERS)))


def _notes(
    trials: Trials, stats: LoaderStats, given: Setup, best: Setup, pace: Pace
) -> Iterable[str]:
    if (pace.busy_share or 0) < 0.9:
        stages = stage_seconds(stats)
        stage = max(stages, key=stages.__getitem__)
        yield f"The costliest stage is {stage}. To load faster still, {_REMEDIES[stage]}."
    if best.workers == 0 and not trials.step_seconds:
        milliseconds = 1000 * trials.batch_size / pace.samples_per_second
        yield (
            f"Without workers, loading adds {milliseconds:.3g} ms to each training step. Workers"
            " would load while the step runs: give --step-ms to see whether that is better."
        )
    if best.workers == "auto":
        yield (
            "With 'auto', the order and the random draws are those of seed=, not those that"
            " torch's loader would give."
        )
    if best.persistent:
        yield "Persistent workers start only once, but do not see later changes to the dataset."
    if best.uses_threads:
        yield "These settings call the dataset from several threads, so it must be thread-safe."
    if best.workers != given.workers and is_iterable(trials.dataset):
        yield (
            "An iterable dataset's batches depend on the number of workers, and it must split"
            " itself among them."
        )
