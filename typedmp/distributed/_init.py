"""Joins the ranks that a launcher started, adopts their group, or starts a world of one."""

import contextlib
import math
import os
from collections.abc import Generator
from contextlib import AbstractContextManager
from datetime import timedelta

import torch
import torch.distributed as dist

from typedmp._ipc import other_ranks
from typedmp._torch import c10d
from typedmp.distributed._agreement import agree
from typedmp.distributed._errors import CollectiveError
from typedmp.distributed._state import CPU, GroupState
from typedmp.distributed._world import OpenGroups, World

_DEFAULT_TIMEOUT = timedelta(minutes=10)
_LAUNCH_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def init(
    *,
    timeout: float | timedelta | None = None,
    check: bool = False,
    device: torch.device | str | None = None,
) -> AbstractContextManager[World]:
    """Give all ranks of the run as a group, for the length of a `with` block on every rank.

    This adopts torch's default process group if there is one, and leaves it open. Otherwise it
    starts that group: from torchrun's environment, or else with this process alone. Leaving by an
    exception aborts every group that the block made, so that the other ranks fail at once.

    Args:
        timeout: Seconds that a call waits for the other ranks. The default is ten minutes, or
            the timeout of an adopted group.
        check: Compare each call among the ranks first, and raise `MismatchError` on all of them if
            its name, shape, dtype, reduction or root differs. This costs a round trip a call.
        device: Where this rank computes. The default is the GPU numbered `LOCAL_RANK` if torch
            has CUDA and NCCL, and otherwise the CPU. A GPU becomes the current CUDA device. An
            adopted group keeps the GPU that it is bound to, or a current GPU other than the first.

    Raises:
        ValueError: The launcher's environment is incomplete, or the rank has no GPU of its own.
        CollectiveError: The other ranks did not join in time.
        RuntimeError: torch was built without `torch.distributed`.

    Example:
        >>> import torch
        >>> from typedmp.distributed import init
        >>> with init(timeout=60) as world:
        ...     total = world.all_reduce(torch.ones(2, device=world.device))
        ...     total.tolist() == [world.size] * 2
        True
    """
    if not dist.is_available():
        raise RuntimeError(f"torch {torch.__version__} was built without torch.distributed")
    return _world(_duration(timeout), check, None if device is None else torch.device(device))


@contextlib.contextmanager
def _world(timeout: timedelta | None, check: bool, device: torch.device | None) -> Generator[World]:
    adopting = dist.is_initialized()
    local_rank = _number("LOCAL_RANK", default=0)
    device = (_adopted_device if adopting else _own_device)(device, local_rank)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    groups = OpenGroups(device, timeout if adopting else timeout or _DEFAULT_TIMEOUT, check)
    try:
        state = _adopt(groups) if adopting else _start(groups, device)
        # This also keeps a quick rank from leaving while a slow one is still connecting to it.
        agree(state, "init", f"check={check}")
        yield World(state, groups, local_rank)
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            groups.close()
        else:
            groups.abort()
        raise
    groups.close()


def _adopt(groups: OpenGroups) -> GroupState:
    state = groups.add(c10d.default_group(), owned=False)
    if groups.timeout is None:
        return state
    # The timeout goes on a new group of the same ranks, so that the adopted one keeps its own.
    own = state.call("init", lambda _: c10d.new_group(range(state.size), groups.timeout))
    assert own is not None
    return groups.add(own, owned=True)


def _start(groups: OpenGroups, device: torch.device) -> GroupState:
    # With gloo beside NCCL, objects and checks neither touch the GPU nor wait for it.
    use_nccl = device.type == "cuda" and dist.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if use_nccl else "gloo"
    timeout = groups.timeout or _DEFAULT_TIMEOUT
    if _is_launched():
        try:
            c10d.join_launch(backend, device, timeout)
        except RuntimeError as error:
            raise CollectiveError(
                f"rank {os.environ['RANK']} of {os.environ['WORLD_SIZE']} could not join the "
                f"others within {timeout.total_seconds():g} s. torch reports: {error}"
            ) from error
    else:
        c10d.start_alone(backend, device, timeout)
    return groups.add(c10d.default_group(), owned=True)


def _is_launched() -> bool:
    size, rank = _number("WORLD_SIZE", default=1), _number("RANK", default=0)
    if missing := [name for name in _LAUNCH_VARIABLES if not os.environ.get(name)]:
        others = f"RANK={rank}" if rank else other_ranks()
        if others is None:
            return False
        # Ranks that each ran as a world of one would silently train apart.
        raise ValueError(
            f"the environment names other ranks ({others}) but lacks {', '.join(missing)}: set "
            "those for each rank, or start the program with torchrun. For a process that works "
            "alone, set WORLD_SIZE=1 and unset RANK"
        )
    if not 0 <= rank < size:
        raise ValueError(f"RANK={rank} does not fit WORLD_SIZE={size}")
    return True


def _own_device(device: torch.device | None, local_rank: int) -> torch.device:
    if device is None:
        if not (torch.cuda.is_available() and dist.is_nccl_available()):
            return CPU
        device = torch.device("cuda")
    if device.type != "cuda":
        return device
    count = torch.cuda.device_count()
    device = _numbered(device, local_rank)
    if device.index >= count:
        raise ValueError(
            f"local rank {local_rank} needs {device}, but sees {count} GPUs: start fewer ranks, "
            "or choose with init(device=...), which may be 'cpu'"
        )
    return device


def _adopted_device(device: torch.device | None, local_rank: int) -> torch.device:
    group = c10d.default_group()
    bound = c10d.bound_device(group)
    if device is None:
        on_nccl = "nccl" in c10d.backends(group).get("cuda", "")
        device = bound or (torch.device("cuda") if on_nccl else CPU)
    if device.type != "cuda":
        return device
    if bound is None:
        # GPU 0 is current in every process that has not chosen one, so it shows no choice.
        by_rank = local_rank if local_rank < torch.cuda.device_count() else 0
        return _numbered(device, torch.cuda.current_device() or by_rank)
    if _numbered(device, bound.index) != bound:
        raise ValueError(f"the default process group is bound to {bound}, and cannot use {device}")
    return bound


def _numbered(device: torch.device, default: int) -> torch.device:
    return torch.device("cuda", default) if device == torch.device("cuda") else device


def _duration(timeout: float | timedelta | None) -> timedelta | None:
    if timeout is None:
        return None
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    # torch counts whole milliseconds, and takes zero to mean no timeout.
    if not 0.001 <= seconds < math.inf:
        raise ValueError(f"timeout must be finite and at least a millisecond, not {timeout!r}")
    return timedelta(seconds=seconds)


def _number(variable: str, *, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{variable} must be a whole number, not {text!r}") from None
