"""A node: one step of a pipe, and what can be known of it without running it."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from typedmp.pipes._graph.core.shards import WHOLE, Shard

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

Items: TypeAlias = Generator[Any, None, None]
State: TypeAlias = Any
"""Plain data in a shape that only its node knows. None is the start."""


class Has(Flag):
    """What a node, or anything that feeds it, has."""

    NOTHING = 0
    MARKER = auto()
    """A sharding marker: all that follows it runs on one shard's items."""
    SEED = auto()
    """A use for the seed of the epoch."""
    WORK = auto()
    """Work that shards should not repeat."""
    CALLBACK = auto()
    """Code of the user's, which may draw random numbers."""
    USER_CODE = WORK | CALLBACK


class Lots(Enum):
    """How each round of items, one for each shard, is handed out where any partition will do."""

    NONE = auto()
    """In order: a shard gets every nth item."""
    FIXED = auto()
    """By lots, so that no pattern in the data favours or starves a shard."""
    EACH_EPOCH = auto()
    """By new lots in each epoch."""


class Node:
    """One step of a pipe. A step without a label is left out when the pipe is printed.

    Labels and heights go into seeds and saved states, so those of a released step never change.
    """

    aligned = False
    """Whether, after a marker, an input that has none must be split item by item."""
    keeps_order = False
    """Whether it hands a loose shard on to its input, and neighbours stay neighbours."""
    reads_archives = False
    starts_chain = False
    """Whether it is printed with all of its inputs in brackets."""
    carries_skipped = False
    """Whether `run` expects a `Skipped` among its inputs. If not, they are taken out for it."""
    reads_ahead = False
    """Whether it reads its input further than it has been asked to."""
    looks_at_items = False
    """Whether what its inputs hold decides how many items it gives, or in which order."""
    rereads = False
    """Whether a resume has it read inputs again, and pass over what it gave before."""
    rereads_lazily = False
    """Whether a resume has it read its input only as far as its own place, however far it was."""
    measure: Callable[[Any], int] | None = None
    """What of an input decides where it goes, such as its length. A resume must find the same."""
    function: Callable[[Any], Any] | None = None
    """The code of the user's that it calls with each input."""
    chooses = False
    """Whether that function decides which items it gives."""
    replays = False
    """Whether a resume has it go through all of its earlier inputs again."""
    runs_user_iterable = False
    pairs_inputs = False
    """Whether each of its items is made of one from each input."""
    is_free = False
    """Whether it does so little that timing it would cost more than running it."""
    tells_branches_apart = True
    """Whether its inputs draw apart from those of an earlier `zip`, say. In 0.2.0 they did not."""
    lots = Lots.NONE
    is_dealt = False
    """Whether it is, or reads, an iterable that each rank reads once and deals to its shards."""
    lasting_number: int | None = None
    """In a planned graph with named sources, a number that stays when others come and go."""
    step_id = ""
    """In a planned graph, the name under which it keeps notes in a shard's journal, if it does."""

    def __init__(self, label: str, *inputs: Node, has: Has = Has.NOTHING) -> None:
        self.label: str = label
        self.height: int = 1 + max((node.height for node in inputs), default=0)
        self.own_has: Has = has
        """What this step itself has."""
        self._connect(inputs)

    def _connect(self, inputs: Sequence[Node]) -> None:
        self.inputs: tuple[Node, ...] = tuple(inputs)
        has = self.own_has
        for each in {node.has for node in inputs}:
            has |= each
        self.has: Has = has
        self.follows_a_join: bool = any(len(n.inputs) > 1 or n.follows_a_join for n in inputs[:1])
        """Whether a step with several inputs lies on the way through the first inputs."""
        self.marked: bool = Has.MARKER in has
        self.replicable: bool = self.may_be_replicated()
        """False if it reads a pipe whose `is_replicable()` forbids a copy in each worker."""
        self.endless: bool = self.never_ends()
        """Whether it is known to go on for ever, unless a `cycle` finds nothing to repeat."""

    def may_be_replicated(self) -> bool:
        return all(node.replicable for node in self.inputs)

    def never_ends(self) -> bool:
        return any(node.endless for node in self.inputs)

    def copy(self, inputs: Sequence[Node], copies: dict[Any, Any], **changes: object) -> Self:
        """This step on other inputs. `copies` has what stands for each node and fork so far."""
        node = object.__new__(type(self))
        vars(node).update(vars(self), **changes)
        node._connect(inputs)
        return node

    def answer(self, memo: dict[Any, Any], *question: Any) -> Any:
        """Answer `StepCursor.ask` in the training process. `memo` lasts for the epoch."""
        raise NotImplementedError

    @property
    def runs_once(self) -> bool:
        """Whether the dispatcher runs it, where each shard would have to run all of it."""
        return self.is_dealt or not self.replicable

    @property
    def works(self) -> bool:
        """Whether this step itself has work that shards should not repeat."""
        return Has.WORK in self.own_has

    @property
    def source(self) -> Node:
        return self.inputs[0]

    def run(self, at: StepCursor, saved: State) -> Items:
        raise NotImplementedError

    def divides(self, shard: Shard) -> bool:
        """Whether `run` can give this shard by itself."""
        return False

    def input_shard(self, own: Shard, wanted: Shard) -> Shard:
        """What is asked of an input. After a marker that is a part of the cursor's `own` shard."""
        if not self.marked:
            return wanted
        return own.exactly() if self.aligned else own.loosely()

    def pairs_with_others(self, path: Sequence[Node]) -> bool:
        """Whether the items that come through these nodes are paired, by position, with others."""
        return False

    def count(self, counting: Counting) -> int | None:
        """How many items `run` will give, if that is known."""
        return None

    def length(self, shard: Shard = WHOLE, own: Shard = WHOLE) -> int | None:
        """How many items `shard` has, when markers split the pipe for the shard `own`."""
        if self.marked:
            shard = WHOLE
        elif shard.count > 1 and not self.divides(shard):
            total = self.length()
            return None if total is None else shard.among(total)
        return self.count(Counting(self, shard, own))

    def at_most(self, enough: int) -> int | None:
        """A cheap upper bound on the number of items. It may stop counting at `enough`."""
        return self.length()

    def fewer_than(self, count: int) -> bool:
        """Whether it is cheaply known to have fewer items than `count`."""
        most = self.at_most(count)
        return most is not None and most < count

    def lines(self) -> list[str]:
        """The chain that ends here, as it would be written, one step to a line."""
        chain: list[Node] = [self]
        while chain[-1].inputs and not chain[-1].starts_chain:
            chain.append(chain[-1].source)
        return [line for node in reversed(chain) if node.label for line in node.own_lines()]

    def own_lines(self) -> list[str]:
        return self._call(self.arguments())

    def _call(self, arguments: Sequence[Node]) -> list[str]:
        step = f".{self.label}" if self.inputs and not self.starts_chain else self.label
        if not arguments:
            return [step]
        name, _, options = step.removesuffix(")").partition("(")
        inner = [",\n".join("\n".join(node.lines()) for node in arguments), options]
        indented = textwrap.indent(",\n".join(filter(None, inner)), "    ")
        return [f"{name}(", *indented.splitlines(), ")"]

    def arguments(self) -> Sequence[Node]:
        """The inputs that are printed inside this step's brackets."""
        if self.starts_chain:
            return self.inputs
        hidden = self.inputs and not self.source.label
        return self.source.arguments() if hidden else self.inputs[1:]

    def walk(self, through: Callable[[Node], bool] = lambda _: True) -> list[Node]:
        """This node and all that feed it, each once, in the same order in every process."""
        found: dict[Node, None] = {}
        waiting: list[Node] = [self]
        while waiting:
            if (node := waiting.pop()) not in found:
                found[node] = None
                waiting.extend(node.inputs if through(node) else ())
        return list(found)


