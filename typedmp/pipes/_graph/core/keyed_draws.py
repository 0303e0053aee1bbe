"""Random draws that repeat on a resume, where they decide which items come and there is no seed.

A resume calls a `filter`, a `flatmap` or a `map` before one again for the items that a later buffer
held. With other draws, some items would be lost and others repeated.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from typedmp._random import mix
from typedmp.pipes._graph.core.generators import close_generator
from typedmp.pipes._graph.core.node import Has, Items
from typedmp.pipes._graph.core.shared_draws import SharedDraws, keyed_globals, may_use_globals

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_TRIAL_CALLS = 64
"""Swapping the generators is slow, so it stops if this many calls have drawn nothing. If later ones
draw, a resume is refused only where that changes what a `filter` or `flatmap` gives."""

_END = object()


class KeyedDraws:
    """Gives a function generators that start from the epoch's seed and its input's position."""

    def __init__(self, at: StepCursor, *, has_drawn: bool) -> None:
        self.has_drawn = has_drawn
        self._key = mix(at.scope.seed, at.site, at.part.index)
        context = at.scope.context
        # Steps that shards repeat already have generators of their own.
        is_needed = context.resumable and context.reseed is None and not at.scope.repeated
        applies = is_needed and Has.CALLBACK in at.node.own_has and may_use_globals()
        self._trials = _TRIAL_CALLS if applies else 0

    @property
    def is_on(self) -> bool:
        return self.has_drawn or self._trials > 0

    def call(self, position: int, fn: Callable[[Any], Any], item: Any) -> Any:
        key = mix(self._key, position)
        if not (self.has_drawn and may_use_globals()):
            return self._run(SharedDraws(key), fn, item)
        with keyed_globals(key):  # It no longer matters whether they move, which is slow to tell.
            return fn(item)

    def outputs(self, position: int, begin: Callable[[], Iterator[Any]]) -> Items:
        """The items of an iterator, all of which draw from one set of generators."""
        draws = SharedDraws(mix(self._key, position))
        items = self._run(draws, lambda start: start(), begin)
        try:
            while self.is_on:
                if (item := self._run(draws, lambda rest: next(rest, _END), items)) is _END:
                    return
                yield item
            yield from items
        finally:
            close_generator(items)

    def _run(self, draws: SharedDraws, fn: Callable[[Any], Any], argument: Any) -> Any:
        self._trials -= 1
        try:
            with draws.swapped_in():
                return fn(argument)
        finally:
            self.has_drawn = self.has_drawn or draws.used
