"""A pool's workers. Each has a pipe and a thread of its own, so its death harms no other."""

import contextlib
import itertools
import multiprocessing.connection
import multiprocessing.pool
import os
import threading
from collections.abc import Callable, Iterable
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from typedmp._errors import WorkerDied
from typedmp._ipc import CarriedError, Stoppable, exit_with, stop_processes
from typedmp.multiprocessing._connection import Connection, Pipe, pack, read, write
from typedmp.multiprocessing._pool_calls import Calls, Task

_SECONDS_TO_TERMINATE = 5.0

# The standard library's stubs leave this class out.
MaybeEncodingError: type[Exception] = vars(multiprocessing.pool)["MaybeEncodingError"]


class WorkerSettings(NamedTuple):
    """How a pool makes its workers."""

    make_process: Callable[..., BaseProcess]
    initializer: Callable[..., object] | None
    initargs: Iterable[object]
    most_tasks: int | None


class PoolWorkers:
    """Runs a pool's tasks. It does not refer to the pool, so that dropping the pool ends it."""

    def __init__(self, settings: WorkerSettings, calls: Calls) -> None:
        self.processes: list[BaseProcess] = []
        self._connections: list[Connection] = []
        self._threads: list[threading.Thread] = []
        self._settings = settings
        self._calls = calls
        self._tasks = calls.tasks()
        self._taking, self._starting = threading.Lock(), threading.RLock()
        self._terminated = False

    def start(self, count: int) -> None:
        """Start that many workers, and only then their threads, which a fork does not like."""
        for _ in range(count):
            process, connection = self._start_process()
            self.processes.append(process)
            self._connections.append(connection)
        for number in range(count):
            name = f"typedmp-pool-{number}"
            thread = threading.Thread(target=self._serve, args=(number,), name=name, daemon=True)
            self._threads.append(thread)
            thread.start()

    def join(self, timeout: float | None = None) -> None:
        """Wait until the workers have run out of tasks and exited."""
        if threading.current_thread() not in self._threads:  # or this is a callback
            for thread in self._threads:
                thread.join(timeout)

    def terminate(self) -> None:
        """End the workers, and fail the calls that are not finished."""
        with self._starting:
            self._terminated = True
        self._calls.fail_all(WorkerDied("the pool was terminated before this call finished"))
        stop_processes([*map(Stoppable, self.processes)], _SECONDS_TO_TERMINATE)
        self.join(0.1)  # one may be waiting on the iterable of an imap

    def _start_process(self) -> tuple[BaseProcess, Connection]:
        ours, theirs = Pipe()
        with theirs:
            arguments = theirs, os.getpid(), self._settings.initializer, self._settings.initargs
            process = self._settings.make_process(target=_work, args=arguments)
            process.name = process.name.replace("Process", "PoolWorker")
            process.daemon = True
            process.start()
        return process, ours

    def _serve(self, number: int) -> None:
        """Give one worker a task at a time, and replace it when it has died or done its share."""
        for done in itertools.count(1):
            with self._taking:
                taken = None if self._terminated else next(self._tasks, None)
            if taken is None:
                break
            call, place, task = taken
            try:
                outcome = self._run(number, task)
            except Exception as error:
                outcome = False, error
            self._calls.finish(call, place, outcome)
            del taken, call, task, outcome  # an idle thread would keep their tensors
            if self._settings.most_tasks and done % self._settings.most_tasks == 0:
                self._retire(number)
        self._retire(number)

    def _run(self, number: int, task: Task) -> tuple[bool, object]:
        with self._starting:
            if self._connections[number].closed or not self.processes[number].is_alive():
                if self._terminated:
                    raise WorkerDied("the pool was terminated")
                self._connections[number].close()
                self.processes[number], self._connections[number] = self._start_process()
        process, connection = self.processes[number], self._connections[number]
        request = pack(connection, (task.function, task.args, task.kwargs))
        try:
            write(connection, request)
            multiprocessing.connection.wait([connection, process.sentinel])
            reply = read(connection) if connection.poll() else None
        except (EOFError, OSError):
            reply = None
        if reply is None:
            connection.close()
            process.join(_SECONDS_TO_TERMINATE)
            stop_processes([Stoppable(process)], 0)
            text = f"pool worker (pid {process.pid}) ended with exit code {process.exitcode}"
            raise WorkerDied(text)
        failure: CarriedError | None
        failure, result = reply.load()
        return (True, result) if failure is None else (False, failure.rebuild())

    def _retire(self, number: int) -> None:
        with self._connections[number] as connection, contextlib.suppress(OSError):
            connection.send(None)
        self.processes[number].join()


def _work(
    connection: Connection,
    parent: int,
    initializer: Callable[..., object] | None,
    initargs: Iterable[object],
) -> None:
    exit_with(parent)
    if initializer is not None:
        initializer(*initargs)
    with contextlib.suppress(EOFError, ConnectionError):
        while _answer(connection):
            pass


def _answer(connection: Connection) -> bool:
    """Run one task and send what came of it. False if the worker is to exit."""
    request = read(connection)
    try:
        if (task := request.load()) is None:
            return False
        function, args, kwargs = task
        result = function(*args, **kwargs)
        try:
            reply = pack(connection, (None, result))
        except Exception as error:
            raise MaybeEncodingError(error, result) from error
    except Exception as error:
        reply = pack(connection, (CarriedError.capture(error, "a pool worker"), None))
    write(connection, reply)
    return True
