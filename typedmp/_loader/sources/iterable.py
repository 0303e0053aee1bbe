"""Anyone's `IterableDataset`: each shard is a copy of it, which finds its own share."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from typedmp._engine import OnSample, Ranks, RunnerPlace, SimpleRunner
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.draws import FirstDraws, Generators
from typedmp._loader.checkpoint.format import Position, Signature
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.duplicates import FirstSamples
from typedmp._loader.checks.replay import warn_of_replay
from typedmp._loader.options import Options
from typedmp._loader.sources.base import LoaderReply, LoaderRunner, Replica, length_or_none
from typedmp._loader.sources.streaming import Batcher, StreamSettings, StreamSource, StreamWork
from typedmp._loader.workers.relay import Change
from typedmp._random import GLOBALS, mix
from typedmp._torch import loader as stock


class IterableSource(StreamSource):
    """A stream whose inside is unknown. It resumes from its own state, or else by replay."""

    kind = "iterable"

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
            raise cls.cannot_split(options)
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
    def length(cls, options: Options, shards: int | None) -> int:
        known, size = options.reported_length, options.batch_size or 1
        items = len(options.dataset) if known is None else known
        return items // size if options.drop_last else -(-items // size)

    def draw_pipe_seed(self, *, again: bool) -> None:
        if not stock.is_torch_iter_pipe(self.options.dataset):
            return
        if self.facts.seed is not None:
            self.pipe_seed = self.facts.order_key
        elif again:
            stock.draw_seed(self.options.generator)  # torch does not use its second
        else:
            self.pipe_seed = Ranks.current().gather(stock.draw_seed(self.options.generator))[0]

    def load_shards(self, saved: Position) -> list[ShardState] | None:
        states, options = super().load_shards(saved), self.options
        begun = any(
            each.behind and each.own is None and not each.from_earlier_epoch
            for each in states or ()
        )
        lasting = self.keeps_workers or options.placement == "inline"
        if len(states or ()) > 1 and saved["base_seed"] is None and not options.automatic:
            lasting = False  # the saved run's workers ended with each epoch, so they kept nothing
        kept = (each.own or each.current for each in states or ())
        known = saved["dataset"] is not None or any(kept)
        explained = hasattr(options.dataset, "set_epoch") or stock.is_torch_pipe(options.dataset)
        if begun or (saved["follows_an_epoch"] and lasting and not (known or explained)):
            warn_of_replay(options.dataset, begun=begun)
        return states

    def plan(self, changes: Sequence[Change]) -> None:
        options = self.options
        self.settings = IterableSettings(
            key=self.samples_key(),
            seeded=self.facts.seed is not None,
            batched=options.batched,
            changes=changes,
            snapshot_every=options.snapshot_every_n_steps,
            batch_size=options.batch_size or 1,
            drop_last=options.drop_last,
            pipe_seed=self.pipe_seed,
            compares_shards=len(self.states) > 1,
        )

    def merge(self, before: ShardState, work: StreamWork, update: ShardState, /) -> ShardState:
        if before.from_earlier_epoch or not before.batches:
            return update
        own = before.own if update.own is None else update.own
        return update._replace(own=own, first_draws=update.first_draws or before.first_draws)

    def order_generators(self) -> Generators:
        draws_here = self.facts.seed is None and self.options.placement == "inline"
        return GLOBALS if draws_here else super().order_generators()


@dataclass(frozen=True, kw_only=True)
class IterableSettings(StreamSettings):
    """How to load an iterable dataset."""

    pipe_seed: int | None
    """For the shuffles in one of torch's own DataPipes."""
    compares_shards: bool

    def open(
        self, replica: Replica, shard: int, state: ShardState, place: RunnerPlace
    ) -> LoaderRunner[StreamWork]:
        if (
            state.own is not None and not state.from_earlier_epoch
        ):  # a replay from the start needs the same draws
            replica.reseed_after_resume(shard, place.resume_key)
        forget: Callable[[], None] | None = None
        if (
            state.from_earlier_epoch and place.resume_key
        ):  # or else this copy has been through that epoch
            if state.own is not None:
                IterableRunner(replica, self, shard, state).close()
            if state.current is not None:
                forget = own_state.bring_to(replica.dataset, state.current, iterated=True)
        replica.apply(self.changes)
        return IterableRunner(
            replica, self, shard, ShardState() if state.from_earlier_epoch else state, forget
        )


class IterableRunner(SimpleRunner[StreamWork, ShardState]):
    """Resumes from the dataset's own state, and replays the batches that came after that.

    A state from after the dataset's end is no place to resume at, since by then one dataset has
    started over and another has not.
    """

    def __init__(
        self,
        replica: Replica,
        settings: IterableSettings,
        shard: int,
        state: ShardState,
        forget_loaded_state: Callable[[], None] | None = None,
    ) -> None:
        dataset = self._dataset = replica.dataset
        key, count = mix(settings.key, 0, shard), state.batches - state.behind
        batcher = self._batcher = Batcher(replica, settings, key, count)
        self._draws = FirstDraws({} if settings.seeded else GLOBALS, state.first_draws)
        self._snapshots: own_state.Snapshots | None = None
        self._forget = forget_loaded_state
        self._behind = 0
        self._first = self._has_no_snapshot = state.own is None
        if settings.pipe_seed is not None:
            stock.seed_torch_pipe(dataset, settings.pipe_seed)
        batcher.seed(-1)
        with self._draws.step():
            if state.own is None:
                batcher.items = iter(dataset)
            else:
                batcher.items, self._forget = own_state.reopen(dataset, state.own)
        for _ in range(state.behind):
            self._next(settings.batch_size)  # replayed and dropped: any error was reported before
        if own_state.keeps_state(dataset) or own_state.keeps_state(batcher.items):
            self._snapshots = own_state.Snapshots(settings.snapshot_every)
        if settings.compares_shards and not state.batches:
            batcher.first_samples = FirstSamples()

    def run(self, work: StreamWork, on_sample: OnSample | None, /) -> LoaderReply:
        batcher, first, own, at_the_end = self._batcher, self._first, None, None
        reply = self._next(work.size)
        if batcher.ended:
            self._forget_loaded_state()
            if self._snapshots is not None and self._has_no_snapshot:
                # It ended in its first batch, so only this says what the next epoch starts from.
                at_the_end = own_state.snapshot(self._dataset)
        elif self._snapshots is not None and reply.error is None:
            own = self._snapshots.take(self._dataset, batcher.items, saving=work.saving)
        if own is not None:
            self._behind, self._has_no_snapshot = 0, False
        draws = self._draws.record if first else ()  # `merge` keeps what is left out here
        state = ShardState(batcher.count, self._behind, own, None, draws, batcher.ended)
        reply.state = state if at_the_end is None else state._replace(current=at_the_end)
        return reply

    def current_state(self) -> ShardState | None:
        batcher = self._batcher
        if self._snapshots is None or batcher.ended or not batcher.count:
            return None
        own = own_state.snapshot(self._dataset, batcher.items)
        return None if own is None else ShardState(batcher.count, 0, own, None, self._draws.record)

    def close(self) -> None:
        # Dropped and not closed, since a dataset may hand out one generator for every epoch.
        self._batcher.items = iter(())
        self._forget_loaded_state()

    def _next(self, size: int) -> LoaderReply:
        self._behind += 1
        first, self._first = self._first, False
        with self._draws.step() if first else contextlib.nullcontext():
            return self._batcher.next(size)

    def _forget_loaded_state(self) -> None:
        forget, self._forget = self._forget, None
        if forget is not None:
            forget()
