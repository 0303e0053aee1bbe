"""A typed `torch.multiprocessing`: `import typedmp.multiprocessing as mp`."""

from multiprocessing import (
    Array,
    Barrier,
    BoundedSemaphore,
    Condition,
    Event,
    Lock,
    Manager,
    RawArray,
    RawValue,
    RLock,
    Semaphore,
    Value,
    active_children,
    allow_connection_pickling,
    cpu_count,
    current_process,
    freeze_support,
    get_logger,
    log_to_stderr,
    parent_process,
    set_executable,
    set_forkserver_preload,
)

from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from typedmp.multiprocessing import reductions
from typedmp.multiprocessing._connection import Connection, Pipe
from typedmp.multiprocessing._context import Context, get_context
from typedmp.multiprocessing._pool import Pool
from typedmp.multiprocessing._process import Process
from typedmp.multiprocessing._queues import JoinableQueue, Queue, SimpleQueue
from typedmp.multiprocessing._ranks import ProcessContext
from typedmp.multiprocessing._spawn import launch, spawn
from typedmp.multiprocessing._standard import (
    AuthenticationError,
    BufferTooShort,
    ProcessError,
    StartMethod,
    TimeoutError,
    get_all_start_methods,
    get_start_method,
    reducer,
    set_start_method,
)
from typedmp.multiprocessing._strategy import (
    SharingStrategy,
    get_all_sharing_strategies,
    get_sharing_strategy,
    set_sharing_strategy,
)

SpawnContext = ProcessContext
"""torch's other name for `ProcessContext`."""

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
    "ProcessRaisedException",
    "Queue",
    "RLock",
    "RawArray",
    "RawValue",
    "Semaphore",
    "SharingStrategy",
    "SimpleQueue",
    "SpawnContext",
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
