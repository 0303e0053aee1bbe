"""The tasks of an epoch: batches of indices, this rank's share of them, or a stream's turns."""

import itertools
import reprlib
from collections import deque
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from torch.utils.data import BatchSampler

from typedmp._engine.ranks import Ranks
from typedmp._engine.warn import warn
from typedmp._loader.checkpoint import OrderState, OwnOrderState
from typedmp._loader.draws import Generators, Opening
from typedmp._loader.options import Options, Uneven
from typedmp._loader.order import Order, generators_of, is_foreign
from typedmp._loader.own_state import snapshot_from_plain, snapshot_to_plain
from typedmp._loader.plain import from_plain, to_plain

# Any: an index is whatever the sampler gives and the dataset takes.
Work: TypeAlias = tuple[int, int, Any]
"""The first sample's position in the epoch, the distance between positions, and the indices."""

_SHOWN = 64
_POSITIONS_PER_BATCH = 1 << 32
"""A batch sampler's batches vary in length, so each gets a range of positions of its own."""


def name_indices(indices: Sequence[object]) -> str:
    shown = [str(i) if hasattr(i, "__index__") else reprlib.repr(i) for i in indices[:_SHOWN]]
    more = f" and {len(indices) - _SHOWN} more" if len(indices) > _SHOWN else ""
    return f"sample{'s' * (len(indices) != 1)} {', '.join(shown)}{more}"


@dataclass(frozen=True)
class Steps:
    """How a source's units, which are indices or ready batches, are dealt out to the ranks."""

    source: Any
    size: int
    """Units in one rank's step."""
    groups: bool
    """Whether the units are indices to put in a list."""
    batched: bool
    drop_last: bool
    ranks: Ranks
    uneven: Uneven

    @classmethod
    def of(cls, options: Options, ranks: Ranks) -> Self:
        batches: Any = options.batch_sampler
        if batches.__class__ is BatchSampler:
            size, drop_last = batches.batch_size, batches.drop_last
            return cls(batches.sampler, size, True, True, drop_last, ranks, options.uneven)
        source = options.sampler if batches is None else batches
        return cls(source, 1, False, batches is not None, False, ranks, options.uneven)

    def share(self, units: int) -> int:
        """How many of a step's units, which are fewer at the end, this rank loads."""
        each, over = divmod(units, self.ranks.size)
        extra = {"pad": over > 0, "drop": False, "keep": self.ranks.rank < over}[self.uneven]
        return 0 if self.drop_last and each + extra < self.size else each + extra

    def __len__(self) -> int:
        whole, rest = divmod(len(self.source), self.size * self.ranks.size)
        return whole + bool(self.share(rest))


