"""Anyone's `IterableDataset`: each shard is a copy of it, which finds its own share."""

import logging
from collections.abc import Sequence

from typedmp._data import state_loses_samples
from typedmp._engine import Ranks
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.options import Options
from typedmp._loader.plan import saved_by_this_rank
from typedmp._loader.sources.base import cannot_split, length_or_none
from typedmp._loader.sources.stream import StreamSource
from typedmp._random import GLOBALS
from typedmp._torch import loader as stock

_log = logging.getLogger("typedmp")
_SLOW_REPLAY = (
    "A Hugging Face stream that shuffles leaves its buffer out of its state, so each worker reads"
    " up to %d batches again, which takes as long as loading them did. To resume at once, shuffle"
    " in a pipe instead: typedmp.pipes.IterableWrapper(stream).shuffle()."
)


class IterableSource(StreamSource):
    """A stream whose inside is unknown. It resumes from its own state, or else by replay."""

    @classmethod
    def check(cls, options: Options) -> None:
        super().check(options)
        for name in ("skip_errors", "retries"):
            if getattr(options, name):
                raise ValueError(
                    f"{name} needs a map-style dataset or a typedmp pipe: an iterator that has"
                    " raised cannot go on"
                )
        if options.distributed:
            raise cannot_split(options)
        options.refuse_on_threads(
            {
                "an IterableDataset, whose replicas find their share through get_worker_info(),"
                " which is one value for the whole process": True
            }
        )

    @classmethod
    def describe_data(cls, options: Options) -> Signature:
        return {
            "dataset length": length_or_none(options.dataset),
            "batch size": options.batch_size,
            "drop_last": bool(options.drop_last),
        }

    @classmethod
    def length(cls, options: Options, position: Position) -> int:
        known, size = options.reported_length, options.batch_size or 1
        items = len(options.dataset) if known is None else known
        return items // size if options.drop_last else -(-items // size)

    def streams(self) -> Sequence[object]:
        return [self.options.dataset]

    def draw_pipe_seed(self) -> int | None:
        if not stock.is_torch_iter_pipe(self.options.dataset):
            return None
        if self.plan.seed is not None:
            return self.plan.order_key
        return Ranks.current().gather(stock.draw_seed(self.options.generator))[0]

    def restore(self, saved: Position) -> None:
        super().restore(saved)
        options, dataset = self.options, self.options.dataset
        if state_loses_samples(dataset):
            self.states = [each._replace(own=None, behind=each.batches) for each in self.states]
            if batches := max(
                0 if each.from_earlier_epoch else each.behind for each in self.states
            ):
                _log.warning(_SLOW_REPLAY, batches)
        states = self.states if saved.shards else ()
        was_inline = "random" in saved.generators and saved_by_this_rank(options, saved)
        if len(states) == 1 and states[0].behind and saved.running and was_inline:
            self.states = [states[0]._replace(last_draws=saved.generators)]

    def merge(self, before: ShardState, work: int, update: ShardState, /) -> ShardState:
        if before.from_earlier_epoch or not before.batches:
            return update
        own = before.own if update.own is None else update.own
        return update._replace(own=own, first_draws=update.first_draws or before.first_draws)

    def generators(self) -> Generators:
        draws_here = self.plan.seed is None and self.options.placement == "inline"
        return GLOBALS if draws_here else super().generators()
