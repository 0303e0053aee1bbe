"""Runs of either loader over the user's dataset."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar

import torch.utils.data

from typedmp import DataLoader, LoaderStats
from typedmp._cli.bench.batches import digest, touch
from typedmp._cli.bench.timing import Run, timed_run
from typedmp._cli.errors import CommandError, blaming
from typedmp._cli.target import is_iterable

T = TypeVar("T")

RUN_SECONDS = 2.0
# With fewer, the batches that workers load ahead would distort a rate.
_LEAST_BATCHES_PER_WORKER = 8
# "auto" starts small, so it gets this many times as long to find its pace.
_TIME_TO_TUNE = 3


@dataclass(frozen=True)
class Setup:
    """A loader and the settings that decide its speed."""

    library: Literal["torch", "typedmp"]
    workers: int | Literal["auto"]
    threads: bool = False
    concurrency: int = 1
    persistent: bool = False

    def arguments(self) -> dict[str, object]:
        arguments: dict[str, object] = {"num_workers": self.workers}
        if self.threads:
            arguments["worker_method"] = "thread"
        if self.concurrency > 1:
            arguments["concurrency"] = self.concurrency
        if self.persistent:
            arguments["persistent_workers"] = True
        return arguments

    @property
    def uses_threads(self) -> bool:
        return self.threads or self.concurrency > 1

    @property
    def wave(self) -> int:
        """How many batches arrive together, since they were started together."""
        return 1 if self.workers == "auto" else max(self.workers, 1)

    def __str__(self) -> str:
        return f"{self.library} with {spell(self.arguments())}"


def spell(arguments: dict[str, object]) -> str:
    """Keyword arguments as they are written in a call."""
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


@dataclass(frozen=True)
class Timing:
    """How a run of the common length went."""

    batches_per_second: float
    first_batch_seconds: float
    busy_share: float | None
    stats: LoaderStats | None
    """Only our loader has them."""

    @classmethod
    def typical(cls, timings: Sequence[Self]) -> Self:
        """The median run, or the slower of the middle two."""
        middle = statistics.median_low(timing.batches_per_second for timing in timings)
        return next(timing for timing in timings if timing.batches_per_second == middle)


@dataclass(frozen=True)
class Pace:
    """The speed that a setup keeps up once it has started."""

    samples_per_second: float
    busy_share: float | None


class _Epochs:
    """A new loader's batches, for one epoch or for as long as they are read."""

    def __init__(self, build: Callable[[], Any], *, repeat: bool) -> None:
        self._build, self._repeat = build, repeat
        self.loader: Any = None  # Any: either library's
        self.ends: list[int] = []
        """How many batches had come when each epoch ended."""

    def __iter__(self) -> Iterator[object]:
        self.loader, count = self._build(), 0
        while True:
            before = count
            for batch in self.loader:
                count += 1
                yield batch
            if count == before or not self._repeat:
                return
            self.ends.append(count)


