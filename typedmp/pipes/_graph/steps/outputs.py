"""Making one input's outputs for a `FlatMap`: with its draws, noted for a resume, and retried."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from typedmp._errors import StateError
from typedmp._random import mix
from typedmp.pipes._graph.core import (
    Attempts,
    Items,
    Place,
    Skipped,
    StepCursor,
    data_has_changed,
    name_item,
)
from typedmp.pipes._graph.core.decisions import Decisions, FailedBefore
from typedmp.pipes._graph.core.generators import close_generator
from typedmp.pipes._graph.core.keyed_draws import KeyedDraws
from typedmp.pipes._graph.steps.user_code import UserCode

_OutputsOf: TypeAlias = Callable[[Any], Iterator[Any]]

_MADE_ALREADY = list, tuple, range, str
"""Iterating these runs none of the user's code."""


def with_draws(
    at: StepCursor,
    expand: Callable[[Any], Iterable[Any]],
    place: Place,
    draws: KeyedDraws,
    *,
    is_users: bool,
) -> _OutputsOf:
    """`expand`, made to draw by the `place` of its input, also while its result is iterated."""

    def begin(outputs: Iterable[Any]) -> Iterator[Any]:
        if not is_users or isinstance(outputs, _MADE_ALREADY):
            return iter(outputs)
        salt = mix(at.site, at.part.position(place.position))
        return UserCode(at, salt).read(lambda: iter(outputs))

    def outputs_of(item: Any) -> Iterator[Any]:
        if not draws.is_on:
            return begin(expand(item))
        made = draws.call(place.position, expand, item)
        if issubclass(made.__class__, _MADE_ALREADY):
            return begin(made)
        return draws.outputs(-place.position, lambda: begin(made))

    return outputs_of


class NotedOutputs:
    """Notes in the ledger what each input gives, and where it fails."""

    def __init__(self, decisions: Decisions, place: Place, *, guards: bool) -> None:
        """`guards` says that an error will be caught, so an earlier one may be raised again."""
        self._decisions, self._place, self._guards = decisions, place, guards
        self.before: tuple[int, int] = decisions.so_far
        """The decisions on the inputs before the current one."""

    def outputs(
        self,
        outputs_of: _OutputsOf,
        evidence_for: Callable[[Any], Callable[[Any], int] | None],
        item: Any,
    ) -> Iterator[Any]:
        decisions = self._decisions
        decisions.so_far, evidence = self.before, evidence_for(item)  # It may be a retry.
        outputs = outputs_of(item)
        if evidence is not None:
            outputs = decisions.add_each(outputs, evidence)
        if self._guards and self._place.position in decisions.failures:
            return _failing_after(outputs, decisions.failures[self._place.position])
        return outputs

    def add_failure(self, given: int) -> None:
        self._decisions.add_failure(self._place.position, given)

    def end_input(self, given: int) -> None:
        self._decisions.add(given)
        self.before = self._decisions.so_far


def _failing_after(outputs: Iterator[Any], count: int) -> Items:
    try:
        yield from islice(outputs, count)
    finally:
        close_generator(outputs)
    raise FailedBefore


def guarded_outputs(
    at: StepCursor,
    expand: Callable[[Any], Iterable[Any]],
    item: Any,
    given: int,
    noted: NotedOutputs | None,
    *,
    draws: bool,
) -> Items:
    """An input's outputs after the first `given`. If it fails for good, a `Skipped` is last."""
    if item.__class__ is Skipped:
        item.check_shift(at)
        if noted:
            noted.add_failure(0)
        yield from [item][given:]
        return
    attempts, resumed_at = Attempts(at, item, draws=draws), given
    while True:
        read = 0
        rest: Iterator[Any] = iter(())
        try:
            rest = iter(expand(item))
            with at.reread():  # Pipes that the function reads have reported this stretch.
                for _ in islice(rest, given):
                    read += 1
            for output in rest if read == given else ():
                read = given = read + 1
                yield output
            break
        except StateError:
            raise
        except Exception as error:
            if read + 1 == resumed_at == given and at.scope.context.skips_errors:
                return  # The last output before the resume was the `Skipped` for this error.
            # Without a seed, later steps have drawn from the same generators meanwhile.
            same_draws = given == resumed_at or at.scope.context.reseed is not None
            if not attempts.again(error, same_draws=same_draws):
                name = name_item(at, item)
                failed = Skipped(f"all after item {given} of {name}" if given else name, error)
                failed.check_shift(at)
                if noted:
                    noted.add_failure(given)
                yield failed
                return
        finally:
            close_generator(rest)
    if read + 1 < given:  # One more may have been the `Skipped` for an error that has gone.
        raise data_has_changed()
