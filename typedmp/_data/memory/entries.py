"""A cached sample as bytes: a pickle, with its large arrays beside it so that they load uncopied.

docs/formats.md gives the layout, which is part of the format of a cache folder.
"""

import pickle
import struct
from typing import TypeAlias

from typedmp._data.memory.pickling import SamplePickler

Parts: TypeAlias = list[bytes | memoryview]

ALIGNMENT = 64
_COUNT = struct.Struct("<Q")
_RANGE = struct.Struct("<QQ")
# A smaller array gets memory of its own, so that keeping a label does not keep its image.
_BESIDE_FROM_BYTES = 4096


def encode(sample: object, *, portable: bool) -> Parts:
    """Return the parts of an entry. Together they are a multiple of `ALIGNMENT` long."""
    arrays: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _BESIDE_FROM_BYTES:
            return True
        arrays.append(buffer.raw())
        return False

    pickled = SamplePickler(portable=portable, in_band=in_band).dumps(sample)
    header = bytearray(_COUNT.pack(len(arrays)))
    end = _COUNT.size + _RANGE.size * len(arrays) + len(pickled)
    parts: Parts = [pickled, bytes(-end % ALIGNMENT)]
    for array in arrays:
        start = end + -end % ALIGNMENT
        end = start + len(array)
        header += _RANGE.pack(start, end)
        parts += [array, bytes(-end % ALIGNMENT)]
    return [b"".join([header, *parts[:2]]), *parts[2:]]


def decode(entry: memoryview) -> object:
    """Rebuild a sample on `entry`, which must be writable and belong to nobody else."""
    (count,) = _COUNT.unpack_from(entry)
    header_end = _COUNT.size + _RANGE.size * count
    ranges = _RANGE.iter_unpack(entry[_COUNT.size : header_end])
    return pickle.loads(entry[header_end:], buffers=[entry[start:end] for start, end in ranges])
