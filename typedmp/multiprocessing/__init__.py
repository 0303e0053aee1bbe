"""A typed `torch.multiprocessing`: `import typedmp.multiprocessing as mp`."""

from multiprocessing import (
    Array,
    AuthenticationError,
    Barrier,
    BoundedSemaphore,
    BufferTooShort,
    Condition,
    Event,
    Lock,
    Manager,
    ProcessError,
    RawArray,
    RawValue,
    RLock,
    Semaphore,
    TimeoutError,
    Value,
    active_children,
    allow_connection_pickling,
    cpu_count,
    current_process,
    freeze_support,
    get_all_start_methods,
    get_logger,
    get_start_method,
    log_to_stderr,
    parent_process,
    reducer,
    set_executable,
    set_forkserver_preload,
    set_start_method,
)

from torch.multiprocessing.spawn import ProcessExitedException

from typedmp.multiprocessing import reductions
from typedmp.multiprocessing._connection import Connection, Pipe
from typedmp.multiprocessing._context import Context, StartMethod, get_context
from typedmp.multiprocessing._pool import Pool
from typedmp.multiprocessing._process import Process
from typedmp.multiprocessing._queues import JoinableQueue, Queue, SimpleQueue
from typedmp.multiprocessing._ranks import ProcessContext
from typedmp.multiprocessing._spawn import launch, spawn
from typedmp.multiprocessing._strategy import (
    SharingStrategy,
    get_all_sharing_strategies,
    get_sharing_strategy,
    set_sharing_strategy,
)

start_processes = spawn
"""torch's other name for `spawn`."""

__all__ = [
    "Array",
    "AuthenticationError",
    "Barrier",
    "BoundedSemaphore",
    "BufferTooShort",
    "Condition",
    "Connection",
    "Context",
    "Event",
    "JoinableQueue",
    "Lock",
    "Manager",
    "Pipe",
    "Pool",
    "Process",
    "ProcessContext",
    "ProcessError",
    "ProcessExitedException",
    "Queue",
    "RLock",
    "RawArray",
    "RawValue",
    "Semaphore",
    "SharingStrategy",
    "SimpleQueue",
    "StartMethod",
    "TimeoutError",
    "Value",
    "active_children",
    "allow_connection_pickling",
    "cpu_count",
    "current_process",
    "freeze_support",
    "get_all_sharing_strategies",
    "get_all_start_methods",
    "get_context",
    "get_logger",
    "get_sharing_strategy",
    "get_start_method",
    "launch",
    "log_to_stderr",
    "parent_process",
    "reducer",
    "reductions",
    "set_executable",
    "set_forkserver_preload",
    "set_sharing_strategy",
    "set_start_method",
    "spawn",
    "start_processes",
]
