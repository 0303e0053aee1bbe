"""Passes of either loader over the user's dataset, all of the same length."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

import torch.utils.data

from typedmp._cli.bench.batches import digest, touch
from typedmp._cli.bench.errors import BenchError, blaming
from typedmp._cli.bench.progress import Progress
from typedmp._cli.bench.target import is_iterable
from typedmp._cli.bench.timing import Pass, run_pass
from typedmp._engine.stats import LoaderStats
from typedmp._loader.loader import DataLoader

T = TypeVar("T")

PASS_SECONDS = 2.0
# With fewer, the batches that workers load ahead would distort a rate.
_LEAST_BATCHES_PER_WORKER = 8


@dataclass(frozen=True)
class Setup:
    """A loader and its workers."""

    library: Literal["torch", "typedmp"]
    workers: int
    threads: bool = False

    def arguments(self) -> dict[str, object]:
        method = {"worker_method": "thread"} if self.threads else {}
        return {"num_workers": self.workers, **method}

    @property
    def least_batches(self) -> int:
        return _LEAST_BATCHES_PER_WORKER * max(self.workers, 1)

    def __str__(self) -> str:
        return f"{self.library} with {spell(self.arguments())}"


def spell(arguments: dict[str, object]) -> str:
    """Keyword arguments as they are written in a call."""
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


@dataclass(frozen=True)
class Timing:
    batches_per_second: float
    first_batch_seconds: float
    stats: LoaderStats | None
    """Only our loader has them."""

    @classmethod
    def typical(cls, timings: Sequence[Self]) -> Self:
        """The median pass, or the slower of the middle two."""
        middle = statistics.median_low(timing.batches_per_second for timing in timings)
        return next(timing for timing in timings if timing.batches_per_second == middle)


@dataclass
class Trials:
    dataset: object
    batch_size: int
    collate_fn: Callable[..., object] | None
    progress: Progress
    most_batches: int | None
    """The length of a pass. Where it is None, `warm_up` decides."""
    counts_start_up: bool = True
    whole_epoch: bool = False

    def warm_up(self, setup: Setup) -> list[bytes | None]:
        """Fill the caches, and settle the length of all later passes. Returns the digests."""
        done, _ = self._run("warming up", setup, digest, hurry=self.most_batches is None)
        self.whole_epoch = not done.cut_short
        if done.cut_short:
            self.most_batches = len(done.readings)
            # In part of an epoch, the start would weigh more than it does in training.
            self.counts_start_up = self.most_batches < setup.least_batches
        return done.readings

    def digests(self, setup: Setup) -> list[bytes | None]:
        return self._run("checking", setup, digest, hurry=False)[0].readings

    def time(self, setup: Setup, *, hurry: bool = False) -> Timing:
        """Time a pass. With `hurry`, a slow one is ended early."""
        done, stats = self._run("timing", setup, touch, hurry=hurry)
        overall = done.seconds / len(done.readings)
        each = overall if self.counts_start_up else done.seconds_per_batch(setup.workers)
        return Timing(1 / each, done.arrivals[0], stats)

    def _run(
        self, verb: str, setup: Setup, read: Callable[[object], T], *, hurry: bool
    ) -> tuple[Pass[T], LoaderStats | None]:
        # Any: the dataset's type is known only at run time.
        loader_class: Any = torch.utils.data.DataLoader if setup.library == "torch" else DataLoader
        loader: Any = None

        def build() -> Iterable[object]:
            nonlocal loader
            built: Iterable[object] = loader_class(
                self.dataset,
                batch_size=self.batch_size,
                shuffle=None if is_iterable(self.dataset) else True,
                collate_fn=self.collate_fn,
                **setup.arguments(),
            )
            loader = built
            return built

        def enough(batches: int, seconds: float) -> bool:
            most = self.most_batches
            self.progress.update(batches / most if most else min(seconds / PASS_SECONDS, 1))
            late = hurry and seconds > PASS_SECONDS and batches >= setup.least_batches
            return late or batches == most

        self.progress.start_pass(f"{verb} {setup}")
        with blaming(f"{setup} failed"):
            done = run_pass(build, read, enough)
        if not done.readings:
            raise BenchError(
                f"the dataset gave no batches while {verb} {setup}:"
                " it is empty, or can be read only once"
            )
        return done, loader.stats() if setup.library == "typedmp" else None
