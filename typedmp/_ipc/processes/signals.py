"""What signals do in a worker.

Ctrl-C, and a job scheduler's signals, reach every process of a job. What they mean is for the
training process to decide, so a worker neither dies of one that the program handles nor runs the
program's handler.
"""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Callable, Generator
from multiprocessing import resource_tracker
from pathlib import Path

if sys.platform == "win32":
    _FOR_THE_JOB: frozenset[int] = frozenset()
    _FOR_ONE_PROCESS: frozenset[int] = frozenset()
else:
    STOP_SIGNAL = signal.SIGUSR2
    STACK_SIGNAL = signal.SIGURG  # harmless to a worker that has no handler yet
    _FOR_THE_JOB = frozenset(
        {signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGXCPU}
    )
    # A process causes these itself, as with a timer, so a dataset may rely on their handlers.
    _FOR_ONE_PROCESS = frozenset(
        {signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGCHLD, signal.SIGPIPE}
        | {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
        | {signal.SIGINT, STOP_SIGNAL, STACK_SIGNAL}  # these have handlers of the worker's own
    )


def handled_signals() -> frozenset[int]:
    """In the training process, the signals from outside for which the program has a handler."""
    if sys.platform == "win32":
        return frozenset()
    else:  # noqa: RET505  # checkers skip another platform's code only in a branch
        handled = (number for number in range(1, signal.NSIG) if callable(signal.getsignal(number)))
        return frozenset(handled) - _FOR_ONE_PROCESS


@contextlib.contextmanager
def signals_held(handled: frozenset[int], method: str) -> Generator[None]:
    """A child inherits blocked signals, so none reaches it before it has its own handlers.

    A process that only starts workers, as a fork server does, keeps them blocked for good.
    """
    if sys.platform == "win32":
        yield
    else:
        if method != "fork":
            resource_tracker.ensure_running()  # it serves the whole program, and must not inherit
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _held(handled))
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def take_signals(handled: frozenset[int], training_pid: int, on_stop: Callable[[], None]) -> None:
    """In a new worker, replace the handlers that it has inherited, and let signals in."""
    worker_pid = os.getpid()

    def on_ctrl_c(*_: object) -> None:
        if os.getpid() != worker_pid:
            raise KeyboardInterrupt  # in a process that the dataset has forked

    def on_job_signal(number: int, _: object) -> None:
        # The program may have installed its handler after this worker started.
        if os.getpid() != worker_pid or not (number in handled or _catches(training_pid, number)):
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    # Handlers and not SIG_IGN, which programs that the dataset runs would inherit.
    handlers = dict.fromkeys(_FOR_THE_JOB | handled, on_job_signal) | {signal.SIGINT: on_ctrl_c}
    for number, handler in handlers.items():
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)
            if sys.platform != "win32":
                signal.siginterrupt(number, False)
    if sys.platform != "win32":
        signal.signal(STOP_SIGNAL, lambda _number, _frame: on_stop())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _held(handled))


def _held(handled: frozenset[int]) -> set[int]:
    if sys.platform == "win32":
        return set()
    else:  # noqa: RET505  # checkers skip another platform's code only in a branch
        return {signal.SIGINT, STOP_SIGNAL, *_FOR_THE_JOB, *handled}


def _catches(pid: int, number: int) -> bool:
    """Whether that process handles or ignores a signal. Only Linux tells."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        masks = re.findall(rb"^Sig(?:Cgt|Ign):\s*(\w+)", status, re.MULTILINE)
        return any(int(mask, 16) >> (number - 1) & 1 for mask in masks)
    return False
