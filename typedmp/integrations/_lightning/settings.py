"""What `on_train_epoch_start` changes in the data, such as an image size.

A resume repeats neither the earlier epochs' calls of that hook nor, in mid-epoch, the running
one's. So a checkpoint holds what they have changed. It is put back only if all of it is numbers
and text, since a number may go with other changes, as a cache's key does. Otherwise it is compared.
"""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from typedmp._engine import Plain, Ranks
from typedmp._errors import StateError
from typedmp._ipc import prefixes_inside
from typedmp._loader import from_plain
from typedmp.integrations._lightning.loop import ours
from typedmp.integrations._lightning.outline import Entry, outline

# Any, throughout: Lightning's loop is private, and a checkpoint is plain data of mixed types.

Values: TypeAlias = dict[str, Plain]
"""By path, as in an `Entry`."""


class Settings:
    """For the calls of `Trainer.fit` since a checkpoint was loaded."""

    def __init__(self, loop: Any, saved: dict[str, Any] | None) -> None:
        """`saved` is what `save` returned for that checkpoint."""
        self._loop, saved = loop, saved or {}
        self._by_rank: list[Values] = saved.get("by_rank", [])
        self._can_be_set: bool = saved.get("can_be_set", True)
        self.outlast_reloads: bool = saved.get("outlast_reloads", False)
        """Whether the last epoch had the datasets of the one before."""
        self._values: Values = {}
        """This rank's, as the running epoch began."""
        self._before: dict[str, Entry] | None = None
        self._datasets: list[object] = []
        self._lost: set[str] = set()
        self._at_load = outline(ours(loop)) if self._by_rank else {}

    def __bool__(self) -> bool:
        return bool(self._by_rank)

    def before_hook(self) -> None:
        datasets: list[object] = [each.dataset for each in ours(self._loop)]
        if self._datasets:
            self.outlast_reloads = list(map(id, datasets)) == list(map(id, self._datasets))
        self._before, self._datasets = outline(ours(self._loop)), datasets
        self._values = _unchanged(self._values, self._before)

    def after_hook(self) -> None:
        before, self._before = self._before, None
        if before is None:
            return
        now = outline(ours(self._loop))
        names = {name for name, each in now.items() if _is_changed(before.get(name), each)}
        self._refuse(_not_set_since(self._lost, self._at_load, now) if self._lost else ())
        can_be_set = self._can_be_set or not self._values
        can_be_set &= all(_is_only_assigned(name, before, now) for name in names)
        names -= _of_handles(names, before, now)
        self._values = {k: v.stored for k, v in now.items() if k in names or k in self._values}
        found = Ranks.current().gather((self._values, can_be_set))
        self._by_rank, self._can_be_set = [e[0] for e in found], all(e[1] for e in found)

    def save(self) -> dict[str, Any] | None:
        """A value that has changed since the hook, such as a count, is left to the program."""
        now = outline(ours(self._loop)) if self._values else {}
        changed = self._values.keys() - _unchanged(self._values, now).keys()
        found = [{k: v for k, v in each.items() if k not in changed} for each in self._by_rank]
        if not any(found):
            return None
        return {
            "by_rank": found if any(each != found[0] for each in found) else found[:1],
            "can_be_set": self._can_be_set,
            "outlast_reloads": self.outlast_reloads,
        }

    def put_back(self, *, hook_comes_next: bool) -> None:
        """If it does, it may yet make the changes that cannot be put back."""
        if not self._by_rank:
            return
        ranks, now = Ranks.current(), outline(ours(self._loop))
        self._values = self._by_rank[ranks.rank % len(self._by_rank)]
        self._lost = self._values.keys() - _unchanged(self._values, now).keys()
        if self._can_be_set and len(self._by_rank) in (1, ranks.size):
            self._lost -= {n for n in self._lost if _assign(now, n, from_plain(self._values[n])[0])}
        if not hook_comes_next:
            self._refuse(self._lost)

    def _refuse(self, lost: Collection[str]) -> None:
        self._lost, self._at_load = set(), {}
        if lost and all(each.strict_resume for each in ours(self._loop)):
            raise StateError(
                f"on_train_epoch_start had changed {min(lost)} in the saved run. Lightning does not"
                " repeat that call, and what it did cannot be put back."
                " Make the change in on_train_start too, or in the dataset's set_epoch. If the"
                " batches do not depend on it, pass strict_resume=False"
            )


def _unchanged(values: Values, now: dict[str, Entry]) -> Values:
    return {k: v for k, v in values.items() if k in now and now[k].stored == v}


def _is_changed(before: Entry | None, now: Entry) -> bool:
    return now.stored is not None and (before is None or before.stored != now.stored)


def _of_handles(names: set[str], before: dict[str, Entry], now: dict[str, Entry]) -> set[str]:
    """What a look at a sample has opened, and the flags beside it, such as the process's id."""
    unset = {n for n in names if n not in before or before[n].stored in ([None], [False])}
    handles = [name for name in unset if _is_a_handle(now[name].value)]
    holders = {id(now[name].holder) for name in handles}
    inside = prefixes_inside(handles)
    flags = (n for n in unset if now[n].is_plain and id(now[n].holder) in holders)
    return {*handles, *flags, *(name for name in names if name.startswith(inside))}


def _is_a_handle(value: object) -> bool:
    return type(value) is np.memmap or hasattr(type(value), "close")


def _not_set_since(names: set[str], before: dict[str, Entry], now: dict[str, Entry]) -> list[str]:
    """A new object counts for all that it holds, and an edit in place only for itself."""
    changed = {name for name, each in now.items() if _is_changed(before.get(name), each)}
    objects = (n for n in before.keys() & now.keys() if not now[n].is_plain)
    replaced = {name for name in objects if now[name].value is not before[name].value}
    inside = prefixes_inside(replaced)
    return [name for name in names - changed - replaced if not name.startswith(inside)]


def _is_only_assigned(name: str, before: dict[str, Entry], now: dict[str, Entry]) -> bool:
    """Not in another object than before, since the first may be another dataset's too."""
    old = before.get(name) or before.get(f"{name.rpartition('.')[0]}.__dict__")
    return now[name].is_plain and old is not None and old.holder is now[name].holder


def _assign(now: dict[str, Entry], name: str, value: object) -> bool:
    """Returns whether there is a place for it. The hook may have added the attribute."""
    holder, _, attribute = name.rpartition(".")
    if name in now:
        now[name].variable.set(value)
    elif (table := now.get(f"{holder}.__dict__")) is not None:
        attributes: Any = table.value
        attributes[attribute] = value
    else:
        return False
    return True
