"""`SharedList`: a read-only list that lies once in shared memory.

Its file holds each record's pickle, then the offset at which each starts and the last one ends,
then the number of records. Offsets and the number are 64 bits wide.
"""

import mmap
import operator
import pickle
import reprlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, SupportsIndex, TypeVar, overload

from torch.distributed import ProcessGroup

from typedmp._data.memory.machine import once_on_each_machine
from typedmp._data.memory.pickling import SamplePickler
from typedmp._errors import add_note
from typedmp._ipc import SharedFile

T_co = TypeVar("T_co", covariant=True)

_WORD = 8
_WRITTEN_AT_ONCE = 1 << 20


class SharedList(Sequence[T_co]):
    """A read-only list that lies once in shared memory, however many workers read it.

    Workers end up with a copy each of an ordinary list, because reading an object changes its
    reference count. Here each record is stored as a pickle and is rebuilt when it is read, so
    changing what you read never changes the list.

    Args:
        items: The records, which must be picklable. They are read once, one at a time, so a
            generator never has the whole list in memory.
        distributed: True, or a process group, to keep one list for all the ranks of a machine.
            Every rank must then make this call, and only the first on each machine reads `items`.

    Raises:
        pickle.PicklingError: A record cannot be pickled. Pickle raises `TypeError` or
            `AttributeError` for some objects. A note on the error names the record.
        RuntimeError: With `distributed`, the rank that reads `items` failed.

    Example:
        >>> from typedmp import SharedList
        >>> records = SharedList({"path": f"{n}.jpg", "label": n % 2} for n in range(1000))
        >>> len(records), records[3]
        (1000, {'path': '3.jpg', 'label': 1})
    """

    def __init__(
        self, items: Iterable[T_co] = (), *, distributed: bool | ProcessGroup = False
    ) -> None:
        pickler = SamplePickler(portable=distributed is not False)
        file = once_on_each_machine(lambda: _write(items, pickler), distributed)
        self._open(file, tuple(pickler.local_classes))
        # Pages that no process has touched count towards none, and would hide the list's size.
        for start in range(0, len(self._bytes), mmap.PAGESIZE):
            self._bytes[start]

    def _open(self, file: SharedFile, local_classes: tuple[type, ...]) -> None:
        self._file = file
        # Held so that they outlive their function, and travel to a spawned worker with the list.
        self._local_classes = local_classes
        self._bytes = memoryview(file.map())
        self._length: int = self._bytes[-_WORD:].cast("Q")[0]
        offsets = self._bytes[-(self._length + 2) * _WORD : -_WORD].cast("Q")
        self._starts, self._ends = offsets[:-1], offsets[1:]

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: SupportsIndex) -> T_co: ...
    @overload
    def __getitem__(self, index: slice) -> list[T_co]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> T_co | list[T_co]:
        if isinstance(index, slice):
            return [self[position] for position in range(self._length)[index]]
        position = operator.index(index)
        if not -self._length <= position < self._length:
            raise IndexError(f"index {position} is out of range for {self._length} records")
        record: T_co = pickle.loads(self._bytes[self._starts[position] : self._ends[position]])
        return record

    def __iter__(self) -> Iterator[T_co]:
        return map(self.__getitem__, range(self._length))

    def __repr__(self) -> str:
        return f"<SharedList of {self._length:,} records in {len(self._bytes) / 2**20:,.1f} MiB>"

    def __getstate__(self) -> dict[str, object]:
        views = ("_bytes", "_starts", "_ends")
        return {name: value for name, value in vars(self).items() if name not in views}

    def __setstate__(self, state: dict[str, Any]) -> None:  # Any: a subclass may add attributes
        vars(self).update(state)
        self._open(self._file, self._local_classes)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as for any immutable value


def _write(items: Iterable[object], pickler: SamplePickler) -> SharedFile:
    file = SharedFile.create()
    offsets, pending = array("Q", [0]), bytearray()
    for item in items:
        try:
            record = pickler.dumps(item)
        except Exception as error:
            number = len(offsets) - 1
            add_note(error, f"SharedList cannot store record {number}: {reprlib.repr(item)}")
            raise
        pending += record
        offsets.append(offsets[-1] + len(record))
        if len(pending) >= _WRITTEN_AT_ONCE:
            file.write(offsets[-1] - len(pending), pending)
            pending = bytearray()
    end = offsets[-1]
    file.write(end - len(pending), pending)
    offsets.append(len(offsets) - 1)
    file.write(end + -end % _WORD, memoryview(offsets).cast("B"))
    return file
