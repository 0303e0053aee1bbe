"""All that the training process and a worker say to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from typedmp._engine.contracts import Orders, Reply, Rules, State, Work


@dataclass(slots=True)
class BeginEpoch:
    """Close the last epoch's fetchers, and open one for each of these shards."""

    serial: int
    """Counts this pool's epochs, so that a late request to an old dispatcher is recognised."""
    orders: Orders
    rules: Rules
    states: Mapping[int, State]
    reopened: int
    """As `ShardPlace.reopened`."""
    tuning: bool
    """Whether to measure what only the tuner needs."""


@dataclass(slots=True)
class OpenShard:
    """Take over a shard in mid-epoch."""

    shard: int
    state: State
    reopened: int


@dataclass(slots=True)
class CloseShard:
    """Give up a shard that has moved to another worker."""

    shard: int


@dataclass(slots=True)
class RunTask:
    """Load one batch. The worker answers each with `Answered`, in the order of asking."""

    task_id: int
    shard: int
    work: Work
    is_suspect: bool
    """If so, load its samples singly and announce each, to find one that kills the worker."""


@dataclass(slots=True)
class CancelTasks:
    """Answer these tasks with nothing, unless they have begun."""

    task_ids: Sequence[int]


@dataclass(slots=True)
class Pause:
    """Stop reading in the background, and answer with `Paused`."""


@dataclass(slots=True)
class Resume:
    """Go on after `Pause`."""


@dataclass(slots=True)
class EndEpoch:
    """Close all fetchers."""


Command: TypeAlias = (
    BeginEpoch | RunTask | OpenShard | CloseShard | CancelTasks | Pause | Resume | EndEpoch
)
"""From the training process to a worker."""


@dataclass(slots=True)
class Answered:
    """The reply to a `RunTask`."""

    task_id: int
    reply: Reply


@dataclass(slots=True)
class Ready:
    """The worker has started and has opened its shards, which may have replayed much of them."""


@dataclass(slots=True)
class LoadingSample:
    """The index that the worker is about to load, or None once it has loaded the last."""

    index: str | None


@dataclass(slots=True)
class Paused:
    """The answer to `Pause`."""


@dataclass(slots=True)
class Died:
    """The executor's word that a worker is gone."""


Event: TypeAlias = Answered | Ready | LoadingSample | Paused | Died
"""From a worker to the training process."""
