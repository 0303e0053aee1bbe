"""Building a file once on each machine, for all the ranks that run there."""

import os
import socket
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch.distributed
from torch.distributed import ProcessGroup

from typedmp._errors import LoaderWarning
from typedmp._ipc import FileOffer, SharedFile

T = TypeVar("T")

_dist: Any = torch.distributed  # Any: torch leaves its object collectives untyped


def once_on_each_machine(
    build: Callable[[], SharedFile], distributed: bool | ProcessGroup
) -> SharedFile:
    """Return what `build` returns on the first rank of this machine. Every rank must call this."""
    if distributed is False or (distributed is True and _runs_alone()):
        return build()
    if distributed is not True and not isinstance(distributed, ProcessGroup):  # pyright: ignore[reportUnnecessaryIsInstance]  # callers may be unchecked
        raise TypeError(f"distributed takes a bool or a process group, not {distributed!r}")
    group = None if distributed is True else distributed
    rank: int = _dist.get_rank(group)
    hosts = _gather(socket.gethostname(), group)
    builder, *others = (each for each, host in enumerate(hosts) if host == hosts[rank])

    file: SharedFile | None = None
    outcome: dict[int, FileOffer] | str = {}
    try:
        if rank == builder:
            file = build()
            outcome = {other: FileOffer(file) for other in others}
    except Exception as error:
        _gather(f"{type(error).__name__}: {error}", group)  # or the others would wait for it
        raise
    outcomes: Sequence[dict[int, FileOffer] | str] = _gather(outcome, group)
    for failed, each in enumerate(outcomes):
        if isinstance(each, str):
            raise RuntimeError(f"rank {failed} could not build the SharedList: {each}")

    offers, trouble = outcomes[builder], None
    try:
        if file is None and isinstance(offers, dict):
            file = offers[rank].accept()
    except (OSError, RuntimeError) as error:
        trouble = error
    _gather(None, group)  # the builder must not exit before everyone has the file
    if file is None:
        warnings.warn(
            f"Rank {rank} builds a SharedList of its own. It has the host name of rank {builder},"
            f" but cannot reach its memory, as between containers ({trouble}).",
            LoaderWarning,
            stacklevel=3,
        )
    return file or build()


def _runs_alone() -> bool:
    if _dist.is_available() and _dist.is_initialized():
        return False
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise RuntimeError(
            "SharedList(distributed=True) needs a process group."
            " Call typedmp.distributed.init() or init_process_group() first."
        )
    return True


def _gather(value: T, group: ProcessGroup | None) -> list[T]:
    values = [value] * _dist.get_world_size(group)
    _dist.all_gather_object(values, value, group)
    return values
