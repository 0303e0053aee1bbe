"""The group of all ranks, which makes the other groups and closes them all together."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING

import torch

from typedmp._torch import c10d
from typedmp.distributed import _objects
from typedmp.distributed._agreement import agree
from typedmp.distributed._group import Group
from typedmp.distributed._link import Link

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


class Registry:
    """The groups of one `with init()` block."""

    def __init__(self, device: torch.device, timeout: timedelta | None, check: bool) -> None:
        self.timeout = timeout
        self._device = device
        self._check = check
        self._links: list[Link] = []
        self._owned: list[ProcessGroup] = []

    def add(self, process_group: ProcessGroup, *, owned: bool) -> Link:
        if owned:
            self._owned.append(process_group)
        self._links.append(Link(process_group, self._device, self._check))
        return self._links[-1]

    def close(self) -> None:
        """Finish the work that is under way and close the groups, or abort if one has failed."""
        try:
            if all(link.usable for link in self._links):
                for link in self._links:
                    link.finish_pending()
                while self._owned:
                    c10d.destroy(self._owned[-1])
                    self._owned.pop()
        finally:
            self.abort()

    def abort(self) -> None:
        """Close the groups that are left without waiting for anything."""
        try:
            c10d.abort(self._owned[::-1])
        finally:
            self._owned.clear()
            for link in self._links:
                link.close()


class World(Group):
    """All ranks of the run, as `init` gives them. Its subgroups close when it does."""

    def __init__(self, link: Link, registry: Registry, local_rank: int) -> None:
        """Not for direct use: call `init`."""
        super().__init__(link)
        self._registry = registry
        self._local_rank = local_rank

    @property
    def local_rank(self) -> int:
        """The place of this process among the ranks on its machine."""
        return self._local_rank

    def subgroup(self, ranks: Iterable[int]) -> Group | None:
        """Return the group of `ranks`, in ascending order, or None if this rank is not in it.

        Every rank of the world makes this call, with the same `ranks`.
        """
        members = sorted(map(operator.index, ranks))
        agree(self._link, "subgroup", str(members))
        if not members or len(set(members).intersection(range(self.size))) != len(members):
            raise ValueError(f"ranks must be distinct and from 0 to {self.size - 1}, not {members}")
        return self._new_group(members)

    def split(self, color: int) -> Group:
        """Return the group of the ranks that pass the same `color`. Every rank makes this call."""
        color = operator.index(color)
        colors = _objects.all_gather_object(self._link, color, "split")
        groups = {
            each: self._new_group([rank for rank in range(self.size) if colors[rank] == each])
            for each in sorted(set(colors))
        }
        mine = groups[color]
        assert mine is not None
        return mine

    def adopt(self, process_group: ProcessGroup) -> Group:
        """Return a `Group` for one of torch's, such as a device mesh's. Its maker closes it."""
        return Group(self._registry.add(_member_of(process_group), owned=False))

    def _new_group(self, ranks: list[int]) -> Group | None:
        made = self._link.call("subgroup", lambda _: c10d.new_group(ranks, self._registry.timeout))
        return None if made is None else Group(self._registry.add(made, owned=True))


def _member_of(process_group: object) -> ProcessGroup:
    # torch's new_group returns a number on the ranks that it leaves out.
    if not isinstance(process_group, torch.distributed.ProcessGroup):
        raise TypeError(f"expected a ProcessGroup that holds this rank, not {process_group!r}")
    return process_group
