"""Under a seed, makes the generators that a step's function keeps follow each item's key.

Left alone, `self.rng` in a transform would repeat its draws in every worker and after a resume.
*Twins* are generators that start in one state, as for an image and its mask. They stay in step,
also where they belong to two steps of a chain, or to two inputs of a `zip`.
"""

from __future__ import annotations

import contextlib
import os
import threading
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import chain, count, islice, takewhile
from types import GeneratorType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from typedmp._loader import copy_of_item
from typedmp._random import (
    KeptGenerator,
    current_key,
    mix,
    remember_draws,
    state_digest,
    used_generators,
)
from typedmp.pipes._graph.core.generators import close_generator
from typedmp.pipes._graph.core.node import Has, Node
from typedmp.pipes._graph.core.shared_draws import may_use_globals

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.context import ShardContext
    from typedmp.pipes._graph.core.cursor import StepCursor

T = TypeVar("T")

_END: Any = object()  # Any: it stands in for an output
_locks: dict[int, threading.RLock] = {}
"""Threads share the generators. One for each process id, since a fork could inherit a held lock."""


class _Salted(NamedTuple):
    generator: KeptGenerator
    salt: int
    site: int | None
    """What twins use in place of their own steps' sites."""


def with_kept_draws(at: StepCursor, function: Callable[[Any], T]) -> Callable[[Any], T]:
    """`function`, which is the step's own, made to draw by the key of each item."""
    if at.scope.context.reseed is None:
        return function
    kept = _Kept(at)

    def call(item: object) -> T:
        if not kept.generators:
            return function(item)
        with _seeded(kept.generators, current_key()):
            return function(item)

    return lambda item: call(item) if kept.is_complete else kept.first_call(call, item)


def with_kept_draws_in_outputs(
    at: StepCursor, expand: Callable[[Any], Iterable[T]]
) -> Callable[[Any], Iterable[T]]:
    """Likewise, and also while an iterator that it returns is read."""
    if at.scope.context.reseed is None:
        return expand
    kept = _Kept(at)

    def each_of(outputs: Iterator[T], key: tuple[int, ...]) -> Iterator[T]:
        try:
            for number in count():
                with _seeded(kept.generators, (*key, number)):
                    output = next(outputs, _END)
                if output is _END:
                    return
                yield output
        finally:
            close_generator(outputs)

    def outputs_of(item: object) -> Iterable[T]:
        if not kept.generators:
            return expand(item)
        with _seeded(kept.generators, key := current_key()):
            outputs = expand(item)
        return each_of(outputs, key) if isinstance(outputs, Iterator) else outputs

    def begun(item: object) -> Iterable[T]:
        outputs = outputs_of(item)
        return _begun(iter(outputs)) if GeneratorType in type(outputs).__mro__ else outputs

    return lambda item: outputs_of(item) if kept.is_complete else kept.first_call(begun, item)


def _begun(outputs: Iterator[T]) -> Iterator[T]:
    """The same items, with the first made now, since a generator's code runs only once asked."""
    first = list(islice(outputs, 1))

    def whole() -> Iterator[T]:
        try:
            yield from chain(first, outputs)
        finally:
            close_generator(outputs)

    return whole()


class _Kept:
    """The generators of a cursor's function, with any that its first call makes."""

    def __init__(self, at: StepCursor) -> None:
        self.generators = _generators_of(at)
        self.is_complete = at.node in at.scope.context.called_steps
        self._at = at

    def first_call(self, call: Callable[[object], T], item: object) -> T:
        """Made again if it has made a generator, whose draws then had no key."""
        at, context = self._at, self._at.scope.context
        rewind, spares = remember_draws(globals_too=may_use_globals()), list[object]()
        with contextlib.suppress(Exception):  # It holds an open file, say.
            spares.append(copy_of_item(item))
        result, self.is_complete = call(item), True
        context.called_steps.add(at.node)
        if len(_search(at.node)) <= len(self.generators):
            return result
        del context.kept_generators[at.node]
        self.generators = _generators_of(at)
        for spare in spares:
            rewind()
            result = call(spare)
        return result


