"""Point-to-point calls: tensors that one rank sends to another.

NCCL runs a rank's sends and receives one after another, asynchronous ones too, unless they are
started as one batch. Ranks that all begin by receiving, or all by sending, would wait for ever. So
single messages travel over gloo, which has no such rule, and `exchange` gives NCCL a whole batch.
"""

import warnings
from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed import _staging
from typedmp.distributed._agreement import EXCHANGE_TAG, USER_TAGS, agree_on_message
from typedmp.distributed._state import CPU, GroupState
from typedmp.distributed._work import Work
from typedmp.nccl import _checks

T = TypeVar("T")


def send(
    state: GroupState, tensor: Tensor, dst: int, tag: int, async_op: bool
) -> Work[None] | None:
    _check_single(state, "dst", dst, tag, async_op)
    if _staging.is_ready(state, tensor) and tensor.is_cpu:
        return state.run("send", None, async_op, c10d.send, tensor, dst, tag)
    data = _staging.staged(_staging.readable("tensor", tensor), state.control_device)
    work = _start_single(state, state.rank, dst, tag, data, lambda: None)
    return work if async_op else work.wait()


def recv(
    state: GroupState, tensor: Tensor, src: int, tag: int, async_op: bool
) -> Work[Tensor] | Tensor:
    _check_single(state, "src", src, tag, async_op)
    if _staging.is_ready(state, tensor) and tensor.is_cpu:
        return state.run("recv", tensor, async_op, c10d.recv, tensor, src, tag)
    _staging.check_writable("tensor", _staging.readable("tensor", tensor))
    data = _staging.buffer_for(tensor, state.control_device)
    work = _start_single(state, src, state.rank, tag, data, lambda: _staging.store(tensor, data))
    return work if async_op else work.wait()


def exchange(
    state: GroupState,
    sends: Iterable[tuple[Tensor, int]],
    recvs: Iterable[tuple[Tensor, int]],
    async_op: bool,
) -> Work[list[Tensor]] | list[Tensor]:
    outgoing, incoming = _pairs(state, "sends", sends), _pairs(state, "recvs", recvs)
    for i, (tensor, _) in enumerate(incoming):
        _staging.check_writable(f"recvs[{i}]", tensor)
    # Both ends of a message must choose the same backend, wherever their tensors lie.
    device = state.device if state.device in state.direct_devices else state.control_device
    sent = [(_staging.staged(tensor, device), dst) for tensor, dst in outgoing]
    being_read = {data.untyped_storage().data_ptr() for data, _ in sent}
    received = [(_landing_place(tensor, device, being_read), src) for tensor, src in incoming]
    _copy_to_self(state, sent, received)
    routes = [(state.rank, dst, data) for data, dst in sent]
    routes += [(src, state.rank, data) for data, src in received]
    addressed = [_address(state, s, d, EXCHANGE_TAG, data) for s, d, data in routes if s != d]
    started = state.call("exchange", c10d.exchange, [message for message, _ in addressed])

    def wait() -> list[Tensor]:
        for _, compare in addressed:
            compare()
        for call in started:
            state.wait("exchange", call)
        pairs = zip(incoming, received, strict=True)
        return [_staging.store(tensor, data) for (tensor, _), (data, _) in pairs]

    work = state.track(wait)
    return work if async_op else work.wait()


def _check_single(state: GroupState, name: str, peer: int, tag: int, async_op: bool) -> None:
    _checks.index(name, peer, state.size)
    _checks.index("tag", tag, USER_TAGS)
    if peer == state.rank:
        raise ValueError(f"{name} is this rank, {peer}: a rank cannot send to itself")
    if async_op and state.control_device != CPU:
        warnings.warn(
            "this group has only NCCL, which runs a rank's sends and receives one after another,"
            " so ranks that all begin with the same one wait for ever: use Group.exchange, or give"
            ' the group the backends "cpu:gloo,cuda:nccl"',
            RuntimeWarning,
            stacklevel=4,
        )


def _pairs(
    state: GroupState, name: str, pairs: Iterable[tuple[Tensor, int]]
) -> list[tuple[Tensor, int]]:
    checked: list[tuple[Tensor, int]] = []
    for i, pair in enumerate(pairs):
        match pair:
            case (Tensor() as tensor, peer):
                _checks.index(f"the rank of {name}[{i}]", peer, state.size)
                checked.append((_staging.readable(f"{name}[{i}]", tensor), int(peer)))
            case _:
                raise TypeError(f"{name} must hold (tensor, rank) pairs, but item {i} is not one")
    return checked


def _landing_place(tensor: Tensor, device: torch.device, being_read: set[int]) -> Tensor:
    """Return where to receive into `tensor`, which may be one that is also being sent."""
    buffer = _staging.buffer_for(tensor, device)
    return torch.empty_like(buffer) if buffer.untyped_storage().data_ptr() in being_read else buffer


def _copy_to_self(
    state: GroupState, sent: list[tuple[Tensor, int]], received: list[tuple[Tensor, int]]
) -> None:
    """Carry out the messages from this rank to itself, as a ring of one has. gloo refuses them."""
    sources = [data for data, peer in sent if peer == state.rank]
    targets = [data for data, peer in received if peer == state.rank]
    if [(t.dtype, t.shape) for t in sources] != [(t.dtype, t.shape) for t in targets]:
        raise ValueError(
            f"rank {state.rank}'s sends to itself differ from its receives from itself"
            " in number, dtype or shape"
        )
    for target, source in zip(targets, sources, strict=True):
        _staging.store(target, source)


def _address(
    state: GroupState, src: int, dst: int, tag: int, data: Tensor
) -> tuple[c10d.PeerMessage, Callable[[], None]]:
    """Return the message for the backend, and what compares its two ends if the group checks."""
    compare: Callable[[], None] = _no_comparison
    # The two ends' summaries cross each other, which would deadlock NCCL.
    if state.check and state.control_device == CPU:
        tag, compare = agree_on_message(state, src, dst, tag, data)
    sending = src == state.rank
    return c10d.PeerMessage(sending, _staging.flat(data), dst if sending else src, tag), compare


def _no_comparison() -> None:
    pass


def _start_single(
    state: GroupState, src: int, dst: int, tag: int, data: Tensor, finish: Callable[[], T]
) -> Work[T]:
    message, compare = _address(state, src, dst, tag, data)
    name, post = ("send", c10d.send) if message.sending else ("recv", c10d.recv)
    started = state.call(name, post, message.data, message.peer, message.tag, True)

    def wait() -> T:
        compare()
        state.wait(name, started)
        return finish()

    return state.track(wait)
