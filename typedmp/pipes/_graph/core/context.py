"""What cursors have in common: within one shard, and along one path through the graph."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

from typedmp._engine import Decided, Loss
from typedmp._random import KeptGenerator, mix
from typedmp.pipes._graph.core.decisions import Ledger
from typedmp.pipes._graph.core.journal import Journal
from typedmp.pipes._graph.core.node import Items, Node, State
from typedmp.pipes._graph.core.reporting import Reporter
from typedmp.pipes._graph.core.shards import WHOLE, Shard

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor


class DispatchClient(Protocol):
    """Gets a shard's items of the nodes that run once, in the training process."""

    decisions: list[Decided]
    """Those of the steps that run there, which a shard's state has too."""

    def receive(self, at: StepCursor, saved: State) -> Items | None:
        """The items of the cursor's node, or None if the dispatcher does not know the node."""

    def knows(self, node: Node) -> bool:
        """Whether the training process has this node too."""
        ...

    def ask(self, node: Node, *question: object) -> Any:
        """What the node answers in the training process."""


@dataclass
class ShardContext:
    """What all the cursors of one shard have in common."""

    shard: Shard = WHOLE
    managed: bool = False
    """Whether the pipe as a whole is split for a loader, so that no source may split itself."""
    replicated: bool = False
    """Whether other shards of this rank run the same nodes."""
    reseed: Callable[[int, int], None] | None = None
    first_reseed: Callable[[int, int], None] | None = None
    kept_generators: WeakKeyDictionary[Node, list[tuple[KeptGenerator, int]]] = field(
        default_factory=WeakKeyDictionary[Node, list[tuple[KeptGenerator, int]]]
    )
    """Under a seed, those of each step's function. A `flatmap` may make new steps for each item."""
    called_steps: WeakSet[Node] = field(default_factory=WeakSet[Node])
    """Those whose first call is over, so that their generators are all known."""
    dispatch: DispatchClient | None = None
    retries: int = 0
    skips_errors: bool = False
    is_first: bool = True
    """Whether this shard is the one to report the errors that all shards meet."""
    resumable: bool = False
    """Whether a loader may save this shard's state and go on from it."""
    snapshot_every: int | None = 1
    """At one in how many of a shard's states an iterable of the user's is asked for its own."""
    planned: Mapping[Node, Node] = field(default_factory=dict[Node, Node])
    """The node that runs in place of each one that the user's code may iterate."""
    starts: dict[str, int] | None = None
    """In a dealer: a digest of the first items of each source, which every reading must match."""
    losses: Mapping[str, Loss] = field(default_factory=dict[str, Loss])
    """See `PipeEpoch.losses`."""
    journal: Journal | None = None
    """In a loader's shard, if the pipe has named sources."""
    ledger: Ledger = field(default_factory=Ledger)
    reporter: Reporter = field(default_factory=Reporter)
    readers: dict[Hashable, Any] = field(default_factory=dict[Hashable, Any])
    """The latest reader of each fork."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def handles_errors(self) -> bool:
        return self.skips_errors or self.retries > 0


@dataclass(frozen=True)
class Scope:
    """What a cursor inherits from the one that opened it."""

    context: ShardContext
    seed: int
    shuffle: bool = True
    path: int = 0
    """Tells apart the uses of one node in several inputs."""
    lap: int = 0
    """Tells apart the rounds of `cycle`."""
    paired: bool = False
    """In the dispatcher: whether the shards will zip these items with others."""
    fixed: bool = False
    """Whether `seed` is a node's own, and not that of the epoch."""
    slack: int = 0
    """How far the splitting itself may make one branch of a fork lead another."""

    @property
    def repeated(self) -> bool:
        """Whether every shard runs this part of the pipe, and must see the same items in it."""
        return self.slack > 0

    def into(self, branch: int) -> Scope:
        return replace(self, path=mix(self.path, branch)) if branch else self

    def unsplit(self) -> Scope:
        """A scope in which markers do nothing."""
        return replace(self, context=replace(self.context, shard=WHOLE, dispatch=None))

    def turned(self, turn: int) -> Scope:
        """A scope in which markers keep the items of the shard `turn` places further round."""
        own = self.context.shard
        shard = replace(own, index=(own.index + turn) % own.count)
        return replace(self, context=replace(self.context, shard=shard))

    def with_first_draws(self) -> Scope:
        """A scope in which, under a seed, callbacks draw as in the first epoch."""
        if (reseed := self.context.first_reseed) is None:
            return self
        return replace(self, context=replace(self.context, reseed=reseed))

    def frozen(self, seed: int) -> Scope:
        """A scope in which shuffles give the same order in every epoch."""
        return replace(self, seed=seed, shuffle=True, path=0, lap=0, fixed=True)
