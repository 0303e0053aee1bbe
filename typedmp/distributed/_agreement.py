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
from typedmp.distributed._state import CPU, GroupState

USER_TAGS = 2**30  # programs use the tags below this, and we the rest
REDUCE_TAG = USER_TAGS
EXCHANGE_TAG = REDUCE_TAG + 1
_FIRST_SUMMARY_TAG = EXCHANGE_TAG + 1
_SUMMARY_BYTES = 256


def describe(state: GroupState, tensor: Tensor, *, any_length: bool = False) -> str:
    """Return what has to be equal about a tensor on all ranks."""
    shape = [str(size) for size in tensor.shape]
    if any_length:
        shape[:1] = ["*"]
    dtype = str(tensor.dtype).removeprefix("torch.")
    return f"{dtype}[{', '.join(shape)}] on {_staging.travel_device(state, tensor).type}"


def agree(state: GroupState, name: str, *arguments: str) -> None:
    """Raise MismatchError on every rank unless all are making the same call."""
    summary = _encode(f"{name}({', '.join(arguments)})").to(state.control_device)
    summaries = torch.empty(
        state.size * _SUMMARY_BYTES, dtype=torch.uint8, device=state.control_device
    )
    state.call(name, c10d.all_gather, summaries, summary, False)
    rows = summaries.view(state.size, _SUMMARY_BYTES)
    if torch.equal(rows, summary.expand_as(rows)):
        return
    calls = {rank: _decode(row) for rank, row in enumerate(rows.cpu())}
    # Raising closes this rank's connections. A second round shows that all have read the first.
    with contextlib.suppress(CollectiveError):
        state.call(name, c10d.all_gather, summaries, summary, False)
    raise _mismatch(calls)


def agree_on_message(
    state: GroupState, src: int, dst: int, tag: int, tensor: Tensor
) -> tuple[int, Callable[[], None]]:
    """Start comparing a send with its receive. Return the data's tag, and how to finish.

    Waiting for the peer here would deadlock ranks that both start by sending. So the data is
    posted at once, under a tag that both ends arrive at only if they agree.
    """
    name, peer = ("send", dst) if src == state.rank else ("recv", src)
    state.messages[src, dst, tag] += 1
    number = state.messages[src, dst, tag]
    description = describe(state, tensor)
    summary, answer = (
        _encode(description),
        torch.empty(_SUMMARY_BYTES, dtype=torch.uint8, device=CPU),
    )
    summary_tag = _private_tag(src, dst, tag, number)
    handles = [
        state.call(name, c10d.recv, answer, peer, summary_tag, True),
        state.call(name, c10d.send, summary, peer, summary_tag, True),
    ]

    def finish() -> None:
        for handle in handles:
            state.wait(name, handle)
        if not torch.equal(summary, answer):
            ends = {state.rank: description, peer: _decode(answer)}
            error = _mismatch({src: f"send({ends[src]})", dst: f"recv({ends[dst]})"})
            if not tensor.is_cpu:
                state.failure = str(error)  # NCCL ignores tags, so the transfer has begun
            raise error

    return _private_tag(src, dst, tag, number, description), finish


def _private_tag(*key: object) -> int:
    return _FIRST_SUMMARY_TAG + zlib.crc32(repr(key).encode()) % (
        c10d.UNUSED_TAG - _FIRST_SUMMARY_TAG
    )


def _encode(text: str) -> Tensor:
    data = text.encode()
    if len(data) > _SUMMARY_BYTES:
        ending = f"... #{hashlib.sha256(data).hexdigest()[:16]}".encode()
        data = data[: _SUMMARY_BYTES - len(ending)] + ending
    return torch.frombuffer(bytearray(data.ljust(_SUMMARY_BYTES)), dtype=torch.uint8)


def _decode(summary: Tensor) -> str:
    return summary.numpy().tobytes().decode(errors="replace").rstrip()


def _mismatch(calls: dict[int, str]) -> MismatchError:
    callers: dict[str, list[str]] = {}
    for rank, call in calls.items():
        callers.setdefault(call, []).append(str(rank))
    lines = [
        f"  rank{'s' * (len(ranks) > 1)} {', '.join(ranks)}: {call}"
        for call, ranks in callers.items()
    ]
    return MismatchError("\n".join(["the ranks are making different calls:", *lines]))
