"""Under a seed, makes the generators that a step's function keeps follow each item's key.

Left alone, `self.rng` in a transform would repeat its draws in every worker and after a resume.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from typedmp._random import KeyedGenerators, current_rng, mix, used_generators
from typedmp.pipes._graph.core.generators import close_generator

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

T = TypeVar("T")

_END: Any = object()  # Any: it stands in for an output
_locks: dict[int, threading.RLock] = {}
"""Threads share the generators. One for each process id, since a fork could inherit a held lock."""


def with_kept_draws(at: StepCursor, function: Callable[[Any], T]) -> Callable[[Any], T]:
    """`function`, made to draw by the key of each item."""
    generators = _generators_of(at, function)
    return partial(_call, generators, function) if generators else function


def with_kept_draws_in_outputs(
    at: StepCursor, expand: Callable[[Any], Iterable[T]]
) -> Callable[[Any], Iterable[T]]:
    """Likewise, and also while an iterator that it returns is read."""
    if not (generators := _generators_of(at, expand)):
        return expand

    def each_of(outputs: Iterator[T]) -> Iterator[T]:
        def following() -> T:
            return next(outputs, _END)

        try:
            while (output := _call(generators, following)) is not _END:
                yield output
        finally:
            close_generator(outputs)

    def outputs_of(item: object) -> Iterable[T]:
        outputs = _call(generators, expand, item)
        return each_of(outputs) if isinstance(outputs, Iterator) else outputs

    return outputs_of


def _generators_of(at: StepCursor, function: object) -> KeyedGenerators | None:
    context = at.scope.context
    if context.reseed is None:
        return None
    if at.node not in context.kept_generators:  # A cycle opens the step again for each lap.
        context.kept_generators[at.node] = KeyedGenerators(used_generators(function, "function"))
    return context.kept_generators[at.node]


def _call(generators: KeyedGenerators, function: Callable[..., T], *arguments: object) -> T:
    """The generators are put back, since the program or another step may draw from them too."""
    key = current_rng.get()
    assert key is not None
    assert key.numbers is not None
    with _locks.setdefault(os.getpid(), threading.RLock()):
        states = generators.states()
        generators.seed(mix(*key.numbers))
        try:
            return function(*arguments)
        finally:
            generators.put_back(states)