class Wrapper(Node):
    """A step that running a pipe puts around a node. It has no label or height of its own."""

    carries_skipped = True

    def __init__(self, source: Node) -> None:
        super().__init__("", source)
        self.height: int = source.height

    def divides(self, shard: Shard) -> bool:
        return True


class OptionalWrapper(Wrapper):
    """A state may come from a run without this wrapper, so it keeps its part under a name."""

    kind = ""

    @classmethod
    def saved_by(cls, source: Node, saved: State) -> State:
        return saved.get(f"{cls.kind} {source.height}") if saved.__class__ is dict else None

    def named(self, *state: State) -> State:
        return {f"{self.kind} {self.height}": list(state)}


@dataclass(frozen=True)
class Counting:
    """What a node is given in order to count its items, as it is given a cursor to run."""

    node: Node
    shard: Shard
    own: Shard

    def of(self, node: Node, shard: Shard | None = None) -> int | None:
        """How many items an input gives when `StepCursor.open` is called with the same shard."""
        return node.length(self.node.input_shard(self.own, shard or self.shard), self.own)

    def of_all(
        self, combine: Callable[[Iterable[int]], int], shard: Shard | None = None
    ) -> int | None:
        """The counts of all inputs, combined, if each is known."""
        counts = [self.of(node, shard) for node in self.node.inputs]
        return None if None in counts else combine(count or 0 for count in counts)

    def even_part(self, total: int) -> int:
        """This shard's part of a length that the user has stated for the whole."""
        return (self.own if self.node.marked else self.shard).among(total)