@dataclass
class Trials:
    """The user's dataset and arguments, and the runs that can be made with them."""

    dataset: object
    batch_size: int
    collate_fn: Callable[..., object] | None
    most_batches: int | None
    """The user's limit for any run."""
    step_seconds: float = 0.0
    counts_start_up: bool = True
    whole_epoch: bool = False
    _common_length: int | None = field(default=None, init=False)

    def warm_up(self, setup: Setup) -> list[bytes | None]:
        """Fill the caches, and settle the length of the runs to compare. Returns the digests."""
        least = _LEAST_BATCHES_PER_WORKER * setup.wave

        def enough(batches: int, seconds: float) -> bool:
            return not self.most_batches and seconds > RUN_SECONDS and batches >= least

        def read(batch: object) -> bytes | None:
            self._step(None)
            return digest(batch)

        done, _ = self._run("warming up", setup, self._epochs(setup), read, enough)
        self.whole_epoch = not done.cut_short
        if done.cut_short:
            self._common_length = len(done.readings)
            # In part of an epoch, the start would weigh more than it does in training.
            self.counts_start_up = self._common_length < least
        return done.readings

    def digests(self, setup: Setup) -> list[bytes | None]:
        return self._run("checking", setup, self._epochs(setup), digest, self._is_common)[
            0
        ].readings

    def time(self, setup: Setup) -> Timing:
        """Time a run of the common length."""
        done, stats = self._run("timing", setup, self._epochs(setup), self._step, self._is_common)
        overall = done.seconds / len(done.readings)
        each = overall if self.counts_start_up else done.seconds_per_batch(setup.wave)
        return Timing(1 / each, done.arrivals[0], self._busy_share(done, each), stats)

    def pace(self, setup: Setup) -> Pace:
        """Load epoch after epoch, as training does, and time what follows the start."""
        epochs = self._epochs(setup, repeat=True)
        least_seconds = RUN_SECONDS * (_TIME_TO_TUNE if setup.workers == "auto" else 1)
        least_batches = _LEAST_BATCHES_PER_WORKER // 2 * setup.wave

        def enough(batches: int, seconds: float) -> bool:
            settled = len(epochs.ends) > 1 or (not self.whole_epoch and batches >= least_batches)
            return settled and seconds > least_seconds

        done, stats = self._run("trying", setup, epochs, self._step, enough)
        assert stats is not None
        if len(epochs.ends) > 1:  # whole epochs, each with its start
            first, last = epochs.ends[(len(epochs.ends) - 1) // 2], epochs.ends[-1]
            each = (done.arrivals[last - 1] - done.arrivals[first - 1]) / (last - first)
        else:
            waves = len(done.arrivals) // setup.wave
            each = done.seconds_per_batch(setup.wave, skip=max(waves // 2, 1))
        return Pace(stats.samples / stats.batches / each, self._busy_share(done, each))

    def _is_common(self, batches: int, _seconds: float) -> bool:
        return batches == self._common_length

    def _step(self, batch: object) -> float:
        """Read a batch as training would. Returns the seconds spent in the step."""
        touch(batch)
        if not self.step_seconds:
            return 0.0
        start = time.perf_counter()
        time.sleep(self.step_seconds)
        return time.perf_counter() - start

    def _busy_share(self, done: Run[float], seconds_per_batch: float) -> float | None:
        if not self.step_seconds:
            return None
        return min(statistics.fmean(done.readings) / seconds_per_batch, 1.0)

    def _epochs(self, setup: Setup, *, repeat: bool = False) -> _Epochs:
        # Any: the dataset's type is known only at run time.
        loader_class: Any = torch.utils.data.DataLoader if setup.library == "torch" else DataLoader
        arguments = {
            "batch_size": self.batch_size,
            "shuffle": None if is_iterable(self.dataset) else True,
            "collate_fn": self.collate_fn,
            **setup.arguments(),
        }
        return _Epochs(lambda: loader_class(self.dataset, **arguments), repeat=repeat)

    def _run(
        self,
        verb: str,
        setup: Setup,
        epochs: _Epochs,
        read: Callable[[object], T],
        enough: Callable[[int, float], bool],
    ) -> tuple[Run[T], LoaderStats | None]:
        from tqdm import tqdm  # here, because the other commands do without it

        tqdm.monitor_interval = 0  # a thread of its own would be running while workers are forked
        # Its default lock would fix multiprocessing's start method.
        tqdm.set_lock(threading.RLock())  # pyright: ignore[reportUnknownMemberType]  # in its stubs
        label = f"{verb} {setup}"
        bar = tqdm(desc=label, unit=" batches", leave=False, disable=None)

        def count(batches: int, seconds: float) -> bool:
            bar.update()
            return batches == self.most_batches or enough(batches, seconds)

        try:
            with bar, blaming(f"{setup} failed"):
                done = timed_run(lambda: epochs, read, count)
            stats = epochs.loader.stats() if setup.library == "typedmp" else None
        finally:
            if setup.library == "typedmp" and epochs.loader is not None:
                epochs.loader.close()
        if not done.readings:
            raise CommandError(
                f"the dataset gave no batches while {label}: it is empty, or can be read only once"
            )
        return done, stats
