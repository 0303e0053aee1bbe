"""The form in which a batch leaves a worker: plain tuples, which pickle fastest."""

from typing import TypeAlias

import torch

DTYPES = sorted({v for v in vars(torch).values() if type(v) is torch.dtype}, key=str)
"""A dtype travels as its index here. Pickle would import torch to look each one up."""

STAMP = b"typedmp slot".ljust(64)
"""Ends every slot. Windows answers the name of memory that is gone with new, empty memory."""

Place: TypeAlias = tuple[int, int, int]
"""Which of the batch's slots, the offset in it, and the length."""

Dense: TypeAlias = tuple[bytes | Place, int, tuple[int, ...], tuple[int, ...]]
"""A tensor's elements or their place, its index in `DTYPES`, its shape and its strides."""

Flat: TypeAlias = tuple[list[str] | None, list[Dense]]
"""A dict's keys, or None for a list, and the tensors in it."""

PackedBatch: TypeAlias = tuple[Flat | None, bytes | Place | None, list[int], list[int], int, bool]
"""A flat batch, or else any other's pickle or its place; the slots that the batch uses; the slots
that the worker has given back to the system; the batch's size in bytes; and whether it holds
device memory."""

ReturnedSlot: TypeAlias = tuple[int, bool]
"""A slot that one batch no longer uses, and whether the worker may write to it again."""
