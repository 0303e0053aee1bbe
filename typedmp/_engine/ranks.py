"""Agreement between the ranks that load one dataset together."""

import os
import pickle
import weakref
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
import torch.distributed

from typedmp._engine.plan import Reply
from typedmp._ipc import dumps
from typedmp._torch.loader import default_group_timeout

T = TypeVar("T")

# Any: torch leaves these functions untyped, and some builds leave them out.
_dist: Any = torch.distributed
_side_groups: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()

_ENDED, _HAS_BATCH, _HAS_NONE = range(3)


@dataclass(frozen=True)
class Ranks:
    """This process's place in the default process group, or a world of one without it."""

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> Self:
        if _dist.is_available() and _dist.is_initialized():
            return cls(_dist.get_rank(), _dist.get_world_size())
        return cls()

    @classmethod
    def required(cls) -> Self:
        """The same, but an error if a launcher started several ranks that have not met yet."""
        ranks = cls.current()
        if ranks.size == 1 and (launched := os.environ.get("WORLD_SIZE", "1")) != "1":
            raise RuntimeError(
                f"WORLD_SIZE is {launched}, but there is no process group, so every rank would"
                " load all the data. Call typedmp.distributed.init() or init_process_group() first."
            )
        return ranks

    def everyone(self, flag: bool) -> bool:
        """Whether `flag` holds on every rank."""
        return all(self._gather_number(flag))

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            _dist.all_gather_object(values, value, group=_side_group())
        return values

    def stop_together(self, reply: Reply) -> Reply:
        """End as soon as any rank has, and skip a step for which any rank has no batch."""
        statuses = self._gather_number(_status(reply))
        if _ENDED in statuses:
            return Reply("end")
        return Reply("nothing") if _HAS_NONE in statuses and reply.error is None else reply

    def pad(self, reply: Reply) -> Reply:
        """Go on until all ranks have ended. One with no batch repeats another rank's."""
        statuses = self._gather_number(_status(reply))
        if _HAS_BATCH not in statuses:
            return Reply("nothing") if reply.outcome == "end" and any(statuses) else reply
        if statuses.count(_HAS_BATCH) == self.size:
            return reply
        donor = statuses.index(_HAS_BATCH)
        gift = [dumps((reply.batch, reply.samples)) if self.rank == donor else b""]
        _dist.broadcast_object_list(gift, donor, group=_side_group())
        if reply.outcome in ("batch", "failed"):
            return reply
        return Reply("batch", *pickle.loads(gift[0]))

    def _gather_number(self, number: int) -> list[int]:
        if self.size == 1:
            return [number]
        numbers = torch.zeros(self.size, dtype=torch.int64, device="cpu")
        numbers[self.rank] = number
        _dist.all_reduce(numbers, group=_side_group())
        return [int(each) for each in numbers.numpy()]


def _status(reply: Reply) -> int:
    return {"end": _ENDED, "batch": _HAS_BATCH}.get(reply.outcome, _HAS_NONE)


def _side_group() -> object:
    """A gloo group apart from the model's, so that the two never wait in each other's queue."""
    world = _dist.group.WORLD
    if world not in _side_groups:
        _side_groups[world] = _dist.new_group(backend="gloo", timeout=default_group_timeout())
    return _side_groups[world]
