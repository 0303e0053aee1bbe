"""What all of the loader's lanes share: their instructions and the form of their state."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from typedmp._engine.plan import Reply
from typedmp._engine.streams import Plain
from typedmp._loader.checkpoint import SavedLane
from typedmp._loader.draws import GeneratorStates
from typedmp._loader.own_state import snapshot_from_plain, snapshot_to_plain


@dataclass(frozen=True)
class Batching:
    collate_fn: Callable[[Any], object]
    batched: bool
    size: int
    """For a stream only: a sampler makes its own batches."""
    drop_last: bool

    def collate(self, samples: Sequence[object], count: int, fetch_began: float) -> Reply:
        fetched = time.perf_counter()
        batch = self.collate_fn(samples if self.batched else samples[0])
        return Reply("batch", batch, count, fetched - fetch_began, time.perf_counter() - fetched)


class LaneState(NamedTuple):
    batches: int = 0
    """How many tasks the lane has answered this epoch."""
    behind: int = 0
    """How many of those came after `own` was taken, and have to be replayed."""
    over: bool = False
    """Whether this is what an earlier epoch left in the dataset."""
    own: bytes | None = None
    opening: Sequence[GeneratorStates] = ()
    cursor: Plain = None

    def save(self) -> SavedLane:
        own = snapshot_to_plain(self.own)
        return {
            "batches": self.batches,
            "behind": self.batches if own is None else self.behind,
            "over": self.over,
            "own": own,
            "opening": [dict(step) for step in self.opening],
            "cursor": self.cursor,
        }

    @classmethod
    def load(cls, saved: SavedLane, *, trust_own: bool) -> Self:
        own = snapshot_from_plain(saved["own"]) if trust_own else None
        behind = saved["batches"] if own is None else saved["behind"]
        return cls(saved["batches"], behind, saved["over"], own, saved["opening"], saved["cursor"])
