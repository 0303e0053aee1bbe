"""Seeding where the generators are not a worker's own: in the training process, and on threads."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Reply
from typedmp._loader.fetchers.samples import IndexWork
from typedmp._loader.workers.replica import Replica
from typedmp._random import GLOBALS, Saveable, borrowed_globals, state_digest, used_generators


def refusal_of_shared_draws(dataset: object) -> Callable[[], Reply | None]:
    """Call before a load on a thread. The result tells afterwards whether it has to be refused.

    Threads share these generators, so their draws would depend on which thread runs first.
    """
    kept = used_generators(dataset, "dataset")
    shared: dict[str, Saveable] = {
        f"the global generator of {name}": each for name, each in GLOBALS.items()
    }
    shared |= {each.path: each for each in kept}
    before = {name: state_digest(generator) for name, generator in shared.items()}

    def refusal() -> Reply | None:
        moved = (name for name, each in shared.items() if state_digest(each) != before[name])
        if (name := next(moved, None)) is None:
            return None
        error = ValueError(
            f"Something drew from {name} while the loader loaded its first data on a thread. All"
            " threads share that generator, so seed= cannot repeat its draws. Draw from"
            " typedmp.rng() instead, or load in worker processes without concurrency=. With"
            " concurrency=, collate_fn may draw from it too."
        )
        return Reply("refused", error=error)

    return refusal


class RefusesSharedDraws(FetcherWrapper):
    """Checks its first batch, which nothing else may run beside."""

    def __init__(self, inner: Fetcher, dataset: object) -> None:
        super().__init__(inner)
        self._unchecked = [dataset]

    def fetch(self, work: Any, before_sample: BeforeSample | None, /) -> Reply:  # Any: the inner's
        if not self._unchecked:
            return self.inner.fetch(work, before_sample)
        refusal = refusal_of_shared_draws(self._unchecked.pop())
        reply = self.inner.fetch(work, before_sample)
        return refusal() or reply


class FindsLateGenerators(FetcherWrapper):
    """Loads its first batch again if that has made a generator, whose draws then had no key."""

    def __init__(self, inner: Fetcher, replica: Replica) -> None:
        super().__init__(inner)
        self._replica: Replica | None = replica

    def fetch(self, work: IndexWork, before_sample: BeforeSample | None, /) -> Reply:
        reply, replica = self.inner.fetch(work, before_sample), self._replica
        if replica is None:
            return reply
        if reply.outcome == "batch" and not work.is_part:  # `collate_fn` has run too
            self._replica = None
        return (
            self.inner.fetch(work, before_sample)
            if replica.seeded_generators.look_again()
            else reply
        )


class BorrowsGenerators(FetcherWrapper):
    """Lets a fetcher seed the training process's generators, and puts them back after each batch.

    On a background thread that would rewind the training loop's draws, so there it seeds none of
    the global ones.
    """

    def __init__(self, inner: Fetcher, replica: Replica, loop_thread: int, checks: bool) -> None:
        """`loop_thread` made the loader. If it `checks`, draws on other threads are refused."""
        super().__init__(inner)
        self._replica, self._owners = replica, (loop_thread, threading.main_thread().ident)
        self._in_background = RefusesSharedDraws(inner, None) if checks else inner

    def fetch(self, work: Any, before_sample: BeforeSample | None, /) -> Reply:  # Any: the inner's
        kept = self._replica.seeded_generators
        with kept.borrowed() if kept else contextlib.nullcontext():
            if threading.get_ident() not in self._owners:
                return self._in_background.fetch(work, before_sample)
            with borrowed_globals():
                return self.inner.fetch(work, before_sample)
