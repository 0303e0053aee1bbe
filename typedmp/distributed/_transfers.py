"""The calls that move elements unchanged. They return work, finished unless `async_op` is set."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed import _staging
from typedmp.distributed._agreement import USER_TAGS, agree, agree_on_message, describe
from typedmp.distributed._link import CPU, Link
from typedmp.distributed._staging import flat
from typedmp.distributed._work import Work
from typedmp.nccl import _checks

T = TypeVar("T")


def broadcast(link: Link, tensor: Tensor, root: int, async_op: bool) -> Work[Tensor]:
    tensor = _staging.readable("tensor", tensor)
    if link.check:
        agree(link, "broadcast", describe(link, tensor), f"root={root}")
    _checks.index("root", root, link.size)
    device, is_root = _staging.carrier(link, tensor), link.rank == root
    if not is_root:
        _staging.check_writable("tensor", tensor)
    data = _staging.staged(tensor, device) if is_root else _staging.stand_in(tensor, device)
    handle = link.call("broadcast", c10d.broadcast, flat(data), root, async_op)
    return link.then(
        "broadcast", handle, lambda: _staging.store(tensor, tensor if is_root else data)
    )


def all_gather(link: Link, tensor: Tensor, out: Tensor | None, async_op: bool) -> Work[Tensor]:
    tensor = _staging.readable("tensor", tensor)
    if link.check:
        agree(link, "all_gather", describe(link, tensor))
    if out is None:
        result = _staging.scratch((link.size, *tensor.shape), tensor.dtype, tensor.device)
    else:
        result = _staging.output(out, tensor)
        _checks.parts("out", result, "tensor", tensor, link.size)
    device = _staging.carrier(link, tensor)
    whole, part = _staging.stand_in(result, device), _staging.staged(tensor, device)
    handle = link.call("all_gather", c10d.all_gather, flat(whole), flat(part), async_op)
    return link.then("all_gather", handle, lambda: _staging.store(result, whole))


def all_to_all(
    link: Link, tensor: Tensor, splits: Sequence[int] | None, async_op: bool
) -> Work[Tensor]:
    tensor = _staging.readable("tensor", tensor)
    if link.check:
        agree(link, "all_to_all", describe(link, tensor, any_length=splits is not None))
    if splits is None:
        sent = received = [_staging.rows_per_rank(link, tensor)] * link.size
    else:
        sent = _checked_splits(link, splits, tensor)
        received = _exchange_splits(link, sent)
    result = _staging.scratch((sum(received), *tensor.shape[1:]), tensor.dtype, tensor.device)
    device = _staging.carrier(link, tensor)
    incoming, data = _staging.stand_in(result, device), flat(_staging.staged(tensor, device))
    row = math.prod(tensor.shape[1:]) * tensor.element_size() // data.element_size()
    sizes = [rows * row for rows in received], [rows * row for rows in sent]
    handle = link.call("all_to_all", c10d.all_to_all, flat(incoming), data, *sizes, async_op)
    return link.then("all_to_all", handle, lambda: _staging.store(result, incoming))


def _checked_splits(link: Link, splits: Sequence[int], tensor: Tensor) -> list[int]:
    rows = [operator.index(count) for count in splits]
    if len(rows) != link.size or min(rows) < 0 or tensor.shape[:1] != (sum(rows),):
        raise ValueError(
            f"splits must be {link.size} row counts that add up to the first dimension of the "
            f"shape {tuple(tensor.shape)}, not {rows}"
        )
    return rows


def _exchange_splits(link: Link, sent: list[int]) -> list[int]:
    mine = torch.tensor(sent, device=link.control)
    theirs = _staging.scratch((link.size,), torch.int64, link.control)
    link.call("all_to_all", c10d.all_to_all, theirs, mine, None, None, False)
    return [int(count) for count in theirs.cpu().numpy()]


def send(link: Link, tensor: Tensor, dst: int, tag: int) -> Work[None]:
    tensor = _staging.readable("tensor", tensor)
    _check_address(link, "dst", dst, tag)
    data = _staging.staged(tensor, _staging.carrier(link, tensor))
    return _message(link, link.rank, dst, tag, data, lambda: None)


def recv(link: Link, tensor: Tensor, src: int, tag: int) -> Work[Tensor]:
    tensor = _staging.readable("tensor", tensor)
    _check_address(link, "src", src, tag)
    _staging.check_writable("tensor", tensor)
    data = _staging.stand_in(tensor, _staging.carrier(link, tensor))
    return _message(link, src, link.rank, tag, data, lambda: _staging.store(tensor, data))


def _check_address(link: Link, name: str, peer: int, tag: int) -> None:
    _checks.index(name, peer, link.size)
    _checks.index("tag", tag, USER_TAGS)
    if peer == link.rank:
        raise ValueError(f"{name} is this rank, {peer}: a rank cannot send to itself")


def _message(
    link: Link, src: int, dst: int, tag: int, data: Tensor, finish: Callable[[], T]
) -> Work[T]:
    name, post, peer = ("send", c10d.send, dst) if src == link.rank else ("recv", c10d.recv, src)
    # The two ends' notes cross each other, which would deadlock NCCL.
    if not link.check or link.control != CPU:
        return link.then(name, link.call(name, post, flat(data), peer, tag), finish)
    agreed_tag, compare = agree_on_message(link, src, dst, tag, data)
    handle = link.call(name, post, flat(data), peer, agreed_tag)

    def compare_and_wait() -> T:
        compare()
        link.wait(name, handle)
        return finish()

    return link.track(compare_and_wait)


def barrier(link: Link) -> None:
    if link.check:
        agree(link, "barrier")
    if link.device.type == "cuda":
        torch.cuda.current_stream(link.device).synchronize()
    # torch's own barrier has to guess a device, and warns about it.
    token = torch.zeros(1, dtype=torch.uint8, device=link.control)
    link.call("barrier", c10d.all_reduce, token, "MAX", False)
    token.item()  # on NCCL, this is what makes the host wait
