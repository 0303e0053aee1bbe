"""What iterable datasets and pipes share: tasks that say "your next batch, of this size"."""

import contextlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from typedmp._engine import Epoch, Task
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint import carried, putting_back
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checkpoint.holdings import holders_in, is_of_a_told_stream
from typedmp._loader.checkpoint.loops_changes import LoopsChanges
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checkpoint.putting_back import Held
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.options import Options
from typedmp._loader.plan import EpochPlan, saved_by_this_rank
from typedmp._loader.sources.base import Source, length_or_none
from typedmp._loader.tables.rehearsal import rewritten_by_set_epoch
from typedmp._loader.workers.changes import Change
from typedmp._random import TORCH_GLOBAL


class StreamSource(Source, ABC):
    """Data that each shard reads from its start to its end."""

    _sizes: Iterator[object] | None = None
    _watch: carried.StreamWatch | None = None
    _loops_changes: LoopsChanges | None = None
    _carried_in: tuple[carried.Carried, ...] = ()
    keeps_its_streams = True
    """Whether a loader that resumes is sure to have the same streams, in the same order."""

    @classmethod
    def check(cls, options: Options) -> None:
        if options.concurrency > 1:
            raise ValueError(
                "concurrency needs a map-style dataset, since a stream gives one item at a time."
                " In a pipe, use threadpool_map."
            )

    @abstractmethod
    def streams(self) -> Sequence[object]:
        """The user's iterables, as the training process has them."""

    def remembered(self) -> dict[str, object]:
        """Those of a pipe's functions, by name."""
        return {}

    def follow(self, last: Source, epoch: Epoch) -> None:
        super().follow(last, epoch)
        if isinstance(last, StreamSource) and last.options.dataset is self.options.dataset:
            here, *shards = last._carried(epoch)
            is_same = self.options.keeps_workers and len(shards) == len(self.states)
            self._take_over([here, *(shards if is_same else ())])

    def attributes_now(self, saved: Position) -> Mapping[str, Held]:
        streams = self.streams()
        names = [n for n in chain(*saved.carried) if not is_of_a_told_stream(streams, n)]
        return putting_back.as_they_are(streams, self.remembered, names) if names else {}

    def put_back_early(self, saved: Position) -> None:
        streams = self.streams()
        if saved.carried and self._are_ours(saved, saved.carried):
            here = {
                k: v for k, v in saved.carried[0].items() if not is_of_a_told_stream(streams, k)
            }
            with contextlib.suppress(ReplayDiffers):  # The program may yet set the stream up.
                putting_back.put_back(streams, self.remembered, here)

    def _are_ours(self, saved: Position, found: Sequence[carried.Carried]) -> bool:
        fits = not any(found[1:]) or len(found) - 1 == len(self.states)
        return fits and saved_by_this_rank(self.options, saved)

    def restore(self, saved: Position) -> None:
        super().restore(saved)
        if not (found := saved.carried_in if saved.running else saved.carried):
            return
        numbers = epoch_numbers.read(self.options)
        is_untold = None not in numbers and numbers == saved.last_set_epochs
        anew = () if is_untold else rewritten_by_set_epoch(self.streams(), saved.epoch)
        found = tuple({k: v for k, v in each.items() if k not in anew} for each in found)
        are_ours, at_save = self._are_ours(saved, found), saved.carried[0] if saved.carried else {}
        streams, remembered = self.streams(), self.remembered
        lost: Iterator[Iterable[str]]
        if saved.running:  # A stream's replay shows whether its own changes matter.
            lost = (putting_back.lost_sets(remembered(), each, at_save) for each in found)
        else:
            lost = (
                putting_back.beyond_repair(streams, remembered, e) if are_ours else e for e in found
            )
        putting_back.refuse(chain.from_iterable(lost))
        if are_ours:
            left = putting_back.restored_by_the_program(streams, at_save)
            here = {name: value for name, value in found[0].items() if name not in left}
            putting_back.put_back(streams, remembered, here)
            self._take_over(found)

    def begin(self, plan: EpochPlan, changes: Sequence[Change]) -> None:
        super().begin(plan, changes)
        is_read_here = plan.kind == "pipe" or self.options.placement == "inline"
        earlier = self._carried_in[0] if self._carried_in else {}
        streams = self.streams() if is_read_here else ()
        self._watch = carried.StreamWatch(streams, self.remembered, earlier)
        if any(holders_in(streams)):
            on_threads = self.options.placement == "thread"
            self.step_watch = self._loops_changes = LoopsChanges(streams, earlier, on_threads)

    def end(self) -> None:
        if self._watch is not None and not sys.is_finalizing():  # Its modules may be gone by then.
            self._watch.finish()
            if self._loops_changes is not None:
                self._loops_changes.finish()

    def capture(self, position: Position, epoch: Epoch | None) -> Position:
        position = super().capture(position, epoch)
        if epoch is None:
            return position
        now, before = tuple(self._carried(epoch)), self._carried_in if position.running else ()
        if position.running and self._watch is not None and self.keeps_its_streams:
            here, *shards = before or [carried.Carried()]
            if numbers := self._watch.numbers_at_start(now[0]):
                before = (numbers | here, *shards)
        return replace(position, carried=now if any(now) else (), carried_in=before)

    def _take_over(self, found: Sequence[carried.Carried]) -> None:
        self._carried_in = tuple(found) if any(found) else ()
        if any(shards := found[1:]):
            self.states = [a._replace(carried=b) for a, b in zip(self.states, shards, strict=True)]

    def _carried(self, epoch: Epoch) -> list[carried.Carried]:
        states: Sequence[ShardState] = epoch.scheduler.undelivered().states
        if self._watch is None or any(each.own for each in states):
            return [{}]  # A stream whose iterator keeps a state is restored through that.
        loops, by_reading = self._loops_changes.so_far() if self._loops_changes else ((), None)
        here = self._watch.carried(loops, by_reading)
        shards = (each.carried or carried.Carried() for each in states)
        if here and not self.keeps_its_streams:
            remembered = self.remembered()
            here = {name: value if name in remembered else None for name, value in here.items()}
        return [here, *shards]

    def open_sampler(self, *, keep: bool) -> None:
        self._sizes = iter(self.options.index_sampler)

    def next_task(self, shard: int, /) -> Task | None:
        # As in torch, the batch sampler's endless lists of None say how long each batch is.
        if self._sizes is None:
            self._sizes = iter(self.options.index_sampler)
        for indices in map(next, [self._sizes]):
            size = length_or_none(indices) or 1 if self.options.batched else 1
            return Task(shard, size)
        return None

    def describe(self, work: object, /) -> str:
        return "the next batch of its stream"

    def generators(self) -> Generators:
        keyed = self.plan.order_key is not None
        return {} if keyed or self.options.generator is not None else TORCH_GLOBAL
