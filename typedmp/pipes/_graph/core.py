"""Nodes, their cursors, and the places that cursors resume from."""

import contextlib
import textwrap
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from itertools import compress, islice
from typing import Any, Protocol, TypeAlias

from typedmp._errors import StateError
from typedmp._random import mix
from typedmp.pipes._graph.isolation import SharedDraws
from typedmp.pipes._graph.shares import WHOLE, Share

Items: TypeAlias = Generator[Any, None, None]
State: TypeAlias = Any
"""Plain data in a shape that only its node knows. None is the start."""

MARK_EVERY = 16
"""A resume reads at most this many items again to reach a `Trail`'s place."""


class Has(Flag):
    """What a node, or anything that feeds it, has."""

    NOTHING = 0
    MARKER = auto()
    """A sharding marker: all that follows it runs on one lane's items."""
    SEED = auto()
    """A use for the seed of the pass."""
    WORK = auto()
    """Work that lanes should not repeat."""
    CALLBACK = auto()
    """Code of the user's, which may draw random numbers."""
    USER_CODE = WORK | CALLBACK


class Node:
    """One step of a pipe. A step without a label is left out when the pipe is printed."""

    aligned = False
    """Whether it pairs up its inputs by position."""
    keeps_order = False
    """Whether it hands a loose share on to its input, and neighbours stay neighbours."""
    reads_archives = False
    starts_chain = False

    def __init__(self, label: str, *inputs: "Node", has: Has = Has.NOTHING) -> None:
        self.label: str = label
        self.inputs: tuple[Node, ...] = inputs
        self.height: int = 1 + max((node.height for node in inputs), default=0)
        for node in inputs:
            has |= node.has
        self.has: Has = has
        self.marked: bool = Has.MARKER in has

    @property
    def source(self) -> "Node":
        return self.inputs[0]

    def length(self) -> int | None:
        return None

    def fewer_than(self, count: int) -> bool:
        """Whether it is cheaply known to have fewer items than `count`."""
        length = self.length()
        return length is not None and length < count

    def divides(self, share: Share) -> bool:
        """Whether `run` can give this share by itself."""
        return False

    def run(self, at: "Cursor", saved: State) -> Items:
        raise NotImplementedError

    def lines(self) -> list[str]:
        """The chain that ends here, as it would be written, one step to a line."""
        if not self.label:
            return self.source.lines()
        chained = bool(self.inputs) and not self.starts_chain
        lines = self.source.lines() if chained else []
        step = f".{self.label}" if chained else self.label
        arguments = self.arguments()
        if not arguments:
            return [*lines, step]
        name, _, options = step.removesuffix(")").partition("(")
        inner = [",\n".join("\n".join(node.lines()) for node in arguments), options]
        indented = textwrap.indent(",\n".join(filter(None, inner)), "    ")
        return [*lines, f"{name}(", *indented.splitlines(), ")"]

    def arguments(self) -> Sequence["Node"]:
        """The inputs that are printed inside this step's brackets."""
        if self.starts_chain:
            return self.inputs
        hidden = self.inputs and not self.source.label
        return self.source.arguments() if hidden else self.inputs[1:]

    def walk(self, through: Callable[["Node"], bool] = lambda _: True) -> list["Node"]:
        """This node and all that feed it, each once, in the same order in every process."""
        found: dict[Node, None] = {}
        waiting: list[Node] = [self]
        while waiting:
            if (node := waiting.pop()) not in found:
                found[node] = None
                waiting.extend(node.inputs if through(node) else ())
        return list(found)


class Mailbox(Protocol):
    """A lane's line to the dispatcher, shared by its dispatch nodes."""

    def receive(self, at: "Cursor", saved: State) -> Items | None:
        """The lane's items, or None if the dispatcher does not know the node."""


@dataclass
class Lane:
    """What all the cursors of one lane have in common."""

    share: Share = WHOLE
    managed: bool = False
    """Whether the pipe as a whole is split for a loader, so that no source may split itself."""
    replicated: bool = False
    """Whether other lanes of this rank run the same nodes."""
    reseed: Callable[[int, int], None] | None = None
    mailbox: Mailbox | None = None
    readers: dict[Hashable, Any] = field(default_factory=dict[Hashable, Any])
    """The latest reader of each fork."""
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Scope:
    """What a cursor inherits from the one that opened it."""

    lane: Lane
    seed: int
    shuffle: bool = True
    path: int = 0
    """Tells apart the uses of one node in several inputs."""
    lap: int = 0
    """Tells apart the rounds of `cycle`."""
    fixed: bool = False
    """Whether `seed` is a node's own, and not that of the pass."""
    slack: int = 0
    """How far the splitting itself may make one branch of a fork lead another.
    Not zero in the part of a pipe that every lane repeats."""

    def into(self, branch: int) -> "Scope":
        return replace(self, path=mix(self.path, branch)) if branch else self

    def unsplit(self) -> "Scope":
        """A scope in which markers do nothing."""
        return replace(self, lane=replace(self.lane, share=WHOLE, mailbox=None))

    def frozen(self, seed: int) -> "Scope":
        """A scope in which shuffles give the same order on every pass."""
        return replace(self, seed=seed, shuffle=True, path=0, lap=0, fixed=True)


class Background(Protocol):
    def pause(self) -> None: ...
    def resume(self) -> None: ...


