"""Checks that shards which repeat a function of the user's get the same from it.

Each keeps a part of the results. If those differ, some items come twice and others never.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from typedmp._data import FIRST_ITEMS, digest
from typedmp.pipes._graph.core.errors import Skipped
from typedmp.pipes._graph.core.node import Has, Items, State

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_VERDICTS = 8, 64
"""After how many items a filter's verdicts are compared."""


def must_agree(at: StepCursor, saved: State) -> bool:
    """Whether this cursor begins to run user code that the other shards of its rank run too."""
    is_repeated = at.scope.repeated and at.scope.context.replicated and not at.scope.lap
    return is_repeated and saved is None and Has.CALLBACK in at.node.own_has and at.can_ask


def agreeing_verdicts(at: StepCursor, keep: Callable[[Any], object]) -> Callable[[Any], object]:
    """A filter's function, whose first verdicts are compared with those of the other shards."""
    verdicts: list[bool] = []

    def checked(item: Any) -> object:
        verdict = keep(item)
        if len(verdicts) < _VERDICTS[-1]:
            verdicts.append(verdict.__class__ is Skipped or bool(verdict))
            if len(verdicts) in _VERDICTS:
                _agree(at, len(verdicts), {digest(verdicts)})
        return verdict

    return checked


def agreeing_outputs(at: StepCursor, inputs: Callable[[], object], outputs: Iterator[Any]) -> Items:
    """`outputs`, of which the first are compared with what other shards make of the same inputs.

    `inputs` gives a digest of those, once the outputs have been made.
    """
    rows: list[list[int | None]] = []
    for output in islice(outputs, FIRST_ITEMS):
        rows.append([digest(field) for field in _fields(output)])
        yield output
    # One column that varies, such as a label, shows the order. Others may differ by augmentation.
    columns = [column for column in zip(*rows, strict=False) if len(set(column)) > 1]
    _agree(at, inputs(), set(map(digest, columns)) or {digest(rows)})
    yield from outputs


def _fields(item: Any) -> list[Any]:
    kind: type = item.__class__
    if issubclass(kind, dict | tuple):
        return list(item.values() if issubclass(kind, dict) else item)
    return [item]


def _agree(at: StepCursor, question: object, evidence: set[int | None]) -> None:
    if not evidence & at.ask((at.site, at.scope.seed, question), evidence):
        raise ValueError(
            f"every worker runs {at.node.label} on the same items and keeps a part of the results, "
            "but their results differ, so some would be lost and others repeated. Draw from "
            "typedmp.rng(), or follow the step with sharding_round_robin_dispatch(), or put "
            "sharding_filter() before it, on at least as many items as there are shards."
        )
