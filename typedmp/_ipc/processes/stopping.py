"""The one way in which processes are ended: ask, wait a while, and kill what is left."""

import contextlib
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import TypeVar

from typedmp._ipc import cpython
from typedmp._ipc.forks import after_fork_in_child
from typedmp._ipc.machine import seconds_waiting_for_a_core

FINISH_SECONDS = 5.0
"""How long a loader's workers have, all together, to finish the samples that they are on."""

_REAP_SECONDS = 5.0
"""A killed process goes at once, unless it hangs in the kernel, as on a dead network mount."""

_UNKNOWN_CODE = 255
"""What multiprocessing's fork server gives for an exit code that it cannot learn."""

_STARVED_SECONDS = 30.0
_LOOK_SECONDS = 0.5
_STEP_SECONDS = 0.02


class Stoppable:
    """A process that is asked to stop by SIGTERM. A subclass may have a gentler way."""

    def __init__(self, process: BaseProcess) -> None:
        self.process = process

    def ask_to_stop(self) -> None:
        """Ask the process to exit. This does not wait."""
        if not self.has_exited():
            self.process.terminate()

    def has_exited(self) -> bool:
        """Whether the process has gone. This does not wait."""
        return not self.process.is_alive()

    def close(self) -> None:
        """Free whatever was kept for the process, which has now ended."""


S = TypeVar("S", bound=Stoppable)


def stop_processes(processes: Sequence[S], grace_seconds: float) -> list[S]:
    """End these processes, and return those that had to be killed after `grace_seconds`.

    They are all gone even if this call is interrupted. Calling it again does nothing.
    """
    late = list(processes)
    with contextlib.ExitStack() as afterwards:
        for each in processes:
            afterwards.callback(each.close)
        try:
            for each in processes:
                each.ask_to_stop()
            late = await_exit(late, grace_seconds)
        finally:
            alive = [Stoppable(each.process) for each in late if each.process.is_alive()]
            for survivor in alive:
                survivor.process.kill()
            await_exit(alive, _REAP_SECONDS)
    return late


def await_exit(
    processes: Sequence[S], seconds: float, give_up: Callable[[], bool] = bool
) -> list[S]:
    """Wait for these to exit, for that many seconds or until `give_up()`. Returns the rest."""
    deadline = time.monotonic() + seconds
    running = list(processes)
    while running := [each for each in running if not each.has_exited()]:
        if (left := deadline - time.monotonic()) <= 0 or give_up():
            break
        # In steps, since a process's own children may keep its sentinel open.
        if wait([running[0].process.sentinel], min(left, _STEP_SECONDS)):
            _reap(running.pop(0).process, left)
    return running


def _reap(process: BaseProcess, seconds: float) -> None:
    """For one that has ended. Its exit code is lost if Ctrl-C came just as that was being read."""
    process.join(seconds)
    if process.exitcode is None:  # It would count as alive for ever, and keep two descriptors.
        cpython.launcher_of(process).returncode = _UNKNOWN_CODE


def await_starved(processes: Sequence[S], give_up: Callable[[], bool]) -> None:
    """Wait on for those that are slow to exit only because other programs have the cores."""
    deadline, starved = time.monotonic() + _STARVED_SECONDS, list(processes)
    while starved and time.monotonic() < deadline and not give_up():
        before = {each: seconds_waiting_for_a_core(each.process.pid) for each in starved}
        starved = [
            each
            for each in await_exit(starved, _LOOK_SECONDS, give_up)
            if seconds_waiting_for_a_core(each.process.pid) - before[each] > _LOOK_SECONDS / 3
        ]


def is_leaving_for_ctrl_c() -> bool:
    """Whether this thread is handling a `KeyboardInterrupt`, or the program is exiting of one."""
    is_exiting = not threading.main_thread().is_alive()
    error: object = getattr(sys, "last_value", None) if is_exiting else sys.exception()
    return isinstance(error, KeyboardInterrupt)


_started: weakref.WeakSet[BaseProcess] = weakref.WeakSet()


def start_process(process: BaseProcess) -> None:
    """Start it so that multiprocessing does not terminate it when a child of `os.fork` exits."""
    after_fork_in_child(_disown)
    _started.add(process)
    process.start()


def _disown() -> None:
    cpython.disown(_started)


def signal_name(code: int) -> str:
    """The name of the signal behind a negative exit code."""
    return signal.Signals(-code).name if -code in set(signal.Signals) else str(-code)
