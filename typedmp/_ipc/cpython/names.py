"""Small uses of private names, mostly those of `multiprocessing`."""

import importlib
import multiprocessing
import multiprocessing.connection
import multiprocessing.process
import multiprocessing.reduction
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from multiprocessing.process import BaseProcess
from typing import Any, TypeAlias

# Any: private names have no types.
Private: TypeAlias = Any

ConnectionBase: type = vars(multiprocessing.connection)["_ConnectionBase"]
"""The base of the standard library's connections on every platform."""


def registered_reducers() -> dict[type, Callable[[Private], Private]]:
    """The reducers that `multiprocessing` uses besides pickle's, as for sockets."""
    reducers: dict[type, Private] = vars(multiprocessing.reduction.ForkingPickler)[
        "_extra_reducers"
    ]
    return reducers


def reduce_connection(connection: object) -> tuple[Callable[..., object], tuple[object, ...]]:
    """Reduce a connection of any subclass as the standard library reduces its own."""
    name = "reduce_pipe_connection" if sys.platform == "win32" else "reduce_connection"
    function, args = vars(multiprocessing.connection)[name](connection)
    return function, args


def take_over_connection(taker: object, standard: object) -> None:
    """Move a standard connection's handle to an instance of a subclass."""
    vars(taker).update(vars(standard))
    vars(standard)["_handle"] = None


def largest_semaphore_value() -> int:
    largest: int = importlib.import_module("multiprocessing.synchronize").SEM_VALUE_MAX
    return largest


def is_zero(semaphore: object) -> bool:
    """Whether a semaphore is exhausted. Unlike `get_value`, this works on macOS."""
    return bool(vars(semaphore)["_semlock"]._is_zero())


def is_importing_main() -> bool:
    """Whether this is a new process that is still running the main script's top level."""
    return getattr(multiprocessing.current_process(), "_inheriting", False)


def launcher_of(process: BaseProcess) -> Private:
    """The object, a `Popen` of multiprocessing's, that started a process. None before that."""
    return vars(process)["_popen"]


def starts_like(process: BaseProcess, stock: type[BaseProcess]) -> bool:
    """Whether a process's class leaves starting it to that stock class."""
    return getattr(type(process), "_Popen", None) is vars(stock)["_Popen"].__func__


def set_launcher(process: BaseProcess, launcher: Callable[[BaseProcess], object]) -> None:
    """Have `process.start()` call `launcher` in place of its start method's `Popen`."""
    vars(process)["_Popen"] = launcher


def disown(processes: Iterable[BaseProcess]) -> None:
    """Keep `multiprocessing` from ending these when this process exits."""
    children: set[BaseProcess] = vars(multiprocessing.process).get("_children", set())
    children.difference_update(processes)


def fork_server_preload() -> list[str]:
    """The modules that the program wants its own fork server to import."""
    server: Private = vars(importlib.import_module("multiprocessing.forkserver"))["_forkserver"]
    return list(server._preload_modules)


def thread_stack(thread: threading.Thread) -> str:
    """What another thread of this process is doing now."""
    frame = vars(sys)["_current_frames"]().get(thread.ident)
    return "(it has ended)" if frame is None else "".join(traceback.format_stack(frame)).rstrip()


def open_posix_memory(name: str) -> int:
    """A descriptor of new POSIX shared memory, whose name is removed at once."""
    posix: Private = importlib.import_module("_posixshmem")
    descriptor: int = posix.shm_open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    posix.shm_unlink(name)
    return descriptor
