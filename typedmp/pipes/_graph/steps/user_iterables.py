"""Steps whose items come from an iterator of the user's: subclasses, wrapped iterables, `apply`."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

from typedmp._data import FIRST_ITEMS, OwnShards, digest, is_hugging_face, state_loses_samples
from typedmp._errors import StateError
from typedmp._loader import cannot_resume, keeps_state
from typedmp._random import mix
from typedmp.pipes._graph.core import (
    Counting,
    Has,
    Items,
    Node,
    Place,
    Shard,
    State,
    StepCursor,
    skip,
)
from typedmp.pipes._graph.core.agreement import ReportedOutputs, must_agree
from typedmp.pipes._graph.core.decisions import with_checked_start
from typedmp.pipes._graph.core.shared_draws import SharedDraws
from typedmp.pipes._graph.steps.copying import copy_if_possible
from typedmp.pipes._graph.steps.markers import Dispatch
from typedmp.pipes._graph.steps.user_code import UserCode
from typedmp.pipes._graph.steps.user_state import SavedIterable, StatefulReading, is_subclass_pipe

_COMPARED_EVERY = 17
"""Digests would slow the training process down. An item more or less moves all later ones.
It is a prime, so that labels which go round do not look constant."""


def _salt(at: StepCursor) -> int:
    return mix(at.site, at.part.index)


def _name_of(at: StepCursor) -> str:
    return str(mix(at.site, at.scope.seed) >> 32)


def _warn_of_replay(at: StepCursor, count: int, remedy: str) -> None:
    if count:
        text = f"{at.node.label} resumes by reading its first {count} items again. {remedy}"
        at.scope.context.reporter.warn(text)


class _FirstItems:
    """A digest of a source's first items, by which a second reading is checked."""

    def __init__(self) -> None:
        self.digest = 0

    def watch(self, items: Iterator[Any], complete: Callable[[int], None]) -> Iterator[Any]:
        def first() -> Items:
            count = 0
            for count, item in enumerate(islice(items, FIRST_ITEMS), 1):
                self.digest = mix(self.digest, digest(item) or 0)
                if count == FIRST_ITEMS:
                    complete(self.digest)
                yield item
            if count < FIRST_ITEMS:
                complete(self.digest)

        return chain(first(), items)