class IndexFeed:
    def __init__(self, options: Options, steps: Steps, key: int | None) -> None:
        self._steps = steps
        self._key = key
        self._rank, self._ranks = steps.ranks.rank, steps.ranks.size
        self._width = steps.size * steps.ranks.size
        self._generators = generators_of(steps.source, options.samplers(), keyed=key is not None)
        self._start(Opening(self._generators))

    def _start(self, opening: Opening) -> None:
        self._opening = opening
        self._order = Order(self._steps.source, opening, self._key)
        self._head: list[object] = []
        self._origin = self._issued = 0
        self._redo: deque[tuple[int, object]] = deque()

    def rehearse(self) -> None:
        if not self._steps.groups:
            self._order.rehearse()

    def open(self) -> None:
        """A BatchSampler does not touch its sampler until the first batch, so neither does this."""
        if not self._steps.groups:
            self._order.open()

    def next_work(self) -> tuple[int, object] | None:
        return self._redo.popleft() if self._redo else self._pull()

    def describe(self, work: Any, /) -> str:
        return name_indices(list(work[2]) if self._steps.batched else [work[2]])

    def generators(self) -> Generators:
        """Those that the order depends on, or might until its first draw shows which."""
        record = self._opening.record
        if len(record) < 2:
            return self._generators
        drawn = record[0].keys() | record[1].keys()
        return {name: each for name, each in self._generators.items() if name in drawn}

    def state(self, undelivered: Sequence[tuple[int, object]]) -> OrderState:
        waiting = [*undelivered, *self._redo]
        first = waiting[0][0] if waiting else self._issued
        ahead = self._issued - first
        delivered: list[int] = []
        if ahead > len(waiting):
            numbers = {number for number, _ in waiting}
            delivered = [n for n in range(ahead) if first + n not in numbers]
        return {
            "origin": self._origin + first * self._width,
            "ahead": ahead,
            "delivered": delivered,
            "exhausted": self._order.exhausted,
            "opening": [dict(step) for step in self._opening.record],
            "own": self._own_state(waiting),
        }

    def counters(self, first_undelivered: int | None) -> tuple[int, int] | None:
        """`origin` and `ahead` for batches in order, unless more than these may have changed."""
        if self._redo or self._order.exhausted or self._order.keeps_state:
            return None
        first = self._issued if first_undelivered is None else first_undelivered
        return self._origin + first * self._width, self._issued - first

    def resume(self, saved: OrderState, *, same_ranks: bool) -> None:
        """Move to a saved position without loading anything."""
        self._start(Opening(self._generators, saved["opening"]))
        self._origin = saved["origin"]
        if saved["own"] is not None and same_ranks:
            self._resume_own(saved, saved["own"])
            return
        self.open()
        if is_foreign(self._steps.source) and self._origin:
            warn(
                f"{type(self._steps.source).__name__} has no usable state_dict, so the loader"
                " resumes by running it again from its start. That is exact only if it repeats."
            )
        if self._origin:
            self._take(min(self._origin, self._ranks))
            self._order.skip(self._origin - self._order.taken)
        if same_ranks or self._key is None:
            redone = [self._pull() for _ in range(saved["ahead"])]
            delivered = set(saved["delivered"])
            self._redo += [task for task in redone if task and task[0] not in delivered]
            if saved["exhausted"]:
                self._take(1)

    def carry_over(self, saved: OrderState) -> None:
        """Bring a sampler that keeps state to where the last epoch left it."""
        if saved["own"] is not None:
            self.resume(saved, same_ranks=True)
            self._start(Opening(self._generators))

    def _own_state(self, waiting: Sequence[tuple[int, object]]) -> OwnOrderState | None:
        taken, snapshot = self._order.own_state()
        if snapshot is None or (state := snapshot_to_plain(snapshot)) is None:
            return None
        try:
            known = to_plain([list(waiting), self._head])
        except TypeError:
            return None
        return {"state": state, "taken": taken, "indices": known}

    def _resume_own(self, saved: OrderState, own: OwnOrderState) -> None:
        self._order.open_at(own["taken"], snapshot_from_plain(own["state"]) or b"")
        waiting, self._head = from_plain(own["indices"])
        self._issued = saved["ahead"]
        self._redo += [(number - waiting[0][0], work) for number, work in waiting]
        while saved["exhausted"] and self._take(self._width):
            pass

    def _take(self, count: int) -> Sequence[object]:
        units: Sequence[object] = [] if self._order.exhausted else self._order.take(count)
        if len(self._head) < self._ranks:
            self._head += units[: self._ranks]
        return units

    def _pull(self) -> tuple[int, object] | None:
        steps, units = self._steps, self._take(self._width)
        rank, ranks = self._rank, self._ranks
        share = steps.size if len(units) == self._width else steps.share(len(units))
        if not share:
            return None
        if ranks > 1:
            padded = itertools.chain(units, itertools.cycle(self._head))
            units = list(itertools.islice(padded, rank, share * ranks, ranks))
        number, self._issued = self._issued, self._issued + 1
        position = self._origin + number * self._width + rank
        if steps.groups:
            return number, (position, ranks, units)
        return number, (position * _POSITIONS_PER_BATCH if steps.batched else position, 1, units[0])


class StreamFeed:
    """Each task asks a lane for its next batch, until the lanes themselves end."""

    def __init__(self, generators: Generators) -> None:
        self._generators = generators

    def next_work(self) -> tuple[int, object] | None:
        return 0, None

    def describe(self, work: object, /) -> str:
        return "the next batch of its stream"

    def generators(self) -> Generators:
        return self._generators


def length_or_none(source: object) -> int | None:
    try:
        return len(source) if isinstance(source, Sized) else None
    except (TypeError, NotImplementedError):
        return None
