"""One message: a pickle, followed by a table of the regions whose descriptors go with it."""

import errno
import io
import os
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

from typedmp._ipc import (
    KEY_SIZE,
    MOST_AT_ONCE,
    Descriptor,
    LoanScope,
    RegionSource,
    map_region,
    receive_descriptors,
)
from typedmp.multiprocessing._pickling import SharingPickler

_LABEL_SIZE = 8
_ROW = struct.Struct(f"!{KEY_SIZE}sQ")
# A pickle ends in a full stop, so this last byte shows that a table follows it.
_END = struct.Struct(f"!{_LABEL_SIZE}sIc")
_HAS_TABLE = b"\x01"
_LOAN_SCOPE_KEY = bytes(KEY_SIZE)


class Outgoing:
    """A value, pickled with its tensors shared, and ready to be written."""

    def __init__(
        self, value: object, loan_scope: Callable[[], LoanScope], *, outlast_sender: bool
    ) -> None:
        table = _Table(loan_scope)
        file = io.BytesIO()
        SharingPickler(file, table, outlast_sender=outlast_sender).dump(value)
        self.label = b""
        self.descriptors = [row.descriptor for row in table.rows.values()]
        if self.descriptors:
            self.label = os.urandom(_LABEL_SIZE)
            file.writelines(_ROW.pack(row.key, row.size) for row in table.rows.values())
            file.write(_END.pack(self.label, len(self.descriptors), _HAS_TABLE))
        self.data = file.getvalue()


class _Table:
    """The regions that one message takes along."""

    def __init__(self, loan_scope: Callable[[], LoanScope]) -> None:
        self._loan_scope = loan_scope
        self.rows: dict[bytes, RegionSource] = {}

    def attach(self, source: RegionSource, /) -> bytes:
        self.rows[source.key] = source
        return source.key

    def loan_scope(self) -> LoanScope:
        loan_scope = self._loan_scope()
        self.attach(RegionSource(_LOAN_SCOPE_KEY, 0, loan_scope.descriptor))
        return loan_scope


class Incoming:
    """A message that has been read whole, with its regions mapped."""

    def __init__(self, data: bytes, side: socket.socket | None) -> None:
        self._data = data
        self._held: list[object] = []
        self._error: OSError | None = None
        if side is not None and data.endswith(_HAS_TABLE):
            label, count, _ = _END.unpack(data[-_END.size :])
            rows = list(_ROW.iter_unpack(data[-_END.size - count * _ROW.size : -_END.size]))
            # Read every batch even after an error, or the next message would find the rest.
            for start in range(0, count, MOST_AT_ONCE):
                self._map(rows[start : start + MOST_AT_ONCE], _receive(side, label))

    # Any: the channel's type parameter says what this is.
    def load(self) -> Any:
        try:
            if self._error is not None:
                raise self._error
            return pickle.loads(self._data)
        finally:
            self._held.clear()

    def _map(self, rows: list[tuple[bytes, int]], descriptors: list[Descriptor]) -> None:
        try:
            if len(descriptors) < len(rows):
                raise OSError(
                    errno.EMFILE,
                    "a message's tensors were lost because this process has no file "
                    "descriptors free (see ulimit -n)",
                )
            for (key, size), descriptor in zip(rows, descriptors, strict=True):
                self._held.append(
                    map_region(RegionSource(key, size, descriptor)) if size else descriptor
                )
        except OSError as error:
            self._error = error


def _receive(side: socket.socket, label: bytes) -> list[Descriptor]:
    while True:
        found, descriptors = receive_descriptors(side, _LABEL_SIZE)
        if not found:
            raise EOFError("the sending process has gone")
        if found == label:  # any other is left from a send or a receive that was interrupted
            return descriptors
