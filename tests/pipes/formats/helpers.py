import io
import tarfile
import tracemalloc
import zipfile

import psutil
import pyarrow
import pyarrow.parquet

from typedmp.pipes._formats import OpenFile


def saved(folder, data, name="file.csv", mode="b", encoding=None):
    """`data` in a file, as the path and stream that open_files yields."""
    path = folder / name
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return OpenFile(mode, encoding)(path)


def in_memory(data, name="file.csv"):
    return name, io.BytesIO(data.encode() if isinstance(data, str) else data)


def tar_bytes(members, mode="w", **options):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode, **options) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def zip_bytes(members, compression=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return packed.getvalue()


def parquet_bytes(columns, **options):
    packed = io.BytesIO()
    table = pyarrow.table({name: list(values) for name, values in columns.items()})
    pyarrow.parquet.write_table(table, packed, **options)
    return packed.getvalue()


def open_files_in(folder):
    return [file.path for file in psutil.Process().open_files() if str(folder) in file.path]


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Trickle:
    """A stream with only `read` and `close`, whose reads are short."""

    def __init__(self, data):
        self._file = io.BytesIO(data)
        self.closed = False

    def read(self, size=-1):
        return self._file.read(min(size, 7))

    def close(self):
        self.closed = True


class Endless:
    """`head`, then `filler` for ever."""

    def __init__(self, head, filler):
        self._head = head
        self._filler = filler

    def read(self, size):
        if not size:
            return b""
        head, self._head = self._head, b""
        return head or self._filler * (size // len(self._filler))

    def close(self):
        pass