class UserIterable(Node):
    """Any iterable. It resumes by its own or its iterator's `state_dict`, or else by replay."""

    starts_chain = True
    looks_at_items = rereads = True
    runs_user_iterable = True
    parts: OwnShards | None = None
    """Set if each shard reads only its own part of the iterable."""
    needs_markers = False
    """Whether each shard runs it, so that a pipe in it that has no marker would come in each."""
    starts_as_no_worker = False
    """In a worker, even a sole one, Hugging Face shuffles otherwise, and so skips other rows."""

    def __init__(
        self, label: str, iterable: Iterable[Any], *inputs: Node, deepcopy: bool = False
    ) -> None:
        asked: Callable[[object], bool] | None = getattr(type(iterable), "is_replicable", None)
        self._wants_one_copy = asked is not None and not asked(iterable)
        super().__init__(label, *inputs, has=Has.USER_CODE)
        self.iterable = iterable
        self._deepcopy = deepcopy
        self._spent = False
        self._built: UserIterable = self
        """The node as the user built it, whose inputs are the pipes that the iterable holds."""
        self.begun: Iterator[Any] | None = None
        """A reading that `first_items` has begun, for the epoch to go on with."""

    def may_be_replicated(self) -> bool:
        return super().may_be_replicated() and not self._wants_one_copy

    def never_ends(self) -> bool:
        return False

    def divides(self, shard: Shard) -> bool:
        return self.parts is not None and not shard.exact

    def count(self, counting: Counting) -> int | None:
        sized: Any = self.iterable
        try:
            return counting.even_part(len(sized))
        except (TypeError, NotImplementedError):
            return None

    def run(self, at: StepCursor, saved: State) -> Items:
        start = self._place_in(at, saved)
        if start.ended:
            return
        if state_loses_samples(self.iterable):
            start = SavedIterable(start.given, start=start.start)
        if self._wants_one_copy and at.scope.context.replicated:
            raise ValueError(
                f"{self.label} is not replicable, but here every worker has to read it. Use "
                "typedmp's loader, and follow it with .sharding_round_robin_dispatch()."
            )
        if start.own is None and start.start is None:  # with a digest, the replay is checked
            remedy = "A state_dict() of plain data and a load_state_dict() avoid that."
            _warn_of_replay(at, start.given, remedy)
        elif start.pipes and not self._expects_pipes_in_place(at, start):
            start = SavedIterable(start.given)
        begun, self._built.begun = self._built.begun, None
        reading = self._new_reading(at, begun if start.own is None else None)
        reading.starts_as_no_worker = self.starts_as_no_worker
        if self.needs_markers and at.scope.context.shard.count > 1:
            self._refuse_unmarked_subclasses()
            reading.check_pipe = partial(self._refuse_if_unmarked, set(self._built.walk()))
        first = _FirstItems()
        is_checked = at.scope.context.managed and not self.inputs and start.own is None
        with contextlib.closing(reading.items(start)) as read:
            items = first.watch(read, lambda found: self._check(at, found)) if is_checked else read
            if start.own is None:  # A later step's buffer may resume from before the first item.
                items = with_checked_start(at, items)
            with at.reread():
                skip(items, start.given - start.taken_at)
            if is_checked and start.start not in (None, first.digest):
                raise self._other_items()
            at.snapshot = lambda: reading.save(given, first.digest if is_checked else None)
            given = start.given
            if must_agree(at):
                items = ReportedOutputs(at).each(items, given, lambda: 0, _COMPARED_EVERY)
            is_original = reading.iterable is self.iterable and not is_one_shot(self)
            for item in map(copy_if_possible, items) if self._deepcopy and is_original else items:
                given += 1
                yield item
        at.snapshot = SavedIterable.after_the_end

    def _refuse_unmarked_subclasses(self) -> None:
        """Their `__iter__` runs unseen, so each counts as read unless a marked pipe holds it."""
        behind_markers = (each for node in self.inputs if node.marked for each in node.walk())
        split = {id(node.iterable) for node in behind_markers if isinstance(node, UserIterable)}
        for node in self.inputs:
            if not (isinstance(node, UserIterable) and is_subclass_pipe(node.iterable)):
                continue
            if node.marked:
                node._refuse_unmarked_subclasses()
            elif id(node.iterable) not in split:
                self._refuse_if_unmarked({node}, node)

    def _refuse_if_unmarked(self, held: set[Node], pipe: Node) -> None:
        """Only the subclass knows whether it gives that pipe's items, or looks values up."""
        if not pipe.marked and not held.isdisjoint(pipe.walk()):
            name = "".join(line.strip() for line in pipe.lines())
            raise ValueError(
                f"{self.label} holds a pipe with a sharding marker, so every shard runs it, and "
                f"each would read all of {name:.200}, which has none. Give that a marker too, or "
                "put the only one after the subclass. If every shard needs all of it, hold it as a "
                "list or as to_map_datapipe()."
            )

    def first_items(self, seed: int) -> list[Any]:
        """A source's first items, read in a way that takes none of them from the epoch."""
        source = self.iterable if self.parts is None else self.parts.start()
        is_original = self.parts is None and not self._is_copied(managed=True)
        if self.parts is None and not is_original:
            try:
                source = copy.deepcopy(source)
            except Exception:  # It holds a lock or a generator, say.
                if keeps_state(source):
                    return []
                is_original = True
        before = dict(getattr(source, "__dict__", {}))
        draws = SharedDraws(seed)
        with draws.swapped_in():
            iterator = iter(source)
            rest = map(next, repeat(iterator))  # `iter()` would restart some iterators.
            items = list(islice(rest, FIRST_ITEMS))
        if is_original and (iterator is source or not (draws.used or keeps_state(iterator))):
            self._built.begun = chain(items, rest)
        elif is_original:  # The epoch makes draws of its own, so this reading must not count.
            getattr(source, "__dict__", {}).update(before)
        return items

    def is_read_itself(self) -> bool:
        """Whether a loader's reading may change the user's object."""
        is_known = self.parts is not None or is_hugging_face(self.iterable)
        return not (is_known or keeps_state(self.iterable))

    def _place_in(self, at: StepCursor, saved: State) -> SavedIterable:
        """A sole shard's state may be from a run in which the dispatcher read this for it."""
        if not (saved.__class__ is dict and "dealt" in saved):
            return SavedIterable.load(saved)
        place = Place(saved["dealt"])
        first = saved["starts"].get(_name_of(at)) if place.position >= FIRST_ITEMS else None
        return replace(SavedIterable.load(place.mark[1]), given=place.position, start=first)

    def _is_copied(self, *, managed: bool) -> bool:
        """Others are read themselves, so that a stream which counts its epochs moves on."""
        if keeps_state(self.iterable):
            return self._deepcopy or managed
        return self._deepcopy and isinstance(self.iterable, Iterator)

    def _check(self, at: StepCursor, start: int) -> None:
        """A dealer reads a source again for a shard that needs earlier items."""
        starts, name = at.scope.context.starts, _name_of(at)
        if starts is not None and not at.scope.lap and starts.setdefault(name, start) != start:
            raise self._other_items()

    def _other_items(self) -> StateError:
        return cannot_resume(self.label, "it gives other items when it is read again")

    def _expects_pipes_in_place(self, at: StepCursor, start: SavedIterable) -> bool:
        """Whether the pipes that it reads should continue where they were, by a short trial.

        The other kind of iterable counts what it has read, and passes over that much by itself.
        """
        if any(isinstance(node, Dispatch) or is_one_shot(node) for node in self.walk()):
            return False  # A trial would use up their items.
        with at.reread():
            return self._new_reading(at).continues_without_skipping(start)

    def _new_reading(self, at: StepCursor, begun: Iterator[Any] | None = None) -> StatefulReading:
        iterable, context = self.iterable, at.scope.context
        if self.parts is not None:
            return StatefulReading(at, _salt(at), self._own_part(at, self.parts), ())
        nodes = self._built.walk()
        if self._is_copied(managed=context.managed):
            copies: dict[int, Any] = {id(node): node for node in nodes}  # Nodes never change.
            with contextlib.suppress(Exception):  # It holds a lock or an open file, say.
                iterable = copy.deepcopy(iterable, copies)
                return StatefulReading(at, _salt(at), iterable, copies.values())
        if is_one_shot(self):
            self._built._spend(replicated=context.replicated)
        held = [node.iterable for node in self._built.inputs if isinstance(node, UserIterable)]
        return StatefulReading(at, _salt(at), begun or iterable, [*nodes, *held])

    def _own_part(self, at: StepCursor, parts: OwnShards) -> Iterable[Any]:
        shard, key = at.shard, at.lots_key
        index = shard.index if key is None else shard.drawn(key, 0, shard.count)
        return parts.part(index, shard.count, mix(at.scope.seed, at.site))

    def _spend(self, *, replicated: bool) -> None:
        if replicated:
            raise ValueError(
                f"{self.label} can be read only once, so workers cannot each read it. Follow "
                "it with .sharding_round_robin_dispatch(), or wrap an object whose __iter__ "
                "starts afresh."
            )
        if self._spent:
            raise RuntimeError(
                f"{self.label} can be read only once, and has been. Wrap a list, or an "
                "object whose __iter__ starts afresh."
            )
        self._spent = True


