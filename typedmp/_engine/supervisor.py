"""Stops worker processes."""

from collections.abc import Sequence

from typedmp._ipc import GRACE_SECONDS, WorkerProcess, stop_processes


def stop(children: Sequence[WorkerProcess]) -> None:
    stop_processes(children, GRACE_SECONDS)
