"""A sampler's output for one epoch, read as torch's loader would read it.

A *unit* is one item of that output: an index or, from a batch sampler, a batch of them.
"""

import array
import contextlib
import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import (
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from typedmp._data import FIRST_ITEMS, ComputedSampler
from typedmp._errors import StateError
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.draws import KEPT, FirstDraws, Generators
from typedmp._loader.checks.replay import add_digests
from typedmp._loader.fetchers.gather import Rows
from typedmp._random import GLOBALS, TORCH_GLOBAL, PrivateGenerators, kept_generators
from typedmp._torch.loader import draw_seed, is_stock

Grouping: TypeAlias = Literal["none", "keep last", "drop last"]
"""Whether torch's `BatchSampler` stands between the sampler and the loader, and in which mode."""

_RANDOM = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)
_REFILLED = (list, dict, deque, array.array, np.ndarray)
_COMPUTED_AT_ONCE = 4096


def _is_one_of(sampler: object, kinds: Iterable[type]) -> bool:
    return any(is_stock(sampler, kind, "__iter__") for kind in kinds)


def is_fixed(sampler: object) -> bool:
    """Whether its order needs no draw from a generator."""
    fixed = SequentialSampler, DistributedSampler
    return type(sampler) in (range, list, tuple) or _is_one_of(sampler, fixed)


def _is_computed(sampler: object) -> bool:
    return getattr(type(sampler), "__iter__", None) is vars(ComputedSampler)["__iter__"]


def is_foreign(sampler: object) -> bool:
    """Whether nothing is known of where its order comes from."""
    return not (is_fixed(sampler) or _is_computed(sampler) or _is_one_of(sampler, _RANDOM))


def generators_of(
    sampler: object, wrapped: Sequence[object], dataset: object, *, keyed: bool
) -> Generators:
    """The generators, beyond a key, that the order may depend on."""
    foreign = is_foreign(sampler)
    if is_fixed(sampler) or (keyed and not foreign):
        return {}
    kept = (getattr(each, "generator", None) for each in wrapped)
    own = {f"sampler {n}": g for n, g in enumerate(kept) if isinstance(g, torch.Generator)}
    if not foreign:
        return own or TORCH_GLOBAL
    all_kept = {KEPT + each.path: each for each in kept_generators(sampler, "sampler", dataset)}
    return {**own, **all_kept, **({} if keyed else GLOBALS)}


class _Units(Protocol):
    """An open sampler."""

    def take(self, count: int) -> Sequence[object]:
        """Fewer than `count` at the end."""
        ...

    def skip(self, count: int) -> int:
        """Returns how many there were."""
        ...


