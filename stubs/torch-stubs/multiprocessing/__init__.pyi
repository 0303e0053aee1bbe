from multiprocessing import *  # noqa: F403 - as torch does
from typing import Literal, TypeAlias

from torch.multiprocessing import reductions as reductions
from torch.multiprocessing.reductions import init_reductions as init_reductions
from torch.multiprocessing.spawn import (
    ENV_VAR_PARALLEL_START as ENV_VAR_PARALLEL_START,
    ProcessContext as ProcessContext,
    ProcessExitedException as ProcessExitedException,
    ProcessRaisedException as ProcessRaisedException,
    SpawnContext as SpawnContext,
    spawn as spawn,
    start_processes as start_processes,
)

__all__ = [
    "Array",
    "AuthenticationError",
    "Barrier",
    "BoundedSemaphore",
    "BufferTooShort",
    "Condition",
    "Event",
    "JoinableQueue",
    "Lock",
    "Manager",
    "Pipe",
    "Pool",
    "Process",
    "ProcessError",
    "Queue",
    "RLock",
    "RawArray",
    "RawValue",
    "Semaphore",
    "SimpleQueue",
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
    "log_to_stderr",
    "parent_process",
    "reducer",
    "set_executable",
    "set_forkserver_preload",
    "set_sharing_strategy",
    "set_start_method",
]

_SharingStrategy: TypeAlias = Literal["file_descriptor", "file_system"]

_sharing_strategy: _SharingStrategy
_all_sharing_strategies: set[_SharingStrategy]

def set_sharing_strategy(new_strategy: _SharingStrategy) -> None:
    """Choose how CPU tensors reach other processes. macOS and Windows have only "file_system"."""

def get_sharing_strategy() -> _SharingStrategy:
    """How CPU tensors reach other processes now."""

def get_all_sharing_strategies() -> set[_SharingStrategy]:
    """The strategies that this platform has."""

def _set_thread_name(name: str) -> None: ...
def _get_thread_name() -> str: ...
def _prctl_pr_set_pdeathsig(signal: int, /) -> None: ...
