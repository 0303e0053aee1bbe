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
from typedmp.distributed._state import GroupState

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


class OpenGroups:
    """The groups of one `with init()` block, which are closed or aborted together at its end."""

    def __init__(self, device: torch.device, timeout: timedelta | None, check: bool) -> None:
        self.timeout = timeout
        self._device = device
        self._check = check
        self._states: list[GroupState] = []
        self._owned: list[ProcessGroup] = []

    def add(self, process_group: ProcessGroup, *, owned: bool) -> GroupState:
        if owned:
            self._owned.append(process_group)
        self._states.append(GroupState(process_group, self._device, self._check))
        return self._states[-1]

    def close(self) -> None:
        """Finish the work that is under way and close the groups, or abort if one has failed."""
        try:
            if all(state.usable for state in self._states):
                for state in self._states:
                    state.finish_pending()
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
            for state in self._states:
                state.close()


class World(Group):
    """All ranks of the run, as `init` gives them. Its subgroups close when it does.

    Args:
        state: Internal. Call `init` to get a world.
        groups: Internal.
        local_rank: Internal.

    Example:
        >>> from typedmp.distributed import init
        >>> with init(device="cpu") as world:
        ...     world.split(world.rank % 2).ranks
        (0,)
    """

    def __init__(self, state: GroupState, groups: OpenGroups, local_rank: int) -> None:
        super().__init__(state)
        self._groups = groups
        self._local_rank = local_rank

    @property
    def local_rank(self) -> int:
        """The place of this process among the ranks on its machine."""
        return self._local_rank

    def subgroup(self, ranks: Iterable[int]) -> Group | None:
        """Return the group of `ranks`, in ascending order, or None if this rank is not in it.

        Every rank of the world makes this call, with the same `ranks`.

        Args:
            ranks: The members' ranks in the world.

        Raises:
            MismatchError: The ranks passed different lists.
            ValueError: `ranks` is empty, repeats a rank or names one that does not exist.
        """
        members = sorted(map(operator.index, ranks))
        agree(self._state, "subgroup", str(members))
        if not members or len(set(members).intersection(range(self.size))) != len(members):
            raise ValueError(f"ranks must be distinct and from 0 to {self.size - 1}, not {members}")
        return self._new_group(members)

    def split(self, color: int) -> Group:
        """Return the group of the ranks that pass the same `color`. Every rank makes this call.

        Args:
            color: Any whole number.
        """
        color = operator.index(color)
        colors = _objects.all_gather_object(self._state, color, "split")
        made = {
            each: self._new_group([rank for rank in range(self.size) if colors[rank] == each])
            for each in sorted(set(colors))
        }
        mine = made[color]
        assert mine is not None
        return mine

    def adopt(self, process_group: ProcessGroup) -> Group:
        """Return a `Group` for one of torch's, such as a device mesh's. Its maker closes it.

        Args:
            process_group: A group that this rank is in.

        Raises:
            TypeError: It is not a process group, as on the ranks that torch's `new_group` left out.
        """
        return Group(self._groups.add(_member_of(process_group), owned=False))

    def _new_group(self, ranks: list[int]) -> Group | None:
        made = self._state.call("subgroup", lambda _: c10d.new_group(ranks, self._groups.timeout))
        return None if made is None else Group(self._groups.add(made, owned=True))


def _member_of(process_group: object) -> ProcessGroup:
    # torch's new_group returns a number on the ranks that it leaves out.
    if not isinstance(process_group, torch.distributed.ProcessGroup):
        raise TypeError(f"expected a ProcessGroup that holds this rank, not {process_group!r}")
    return process_group
