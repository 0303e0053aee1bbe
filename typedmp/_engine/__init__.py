"""Runs an epoch: asks a source for tasks, has workers answer them, and delivers batches in order.

`contracts.py` defines the words. docs/architecture.md follows one batch through the files.
"""

from typedmp._engine.contracts import (
    Direct,
    Loaded,
    Notice,
    OnSample,
    Remarks,
    Reply,
    Rules,
    Runner,
    RunnerPlace,
    Task,
    Workers,
)
from typedmp._engine.epoch import Epoch
from typedmp._engine.executors.host import SimpleRunner
from typedmp._engine.executors.inline import InlineWorkers
from typedmp._engine.executors.links import direct_links
from typedmp._engine.executors.process.executor import ProcessExecutor
from typedmp._engine.executors.threads import ThreadExecutor
from typedmp._engine.pool import WorkerPool
from typedmp._engine.ranks import Lockstep, Ranks
from typedmp._engine.stats import LoaderSetup, LoaderStats, Meter
from typedmp._engine.streams import (
    Cursor,
    CursorReport,
    Dispatcher,
    DispatcherLink,
    LoadablePipe,
    Pausable,
    PipeEpoch,
    Plain,
)
from typedmp._engine.trace import TraceFile
from typedmp._engine.tuning.budget import find_budget
from typedmp._engine.tuning.monitor import Monitor
from typedmp._engine.user_warnings import warn

__all__ = [
    "Cursor",
    "CursorReport",
    "Direct",
    "Dispatcher",
    "DispatcherLink",
    "Epoch",
    "InlineWorkers",
    "LoadablePipe",
    "Loaded",
    "LoaderSetup",
    "LoaderStats",
    "Lockstep",
    "Meter",
    "Monitor",
    "Notice",
    "OnSample",
    "Pausable",
    "PipeEpoch",
    "Plain",
    "ProcessExecutor",
    "Ranks",
    "Remarks",
    "Reply",
    "Rules",
    "Runner",
    "RunnerPlace",
    "SimpleRunner",
    "Task",
    "ThreadExecutor",
    "TraceFile",
    "WorkerPool",
    "Workers",
    "direct_links",
    "find_budget",
    "warn",
]
