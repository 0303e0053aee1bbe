"""Loads batches from a map-style dataset."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from typedmp._data import default_collate, name_samples
from typedmp._engine.host import Passive
from typedmp._engine.plan import Reply, Trace
from typedmp._errors import add_note
from typedmp._loader import own_state
from typedmp._loader.feeds import name_indices
from typedmp._loader.gather import Gather, Rows, under_subsets
from typedmp._loader.hazards import GeneratorWatch
from typedmp._loader.lanes import Batching, LaneState
from typedmp._random import borrowed_globals, locate, mix, reseed


class MapLane(Passive):
    def __init__(
        self,
        dataset: Any,  # Any: it takes whatever indices its sampler gives
        batching: Batching,
        key: int,
        *,
        seeded: bool,
        skipping: bool,
        on_thread: bool,
        watch: GeneratorWatch | None,
    ) -> None:
        self._dataset = dataset
        self._batching = batching
        self._key = key
        self._seeded = seeded
        self._skipping = skipping
        self._watch = watch
        self._on_thread = on_thread
        self._keeps_state = own_state.keeps_state(dataset)
        # A Subset always has `__getitems__`, which hides which sample failed.
        in_bulk = batching.batched and getattr(under_subsets(dataset)[0], "__getitems__", None)
        self._fetch_all: Callable[[Any], Any] | None = dataset.__getitems__ if in_bulk else None
        stacks = batching.batched and batching.collate_fn is default_collate
        self._gather = Gather.of(dataset) if stacks else None

    def state(self) -> object:
        return LaneState(own=own_state.snapshot(self._dataset)) if self._keeps_state else None

    def run(self, work: Any, trace: Trace | None, /) -> Reply:
        began = time.perf_counter()
        position, stride, indices = work
        if self._gather is not None and (batch := self._gather(indices)) is not None:
            return Reply("batch", batch, len(indices), time.perf_counter() - began)
        if not self._batching.batched:
            indices = [indices]
        elif indices.__class__ is Rows:
            indices = indices[:]
        locate(self._key, position)
        skipped: list[tuple[str, BaseException]] = []
        if self._fetch_all is not None:
            samples, indices = self._in_bulk(self._fetch_all, position, indices, skipped)
        elif self._seeded or self._skipping or trace or indices.__class__ is not list:
            samples, indices = self._one_by_one(position, stride, indices, trace, skipped)
        else:
            samples = self._plainly(indices)
        reply = (
            Reply("nothing") if skipped and not indices else self._collate(samples, indices, began)
        )
        reply.skipped = skipped
        if self._watch is not None:
            reply.notices = self._watch.after_batch()
        return reply

    def _collate(self, samples: Sequence[object], indices: Sequence[object], began: float) -> Reply:
        try:
            return self._batching.collate(samples, len(indices), began)
        except Exception as error:
            name_samples(error, samples, indices)
            add_note(error, f"Raised while collating {name_indices(list(indices))}.")
            return Reply("failed", error=error)

    def _plainly(self, indices: Sequence[object]) -> list[object]:
        dataset, unread = self._dataset, iter(indices)
        try:
            return [dataset[index] for index in unread]
        except Exception as error:
            _blame(error, [indices[-1 - len(list(unread))]])
            raise

    def _one_by_one(
        self,
        position: int,
        stride: int,
        indices: Sequence[object],
        trace: Trace | None,
        skipped: list[tuple[str, BaseException]],
    ) -> tuple[list[object], list[object]]:
        samples: list[object] = []
        loaded: list[object] = []
        for offset, index in enumerate(indices):
            if trace is not None:
                trace(index)
            self._move_to(position + offset * stride, index)
            try:
                samples.append(self._dataset[index])
                loaded.append(index)
            except Exception as error:
                _blame(error, [index])
                if not self._skipping:
                    raise
                skipped.append((name_indices([index]), error))
        if trace is not None:
            trace(None)
        return samples, loaded

    def _in_bulk(
        self,
        fetch: Callable[[Any], Any],
        position: int,
        indices: Sequence[object],
        skipped: list[tuple[str, BaseException]],
    ) -> tuple[Any, Sequence[object]]:
        try:
            self._move_to(position, next(iter(indices), None))
            return fetch(indices), indices
        except Exception as error:
            # The search must leave later draws as they were, but a thread shares the generators.
            with contextlib.nullcontext() if self._on_thread else borrowed_globals():
                failures = _failures_alone(fetch, indices)
            if not (self._skipping and failures):
                _blame(error, [indices[n] for n in failures][:1] or list(indices))
                raise
        for offset, failure in failures.items():
            _blame(failure, [indices[offset]])
            skipped.append((name_indices([indices[offset]]), failure))
        sound = [index for offset, index in enumerate(indices) if offset not in failures]
        self._move_to(position, None)
        return fetch(sound) if sound else [], sound

    def _move_to(self, position: int, index: Any) -> None:
        if self._seeded:
            # The index keeps apart ranks that each count positions from 0 with their own sampler.
            number = int(index) if issubclass(index.__class__, int | np.integer) else 0
            reseed(mix(self._key, position, number))


def _failures_alone(fetch: Callable[[Any], Any], indices: Sequence[object]) -> dict[int, Exception]:
    """Which samples fail when asked for singly."""
    failures: dict[int, Exception] = {}
    for offset, index in enumerate(indices):
        try:
            fetch([index])
        except Exception as error:
            failures[offset] = error
    return failures


def _blame(error: BaseException, indices: Sequence[object]) -> None:
    add_note(error, f"Raised while loading {name_indices(indices)}.")
