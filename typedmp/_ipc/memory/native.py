"""Raw addresses and the system calls that map them. All use of ctypes is here."""

import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Callable
from typing import TypeAlias

Mapping: TypeAlias = tuple[int, Callable[[], object]]
"""An address, and the function that unmaps it."""

# One type for every length: ctypes is slow to make a new one.
_BYTES = ctypes.c_char * (1 << 48)

# These have the same value wherever they are used, and Python does not export them.
_MAP_FIXED = 0x10
_MADV_POPULATE_WRITE = 23
_MFD_CLOEXEC = 1
_VM_INHERIT_COPY = 1

copy_memory: Callable[[int, int | bytes, int], object] = ctypes.memmove
"""`copy_memory(to_address, from_address_or_bytes, nbytes)`."""


def memory_at(address: int, nbytes: int) -> memoryview:
    """The bytes at `address`. The caller keeps them valid."""
    return memoryview(_BYTES.from_address(address)).cast("B")[:nbytes]


def window_at(address: int, nbytes: int, *, owner: object) -> memoryview:
    """The bytes at `address`. They, and any tensor or array on them, keep `owner` alive."""
    window = memory_at(address, nbytes)
    vars(window.obj)["owner"] = owner
    return window


if sys.platform == "win32":

    def map_memory(source: int | str, size: int, *, copy_on_write: bool) -> Mapping:
        """Map the memory of that name, which Windows creates if there is none."""
        access = mmap.ACCESS_COPY if copy_on_write else mmap.ACCESS_WRITE
        mapping = mmap.mmap(-1, size, tagname=str(source), access=access)
        return ctypes.addressof(ctypes.c_char.from_buffer(mapping)), mapping.close

else:

    def map_memory(source: int | str, size: int, *, copy_on_write: bool) -> Mapping:
        """Map the file behind a descriptor. Unlike Python's mmap, this keeps no descriptor."""
        sharing = mmap.MAP_PRIVATE if copy_on_write else mmap.MAP_SHARED
        address = _mmap(None, size, sharing, int(source))
        return address, functools.partial(libc().munmap, address, size)

    def _mmap(address: int | None, size: int, flags: int, descriptor: int) -> int:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        mapped: int = libc().mmap(address, size, access, flags, descriptor, 0)
        return _checked(mapped, f"cannot map {size} bytes of shared memory")

    def _checked(result: int, failure: str) -> int:
        if result == -1:
            code = ctypes.get_errno()
            raise OSError(code, f"{failure}: {os.strerror(code)}")
        return result

    @functools.cache
    def libc() -> ctypes.CDLL:
        """The C library, with the types of the calls that take pointers."""
        library = ctypes.CDLL(None, use_errno=True)
        pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        library.mmap.restype = ctypes.c_ssize_t
        library.mmap.argtypes = (pointer, size, number, number, number, ctypes.c_int64)
        library.munmap.argtypes = (pointer, size)
        library.madvise.argtypes = (pointer, size, number)
        return library

    def open_memfd() -> int:
        """A new nameless file in memory, on Linux. conda's Python lacks `os.memfd_create`."""
        return _checked(libc().memfd_create(b"typedmp", _MFD_CLOEXEC), "cannot create a memfd")


def make_copy_on_write(address: int, size: int, descriptor: int) -> None:
    """Turn a shared mapping into one that a fork copies, in one step and at the same address."""
    if sys.platform == "darwin":  # it refuses private mappings of POSIX shared memory
        arguments = ctypes.c_void_p(address), ctypes.c_size_t(size), _VM_INHERIT_COPY
        _checked(libc().minherit(*arguments), "cannot make shared memory private")
    elif sys.platform != "win32":
        _mmap(address, size, mmap.MAP_PRIVATE | _MAP_FIXED, descriptor)


def prefault(address: int, nbytes: int) -> None:
    """Map these bytes' pages in one call, which is far cheaper than one fault for each."""
    if sys.platform == "linux":
        # Kernels before 5.14 refuse the advice, and then fault the pages in as usual.
        libc().madvise(address, nbytes, _MADV_POPULATE_WRITE)
