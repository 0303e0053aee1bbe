"""Mends Accelerate's `dispatch_batches`, where the first process reads for all of them.

It joins a batch for each process into one, sends that to all, and has each cut out its rows.
"""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from typedmp._devices import field_names, map_leaves

# Any, throughout: Accelerate has no types, and a batch is whatever the collate function made.


class Dispatch:
    """What is done to a batch before Accelerate sends it, and after it has been cut."""

    def __init__(self, wrapper: Any, is_seeded: bool) -> None:
        self._is_seeded = is_seeded
        self._wrapper, self._slice = wrapper, wrapper.slice_fn
        self._last_cut: tuple[Any, slice] | None = None
        wrapper.slice_fn = self._cut
        shares_one = wrapper.split_batches or getattr(wrapper, "submesh_tp", None)
        self.batches_per_step: int = 1 if shares_one else int(wrapper.state.num_processes)

    def to_send(self, batch: object) -> object:
        """Accelerate knows mappings and sequences alone, so a dataclass travels as a dictionary."""
        return map_leaves(batch, _is_record, self._to_fields)

    def received(self, batch: object) -> object:
        cut, self._last_cut = self._last_cut, None
        rank, ranks = self._wrapper.state.process_index, self._wrapper.state.num_processes
        if cut is not None and rank == ranks - 1 and not self._wrapper.end_of_dataloader:
            # Where batches differ in size, Accelerate would drop the rows that do not divide.
            rows = slice(cut[1].start, None)
            batch = self._slice(cut[0], rows, process_index=rank, num_processes=ranks)
        elif cut is not None and self._is_seeded and self._has_padding(cut[1]):
            # It pads the last step from the first that it has seen, which a resume changes.
            place = {"process_index": rank, "num_processes": ranks}
            real = self._slice(cut[0], slice(self._wrapper.remainder), **place)
            repeated = importlib.import_module("accelerate.utils").concatenate([real] * ranks)
            batch = self._slice(repeated, cut[1], **place)
        return map_leaves(batch, _holds_fields, _from_fields)

    def _has_padding(self, rows: slice) -> bool:
        return bool(self._wrapper.end_of_dataloader and rows.stop > self._wrapper.remainder)

    def _cut(self, batch: object, rows: slice, **place: int) -> object:
        self._last_cut = batch, rows
        return self._slice(batch, rows, **place)

    def _to_fields(self, record: object) -> dict["_Field", object]:
        names, kind = field_names(record), type(record)
        return {_Field(kind, name): self.to_send(getattr(record, name)) for name in names}


class _Field(NamedTuple):
    """A key that says which class to rebuild, since only keys reach the other processes whole."""

    kind: Any
    name: str


def _is_record(node: object) -> bool:
    """One that moves itself, such as a `Jagged`, need not hold a row for each sample."""
    return not (hasattr(node, "to") or isinstance(node, Mapping)) and bool(field_names(node))


def _holds_fields(node: object) -> bool:
    keys = cast("dict[object, object]", node) if type(node) is dict else ()  # whatever they are
    return isinstance(next(iter(keys), None), _Field)


def _from_fields(fields: dict[_Field, object]) -> object:
    kind = next(iter(fields)).kind
    record: object = kind.__new__(kind)
    for field, value in fields.items():
        object.__setattr__(record, field.name, map_leaves(value, _holds_fields, _from_fields))
    return record
