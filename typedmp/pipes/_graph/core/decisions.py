"""Checks that a resume, which reads the items of a buffer again, keeps the same ones as before.

A step notes as a number each thing that decides which items come: a filter's verdict, a document's
length, a checksum of a file's record. It sums those up in a digest. Its own state has the digest at
the place where a resume starts, and the shard's has the latest, which the resume must arrive at.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from typedmp._data import FIRST_ITEMS, digest
from typedmp._engine import Decided
from typedmp._loader import ReplayDiffers, cannot_resume
from typedmp._random import mix
from typedmp.pipes._graph.core.agreement import ReportedDecisions, must_agree
from typedmp.pipes._graph.core.errors import Skipped, name_item
from typedmp.pipes._graph.core.generators import close_generator
from typedmp.pipes._graph.core.node import Has, Items, Node

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_MODULUS = (1 << 31) - 1
_FACTOR = 48271
_MOST_FAILURES = 64
"""A resume that reads an earlier one again is refused, unless that fails as before."""


class FailedBefore(Exception):
    """Stands for a skipped error that has gone, so that later items keep their places."""

    def __str__(self) -> str:
        return "it had failed when the state was saved"


class Decisions:
    """One cursor's decisions."""

    def __init__(
        self, at: StepCursor, site: int, so_far: Sequence[int], saved: Sequence[Decided]
    ) -> None:
        # A digest that begins in mid-epoch, at a place that was saved without one, stays negative.
        count, before = so_far or (0, 0 if at.state() is None else -1)
        self._offset = 0 if before >= 0 else _MODULUS
        self.so_far: tuple[int, int] = count, before
        """Their number and their digest. One value, since another thread may read it."""
        self.failures: dict[int, int] = {}
        """For the latest inputs that were skipped, by position: how many items each gave first."""
        for each in saved if at.scope.context.skips_errors else ():
            self.failures |= zip(each[3::2], each[4::2], strict=True)
        self._site, self._due = site, {each[1]: each[2] for each in saved}
        self._label, self._is_in_step = _label_of(at), _is_in_step(at)
        self._may_draw = Has.CALLBACK in at.node.has
        is_compared = must_agree(at) and before >= 0
        self.reported: ReportedDecisions | None = (
            ReportedDecisions(at, self._label, site) if is_compared else None
        )
        """Set if other shards repeat the step, and must decide alike."""

    def add(self, decision: int) -> None:
        count, before = self.so_far
        count, now = count + 1, (before * _FACTOR + decision) % _MODULUS - self._offset
        self.so_far = count, now
        if count in self._due and self._due[count] != now:
            raise self._refusal()
        if self.reported is not None:
            self.reported.add(count, now)

    def add_each(self, outputs: Iterator[Any], evidence: Callable[[Any], int]) -> Items:
        """`outputs`, each of which is noted. They are closed with this."""
        try:
            for output in outputs:
                self.add(evidence(output))
                yield output
        finally:
            close_generator(outputs)

    def failing_as_before(self, at: StepCursor, position: int, item: Any, result: Any) -> Any:
        """The `result` for an input, or a `Skipped` if that input had failed before a resume."""
        if result.__class__ is Skipped:
            self.add_failure(position)
        elif position in self.failures:
            return Skipped(name_item(at, item), FailedBefore())
        return result

    def add_failure(self, position: int, given: int = 0) -> None:
        latest = sorted((self.failures | {position: given}).items())[-_MOST_FAILURES:]
        self.failures = dict(latest)

    def check_arrival(self) -> None:
        if self._is_in_step and self.so_far[0] < max(self._due, default=0):
            raise self._refusal()

    def save(self) -> Decided:
        return self._site, *self.so_far, *chain.from_iterable(self.failures.items())

    def _refusal(self) -> Exception:
        if not self._may_draw:
            return ReplayDiffers(
                f"{self._label} cannot be put back in its place: a file that it had read has"
                " changed since the state was saved. Restore the file, or pass strict_resume=False"
                " to start the next epoch instead"
            )
        cause = "read again, it gives other items, so its data has changed or it draws at random"
        return cannot_resume(self._label, cause)


class Ledger:
    """The latest decisions of each step that a shard, or the dispatcher, runs."""

    def __init__(
        self,
        steps: Iterable[Node] = (),
        saved: Iterable[Decided] = (),
        *,
        in_dispatcher: bool = False,
    ) -> None:
        self._in_dispatcher = in_dispatcher
        self._steps = {each: n for n, each in enumerate(steps) if each.has & Has.USER_CODE}
        self._latest: dict[tuple[Node, bool], Decisions] = {}
        self._last_saved: dict[tuple[Node, bool], Decided] = {}
        self._changing: dict[Decisions, tuple[tuple[Node, bool], StepCursor]] = {}
        """Only these are saved anew, or a `concat` of many pipes would take quadratic time."""
        self._saved: dict[int, list[Decided]] = {}
        for each in saved:
            self._saved.setdefault(each[0], []).append(each)

    def open(
        self, at: StepCursor, so_far: Sequence[int] = (), items_of: Node | None = None
    ) -> Decisions | None:
        """Those of the cursor's step, or else those that a later step makes on `items_of` a node.

        None where no file and no code of the user's comes before, so that nothing can differ.
        """
        node, is_own = items_of or at.node, items_of is None
        if node not in self._steps:
            return None
        part = at.part.index, at.part.count, at.part.block, at.part.exact
        journal = at.scope.context.journal
        site = (
            mix(
                at.site,
                journal.round if journal else 0,
                *part,
                self._steps[node],
                is_own,
                self._in_dispatcher,
            )
            >> 32
        )
        decisions = Decisions(at, site, so_far, self._saved.get(site, ()))
        if (earlier := self._latest.get(key := (node, is_own))) is not None:
            self._changing.pop(earlier, None)
        self._latest[key], self._changing[decisions] = decisions, (key, at)
        return decisions

    def check_arrival(self) -> None:
        """Call before a resume's first item. A step that has kept more has not read as far."""
        for each in list(self._latest.values()):
            each.check_arrival()

    def save(self) -> list[Decided]:
        for decisions, (key, at) in list(self._changing.items()):
            if at.is_closed:
                self._changing.pop(decisions, None)
            self._last_saved[key] = decisions.save()
        return list(self._last_saved.values())


def with_checked_start(at: StepCursor, items: Iterator[Any]) -> Iterator[Any]:
    """For a step that resumes by replay: what it gives first stands for all its decisions."""
    if (decisions := at.scope.context.ledger.open(at, (0, 0))) is None:
        return items
    decisions.reported = None  # Shards may augment the items differently.
    return chain(decisions.add_each(islice(items, FIRST_ITEMS), lambda x: digest(x) or 0), items)


def _label_of(at: StepCursor) -> str:
    """A step that running or planning has added goes by the next one of the user's."""
    labels = (cursor.node.label for cursor in (at, *at.readers()))
    return next(filter(None, labels), "A step of the pipe")


def _is_in_step(at: StepCursor) -> bool:
    """Whether a resume is sure to have read it as far as before, when it gives its first item."""
    nodes = (cursor.node for cursor in at.readers())
    return not any(
        n.reads_ahead or n.rereads_lazily or n.runs_user_iterable or len(n.inputs) > 1
        for n in nodes
    )
