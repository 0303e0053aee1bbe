"""What `on_train_epoch_start` sets in the data, such as an image size.

A resume repeats neither the earlier epochs' calls of that hook nor, in mid-epoch, the running
one's. So a checkpoint holds each value that it has assigned in a loader's dataset, samplers or
`collate_fn`. A short plain one is put back, and any other is compared.
"""

import itertools
import zlib
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from typedmp._data import digest
from typedmp._engine import Plain, Ranks
from typedmp._errors import StateError
from typedmp._ipc import CONTAINERS, Variable, attribute_paths, variables_of
from typedmp._loader import from_plain, is_another, to_plain_if_small
from typedmp.integrations._lightning.loop import Loader, ours, told_by_lightning

# Any, throughout: Lightning's loop is private, and users' objects may be of any type.

Values: TypeAlias = dict[str, Plain]
"""By path: `[value]`, or a digest of one that cannot be put back."""

_RUN_THE_TRAINING = {"Trainer", "LightningModule", "Callback", "Logger"}
_FEW = 64
"""A container with more items is not searched."""
_MOST_OBJECTS = 512
_LARGEST = 1024


class Settings:
    """For one call of `Trainer.fit`."""

    def __init__(self, loop: Any, saved: list[Values]) -> None:
        self._loop, self._by_rank = loop, saved
        self._before: dict[str, object] | None = None
        self._assigned: dict[str, object] = {}
        """In any epoch so far, with the values that the running one began with."""
        self._lost: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._by_rank)

    def before_hook(self) -> None:
        self._loop.setup_data()  # Lightning is about to, if a reload is due.
        self._before = _values(self._loop)

    def after_hook(self) -> None:
        before, self._before = self._before, None
        if before is None:
            return
        now = _values(self._loop)
        self._refuse_if_lost(names := _assigned_between(before, now))
        names |= self._assigned.keys()
        # What lies inside an object that the hook has assigned may be another dataset's too.
        inside = tuple(name + step for name in names for step in ".[")
        self._assigned = {k: v for k, v in now.items() if k in names and not k.startswith(inside)}
        self._by_rank = Ranks.current().gather({k: _stored(v) for k, v in self._assigned.items()})

    def save(self) -> list[Values]:
        """One entry stands for all ranks if they are alike.

        A value that has changed since the hook, such as a count of steps, is left to the program.
        """
        now = _values(self._loop) if self._assigned else {}
        changed = {k for k, v in self._assigned.items() if is_another(v, now.get(k))}
        found = [{k: v for k, v in each.items() if k not in changed} for each in self._by_rank]
        return found if any(each != found[0] for each in found) else [*filter(None, found[:1])]

    def put_back(self, *, hook_comes_next: bool) -> None:
        """If it does, it may yet assign what cannot be put back."""
        ranks, variables = Ranks.current(), _variables(self._loop)
        values = self._by_rank[ranks.rank % len(self._by_rank)] if self._by_rank else {}
        fits = len(self._by_rank) in (1, ranks.size)
        for name, stored in values.items():
            if name in variables and _stored(variables[name].get()) == stored:
                continue
            can_be_set = fits and isinstance(stored, list)
            if not (can_be_set and _assign(variables, name, from_plain(stored)[0])):
                self._lost.add(name)
        self._assigned = {k: v for k, v in _values(self._loop).items() if k in values}
        if not hook_comes_next:
            self._refuse_if_lost(())

    def _refuse_if_lost(self, assigned: Iterable[str]) -> None:
        lost, self._lost = self._lost.difference(assigned), set()
        if lost and all(each.strict_resume for each in ours(self._loop)):
            raise StateError(
                f"on_train_epoch_start had set {min(lost)} in the saved run, to a value that cannot"
                " be put back, and Lightning does not repeat that call. Set it in on_train_start"
                " too, or in the dataset's set_epoch. If the batches do not depend on it, pass"
                " strict_resume=False"
            )


def _assigned_between(before: dict[str, object], now: dict[str, object]) -> set[str]:
    """Not a log's new entries, nor a handle that a look has opened, with the flags beside it."""
    known = (name for name in now if name in before or not name.endswith("]"))
    names = [name for name in known if name not in before or is_another(before[name], now[name])]
    opened = (name for name in names if before.get(name) is None and not callable(now[name]))
    holders = {n.rpartition(".")[0] for n in opened if to_plain_if_small(now[n], _LARGEST) is None}
    unset = (n for n in names if before.get(n) is None or type(now[n]) is bool)
    return set(names).difference(n for n in unset if n.rpartition(".")[0] in holders)


def _assign(variables: dict[str, Variable], name: str, value: object) -> bool:
    """Returns whether there is a place for it. The hook may have added the attribute."""
    holder, _, attribute = name.rpartition(".")
    if name in variables:
        variables[name].set(value)
    elif (table := variables.get(f"{holder}.__dict__")) is not None and attribute.isidentifier():
        attributes: Any = table.get()
        attributes[attribute] = value
    else:
        return False
    return True


def _values(loop: Any) -> dict[str, object]:
    return {name: each.get() for name, each in _variables(loop).items() if not each.is_table}


def _variables(loop: Any) -> dict[str, Variable]:
    loaders = ours(loop)
    return {
        (f"loader {number}'s " if len(loaders) > 1 else "") + path + step: variable
        for number, loader in enumerate(loaders)
        for path, holder in _holders(loader)
        for step, variable in variables_of(holder)
    }


def _holders(loader: Loader) -> Iterator[tuple[str, object]]:
    """Not a sampler that Lightning itself tells the epoch, as it does on a resume too."""
    seen = {id(each) for each in told_by_lightning(loader) if hasattr(each, "set_epoch")}
    for name in ("dataset", "collate_fn", "sampler", "batch_sampler"):
        found = _parts_of(getattr(loader, name), name, seen)
        seen |= {id(each) for _, each in found}
        yield from found


def _parts_of(root: object, name: str, outside: set[int]) -> list[tuple[str, object]]:
    def is_searched(_: str, each: Any) -> bool:
        kinds: tuple[type, ...] = type(each).__mro__
        bases: list[Any] = [base for base in CONTAINERS if base in kinds]
        if id(each) in outside or type in kinds or ModuleType in kinds:
            return False
        is_long = bool(bases) and bases[0].__len__(each) > _FEW
        return not is_long and _RUN_THE_TRAINING.isdisjoint(kind.__name__ for kind in kinds)

    found = itertools.islice(attribute_paths(root, name, into=is_searched), _MOST_OBJECTS)
    return [each for each in found if is_searched(*each)]


def _stored(value: object) -> Plain:
    if (stored := to_plain_if_small(value, _LARGEST)) is not None:
        return stored
    parts: list[object] = [digest(value)]
    for path, each in _parts_of(value, "", set()):
        if type(each) is FunctionType:
            parts += path, each.__qualname__
        else:
            held = (variable.get() for _, variable in variables_of(each) if not variable.is_table)
            parts += path, type(each).__name__, [e for e in held if type(e) in (bool, int, float)]
    return zlib.crc32(ascii(parts).encode())
