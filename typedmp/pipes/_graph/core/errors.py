"""`retries=` and `skip_errors=` inside a pipe.

An item that fails for good is replaced by a `Skipped`, which keeps its position through the steps
that follow. Shuffles, zips, shards and saved places are then the same whether or not it failed. It
is reported when it leaves the pipe, and so only once, by one shard, and not again after a resume.
A step that merges items, such as `batch`, has it taken out and reported earlier.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterator
from time import sleep
from typing import TYPE_CHECKING, Any

from typedmp._errors import add_note
from typedmp._loader import DependsOnEarlierCalls, pause_after
from typedmp._random import remember_draws
from typedmp._urls import BriefRepr, without_secrets
from typedmp.pipes._graph.core.shared_draws import may_use_globals

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_brief = BriefRepr()
_brief.maxstring = _brief.maxother = 120


class Skipped:
    """Stands in a stream for an item, or the rest of a file, that failed."""

    def __init__(self, name: str, error: Exception) -> None:
        self.name = name
        self.error = error
        self._reported = False

    def __reduce__(self) -> tuple[object, ...]:
        return Skipped, (self.name, picklable(self.error))

    def take_out(self, at: StepCursor) -> None:
        """Report it, for a cursor that leaves it out of the stream."""
        self.check_shift(at)
        context = at.scope.context
        another_reports = at.scope.repeated and not context.is_first
        if not (self._reported or another_reports or at.is_reread()):
            self._reported = True  # Every branch of a fork gets the same object.
            context.reporter.skip(self.name, self.error)

    def check_shift(self, at: StepCursor) -> None:
        """Raise the error if moving the items that follow this one would give wrong data."""
        if at.is_paired():
            reason = "zip would pair the later items wrongly. Zip first, or use zip_with_iter"
        elif at.scope.repeated and _may_not_recur(self.error):
            reason = (
                "every worker reads this part of the pipe, and the others may not have had this "
                "error. Put sharding_filter() before the step that failed, or pass retries="
            )
        elif at.is_reread() and _may_not_recur(self.error):
            reason = "a resume is reading it again, and would lose its place. Pass retries="
        else:
            return
        add_note(self.error, f"skip_errors cannot leave out {self.name}: {reason}.")
        raise self.error


GAP = Skipped("an item of a source that was removed", LookupError())
"""Keeps the place of an item that a resume cannot read again, and is never reported."""


def picklable(error: Exception) -> Exception:
    """The error or a stand-in, for the dispatcher to send to a worker."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
    return error


def _may_not_recur(error: BaseException | None) -> bool:
    if error is None:
        return False
    return isinstance(error, ConnectionError | TimeoutError) or _may_not_recur(error.__cause__)


class Attempts:
    """Decides, after each error of a step on one item, whether the step tries again."""

    def __init__(
        self, at: StepCursor, item: object, *, draws: bool, on_threads: bool = False
    ) -> None:
        """`draws` if the step may draw random numbers, `on_threads` if several calls overlap."""
        context = at.scope.context
        self._item = item
        self._skips = context.skips_errors
        self._retries = context.retries
        # Shards that repeat a step must agree on what fails, so an error there has to come twice.
        self._allowed = max(context.retries, at.scope.repeated)
        self._failures = 0
        self._rewind_draws = None
        if draws and self._allowed:
            self._rewind_draws = remember_draws(globals_too=not on_threads and may_use_globals())

    def again(self, error: Exception, *, same_draws: bool = True) -> bool:
        """Get ready for another try, or say that the item is to be skipped, or raise `error`."""
        self._failures += 1
        if isinstance(error, DependsOnEarlierCalls):
            raise error
        if self._failures > self._allowed or not _rewind_streams(self._item):
            if not self._skips:
                raise error
            return False
        if self._failures <= self._retries:
            sleep(pause_after(self._failures - 1))
        if same_draws and self._rewind_draws:
            self._rewind_draws()
        return True


def guarded(
    at: StepCursor, fn: Callable[[Any], Any], *, draws: bool, on_threads: bool = False
) -> Callable[[Any], Any]:
    """`fn` with the loader's retries. With `skip_errors` it passes on or returns a `Skipped`."""

    def call(item: Any) -> Any:
        if item.__class__ is Skipped:
            return item
        attempts = Attempts(at, item, draws=draws, on_threads=on_threads)
        while True:
            try:
                return fn(item)
            except Exception as error:
                if not attempts.again(error):
                    return Skipped(name_item(at, item), error)

    context = at.scope.context
    if context.handles_errors:
        return call
    if context.journal is not None and context.journal.has_gaps:
        return lambda item: item if item is GAP else fn(item)
    return fn


def name_item(at: StepCursor, item: Any) -> str:
    """How a message names an item and the step that had it. A file goes by its path."""
    is_file = item.__class__ is tuple and len(item) == 2 and isinstance(item[1], io.IOBase)
    return without_secrets(f"{item[0] if is_file else _brief.repr(item)} in {at.timed_as}")


def _rewind_streams(item: Any) -> bool:
    """Whether a second try will see all of the item. The first may have read a part of it."""
    kind: type = item.__class__
    fields = item.values() if kind is dict else item if kind in (tuple, list) else [item]
    for field in fields:
        if isinstance(field, io.IOBase):
            try:
                field.seek(0)
            except (OSError, ValueError):
                return False
        elif isinstance(field, Iterator):
            return False
    return True
