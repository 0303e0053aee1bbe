"""The one place that uses CPython's private names."""

from typedmp._ipc.cpython.names import (
    ConnectionBase,
    disown,
    fork_server_preload,
    is_importing_main,
    is_zero,
    largest_semaphore_value,
    launcher_of,
    open_posix_memory,
    reduce_connection,
    registered_reducers,
    set_launcher,
    starts_like,
    take_over_connection,
    thread_stack,
)

__all__ = [
    "ConnectionBase",
    "disown",
    "fork_server_preload",
    "is_importing_main",
    "is_zero",
    "largest_semaphore_value",
    "launcher_of",
    "open_posix_memory",
    "reduce_connection",
    "registered_reducers",
    "set_launcher",
    "starts_like",
    "take_over_connection",
    "thread_stack",
]