class PooledCalls:
    """Keeps a function off its pool of threads if it draws from a generator that they would share.

    Its first result tells. Many a function that waits for a server only has one within reach.
    """

    def __init__(self, at: StepCursor, function: Callable[[Any], object]) -> None:
        self._function, self._generators = function, _generators_of(at)
        self._has_drawn = False

    def call(self, item: object) -> object:
        if not self._generators:
            return self._function(item)
        with _seeded(self._generators, current_key()):
            if self._has_drawn:
                return self._function(item)
            before = self._digests()
            result = self._function(item)
            self._has_drawn = self._digests() != before
        if not self._has_drawn:
            self._generators = []
        return result

    def submit(self, pool: Executor, task: Callable[..., T], *arguments: object) -> Future[T]:
        """Start a task that makes a `call`."""
        if not self._generators:
            return pool.submit(task, *arguments)
        done = Future[T]()
        try:
            done.set_result(task(*arguments))
        except Exception as error:
            done.set_exception(error)
        return done

    def _digests(self) -> list[int]:
        return [state_digest(each.generator) for each in self._generators]


def _generators_of(at: StepCursor) -> list[_Salted]:
    context = at.scope.context
    if context.reseed is None or not (kept := _kept_by(at.node, context)):
        return []
    walks = ((cursor, cursor.node.walk(_is_in_line)) for cursor in (at, *at.readers()))
    line = dict(takewhile(lambda walk: at.node in walk[1], walks))
    *_, steps = line.values()
    alike: dict[int, list[tuple[Node, KeptGenerator]]] = {}
    for node in steps:
        for each, state in _kept_by(node, context):
            alike.setdefault(state, []).append((node, each))
    return [_salted(at, each, alike[state], line) for each, state in kept]


def _kept_by(node: Node, context: ShardContext) -> list[tuple[KeptGenerator, int]]:
    """Those of the step's functions, each with a digest of its state."""
    if Has.CALLBACK not in node.own_has or node.runs_user_iterable:
        return []
    if node not in context.kept_generators:  # A cycle opens the step again for each lap.
        found = _search(node)
        with _lock() if found else contextlib.nullcontext():
            context.kept_generators[node] = [(each, state_digest(each)) for each in found]
    return context.kept_generators[node]


def _search(node: Node) -> list[KeptGenerator]:
    return used_generators([each for each in vars(node).values() if callable(each)], "")


def _salted(
    at: StepCursor,
    own: KeptGenerator,
    alike: list[tuple[Node, KeptGenerator]],
    line: dict[StepCursor, list[Node]],
) -> _Salted:
    """`line` has this cursor and those that its items go through, each with the steps up to it."""
    uses = [node for node, each in alike if each.generator is own.generator]
    if len(uses) == len(alike):
        return _Salted(own, zlib.crc32(own.path.encode()), None)
    # Twins draw at the step where they have all come together, under the name of the first.
    meeting = next(cursor for cursor in line if all(node in line[cursor] for node, _ in alike))
    node, first = alike[0]
    salt = mix(zlib.crc32(first.path.encode()), line[meeting].index(node), uses.index(at.node))
    return _Salted(own, salt, mix(meeting.site, at.scope.lap))


def _is_in_line(node: Node) -> bool:
    """Whether its inputs' items belong together, unlike those of a `concat` or a mixture."""
    return len(node.inputs) == 1 or node.pairs_inputs


def _lock() -> threading.RLock:
    return _locks.setdefault(os.getpid(), threading.RLock())


@contextlib.contextmanager
def _seeded(generators: list[_Salted], key: tuple[int, ...]) -> Generator[None]:
    """The generators are put back, since the program or another step may draw from them too."""
    epoch, own_site, *position = key
    with _lock():
        states = [each.generator.save() for each in generators]
        try:
            for generator, salt, site in generators:
                generator.seed(mix(epoch, own_site if site is None else site, *position, salt))
            yield
        finally:
            for each, state in zip(generators, states, strict=True):
                each.generator.restore(state)
