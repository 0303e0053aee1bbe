"""Steps that group token sequences by their lengths: `pack` and `max_token_bucketize`."""

import heapq
import struct
import sys
from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import length_hint
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import torch
from typing_extensions import Buffer

from typedmp.pipes._graph.core import (
    Has,
    Items,
    Node,
    Shard,
    State,
    StepCursor,
    TrackedInput,
    data_has_changed,
    skip,
)

_Tokens: TypeAlias = "array[int] | npt.NDArray[np.integer[Any]]"
"""An `array` is ours, and has the bytes of int64. NumPy's may be the user's, and of any size."""

_INT64 = struct.Struct("q")
_HIGHEST_BYTES = slice(7 if sys.byteorder == "little" else 0, None, 8)


class Packed(NamedTuple):
    """One row of `IterDataPipe.pack`, or a batch of rows: three `int64` tensors of one shape.

    A *segment* is a document, or the part of one that is in this row.

    Attributes:
        tokens: The tokens, followed by padding if the row is not full.
        positions: Each token's place in its segment, from 0. It is 0 for padding.
        segment_ids: The number of each token's segment in its row, from 1. It is 0 for padding.

    Example:
        >>> from typedmp.pipes import IterableWrapper
        >>> [row] = IterableWrapper([[7, 8, 9], [5]]).pack(5)
        >>> row.tokens, row.positions, row.segment_ids
        (tensor([7, 8, 9, 5, 0]), tensor([0, 1, 2, 0, 0]), tensor([1, 1, 1, 2, 0]))
    """

    tokens: torch.Tensor
    positions: torch.Tensor
    segment_ids: torch.Tensor


def _as_tokens(document: Any) -> _Tokens:
    kind: type = document.__class__
    if kind is list:
        ids = array("Q")  # It is filled three times as fast as a signed one, or as NumPy's.
        try:
            ids.fromlist(document)
            if ids.tobytes()[_HIGHEST_BYTES].isascii():  # All are below 2**63.
                return ids
            document = ids  # It is refused below. Of the list, NumPy might make floats.
        except (TypeError, OverflowError):
            pass
    if kind is bytes or kind is bytearray:
        return np.frombuffer(document, np.uint8)
    try:
        tokens = document.numpy() if kind is torch.Tensor else np.asarray(document)
    except ValueError:  # Lists of different lengths, say.
        tokens = np.empty((), object)
    if tokens.ndim == 1 and (tokens.dtype.kind in "iu" or not tokens.size):
        if tokens.dtype == np.uint64 and tokens.max(initial=0) >= 1 << 63:
            raise ValueError(f"pack gives int64 tokens, which cannot hold the id {tokens.max()}")
        checked: _Tokens = tokens
        return checked
    found = f" of {tokens.dtype} with shape {tokens.shape}" if tokens.ndim else ""
    raise TypeError(
        f"pack needs each document as one list, array or tensor of integers, not a "
        f"{kind.__name__}{found}: {document!r:.80}. Use map() to make or pick out the token ids."
    )


class _RowWriter:
    """Fills one row after another with segments.

    It joins bytes, since between two calls of a tokenizer NumPy's code has left the CPU's caches.
    """

    def __init__(self, length: int, pad_id: int) -> None:
        self.filled = 0
        self._length = length
        self._pad_id = pad_id
        self._ramp = np.arange(length, dtype=np.int64).data
        self._tokens: list[Buffer] = []
        self._positions: list[Buffer] = []
        self._segment_ids: list[Buffer] = []

    def add(self, segment: _Tokens) -> None:
        size = len(segment)
        self.filled += size
        self._tokens.append(segment if isinstance(segment, array) else segment.astype("q").data)
        self._positions.append(self._ramp[:size])
        self._segment_ids.append(_INT64.pack(len(self._tokens)) * size)

    def finish_row(self) -> Packed:
        if room := self._length - self.filled:
            self._tokens.append(_INT64.pack(self._pad_id) * room)
            self._positions.append(zeros := bytes(_INT64.size * room))
            self._segment_ids.append(zeros)
        row = Packed(_joined(self._tokens), _joined(self._positions), _joined(self._segment_ids))
        self.filled, self._tokens, self._positions, self._segment_ids = 0, [], [], []
        return row


def _joined(parts: list[Buffer]) -> torch.Tensor:
    return torch.frombuffer(bytearray().join(parts), dtype=torch.int64)


class Pack(Node):
    """The base of `pack`'s two ways to fill rows."""

    looks_at_items = rereads = True
    in_each_shard = False
    """Whether each shard packs its own documents. The rows then differ from a plain loop's."""

    def __init__(self, label: str, source: Node, length: int, pad_id: int) -> None:
        super().__init__(label, source, has=Has.WORK)
        self._length = length
        self._pad_id = pad_id
        self.measure = length_hint

    def divides(self, shard: Shard) -> bool:
        return self.in_each_shard and not shard.exact

    def without(self, row: Packed, token: int) -> Packed | None:
        """A row without the segments that start with `token`, or None if it has no others."""
        tokens, numbers = row.tokens.numpy(), row.segment_ids.numpy()
        writer = _RowWriter(self._length, self._pad_id)
        for number in range(1, int(numbers.max()) + 1):
            if (segment := tokens[numbers == number])[0] != token:
                writer.add(segment)
        return writer.finish_row() if writer.filled else None


