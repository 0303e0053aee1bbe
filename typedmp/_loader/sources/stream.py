"""What iterable datasets and pipes share: tasks that say "your next batch, of this size"."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from typedmp._engine import Epoch, Task
from typedmp._loader.checkpoint import carried
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.options import Options
from typedmp._loader.plan import EpochPlan, saved_by_this_rank
from typedmp._loader.sources.base import Source, length_or_none
from typedmp._loader.workers.changes import Change
from typedmp._random import TORCH_GLOBAL


class StreamSource(Source, ABC):
    """Data that each shard reads from its start to its end."""

    _sizes: Iterator[object] | None = None
    _watch: carried.StreamWatch | None = None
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

    def restore(self, saved: Position) -> None:
        super().restore(saved)
        if saved.running or not saved.carried:  # In mid-epoch, the replay shows what matters.
            return
        here, *shards = saved.carried
        fits = not any(shards) or len(shards) == len(self.states)
        are_ours = fits and saved_by_this_rank(self.options, saved)
        carried.check_values(saved.carried, are_ours=are_ours)
        carried.put_back(self.streams(), here)
        if any(shards):
            self.states = [a._replace(carried=b) for a, b in zip(self.states, shards, strict=True)]

    def begin(self, plan: EpochPlan, changes: Sequence[Change]) -> None:
        super().begin(plan, changes)
        is_read_here = plan.kind == "pipe" or self.options.placement == "inline"
        self._watch = carried.StreamWatch(self.streams() if is_read_here else ())

    def capture(self, position: Position, epoch: Epoch | None) -> Position:
        position = super().capture(position, epoch)
        if epoch is None or self._watch is None:
            return position
        # A stream whose iterator keeps a state is restored through that.
        states: Sequence[ShardState] = epoch.scheduler.undelivered().states
        if any(each.own for each in states):
            return position
        here = self._watch.carried(with_values=self.keeps_its_streams)
        found = (here, *(each.carried or {} for each in states))
        return replace(position, carried=found if any(found) else ())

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
