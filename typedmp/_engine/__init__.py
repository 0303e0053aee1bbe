"""Runs an epoch: asks a source for tasks, has workers answer them, and delivers batches in order.

`contracts.py` defines the words. docs/architecture.md follows one batch through the files.
"""

from typedmp._engine.contracts import (
    BeforeSample,
    Fetcher,
    FetcherWrapper,
    Notice,
    Remarks,
    Reply,
    Rules,
    ShardPlace,
    StepWatch,
    Task,
    Workers,
)
from typedmp._engine.epoch import MOST_BEHIND, Epoch, Tally
from typedmp._engine.pool import WorkerPool
from typedmp._engine.ranks import Lockstep, Postbox, Ranks
from typedmp._engine.stats import LoaderSetup, LoaderStats, Meter
from typedmp._engine.streams import (
    Cursor,
    CursorReport,
    Decided,
    Dispatcher,
    DispatcherLink,
    LoadablePipe,
    Loss,
    Pausable,
    PipeEpoch,
    Plain,
    Results,
    SavedCursor,
)
from typedmp._engine.trace import TraceFile
from typedmp._engine.tuning.budget import find_budget
from typedmp._engine.tuning.monitor import Monitor
from typedmp._engine.tuning.tuner import MOST_READ_AHEAD
from typedmp._engine.user_warnings import warn
from typedmp._engine.workers.inline import InlineWorkers
from typedmp._engine.workers.links import direct_links
from typedmp._engine.workers.on_ray.demand import check_ray_options
from typedmp._engine.workers.on_ray.executor import RayExecutor
from typedmp._engine.workers.processes import ProcessExecutor
from typedmp._engine.workers.threads import ThreadExecutor

__all__ = [
    "MOST_BEHIND",
    "MOST_READ_AHEAD",
    "BeforeSample",
    "Cursor",
    "CursorReport",
    "Decided",
    "Dispatcher",
    "DispatcherLink",
    "Epoch",
    "Fetcher",
    "FetcherWrapper",
    "InlineWorkers",
    "LoadablePipe",
    "LoaderSetup",
    "LoaderStats",
    "Lockstep",
    "Loss",
    "Meter",
    "Monitor",
    "Notice",
    "Pausable",
    "PipeEpoch",
    "Plain",
    "Postbox",
    "ProcessExecutor",
    "Ranks",
    "RayExecutor",
    "Remarks",
    "Reply",
    "Results",
    "Rules",
    "SavedCursor",
    "ShardPlace",
    "StepWatch",
    "Tally",
    "Task",
    "ThreadExecutor",
    "TraceFile",
    "WorkerPool",
    "Workers",
    "check_ray_options",
    "direct_links",
    "find_budget",
    "warn",
]
