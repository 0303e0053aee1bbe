"""What iterable datasets and pipes share: tasks that say "your next batch, of this size"."""

from abc import ABC
from collections.abc import Iterator

from typedmp._engine import Task
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.options import Options
from typedmp._loader.sources.base import Source, length_or_none
from typedmp._random import TORCH_GLOBAL


class StreamSource(Source, ABC):
    """Data that each shard reads from its start to its end."""

    _sizes: Iterator[object] | None = None

    @classmethod
    def check(cls, options: Options) -> None:
        if options.concurrency > 1:
            raise ValueError(
                "concurrency needs a map-style dataset, since a stream gives one item at a time."
                " In a pipe, use threadpool_map."
            )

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
