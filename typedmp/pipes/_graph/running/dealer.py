"""Reading one source in the training process, and dealing its items to a rank's shards."""

import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from typedmp._data import FIRST_ITEMS
from typedmp._errors import StateError
from typedmp._random import mix
from typedmp.pipes._graph.core import Mark, Place, State, StepCursor, TrackedInput
from typedmp.pipes._graph.core.shared_draws import SharedDraws
from typedmp.pipes._graph.running.backlog import Backlog, Entry

_CHUNK = 256
_SECONDS = 0.002
"""An answer ends at `_CHUNK` items or after this long, so that a slow source is not waited for."""


@dataclass(frozen=True)
class Deal:
    """Which of a source's items go to which of this rank's shards."""

    parts: Sequence[int]
    """The part that each shard takes. The other parts are those of other ranks."""
    count: int
    block: int
    lots_key: int | None
    limit: int
    """How many items may wait in memory for one shard."""
    spills: bool

    def part_at(self, position: int) -> int:
        round_number, part = divmod(position // self.block, self.count)
        lot = 0 if self.lots_key is None else mix(self.lots_key, round_number)
        return (part - lot) % self.count

    def next_position(self, part: int, position: int) -> int:
        """The first position of a part, at or after this one."""
        while self.part_at(position) != part:
            position += self.block - position % self.block
        return position


class _ShardQueue:
    """The items that wait for one shard."""

    def __init__(self, deal: Deal) -> None:
        self.entries = Backlog(deal.limit + _CHUNK, spills=deal.spills)
        self.complete_from = sys.maxsize
        """No item of this shard's at or after this index has been served or dropped."""
        self.wanted_from = 0
        self.started = self.overflowed = self.left = False


class Dealer:
    """Reads one source, and queues each item for the shard whose turn it is."""

    def __init__(
        self,
        open_source: Callable[[State], StepCursor],
        deal: Deal,
        draws_key: int | None,
        earliest: Mark | None,
    ) -> None:
        """With a `draws_key`, every reading makes the same random draws.

        After a resume, `earliest` is a mark from which one reading can serve all the shards.
        """
        self.tracked: TrackedInput | None = None
        self._open_source, self._deal = open_source, deal
        self._queues = [_ShardQueue(deal) for _ in deal.parts]
        self._by_part = dict(zip(deal.parts, self._queues, strict=True))
        self._draws_key, self._earliest = draws_key, earliest
        self._draws: SharedDraws | None = None
        self._before_draws: Mark = (0, None)
        self._error: Exception | None = None

    def serve(self, shard: int, start: State) -> list[Entry]:
        waiting = self._queues[shard]
        if start is not None:
            self._start(shard, Place(start))
        if waiting.overflowed:
            raise self._overflow(shard)
        while not waiting.entries and self._read(waiting):
            pass
        entries = [waiting.entries.take() for _ in range(min(len(waiting.entries), _CHUNK))]
        if entries:
            waiting.complete_from = entries[-1][2]
        elif self._error is not None:
            raise self._error
        return entries

    def leave(self, shard: int) -> bool:
        """Note that a shard will not ask again, and tell whether it was the last."""
        self._queues[shard].left = True
        return all(waiting.left for waiting in self._queues)

    def close(self) -> None:
        for waiting in self._queues:
            waiting.entries.clear()
        if self.tracked is not None:
            self.tracked.source.close()

    def _overflow(self, shard: int) -> BufferError:
        if self._deal.spills:
            return BufferError(
                f"shard {shard} fell further behind the others than a temporary file can hold. "
                "Filter before the items are dealt out, by following the filter with "
                "sharding_round_robin_dispatch()."
            )
        return BufferError(
            f"sharding_round_robin_dispatch: worker {shard} fell more than {self._deal.limit} "
            "items behind the others. Raise buffer_size, or filter before the dispatch."
        )

    def _start(self, shard: int, place: Place) -> None:
        waiting = self._queues[shard]
        first = self._deal.next_position(self._deal.parts[shard], place.position)
        if first < waiting.complete_from:
            waiting.started = False
            earliest, self._earliest = self._earliest or place.mark, None
            self._rewind(min(earliest, place.mark, key=lambda mark: mark[0]))
        while waiting.entries and waiting.entries.first()[2] <= first:
            waiting.entries.take()
        waiting.complete_from, waiting.wanted_from = first, max(waiting.wanted_from, first)
        waiting.started, waiting.overflowed = True, False

    def _rewind(self, mark: Mark) -> None:
        if self.tracked is not None:
            # Never jump past what other shards need.
            mark = min(mark, self._mark(self.tracked.mark), key=lambda each: each[0])
            self.tracked.source.close()
        position, state = self._before_draws = mark
        self.tracked = TrackedInput(self._open_source(state), [position, state, position])
        if not position:  # A source whose `state_dict` fails says so in its first mark.
            self.tracked.next_mark = 1
        self._draws = None if self._draws_key is None else SharedDraws(self._draws_key)
        self._error = None
        for waiting in self._queues:
            if not waiting.started:
                waiting.entries.clear()
                waiting.complete_from = waiting.wanted_from = position

    def _mark(self, mark: Mark) -> Mark:
        """A state cannot hold the generators, so a resume must start before their first use."""
        return self._before_draws if self._draws is not None and self._draws.used else mark

    def _read(self, waiting: _ShardQueue) -> bool:
        """Read a short run of items into the queues. False if no more will come."""
        if (tracked := self.tracked) is None or self._error is not None:
            return False
        found: list[tuple[_ShardQueue, Entry]] = []
        goes_on, own = False, 0
        self._before_draws = self._mark(tracked.mark)
        try:
            with self._draws.swapped_in() if self._draws else contextlib.nullcontext():
                deadline = time.perf_counter() + _SECONDS
                for item in tracked.items:
                    after = tracked.position
                    receiver = self._by_part.get(self._deal.part_at(after - 1))
                    if receiver is not None and after > receiver.wanted_from:
                        found.append((receiver, (item, tracked.mark, after)))
                        own += receiver is waiting
                    # A source that is dealt unasked is checked by its first items, before any goes.
                    is_early = self._deal.spills and after < FIRST_ITEMS
                    if goes_on := own == _CHUNK or (
                        time.perf_counter() > deadline and not is_early
                    ):
                        break
        except StateError as error:
            self._error, found = error, []
        except Exception as error:
            self._error = error  # Each shard meets it after the items that came before.
        except BaseException as interrupt:
            self._error = RuntimeError(f"the dispatched source was stopped by {interrupt!r}")
            raise
        finally:
            for receiver, (item, mark, after) in found:
                self._queue(receiver, (item, self._mark(mark), after))
        return goes_on

    def _queue(self, receiver: _ShardQueue, entry: Entry) -> None:
        if receiver.wanted_from == sys.maxsize:
            return
        receiver.wanted_from = entry[2]
        if not receiver.entries.add(entry):
            # Only an error if it asks again: it may have ended, as after `header`.
            receiver.entries.clear()
            receiver.complete_from = receiver.wanted_from = sys.maxsize
            receiver.overflowed = True
