"""Loads batches from a pipe's cursor, or from anyone's iterable dataset."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator

from typedmp._engine.host import Passive
from typedmp._engine.plan import Reply, Trace
from typedmp._engine.streams import Cursor
from typedmp._loader import own_state
from typedmp._loader.draws import GLOBALS, Opening
from typedmp._loader.hazards import Fingerprint
from typedmp._loader.lanes import Batching, LaneState
from typedmp._random import locate, mix, reseed


class _Batches:
    """Cuts a stream into batches, each with randomness of its own."""

    def __init__(self, batching: Batching, key: int, *, seeded: bool) -> None:
        self.items: Iterator[object] = iter(())
        self.count = 0
        self.ended = False
        self.fingerprint: Fingerprint | None = None
        self._batching = batching
        self._key = key
        self._seeded = seeded

    def move_to(self, number: int) -> None:
        if self._seeded:
            reseed(mix(self._key, number))
        else:
            locate(self._key, number)

    def next(self) -> Reply:
        began, batching = time.perf_counter(), self._batching
        self.move_to(self.count)
        self.count += 1
        samples = [] if self.ended else list(itertools.islice(self.items, batching.size))
        self.ended = len(samples) < batching.size
        notices = self.fingerprint.add(samples, self.ended) if self.fingerprint else ()
        if not samples or (self.ended and batching.drop_last):
            return Reply("end", notices=notices)
        if self._seeded:
            # A resumed pipe refills its buffers, so what it drew last is no base for collate_fn.
            reseed(mix(self._key, self.count, 1))
        reply = batching.collate(samples, len(samples), began)
        reply.notices = notices
        return reply


class PipeLane:
    def __init__(
        self,
        open_cursor: Callable[[], Cursor],
        batching: Batching,
        key: int,
        state: LaneState,
        *,
        seeded: bool,
    ) -> None:
        self._batches = _Batches(batching, key, seeded=seeded)
        self._batches.count = state.batches
        self._batches.move_to(-1)
        self._cursor = open_cursor()
        self._batches.items = iter(self._cursor)

    def run(self, work: object, trace: Trace | None, /) -> Reply:
        return self._batches.next()

    def state(self) -> object:
        return LaneState(self._batches.count, cursor=self._cursor.state())

    def pause(self) -> None:
        self._cursor.pause()

    def resume(self) -> None:
        self._cursor.resume()

    def close(self) -> None:
        self._cursor.close()


class IterableLane(Passive):
    """Resumes from the dataset's own state, and replays the batches that came after that.

    A state is never taken after the dataset's end, where one has started over and another has not.
    """

    def __init__(
        self,
        dataset: Iterable[object],
        batching: Batching,
        key: int,
        state: LaneState,
        *,
        seeded: bool,
        compare: bool,
    ) -> None:
        self._dataset = dataset
        self._batches = _Batches(batching, key, seeded=seeded)
        self._batches.count = state.batches - state.behind
        self._opening = Opening({} if seeded else GLOBALS, state.opening)
        self._own, self._behind = state.own, 0
        self._first = True
        self._forget = own_state.restore(dataset, state.own) if state.own else lambda: None
        self._batches.move_to(-1)
        with self._opening.step():
            self._batches.items = iter(dataset)
        if state.own:
            own_state.restore_iterator(self._batches.items, state.own)
        self._keeps_state = any(map(own_state.keeps_state, (dataset, self._batches.items)))
        for _ in range(state.behind):
            with contextlib.suppress(Exception):  # it was raised the first time
                self.run(None, None)
        if compare and not state.batches:
            self._batches.fingerprint = Fingerprint()

    def run(self, work: object, trace: Trace | None, /) -> Reply:
        self._behind += 1
        first, self._first = self._first, False
        with self._opening.step() if first and not self._own else contextlib.nullcontext():
            reply = self._batches.next()
        if self._keeps_state and not self._batches.ended:
            own = own_state.snapshot(self._dataset, self._batches.items)
            self._keeps_state = own is not None
            if own is not None:
                self._own, self._behind = own, 0
        return reply

    def state(self) -> object:
        return LaneState(self._batches.count, self._behind, False, self._own, self._opening.record)

    def close(self) -> None:
        # Dropped and not closed, since a dataset may hand out one generator for every epoch.
        self._batches.items = iter(())
        self._forget()
