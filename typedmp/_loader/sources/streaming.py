"""What iterable datasets and pipes share: tasks that say "your next batch", and their cutting."""

import itertools
import time
from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from typedmp._engine import Notice, Remarks, Task
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checks.duplicates import FirstSamples
from typedmp._loader.options import Options
from typedmp._loader.sources.base import (
    EpochFacts,
    EpochSettings,
    LoaderReply,
    LoaderSource,
    LoaderTask,
    Replica,
    collated,
    length_or_none,
)
from typedmp._random import TORCH_GLOBAL, locate, mix, reseed


class StreamWork(NamedTuple):
    """A shard's next batch."""

    size: int
    saving: bool
    """Whether the program saves states, so that the dataset's own is worth its cost."""


@dataclass(frozen=True, kw_only=True)
class StreamSettings(EpochSettings[StreamWork], ABC):
    """How to cut a stream into batches."""

    batch_size: int
    """For a replay. Each task has its own."""
    drop_last: bool


class StreamSource(LoaderSource[StreamWork], ABC):
    """Data that each shard reads from its start to its end."""

    def __init__(self, options: Options, facts: EpochFacts) -> None:
        super().__init__(options, facts)
        self._sizes: Iterator[object] | None = None

    @classmethod
    def check(cls, options: Options) -> None:
        if options.concurrency > 1:
            raise ValueError(
                "concurrency needs a map-style dataset, since a stream gives one item at a time."
                " In a pipe, use threadpool_map."
            )

    def open_sampler(self, *, keep: bool) -> None:
        self._sizes = iter(self.options.index_sampler)

    def next_task(self, shard: int, /) -> LoaderTask[StreamWork] | None:
        # As in torch, the batch sampler's endless lists of None say how long each batch is.
        if self._sizes is None:
            self._sizes = iter(self.options.index_sampler)
        for indices in map(next, [self._sizes]):
            size = length_or_none(indices) or 1 if self.options.batched else 1
            return Task(shard, StreamWork(size, self.facts.is_saving()))
        return None

    def describe(self, work: StreamWork, /) -> str:
        return "the next batch of its stream"

    def order_generators(self) -> Generators:
        keyed = self.facts.order_key is not None
        return {} if keyed or self.options.generator is not None else TORCH_GLOBAL


class Batcher:
    """Cuts a stream into batches, each with randomness of its own."""

    def __init__(self, replica: Replica, settings: StreamSettings, key: int, count: int) -> None:
        self.items: Iterator[object] = iter(())
        self.count = count
        """How many times a batch has been asked for."""
        self.ended = False
        self.first_samples: FirstSamples | None = None
        self._replica, self._settings, self._key = replica, settings, key

    def seed(self, number: int) -> None:
        if self._settings.seeded:
            reseed(mix(self._key, number))
        else:
            locate(self._key, number)

    def next(self, size: int) -> LoaderReply:
        started, settings = time.perf_counter(), self._settings
        self.seed(self.count)
        self.count += 1
        try:
            # Not islice, which calls iter() on the iterator. Unbatched, torch asks past the end.
            asks = 0 if self.ended and settings.batched else size
            samples = list(map(next, itertools.repeat(self.items, asks)))
            self.ended = len(samples) < size
            notices = self.first_samples.add(samples, self.ended) if self.first_samples else []
            if samples and self.ended and settings.drop_last:
                notices.append(Notice("dropped samples", str(len(samples))))
                samples = []
            reply = (
                self._collate(samples, started) if samples else LoaderReply("end", started=started)
            )
        except Exception as error:
            return LoaderReply("failed", started=started, error=error)
        if notices:
            reply.remarks = Remarks(notices=notices)
        return reply

    def _collate(self, samples: list[object], started: float) -> LoaderReply:
        if self._settings.seeded:
            # A resumed pipe refills its buffers, so what it drew last is no base for collate_fn.
            reseed(mix(self._key, self.count, 1))
        data = samples if self._settings.batched else samples[0]
        return collated(self._replica, data, len(samples), started)
