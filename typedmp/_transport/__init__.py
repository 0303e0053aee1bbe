"""A batch's way from a worker to the training process: in shared memory, or by value."""

from typedmp._transport.arena import OWN_SLOT_BYTES, reserve, reserve_tensor, tensor_on, use_arena
from typedmp._transport.by_value import Bytes, PrivateMemory, ValueReader, ValueWriter
from typedmp._transport.packed import PackedBatch, ReturnedSlot
from typedmp._transport.reader import ArrivedBatch, BatchReader
from typedmp._transport.recycling import Recycler
from typedmp._transport.writer import BatchWriter

__all__ = [
    "OWN_SLOT_BYTES",
    "ArrivedBatch",
    "BatchReader",
    "BatchWriter",
    "Bytes",
    "PackedBatch",
    "PrivateMemory",
    "Recycler",
    "ReturnedSlot",
    "ValueReader",
    "ValueWriter",
    "reserve",
    "reserve_tensor",
    "tensor_on",
    "use_arena",
]
