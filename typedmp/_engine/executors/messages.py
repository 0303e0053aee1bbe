"""All that the training process and a worker say to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias

from typedmp._engine.contracts import B, E, Reply, S, W


@dataclass(slots=True)
class BeginEpoch(Generic[E, S]):
    """Close the last epoch's runners, and open one for each of these shards."""

    serial: int
    """Counts this pool's epochs, so that a late request to an old dispatcher is recognised."""
    settings: E
    states: Mapping[int, S]
    resume_key: int
    repeatable: bool
    """As `Source.repeatable`. If not, a shard that cannot be opened ends after its error."""
    concurrent: bool
    """As `Rules.concurrent`."""
    tuning: bool
    """Whether to measure what only the tuner needs."""


@dataclass(slots=True)
class OpenShard(Generic[S]):
    """Take over a shard in mid-epoch."""

    shard: int
    state: S
    resume_key: int


@dataclass(slots=True)
class CloseShard:
    """Give up a shard that has moved to another worker."""

    shard: int


@dataclass(slots=True)
class RunTask(Generic[W]):
    """Load one batch. The worker answers each with `Answered`, in the order of asking."""

    task_id: int
    shard: int
    work: W
    names_samples: bool
    """Whether to send `LoadingSample` before each sample, since this task has killed a worker."""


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
    """Close all runners."""


Command: TypeAlias = (
    BeginEpoch[E, S]
    | RunTask[W]
    | OpenShard[S]
    | CloseShard
    | CancelTasks
    | Pause
    | Resume
    | EndEpoch
)
"""From the training process to a worker. Its parameters are in the order `E`, `S`, `W`."""


@dataclass(slots=True)
class Answered(Generic[S, B]):
    """The reply to a `RunTask`."""

    task_id: int
    reply: Reply[S, B]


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


Event: TypeAlias = Answered[S, B] | Ready | LoadingSample | Paused | Died
"""From a worker to the training process."""
