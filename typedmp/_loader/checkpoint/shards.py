"""A shard's position, as workers report it and as a checkpoint holds it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from typedmp._engine import Decided, Plain
from typedmp._errors import StateError
from typedmp._loader.checkpoint.draws import GeneratorStates
from typedmp._loader.checkpoint.own_state import (
    raise_failure_in,
    snapshot_from_plain,
    snapshot_to_plain,
    storable,
)
from typedmp._loader.checkpoint.plain import from_plain
from typedmp._loader.checkpoint.position import SavedShard


class ShardState(NamedTuple):
    """All that is needed to open a shard again where it was."""

    batches: int = 0
    """How many tasks the shard has answered this epoch."""
    behind: int = 0
    """How many of those came after `own` was taken, and have to be replayed."""
    own: bytes | None = None
    """A snapshot of the dataset's own state."""
    cursor: Plain = None
    """A pipe's position."""
    first_draws: Sequence[GeneratorStates] = ()
    ended: bool = False
    from_earlier_epoch: bool = False
    """Whether this is what an earlier epoch left in the dataset."""
    redo: list[tuple[int, int, int, object]] | None = None
    """For a map-style dataset, the batches to replay: the first `behind` of a list that grows."""
    current: bytes | None = None
    """With `from_earlier_epoch`, a later snapshot, with what the training loop changed since."""
    start: tuple[int | None, ...] = ()
    """Digests of a stream's first samples, which a replay must give again."""
    failure: str | None = None
    """Why the dataset's own state could not be taken."""
    last_draws: GeneratorStates | None = None
    """On a resume: where the global generators stood when the training process stopped reading."""
    leftovers: Sequence[object] | None = None
    """At the end of a pipe's shard: the samples after `cursor`, too few for a batch. Not saved."""
    leftovers_given: int | None = None
    """How many samples before those have been delivered, in gathered batches."""
    carried: dict[str, Plain] | None = None
    """What its streams have changed in themselves, in a persistent worker. A `Position` has it."""
    decisions: Sequence[Decided] = ()
    """With `cursor`: what its filters must decide again on a resume."""
    gathered: int = 0
    """How many of all shards' `leftovers` this shard's worker has made into batches. Not saved."""

    def save(self) -> SavedShard:
        if self.failure is not None:
            raise StateError(self.failure)
        raise_failure_in(self.cursor)
        own = snapshot_to_plain(self.own)
        redo = None if self.redo is None else storable(self.redo[: self.behind], "the sampler")
        return SavedShard(
            batches=self.batches,
            behind=self.batches if own is None else self.behind,
            ended=self.ended,
            over=self.from_earlier_epoch,
            own=own,
            first_draws=tuple(self.first_draws),
            cursor=self.cursor,
            redo=redo,
            current=snapshot_to_plain(self.current),
            start=self.start if own is None else (),
            leftovers_given=self.leftovers_given,
            decisions=tuple(self.decisions),
        )

    @classmethod
    def load(cls, saved: SavedShard | None, *, trust_own: bool) -> Self:
        if saved is None:
            return cls()
        own = snapshot_from_plain(saved.own) if trust_own else None
        return cls(
            batches=saved.batches,
            behind=saved.batches if own is None else saved.behind,
            own=own,
            cursor=saved.cursor,
            first_draws=saved.first_draws,
            ended=saved.ended or saved.over,
            from_earlier_epoch=saved.over,
            redo=from_plain(saved.redo),
            current=snapshot_from_plain(saved.current) if trust_own else None,
            start=saved.start if trust_own else (),
            leftovers_given=saved.leftovers_given,
            decisions=saved.decisions,
        )