class Order:
    """Makes the same calls and the same draws, at the same moments, as torch's loader."""

    def __init__(
        self, sampler: Any, grouping: Grouping, draws: FirstDraws, key: int | None, *, copies: bool
    ) -> None:
        """With `copies`, each unit is copied, since a sampler may refill one list."""
        self.sampler = sampler  # Any: each of torch's has its own attributes
        self.draws = draws
        self.taken = 0
        self.met_end = False
        """Whether the last read met the end."""
        self.closed = False
        """Whether the sampler is not to be asked again."""
        self.keeps_state = False
        self.start: list[int | None] = []
        """Digests of the first units, if the sampler is not one of those that we know."""
        self._digests = FIRST_ITEMS if is_foreign(sampler) else 0
        self.forget_loaded_state: Callable[[], None] = lambda: None
        self._grouping: Grouping = grouping
        self._key, self._copies = key, copies
        self._private = PrivateGenerators(key) if key is not None and is_foreign(sampler) else None
        self._units: _Units | None = None
        self._iterator: object = None
        self._first = self._at_rest = True
        self._snapshot: tuple[int, bytes | None] = 0, None

    @property
    def is_open(self) -> bool:
        return self._units is not None

    def open_and_drop(self) -> None:
        if self._private is None:
            iter(self.sampler)

    def open(self, batch_size: int = 1, saved: tuple[int, bytes] | None = None) -> _Units:
        """`saved` is a count of units, and the sampler's snapshot after that many."""
        with self._generators(), self.draws.step():
            self._units = self._shortcut() or self._iterate(batch_size, saved)
        return self._units

    def take(self, count: int, *, late: bool = True) -> Sequence[object]:
        """`late` is False while a resume catches up."""
        if self.closed:
            return ()
        self._at_rest = False
        self.closed = self._grouping != "none"  # a BatchSampler that has raised is over
        source = self._units or self.open(count)
        if self._first or self._private is not None:
            units = self._first_or_private(source, count, late)
        else:
            units = source.take(count)
        if self.taken < self._digests:
            add_digests(self.start, units)
        self.taken += (got := len(units))
        self.met_end, self.closed, self._at_rest = got < count, False, True
        if self.met_end:
            self.closed = self._grouping == "drop last" or (self._grouping != "none" and not got)
            self.forget_loaded_state()
        elif self.keeps_state and self.taken == got:
            with contextlib.suppress(StateError):  # only saving raises it
                self.keeps_state = self.own_state()[1] is not None
        return units

    def skip(self, count: int) -> None:
        if count > 0 and self.take(1, late=False) and self._units is not None:
            with self._generators():
                self.taken += self._units.skip(count - 1)

    def own_state(self) -> tuple[int, bytes | None]:
        """A count of units, and the sampler's snapshot after that many.

        It is never from after the end, where one sampler has started over and another has not.
        """
        if self.keeps_state and self._at_rest and not self.met_end:
            self._snapshot = self.taken, own_state.snapshot(self.sampler, self._iterator)
        return self._snapshot

    def retire(self, *, is_over: bool) -> None:
        """Keep the sampler's snapshot for good. If the epoch `is_over`, drop its iterator."""
        with contextlib.suppress(StateError):
            self.own_state()
        self._at_rest = False
        if is_over and self._units is not None:
            self._units, self._iterator = _Range(range(0)), None

    def _first_or_private(self, source: _Units, count: int, late: bool) -> Sequence[object]:
        first, self._first = self._first, False
        step = self.draws.late_step if late else self.draws.step
        with self._generators(), step() if first else contextlib.nullcontext():
            return source.take(count)

    def _generators(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._private is None else self._private.use()

    def _shortcut(self) -> _Units | None:
        sampler = self.sampler
        if type(sampler) is range:
            return _Range(sampler)
        if is_stock(sampler, SequentialSampler, "__iter__"):
            return _Range(range(len(sampler.data_source)))
        if self._key is not None and _is_computed(sampler):
            return _Computed(sampler, self._key)
        if is_stock(sampler, RandomSampler, "__iter__") and not sampler.replacement:
            return _Permuted(_permutations(sampler, self._key))
        return None

    def _iterate(self, batch_size: int, saved: tuple[int, bytes] | None) -> _Units:
        sampler = self.sampler
        if self._key is not None and _is_one_of(sampler, _RANDOM):
            sampler = copy.copy(sampler)
            sampler.generator = torch.Generator().manual_seed(self._key)
        if saved is None:
            items: Iterator[object] = iter(sampler)
            for _ in range(batch_size if self._grouping == "drop last" else 0):
                iter(items)  # torch zips the iterator with itself
        else:
            items, self.forget_loaded_state = own_state.reopen(sampler, saved[1])
            self.taken, self._snapshot = saved[0], saved
        self._iterator = items
        self.keeps_state = any(map(own_state.keeps_state, (sampler, items)))
        # A state holds the units that such a sampler has given, also those of a few batches ago.
        copies = self._copies or (self.keeps_state and self._grouping == "none")
        return _Iterated(items, slices=self._grouping == "keep last", copies=copies)


class Reading:
    """How far an order has been cut into steps. A step is one batch for each rank."""

    def __init__(self, order: Order, ranks: int) -> None:
        self.order, self.ranks = order, ranks
        self.place = 0
        """How many units came before the next step."""
        self.backlog: Sequence[object] = ()
        """Units from there on that have been read and are in no task yet."""
        self.delivered: list[tuple[int, int]] = []
        """Ranges of the backlog that were delivered out of order before a resume."""
        self.head: list[object] = []
        """The epoch's first units, with which a last step is padded."""

    def read(self, count: int, *, late: bool = True) -> Sequence[object]:
        units = self.order.take(count, late=late)
        if self.ranks > 1:
            self.order.closed |= self.order.met_end
        if len(self.head) < self.ranks:
            self.head += units[: self.ranks]
        return units

    def next_step(self, width: int) -> tuple[Sequence[object], int]:
        """A step's units, and its width, which is less just before some that were delivered."""
        if not (self.backlog or self.delivered):
            return self.read(width), width
        while self.delivered and self.delivered[0][0] <= self.place:
            end = self.delivered.pop(0)[1]
            self.place, self.backlog = end, self.backlog[end - self.place :]
        if self.delivered:
            width = min(width, self.delivered[0][0] - self.place)
        if len(self.backlog) < width:
            self.add_to_backlog(self.read(width - len(self.backlog)))
        units, self.backlog = self.backlog[:width], self.backlog[width:]
        return units, width

    def skip_to(self, place: int) -> None:
        """From the epoch's start."""
        if place:
            self.read(
                min(place, max(self.ranks, FIRST_ITEMS)), late=False
            )  # for `head` and `start`
        self.order.skip(place - self.order.taken)
        self.place = place

    def add_to_backlog(self, units: Sequence[object]) -> None:
        self.backlog = [*self.backlog, *units]


class _Iterated:
    """Any sampler's iterator."""

    def __init__(self, items: Iterator[object], *, slices: bool, copies: bool) -> None:
        self._items, self._slices, self._copies = items, slices, copies

    def take(self, count: int) -> Sequence[object]:
        # islice calls iter() on the iterator, which some take as an order to start over.
        units = itertools.islice(self._items, count) if self._slices else self._next(count)
        return list(map(_copied, units) if self._copies else units)

    def skip(self, count: int) -> int:
        last = deque(enumerate(self._next(count), 1), maxlen=1)
        return last[0][0] if last else 0

    def _next(self, count: int) -> Iterator[object]:
        return map(next, itertools.repeat(self._items, count))


def _copied(unit: object) -> object:
    if type(unit) is torch.Tensor:
        return unit.clone()
    return copy.copy(unit) if issubclass(type(unit), _REFILLED) else unit


class _Range:
    """A range, in which any place is reached at once."""

    def __init__(self, indices: range) -> None:
        self._rest = indices

    def take(self, count: int) -> Sequence[object]:
        taken, self._rest = self._rest[:count], self._rest[count:]
        return list(taken)

    def skip(self, count: int) -> int:
        skipped, self._rest = self._rest[:count], self._rest[count:]
        return len(skipped)


class _Computed:
    """An order that is computed from a key, a block at a time."""

    def __init__(self, sampler: ComputedSampler[object], key: int) -> None:
        self._sampler, self._key, self._length = sampler, key, len(sampler)
        self._place = 0
        self._block: list[object] = []

    def take(self, count: int) -> Sequence[object]:
        if len(self._block) < count:
            wanted = min(max(count, _COMPUTED_AT_ONCE), self._length - self._place)
            self._block = self._sampler.indices(self._key, self._place, wanted) if wanted else []
        taken = self._block[:count]
        del self._block[:count]
        self._place += len(taken)
        return taken

    def skip(self, count: int) -> int:
        count = min(count, self._length - self._place)
        self._place, self._block = self._place + count, []
        return count


class _Permuted:
    """A `RandomSampler`'s order, without a Python object for each index."""

    def __init__(self, permutations: Iterator[NDArray[np.int64]]) -> None:
        self._permutations = permutations
        self._rest: NDArray[np.int64] = np.empty(0, np.int64)

    def take(self, count: int) -> Sequence[object]:
        while len(self._rest) < count and (more := next(self._permutations, None)) is not None:
            self._rest = np.concatenate([self._rest, more]) if len(self._rest) else more
        taken, self._rest = self._rest[:count], self._rest[count:]
        return Rows(taken)

    def skip(self, count: int) -> int:
        skipped = 0
        while skipped < count and (more := len(self.take(min(count - skipped, 1 << 24)))):
            skipped += more
        return skipped


def _permutations(sampler: RandomSampler, key: int | None) -> Iterator[NDArray[np.int64]]:
    """The draws of a `RandomSampler`, which reads its dataset's length at these same moments."""
    length = len(sampler.data_source)
    kept: torch.Generator | None = vars(sampler)["generator"] if key is None else None
    generator = kept or torch.Generator().manual_seed(draw_seed(None) if key is None else key)

    def permutation() -> NDArray[np.int64]:
        return torch.randperm(length, generator=generator, device="cpu").numpy()

    for _ in range(sampler.num_samples // length):
        yield permutation()
    # torch draws the last one even if it needs none of it, which only a kept generator shows.
    if (extra := sampler.num_samples % length) or kept is not None:
        yield permutation()[:extra]
