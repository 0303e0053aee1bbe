"""Lets the ranks compare their calls before any data moves."""

import contextlib
import hashlib
import zlib
from collections.abc import Callable

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed import _staging
from typedmp.distributed._errors import CollectiveError, MismatchError
from typedmp.distributed._link import CPU, Link

USER_TAGS = 2**30  # the tags above these are ours
REDUCE_TAG = USER_TAGS
_FIRST_NOTE_TAG = REDUCE_TAG + 1
_NOTE_BYTES = 256


def describe(link: Link, tensor: Tensor, *, any_length: bool = False) -> str:
    """Return what has to be equal about a tensor on all ranks."""
    shape = [str(size) for size in tensor.shape]
    if any_length:
        shape[:1] = ["*"]
    dtype = str(tensor.dtype).removeprefix("torch.")
    return f"{dtype}[{', '.join(shape)}] on {_staging.carrier(link, tensor).type}"


def agree(link: Link, name: str, *arguments: str) -> None:
    """Raise MismatchError on every rank unless all are making the same call."""
    note = _encode(f"{name}({', '.join(arguments)})").to(link.control)
    notes = torch.empty(link.size * _NOTE_BYTES, dtype=torch.uint8, device=link.control)
    link.call(name, c10d.all_gather, notes, note, False)
    rows = notes.view(link.size, _NOTE_BYTES)
    if torch.equal(rows, note.expand_as(rows)):
        return
    calls = {rank: _decode(row) for rank, row in enumerate(rows.cpu())}
    # Whoever finishes a second round knows that all have finished the first, and may hang up.
    with contextlib.suppress(CollectiveError):
        link.call(name, c10d.all_gather, notes, note, False)
    raise _mismatch(calls)


def agree_on_message(
    link: Link, src: int, dst: int, tag: int, tensor: Tensor
) -> tuple[int, Callable[[], None]]:
    """Start comparing a send with its receive. Return the data's tag, and how to finish.

    Waiting for the peer here would deadlock ranks that both start by sending. So the data is
    posted at once, under a tag that both ends arrive at only if they agree.
    """
    name, peer = ("send", dst) if src == link.rank else ("recv", src)
    link.messages[src, dst, tag] += 1
    number = link.messages[src, dst, tag]
    description = describe(link, tensor)
    note, answer = _encode(description), torch.empty(_NOTE_BYTES, dtype=torch.uint8, device=CPU)
    note_tag = _private_tag(src, dst, tag, number)
    handles = [
        link.call(name, c10d.recv, answer, peer, note_tag, True),
        link.call(name, c10d.send, note, peer, note_tag, True),
    ]

    def finish() -> None:
        for handle in handles:
            link.wait(name, handle)
        if not torch.equal(note, answer):
            ends = {link.rank: description, peer: _decode(answer)}
            error = _mismatch({src: f"send({ends[src]})", dst: f"recv({ends[dst]})"})
            if _staging.carrier(link, tensor) != CPU:
                link.failure = str(error)  # NCCL ignores tags, so the transfer has begun
            raise error

    return _private_tag(src, dst, tag, number, description), finish


def _private_tag(*key: object) -> int:
    return _FIRST_NOTE_TAG + zlib.crc32(repr(key).encode()) % (c10d.UNUSED_TAG - _FIRST_NOTE_TAG)


def _encode(text: str) -> Tensor:
    data = text.encode()
    if len(data) > _NOTE_BYTES:
        ending = f"... #{hashlib.sha256(data).hexdigest()[:16]}".encode()
        data = data[: _NOTE_BYTES - len(ending)] + ending
    return torch.frombuffer(bytearray(data.ljust(_NOTE_BYTES)), dtype=torch.uint8)


def _decode(note: Tensor) -> str:
    return note.numpy().tobytes().decode(errors="replace").rstrip()


def _mismatch(calls: dict[int, str]) -> MismatchError:
    callers: dict[str, list[str]] = {}
    for rank, call in calls.items():
        callers.setdefault(call, []).append(str(rank))
    lines = [
        f"  rank{'s' * (len(ranks) > 1)} {', '.join(ranks)}: {call}"
        for call, ranks in callers.items()
    ]
    return MismatchError("\n".join(["the ranks are making different calls:", *lines]))
