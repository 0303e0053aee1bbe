"""Anyone's `IterableDataset`: each shard is a copy of it, which finds its own share."""

from typedmp._engine import Ranks
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.replay import warn_of_replay
from typedmp._loader.options import Options
from typedmp._loader.sources.base import cannot_split, length_or_none
from typedmp._loader.sources.stream import StreamSource
from typedmp._random import GLOBALS
from typedmp._torch import loader as stock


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

    def draw_pipe_seed(self) -> int | None:
        if not stock.is_torch_iter_pipe(self.options.dataset):
            return None
        if self.plan.seed is not None:
            return self.plan.order_key
        return Ranks.current().gather(stock.draw_seed(self.options.generator))[0]

    def restore(self, saved: Position) -> None:
        super().restore(saved)
        states, options = self.states if saved.shards else (), self.options
        begun = any(each.behind and not (each.own or each.from_earlier_epoch) for each in states)
        lasting = options.keeps_workers or options.placement == "inline"
        if len(states) > 1 and saved.base_seed is None:
            lasting = False  # the saved run's workers ended with each epoch, so they kept nothing
        known = saved.dataset is not None or any(each.own or each.current for each in states)
        explained = hasattr(options.dataset, "set_epoch") or stock.is_torch_pipe(options.dataset)
        if begun or (saved.follows_an_epoch and lasting and not (known or explained)):
            warn_of_replay(options.dataset, begun=begun)

    def merge(self, before: ShardState, work: int, update: ShardState, /) -> ShardState:
        if before.from_earlier_epoch or not before.batches:
            return update
        own = before.own if update.own is None else update.own
        return update._replace(own=own, first_draws=update.first_draws or before.first_draws)

    def generators(self) -> Generators:
        draws_here = self.plan.seed is None and self.options.placement == "inline"
        return GLOBALS if draws_here else super().generators()