def is_one_shot(node: Node) -> bool:
    """Whether it wraps a generator or another iterator, which gives its items only once."""
    if not isinstance(node, UserIterable):
        return False
    return not keeps_state(node.iterable) and isinstance(node.iterable, Iterator)


class Apply(Node):
    """A function from an iterator to an iterable. What it holds is unknown, so it replays."""

    looks_at_items = rereads = replays = True

    def __init__(
        self, label: str, source: Node, fn: Callable[[Iterator[Any]], Iterable[Any]]
    ) -> None:
        super().__init__(label, source, has=Has.USER_CODE)
        self._fn = self.function = fn

    def never_ends(self) -> bool:
        return False

    def run(self, at: StepCursor, saved: State) -> Items:
        given: int = saved or 0
        at.snapshot = lambda: given
        source = at.open_seeded(self.source, None)
        _warn_of_replay(at, given, "map and flatmap resume without that.")
        inputs: Iterator[Any] = islice(source.items, None)  # so that the function cannot close it
        first = _FirstItems()
        if compares := must_agree(at):
            inputs = first.watch(inputs, lambda _: None)
        outputs = UserCode(at, _salt(at)).read(lambda: iter(self._fn(inputs)))
        with contextlib.closing(outputs):
            items = with_checked_start(at, outputs)
            with at.reread():
                skip(items, given)
            if compares:
                items = ReportedOutputs(at).each(items, given, lambda: first.digest)
            for item in items:
                given += 1
                yield item
