"""Runs each check of a cache once for all of its processes, any of which may be killed."""

import contextlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

from typedmp._errors import Refusal
from typedmp._ipc import SharedFile

_MOST_EXTRA_LOADS = 8
_POLL_SECONDS = 0.005


@dataclass
class _Record:
    """What the processes share."""

    found: dict[str, bool | str] = field(default_factory=dict[str, bool | str])
    """Each finished check's result, or the text of its error."""
    checker: tuple[int, int] | None = None
    """The process and thread in which a check is running."""
    loads_left: int = _MOST_EXTRA_LOADS


class Verdicts:
    """The results of a cache's checks, and the number of loads that they may still make."""

    def __init__(self) -> None:
        self._file = SharedFile.create(pickle.dumps(_Record()))
        self._known: dict[str, bool | str] = {}

    def once(self, topic: str, check: Callable[[], bool]) -> bool:
        """Return what `check` returned to the first who asked, or raise its `ValueError` again.

        Those who ask meanwhile wait, so that none of them acts on a cache that is then refused.
        """
        while topic not in self._known:
            me = os.getpid(), threading.get_ident()
            with self._record() as record:
                self._known |= record.found
                if record.checker == me:  # the dataset reads from its own cache
                    return False
                is_my_turn = topic not in record.found and not _is_running(record.checker)
                if is_my_turn:
                    record.checker = me
            if is_my_turn:
                self._run(topic, check)
            elif topic not in self._known:
                time.sleep(_POLL_SECONDS)
        if isinstance(verdict := self._known[topic], str):
            raise Refusal(verdict)  # the text of the check's own error
        return verdict

    def is_first(self, topic: str) -> bool:
        """Return True to the first who asks about this topic, and False ever after."""
        if topic in self._known:
            return False
        with self._record() as record:
            first = topic not in record.found
            record.found[topic] = self._known[topic] = True
        return first

    def take_load(self) -> bool:
        """Use up one extra load, if any is left."""
        with self._record() as record:
            record.loads_left -= 1
        return record.loads_left >= 0

    def _run(self, topic: str, check: Callable[[], bool]) -> None:
        try:
            self._known[topic] = check()
        except ValueError as error:
            self._known[topic] = str(error)
        finally:
            with self._record() as record:
                record.found |= self._known
                record.checker = None

    @contextlib.contextmanager
    def _record(self) -> Generator[_Record]:
        with self._file.locked():
            record: _Record = pickle.loads(self._file.read(0, self._file.size()))
            yield record
            self._file.write(0, pickle.dumps(record))


def _is_running(checker: tuple[int, int] | None) -> bool:
    if checker is None:
        return False
    import psutil  # every worker would otherwise import it

    try:
        return bool(psutil.Process(checker[0]).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
