"""What the loader needs of torch's process groups, which have no types and few public names."""

import contextlib
import datetime
from collections.abc import Sequence
from typing import Any, Protocol

import torch
import torch.distributed

# Any: torch leaves these functions untyped, and some builds leave them out.
_dist: Any = torch.distributed


class Pending(Protocol):
    """A collective that has been started."""

    def wait(self) -> object: ...


class Gloo(Protocol):
    """A gloo backend that belongs to no process group."""

    def allreduce(self, tensors: list[torch.Tensor], /) -> Pending: ...

    def broadcast(self, tensor: torch.Tensor, root: int, /) -> Pending: ...

    def send(self, tensors: list[torch.Tensor], to: int, tag: int, /) -> Pending: ...

    def recv(self, tensors: list[torch.Tensor], source: int, tag: int, /) -> Pending: ...


class Store(Protocol):
    """The key-value store through which the ranks found each other."""

    def set(self, key: str, value: bytes, /) -> None: ...

    def multi_get(self, keys: list[str], /) -> Sequence[bytes]:
        """Waits for the keys."""
        ...

    def check(self, keys: list[str], /) -> bool:
        """Whether all the keys are there."""
        ...

    def delete_key(self, key: str, /) -> object: ...


def world() -> object:
    """The default process group, or None."""
    return _dist.group.WORLD if _dist.is_available() else None


def place_in_world() -> tuple[int, int]:
    """This process's rank and the world's size."""
    if _dist.is_available() and _dist.is_initialized():
        return _dist.get_rank(), _dist.get_world_size()
    return 0, 1


def place_in(group: Any) -> tuple[int, tuple[int, ...]]:  # Any: its kind is found out here
    """This process's rank in a group or mesh, and the members' ranks in the world."""
    if hasattr(group, "__typedmp_process_group__"):
        if (group := group.__typedmp_process_group__()) is None:
            return 0, (0,)
    elif hasattr(group, "mesh_dim_names"):
        if group.ndim != 1:
            raise ValueError(
                f"distributed= needs a one-dimensional DeviceMesh, and this has {group.ndim}"
                ' dimensions. Pass the data-parallel one, such as mesh["dp"].'
            )
        outside = group.get_coordinate() is None
        group = _dist.GroupMember.NON_GROUP_MEMBER if outside else group.get_group()
    if _dist.is_available() and group == _dist.GroupMember.NON_GROUP_MEMBER:
        raise ValueError("this rank is not a member of the group that was given as distributed=")
    if not (_dist.is_available() and isinstance(group, _dist.ProcessGroup)):
        raise ValueError(
            "distributed must be True, False, a process group, a one-dimensional DeviceMesh,"
            f" a typedmp Group or (rank, size), not {group!r}"
        )
    return _dist.get_rank(group), tuple(_dist.get_process_group_ranks(group))


def store(prefix: str) -> Store:
    prefixed: Store = _dist.PrefixStore(prefix, _dist.distributed_c10d._get_default_store())
    return prefixed


def connect_gloo(name: str, rank: int, size: int) -> Gloo:
    """Unlike `new_group`, this needs no call from the ranks that are not members."""
    gloo: Gloo = _dist.ProcessGroupGloo(store(name), rank, size, _default_timeout())
    return gloo


def _default_timeout() -> datetime.timedelta:
    timeout: datetime.timedelta = _dist.default_pg_timeout
    with contextlib.suppress(AttributeError, IndexError, RuntimeError):
        group = _dist.group.WORLD
        timeout = group._get_backend(group._device_types[0]).options._timeout
    return timeout
