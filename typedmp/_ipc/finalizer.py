"""Cleaning up once: on request, when an object is dropped, or at exit."""

import os
from collections.abc import Callable
from multiprocessing.util import Finalize
from typing import TypeVarTuple

Ts = TypeVarTuple("Ts")


class Finalizer:
    """Calls `function(*args)` when it is called, when `owner` dies or at exit, whichever is first.

    At exit it runs before `multiprocessing` waits for its children without a limit. It never runs
    in a forked child. Neither `function` nor `args` may refer to `owner`.
    """

    def __init__(self, owner: object, function: Callable[[*Ts], object], *args: *Ts) -> None:
        self._pid = os.getpid()
        self._getpid = os.getpid  # modules are emptied while the interpreter shuts down
        ran: list[bool] = []

        def run() -> None:
            ran.append(True)
            function(*args)

        self._ran = ran
        self._finalize = Finalize(owner, run, exitpriority=0)

    @property
    def pending(self) -> bool:
        """Whether the function has yet to run, and would run in this process."""
        return not self._ran and self._getpid() == self._pid

    def __call__(self) -> None:
        if self.pending:
            self._finalize()
