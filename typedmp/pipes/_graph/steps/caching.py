"""Keeping a pipe's items in memory."""

import pickle
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import torch

from typedmp._devices import children
from typedmp._ipc import dumps
from typedmp._torch.pipes import in_worker_process
from typedmp.pipes._graph.core import (
    Items,
    Node,
    Shard,
    Skipped,
    State,
    StepCursor,
    skip,
)
from typedmp.pipes._graph.steps.copying import copy_if_possible
from typedmp.pipes._graph.steps.elementwise import Same

_Key: TypeAlias = tuple[Shard, bool, int | None]

_CHUNK = 64
"""How many items travel between a worker and the training process at a time."""


def _size_of(item: Any, depth: int = 4) -> int:
    """Roughly how many bytes an item holds."""
    size = sys.getsizeof(item)
    if isinstance(item, torch.Tensor) and item.layout != torch.strided:  # It has no `nbytes`.
        return size + _sparse_size(item)
    if isinstance(nbytes := getattr(item, "nbytes", None), int):
        return max(size, nbytes)
    kind: type = item.__class__
    parts: Iterable[Any] = item if issubclass(kind, set | frozenset) else children(item)
    parts = parts or getattr(item, "__dict__", {}).values()
    return size + sum(_size_of(part, depth - 1) for part in parts) if depth else size


def _sparse_size(tensor: torch.Tensor) -> int:
    values = (tensor.coalesce() if tensor.is_sparse else tensor).values()
    return values.nbytes + values.size(0) * tensor.dim() * torch.int64.itemsize


class CacheBudget:
    """Raises when the items that a step keeps pass its size."""

    def __init__(self, name: str, megabytes: float | None) -> None:
        self._name = name
        self._megabytes = megabytes
        self._spent = 0

    def charge(self, item: object) -> None:
        if self._megabytes is not None:
            self._spent += _size_of(item)
            if self._spent > self._megabytes * 2**20:
                raise BufferError(
                    f"{self._name} holds more than its size of {self._megabytes} MiB. "
                    "Raise size, or pass None for no limit."
                )


class Cache(Same):
    """Keeps each shard that has been read to its end, and gives copies. A resume fills it again.

    A worker process hands its shard to the training process, which outlasts it.
    """

    rereads = rereads_lazily = True
    split_rule: int | None = None
    """Parts of one split must not be mixed with those of another."""

    def __init__(self, source: Node, megabytes: float | None) -> None:
        super().__init__("in_memory_cache()", source)
        self._megabytes = megabytes
        self._kept: dict[_Key, list[Any]] = {}
        self._pickled: dict[_Key, list[bytes]] = {}
        """What workers have handed over, in chunks."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_kept": {}, "_pickled": {}}

    def run(self, at: StepCursor, saved: State) -> Items:
        taken: int = saved or 0
        at.snapshot = lambda: taken
        key = at.part, at.scope.context.skips_errors, self.split_rule
        items = self._stored(at, key) or self._fill(at, key)
        with at.reread():
            skip(items, taken)
        for item in items:
            taken += 1
            yield item

    def forget_unless_complete(self, shards: int) -> None:
        """For a source whose second reading may differ, so that it cannot supply missing parts."""
        for store in (self._kept, self._pickled):
            parts = [key for key in store if key[0].count > 1]
            for key in parts if len(parts) < shards else ():
                del store[key]

    def answer(self, memo: dict[Any, Any], *question: Any) -> Any:
        key: _Key
        action, key, *rest = question
        if action == "chunks":
            return len(self._pickled[key]) if key in self._pickled else None
        if action == "get":
            return self._pickled[key][int(rest[0])]
        if action == "put":
            memo.setdefault(key, {})[rest[0]] = rest[1]
        elif (
            len(chunks := memo.pop(key, {})) == rest[0]
        ):  # A shard with the same items may be first.
            self._pickled.setdefault(key, [chunks[number] for number in range(len(chunks))])
        return None

    def _stored(self, at: StepCursor, key: _Key) -> Iterator[Any] | None:
        if key in self._kept:
            return map(_copy, self._kept[key])
        chunks: Iterable[bytes] | None = self._pickled.get(key)  # A forked worker inherits them.
        if chunks is None and at.can_ask and (count := at.ask("chunks", key)) is not None:
            chunks = (at.ask("get", key, number) for number in range(count))
        return None if chunks is None else (item for each in chunks for item in pickle.loads(each))

    def _fill(self, at: StepCursor, key: _Key) -> Items:
        kept: list[Any] = []
        budget = CacheBudget("in_memory_cache", self._megabytes)
        # Shards, and resumed runs, fill their caches in different epochs, and must still agree.
        source = at.open(self.source, None, scope=at.scope.frozen(0).with_first_draws())
        # One item is held back, since a `zip` may never ask for what follows the last.
        held: list[Any] = []
        try:
            for item in source:
                budget.charge(item)
                kept.append(_copy(item))
                held.append(item if item.__class__ is Skipped else _copy(item))
                if len(held) > 1:
                    yield held.pop(0)
        except Exception:
            yield from held
            raise
        if not (in_worker_process() and at.can_ask and self._hand_over(at, key, kept)):
            self._kept[key] = kept
        yield from held

    def _hand_over(self, at: StepCursor, key: _Key, items: list[Any]) -> bool:
        starts = range(0, len(items), _CHUNK)
        for number, start in enumerate(starts):
            try:
                chunk = dumps(items[start : start + _CHUNK])
            except Exception as error:
                at.scope.context.reporter.warn(
                    f"in_memory_cache lasts only as long as its workers, since its items cannot be "
                    f"pickled ({error}). Pass persistent_workers=True."
                )
                return False
            at.ask("put", key, number, chunk)
        at.ask("end", key, len(starts))
        return True


def _copy(item: Any) -> Any:
    """An item that failed stays out, and is reported in every epoch."""
    return Skipped(item.name, item.error) if item.__class__ is Skipped else copy_if_possible(item)
