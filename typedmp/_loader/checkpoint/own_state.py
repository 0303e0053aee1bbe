"""The state that a dataset, a sampler or their iterator keeps, as for StatefulDataLoader.

The *owner* is the dataset or sampler.
A *snapshot* is the pickled pair of an object's state and its iterator's.
"""

import contextlib
import functools
import inspect
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, ValuesView
from typing import Any, Protocol, TypeGuard, TypeVar, cast

import torch

from typedmp._data import state_loses_samples
from typedmp._engine import Plain
from typedmp._errors import StateError
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._random import borrowed_globals

T = TypeVar("T")

_RARELY = 100
"""What `snapshot_every_n_steps=None` stands for."""


FAILURE = "__state_dict_failed__"
"""The key under which a part of a pipe's position says why it lacks an own state."""


class Stateful(Protocol):
    """An object that saves and loads its own position."""

    def state_dict(self) -> object: ...

    def load_state_dict(self, state: Any, /) -> object: ...  # Any: whatever it saved


def keeps_state(owner: object) -> TypeGuard[Stateful]:
    """Whether it has a `state_dict` that holds its whole position."""
    save, load = (getattr(type(owner), name, None) for name in ("state_dict", "load_state_dict"))
    if not (callable(save) and callable(load)):
        return False
    is_tensordict = str(getattr(save, "__module__", "")).startswith("tensordict.")
    if is_tensordict or isinstance(owner, torch.nn.Module):  # theirs hold data or weights
        return False
    return not ((inspect.isfunction(save) and _needs_arguments(save)) or state_loses_samples(owner))


@functools.lru_cache(maxsize=256)
def _needs_arguments(method: Callable[..., object]) -> bool:
    try:
        inspect.signature(method).bind(None)
    except TypeError:
        return True
    return False


def has_state_now(owner: object) -> bool:
    """As `keeps_state`, but it asks, since a base class's `state_dict` may not be implemented."""
    try:
        return snapshot(owner) is not None
    except StateError:
        return True


def snapshot(owner: object, iterator: object = None) -> bytes | None:
    """None if they keep no state. Raises StateError, from their own error, if they fail."""
    try:
        states = [_state_of(part) for part in (None if iterator is owner else owner, iterator)]
        return None if all(state is None for state in states) else pickle.dumps(states)
    except Exception as error:
        raise StateError(
            f"the loader cannot be saved, since the state_dict of {type(owner).__name__} failed or"
            f" cannot be pickled: {type(error).__name__}: {error}"
        ) from error


def _state_of(owner: object) -> object:
    with contextlib.suppress(NotImplementedError):
        return _picklable(owner.state_dict()) if keeps_state(owner) else None
    return None


def _picklable(state: Any) -> object:  # Any: the user's
    """A read-only view, or a mapping of a local class, is saved as the dict that it stands for."""
    kind: type = state.__class__
    is_odd = issubclass(kind, Mapping) and kind.__module__ != "collections"
    return dict(state) if is_odd else state


class Snapshots:
    """Takes a shard's snapshots between its batches. A resume replays what came after the last."""

    def __init__(self, every: int | None) -> None:
        self.has_none = False
        self.failure: str | None = None
        """Why the last one could not be taken. Only saving the loader raises that."""
        self._every, self._due_in, self._failures = every or _RARELY, 0, 0

    def take(self, owner: object, iterator: object, *, now: bool = False) -> bytes | None:
        self._due_in -= 1
        if self.has_none or (self._due_in > 0 and not now):
            return None
        try:
            taken = snapshot(owner, iterator)
        except StateError as error:
            self._failures += 1  # it is asked ever more rarely, since failing may be slow too
            self.failure, self._due_in = str(error), self._failures
            return None
        self._due_in, self.has_none, self.failure = self._every, taken is None, None
        return taken


def restore(owner: object, saved: bytes) -> Callable[[], None]:
    """Load the owner's state. Call the result when the epoch that resumes from it is over.

    Some owners, Hugging Face's among them, would start every later epoch from it too.
    """
    state = pickle.loads(saved)[0]
    if state is None or not keeps_state(owner):
        return lambda: None
    attributes: dict[str, object] = getattr(owner, "__dict__", {})
    unset = [name for name, value in attributes.items() if value is None]
    owner.load_state_dict(state)
    starts = [name for name in unset if attributes.get(name) is state]

    def forget() -> None:
        attributes.update({name: None for name in starts if attributes.get(name) is state})

    return forget


def _restore_iterator(iterator: object, saved: bytes) -> None:
    state = pickle.loads(saved)[1]
    if state is not None and keeps_state(iterator):
        iterator.load_state_dict(state)


def reopen(owner: Iterable[object], saved: bytes) -> tuple[Iterator[object], Callable[[], None]]:
    """Load the owner, make its iterator and load that. Also returns what `restore` does."""
    forget = restore(owner, saved)
    items = iter(owner)
    _restore_iterator(items, saved)
    if items is owner and pickle.loads(saved)[0] is None and not _is_at(owner, items, saved):
        items = iter(owner)  # it keeps a loaded state for its next `__iter__`
        _restore_iterator(items, saved)
    return items, forget


def bring_to(owner: object, saved: bytes, *, iterated: bool) -> Callable[[], None]:
    """Give an owner between two epochs this state, unless it has it. Returns as `restore` does.

    `iterated` says that the state may be from an epoch's end. Some owners have started over by
    then. Others take such a state for a place to resume at, and would give an empty epoch.
    """
    if _is_at(owner, None, saved):
        return lambda: None
    forget = restore(owner, saved)
    if not iterated:
        return forget
    with borrowed_globals(), contextlib.suppress(StopIteration):
        try:
            next(iter(cast("Iterable[object]", owner)))  # since it was `iterated`
        finally:
            forget()
        return restore(owner, saved)
    return lambda: None


def _is_at(owner: object, iterator: object, saved: bytes) -> bool:
    try:
        return snapshot_to_plain(snapshot(owner, iterator)) == snapshot_to_plain(saved)
    except StateError:
        return False


def snapshot_to_plain(saved: bytes | None) -> Plain:
    return None if saved is None else storable(pickle.loads(saved), "a state_dict")


def raise_failure_in(position: Plain) -> None:
    if isinstance(position, dict) and FAILURE in position:
        raise StateError(position[FAILURE])
    parts = position.values() if isinstance(position, dict) else position
    for part in parts if isinstance(parts, list | ValuesView) else ():
        raise_failure_in(part)


def storable(value: object, source: str) -> Plain:
    """`value` as plain data. Raises StateError if it has no such form."""
    try:
        return to_plain(value)
    except TypeError as error:
        raise StateError(
            f"the loader cannot be saved, since {source} gave what a checkpoint cannot hold:"
            f" {error}. Give numbers, text, paths, arrays or tensors, in lists, tuples and dicts."
        ) from None


def snapshot_from_plain(saved: Plain) -> bytes | None:
    return None if saved is None else pickle.dumps(from_plain(saved))