class Cursor:
    """A node's place in one pass. Nothing is read until the first item is asked for."""

    def __init__(self, node: Node, scope: Scope, share: Share, saved: State) -> None:
        if node.marked:
            share = WHOLE
        elif share.count > 1 and not node.divides(share):
            node = _Pick(node)
            if needs_shared_draws(node, scope):
                node = Isolated(node)
        self.node = node
        self.scope = scope
        self.share = share
        self.snapshot: Callable[[], State] = lambda: saved
        self.background: Background | None = None
        self._inputs: dict[Cursor, None] = {}
        self.items: Items = node.run(self, saved)

    def __iter__(self) -> Iterator[Any]:
        return self.items

    def state(self) -> State:
        return self.snapshot()

    @property
    def part(self) -> Share:
        """Tells this cursor from those that other lanes have on the same node."""
        return self.scope.lane.share if self.node.marked else self.share

    @property
    def site(self) -> int:
        """Tells this cursor from the others of its lane."""
        return mix(self.scope.path, self.scope.lap, self.node.height)

    def open(
        self, node: Node, saved: State, share: Share | None = None, scope: Scope | None = None
    ) -> "Cursor":
        """Open an input. It is paused and closed with this cursor."""
        if self.node.marked:
            share = self.part.exactly() if self.node.aligned else self.part.loosely()
        return self.adopt(Cursor(node, scope or self.scope, share or self.share, saved))

    def open_seeded(self, node: Node, saved: State) -> "Cursor":
        """Open an input whose items go to a callback. Under `seed=`, each one reseeds."""
        return self.open(_Reseeding(node) if self.scope.lane.reseed else node, saved)

    def adopt(self, cursor: "Cursor") -> "Cursor":
        self._inputs[cursor] = None
        return cursor

    def release(self, cursor: "Cursor") -> None:
        """Close an input that is no longer needed. Its state can still be read."""
        self._inputs.pop(cursor, None)
        cursor.close()

    def hand_over(self, cursor: "Cursor") -> None:
        """Leave the closing of an input to the thread that reads it."""
        del self._inputs[cursor]

    def pause(self) -> None:
        if self.background is not None:
            self.background.pause()
        for cursor in list(self._inputs):
            cursor.pause()

    def resume(self) -> None:
        for cursor in list(self._inputs):
            cursor.resume()
        if self.background is not None:
            self.background.resume()

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for cursor in list(self._inputs):
                stack.callback(self.release, cursor)
            self.items.close()


class Trail:
    """Reads an input, counts its items, and can name the place after each of them.

    A place is `[marked position, the input's state there, position]`.
    """

    def __init__(self, source: Cursor, place: State) -> None:
        """`source` must have been opened at `Trail.start(place)`."""
        self.source = source
        self.mark: tuple[int, State] = (place[0], place[1]) if place else (0, None)
        self.position: int = place[2] if place else 0
        self.due = self.mark[0] + MARK_EVERY
        """The position at which the next mark is taken."""
        self.items = self._read()

    @staticmethod
    def start(place: State) -> State:
        return place[1] if place else None

    @classmethod
    def open(cls, at: Cursor, place: State, *, seeded: bool = False) -> "Trail":
        """A trail on the first input of `at`."""
        opener = at.open_seeded if seeded else at.open
        return cls(opener(at.node.source, cls.start(place)), place)

    def place(self, back: int = 0) -> State:
        """The place after the latest item or, with `back=1`, before it."""
        return [*self.mark, self.position - back]

    def _read(self) -> Items:
        items = self.source.items
        skip(items, self.position - self.mark[0])
        for item in items:
            self.position += 1
            yield item
            if self.position >= self.due:
                self.mark = (self.position, self.source.state())
                self.due = self.position + MARK_EVERY


def skip(items: Iterator[object], count: int) -> None:
    """Pass over items that were delivered before a resume."""
    if count and not any(True for _ in islice(items, count - 1, count)):
        raise StateError(
            "the pipe's data ended before the saved place: it has changed since the state was "
            "saved, or it depends on random draws, which need the loader's seed= to repeat"
        )


class _Wrapper(Node):
    """A step that the running of a pipe adds."""

    def __init__(self, source: Node) -> None:
        super().__init__("", source)
        self.height: int = source.height

    def divides(self, share: Share) -> bool:
        return True


class _Reseeding(_Wrapper):
    def run(self, at: Cursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start)
        at.snapshot = lambda: [taken, source.state()]
        reseed, site, position = at.scope.lane.reseed, mix(at.site, 1), at.part.position
        assert reseed is not None
        for item in source.items:
            reseed(site, position(taken))
            taken += 1
            yield item


class _Pick(_Wrapper):
    """Reads a node whole, and keeps one share of it."""

    def run(self, at: Cursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        share = at.share
        scope = replace(at.scope, slack=(share.block + SharedDraws.CHUNK) * share.count)
        source = at.open(self.source, start, WHOLE, scope)
        at.snapshot = lambda: [taken, source.state()]
        read = share.position(taken - 1) + 1 if taken else 0
        for item in compress(source.items, share.mask(read)):
            taken += 1
            yield item


def needs_shared_draws(node: Node, scope: Scope) -> bool:
    """Whether lanes that each read all of `node` could otherwise see different items."""
    lane = scope.lane
    return Has.CALLBACK in node.has and lane.share.count > 1 and lane.reseed is None


class Isolated(_Wrapper):
    """Runs its input under random generators that are the same in every lane."""

    def run(self, at: Cursor, saved: State) -> Items:
        scope = replace(at.scope, slack=at.scope.slack + SharedDraws.CHUNK)
        trail = Trail(at.open(self.source, Trail.start(saved), scope=scope), saved)
        mark, position = trail.mark, trail.position
        at.snapshot = lambda: [*mark, position]
        draws = SharedDraws(mix(at.scope.seed, at.site))
        for chunk in draws.chunks(trail.items):
            for item in chunk:
                position += 1
                yield item
            # A state cannot hold the generators, so a resume must start before their first use.
            if not draws.used:
                mark = trail.mark
