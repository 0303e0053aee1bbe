"""Cuts a stream into batches, each with randomness of its own."""

import itertools
import time
from collections.abc import Callable, Iterator

from typedmp._engine import BeforeSample, Loss, Notice, Reply
from typedmp._loader.checks.duplicates import FirstSamples
from typedmp._loader.plan import EpochPlan
from typedmp._loader.workers.replica import Replica
from typedmp._random import locate, mix, reseed


class Batcher:
    """Takes batches from one shard's items."""

    def __init__(
        self, replica: Replica, plan: EpochPlan, key: int, count: int, *, replays: bool = False
    ) -> None:
        """With `replays`, it is going to make all of the epoch's earlier batches again."""
        self.items: Iterator[object] = iter(())
        self.count = count
        """How many times a batch has been asked for."""
        self.ended = False
        self.first_samples: FirstSamples | None = None
        self.keeps_leftovers: Callable[[list[object]], bool] | None = None
        """Is offered the samples of a last batch that is not full, and says if it takes them."""
        self._replica = replica
        # With no workers and no batching, torch asks past the end.
        self._stays_ended = plan.batched or replica.placement != "inline"
        self._plan, self._key = plan, key
        harmless: Loss = "this epoch" if replays else "restored"
        self._collate_fn = replica.tried(replica.collate_fn, plan, harmless)

    def seed(self, number: int) -> None:
        if self._plan.seed is not None:
            reseed(mix(self._key, number))
        else:
            locate(self._key, number)

    def next(self, size: int, before_sample: BeforeSample | None) -> Reply:
        started, plan = time.perf_counter(), self._plan
        self.seed(self.count)
        self.count += 1
        try:
            # Not islice, which calls iter() on the iterator.
            asks = itertools.repeat(self.items, 0 if self.ended and self._stays_ended else size)
            each = asks if before_sample is None else (before_sample(None) or it for it in asks)
            samples = list(map(next, each))
            self.ended = len(samples) < size
            notices = self.first_samples.add(samples, self.ended) if self.first_samples else []
            if self.ended and self.keeps_leftovers and self.keeps_leftovers(samples):
                samples = []
            if samples and self.ended and plan.drop_last:
                notices.append(Notice("dropped samples", str(len(samples))))
                samples = []
            reply = self.collate(samples, started) if samples else Reply("end", started=started)
        except Exception as error:
            return Reply("failed", started=started, error=error)
        reply.add_notices(notices)
        return reply

    def collate(self, samples: list[object], started: float, key: int | None = None) -> Reply:
        if self._plan.seed is not None:
            # A resumed pipe refills its buffers, so what it drew last is no base for collate_fn.
            key = mix(self._key, self.count, 1) if key is None else key
            reseed(key)
            self._replica.seeded_generators.of_batches.seed(key)
        fetched = time.perf_counter()
        batch = self._collate_fn(samples if self._plan.batched else samples[0])
        seconds = fetched - started, time.perf_counter() - fetched
        return Reply("batch", lambda: batch, len(samples), started, *seconds)
