"""Keeping a pipe's items in memory."""

import sys
from collections.abc import Hashable, Iterable
from typing import Any

import torch

from typedmp._devices import children
from typedmp.pipes._graph.core import (
    Items,
    Node,
    Skipped,
    State,
    StepCursor,
    skip,
)
from typedmp.pipes._graph.steps.elementwise import Same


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
    """Each process keeps the shards that it has read to their end. A resume fills it again."""

    def __init__(self, source: Node, megabytes: float | None) -> None:
        super().__init__("in_memory_cache()", source)
        self._megabytes = megabytes
        self._kept: dict[Hashable, list[Any]] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_kept": {}}

    def run(self, at: StepCursor, saved: State) -> Items:
        taken: int = saved or 0
        at.snapshot = lambda: taken
        key = at.part, at.scope.context.skips_errors
        items = iter(self._kept[key]) if key in self._kept else self._fill(at, key)
        with at.reread():
            skip(items, taken)
        for item in items:
            taken += 1
            # An item that failed stays out, and is reported in every epoch.
            yield Skipped(item.name, item.error) if item.__class__ is Skipped else item

    def _fill(self, at: StepCursor, key: Hashable) -> Items:
        kept: list[Any] = []
        budget = CacheBudget("in_memory_cache", self._megabytes)
        # Shards fill their caches in different epochs, and must still agree on the order.
        for item in at.open(self.source, None, scope=at.scope.frozen(0)):
            budget.charge(item)
            kept.append(item)
            yield item
        self._kept[key] = kept