class PackBySplitting(Pack):
    """Joins the documents end to end and cuts them into rows.

    The state is the place before the current document, and how many of its tokens have been given.
    """

    def __init__(self, label: str, source: Node, length: int, pad_id: int, drop_last: bool) -> None:
        super().__init__(label, source, length, pad_id)
        self._drop_last = drop_last

    def run(self, at: StepCursor, saved: State) -> Items:
        place, used = saved or (None, 0)
        tracked = TrackedInput.open(at, place)
        tracked.read_before += bool(used)
        at.snapshot = lambda: [tracked.save(back=1 if used else 0), used]
        length, writer = self._length, _RowWriter(self._length, self._pad_id)
        for document in tracked.items:
            tokens = _as_tokens(document)
            if used > len(tokens):
                raise data_has_changed()
            while used < len(tokens):
                segment = tokens[used : used + length - writer.filled]
                writer.add(segment)
                used += len(segment)
                if writer.filled == length:
                    yield writer.finish_row()
            used = 0
        if writer.filled and not self._drop_last:
            yield writer.finish_row()


class _Windowed(Node):
    """Reads a bounded window of its input, gives all that it makes of that, and reads the next.

    The state is the input's state before the window, and how many outputs have been given.
    """

    looks_at_items = rereads = True

    def outputs(self, items: Iterator[Any]) -> Iterator[Any]:
        """Read one window from `items`, which has at least one more."""
        raise NotImplementedError

    def run(self, at: StepCursor, saved: State) -> Items:
        start, given = saved or (None, 0)
        source = at.open(self.source, start)
        at.snapshot = lambda: [start, given]
        source.rereading = given > 0
        for first in source.items:
            outputs = self.outputs(chain([first], source.items))
            skip(outputs, given)
            source.rereading = False
            for output in outputs:
                given += 1
                yield output
            start, given = source.state(), 0
        if given:
            raise data_has_changed()


class PackWholeDocuments(_Windowed, Pack):
    """Fits the documents of each window into as few rows as it can."""

    def __init__(self, label: str, source: Node, length: int, pad_id: int, rows: int) -> None:
        super().__init__(label, source, length, pad_id)
        self._rows = rows

    def outputs(self, items: Iterator[Any]) -> Iterator[Packed]:
        length, room = self._length, self._length * self._rows
        segments: list[_Tokens] = []
        for document in items:
            tokens = _as_tokens(document)
            if not isinstance(tokens, array):
                tokens = tokens.copy()  # The source may fill the same memory again.
            segments += [tokens[start : start + length] for start in range(0, len(tokens), length)]
            if (room := room - len(tokens)) <= 0:
                break
        writer = _RowWriter(length, self._pad_id)
        for row in _best_fit([len(segment) for segment in segments], length):
            for index in row:
                writer.add(segments[index])
            yield writer.finish_row()


def _best_fit(sizes: Sequence[int], capacity: int) -> Iterable[list[int]]:
    """The indices in each row. From the longest on, each goes to the fullest row that it fits."""
    rows: list[list[int]] = []
    rooms: list[tuple[int, int]] = []
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        size = sizes[index]
        if (found := bisect_left(rooms, (size, 0))) < len(rooms):
            room, number = rooms.pop(found)
            rows[number].append(index)
        else:
            room, number = capacity, len(rows)
            rows.append([index])
        if room > size:
            insort(rooms, (room - size, number))
    # In the order in which their longest documents came, so that neighbours are not alike.
    return map(sorted, sorted(rows))


class _Measured(NamedTuple):
    """An item on a heap, where only its length counts."""

    length: int
    item: Any

    def __lt__(self, other: tuple[Any, ...]) -> bool:
        shorter: bool = self.length < other[0]
        return shorter


def _stated_length(pair: tuple[int, Any]) -> int:
    return int(pair[0])


class TokenBuckets(_Windowed):
    """`max_token_bucketize`, on `(length, item)` pairs: the shortest waiting item goes next.

    A long item could wait until the end of the epoch, and a resume would have to read everything
    since. So the buffer is emptied after each window.
    """

    def __init__(
        self,
        label: str,
        source: Node,
        *,
        budget: int,
        min_len: int,
        max_len: int | None,
        buffer_size: int,
        include_padding: bool,
    ) -> None:
        super().__init__(label, source)
        self._budget = budget
        self._min_len = min_len
        self._max_len = max_len
        self._buffer_size = buffer_size
        self._include_padding = include_padding
        self.measure = _stated_length

    def outputs(self, items: Iterator[Any]) -> Iterator[list[Any]]:
        batch: list[Any] = []
        total = longest = 0
        window = islice(items, max(8 * self._buffer_size, 1024))
        too_long: list[Any] = []
        for length, item in self._shortest_first(window, too_long):
            total, longest = total + length, max(longest, length)
            if (longest * (len(batch) + 1) if self._include_padding else total) > self._budget:
                yield batch
                batch, total, longest = [], length, length
            batch.append(item)
        if batch:
            yield batch
        yield from ([item] for item in too_long)

    def _shortest_first(self, pairs: Iterator[Any], too_long: list[Any]) -> Iterator[_Measured]:
        """Items that fit no batch, and that the user has not ruled out, go into `too_long`."""
        waiting: list[_Measured] = []
        max_len = self._budget if self._max_len is None else self._max_len
        for length, item in pairs:
            if self._min_len <= length <= max_len:
                heapq.heappush(waiting, _Measured(length, item))
                if len(waiting) == self._buffer_size:
                    yield heapq.heappop(waiting)
            elif length > max_len and self._max_len is None:
                too_long.append(item)
        while waiting:
            yield heapq.heappop(waiting)
