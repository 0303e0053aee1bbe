"""A group of ranks: starting them, collecting their reports, and ending all when one fails."""

import contextlib
import multiprocessing.connection
import os
import sys
import time
import types
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from typedmp._ipc import (
    CarriedError,
    Payload,
    Stoppable,
    await_exit,
    exit_with,
    signal_name,
    stop_processes,
)
from typedmp.multiprocessing._connection import Connection, Pipe, pack, read, write
from typedmp.multiprocessing._context import get_context
from typedmp.multiprocessing._process import Process

# The functions below the class are its constructor and its blocking join.
# pyright: reportPrivateUsage=false

_SECONDS_TO_TERMINATE = 5.0


class _Report(NamedTuple):
    """What a rank returned or raised, and when."""

    result: object
    failure: CarriedError | None
    made_at: float


class ProcessContext:
    """Running ranks, as returned by `spawn(..., join=False)`.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> ranks = mp.spawn(abs, nprocs=2, join=False, start_method="fork")
        >>> ranks.join()
        True
    """

    def __init__(self) -> None:
        self.processes: list[Process] = []
        """The process of each rank."""
        self._listening: dict[int, Connection[_Report, _Report]] = {}
        self._reports: dict[int, _Report] = {}
        self._running: set[int] = set()
        self._error: BaseException | None = None
        self._function: object = None
        """Kept while ranks start, since on Windows its pickle's shared memory goes with it."""

    def pids(self) -> list[int]:
        """The process id of each rank."""
        return [process.pid for process in self.processes if process.pid is not None]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait at most `timeout` seconds, and return whether every rank has finished.

        If a rank fails, the others get `grace_period` seconds to finish and are then ended, and
        its exception is raised here, or `ProcessExitedException` if it exited or was killed.
        The cause of a rank's own exception is a `ProcessRaisedException`, which names the rank.
        """
        if self._error is not None:
            raise self._error
        deadline = None if timeout is None else time.monotonic() + timeout
        while self._running:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            if not self._collect(left):
                return False
            if (error := self._first_error()) is not None:
                self._error = error
                self._stop(grace_period)
                raise error
        return True

    def _collect(self, timeout: float | None) -> bool:
        sentinels = {rank: self.processes[rank].sentinel for rank in self._running}
        ready = multiprocessing.connection.wait(
            [*self._listening.values(), *sentinels.values()], timeout
        )
        for rank, reader in list(self._listening.items()):
            if sentinels[rank] in ready or _has_news(reader):
                self._read_report(rank)
        for rank, sentinel in sentinels.items():
            if sentinel in ready:
                self.processes[rank].join()
                self._running.remove(rank)
        return bool(ready)

    def _read_report(self, rank: int) -> None:
        with self._listening.pop(rank) as reader:
            try:
                message = read(reader) if reader.poll() else None
            except (EOFError, OSError):  # it died before or while reporting; its exit says how
                return
        try:
            if message is not None:
                self._reports[rank] = message.load()
        except Exception as error:
            self._reports[rank] = _failed(error, f"the result of process {rank}")

    def _first_error(self) -> BaseException | None:
        # One rank's end makes its peers fail too. A rank that died without a word went first.
        failures = {rank: each.failure for rank, each in self._reports.items() if each.failure}
        for rank, process in enumerate(self.processes):
            if rank in failures or rank in self._listening:
                continue
            if failures and rank not in self._reports:
                process.join(1)  # its pipe has closed, so its exit code is moments away
            if process.exitcode:
                return _exited(rank, process)
        if not failures:
            return None
        first = min(failures, key=lambda rank: self._reports[rank].made_at)
        return _raised(first, self.processes[first], failures[first])

    def _stop(self, grace_period: float | None) -> None:
        self._running.clear()
        while self._listening:
            self._listening.popitem()[1].close()
        running = await_exit([*map(Stoppable, self.processes)], grace_period or 0)
        stop_processes(running, _SECONDS_TO_TERMINATE if grace_period is None else grace_period)


def _has_news(reader: Connection[_Report, _Report]) -> bool:
    try:
        return reader.poll()
    except BrokenPipeError:  # Windows's answer once the writer has gone
        return True


def _raised(rank: int, process: Process, failure: CarriedError) -> BaseException:
    error = failure.rebuild()
    cause = ProcessRaisedException(failure.trace, rank, process.pid or 0)
    object.__setattr__(error, "__cause__", cause)  # it may be frozen
    return error


def _exited(rank: int, process: Process) -> ProcessExitedException:
    code, name = process.exitcode or 0, None
    how = f"exit code {code}" if code else "exit code 0 before returning a result"
    if code < 0:
        name = signal_name(code)
        how = f"signal {name}"
    message = f"process {rank} terminated with {how}"
    return ProcessExitedException(message, rank, process.pid or 0, code, name)


def _failed(error: BaseException, where: str) -> _Report:
    return _Report(None, CarriedError.capture(error, where), time.monotonic())


class Job(NamedTuple):
    """What every rank calls, after its own number, and whether the result is wanted."""

    function: Callable[..., object] | Payload[Callable[..., object]]
    args: Sequence[object]
    kwargs: Mapping[str, object]
    returns: bool


def _run_rank(rank: int, job: Job, parent: int, writer: Connection[_Report, _Report]) -> None:
    exit_with(parent)
    try:
        function = job.function if callable(job.function) else job.function.load()
        result = function(rank, *job.args, **job.kwargs)
        report = _Report(result if job.returns else None, None, time.monotonic())
        message = pack(writer, report, outlast_sender=True)
    except (Exception, KeyboardInterrupt) as error:
        report = _failed(error, f"process {rank}")
        # The report gets this process terminated, and its last output is the most wanted.
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):  # absent or closed
                stream.flush()
        with contextlib.suppress(ConnectionError):
            writer.send(report)
        sys.exit(1)
    with contextlib.suppress(ConnectionError):  # another rank has failed
        write(writer, message)


def start(job: Job, nprocs: int, *, daemon: bool, start_method: str) -> ProcessContext:
    """Start `nprocs` ranks. If one cannot be started, those before it are ended."""
    context, group = get_context(start_method), ProcessContext()
    if isinstance(job.function, types.FunctionType):  # it may be a lambda, or from a notebook
        job = job._replace(function=Payload(job.function))
        group._function = job.function
    try:
        for rank in range(nprocs):
            reader, writer = Pipe[_Report, _Report](duplex=False)
            group._listening[rank] = reader
            with writer:
                arguments = (rank, job, os.getpid(), writer)
                process = context.Process(target=_run_rank, args=arguments, daemon=daemon)
                process.start()
            group.processes.append(process)
            group._running.add(rank)
    except BaseException:
        group._stop(None)
        raise
    return group


def finish(group: ProcessContext) -> None:
    """Wait for every rank. No rank outlives this call, even if it is interrupted."""
    try:
        group.join()
    finally:
        group._stop(None)


def results(group: ProcessContext) -> list[object]:
    """What each rank of a finished group returned."""
    for rank, process in enumerate(group.processes):
        if rank not in group._reports:
            raise _exited(rank, process)
    return [group._reports[rank].result for rank in range(len(group.processes))]
