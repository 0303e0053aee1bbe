"""The calls that move elements unchanged."""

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
from typedmp.distributed._staging import flat, line
from typedmp.distributed._work import Work
from typedmp.nccl import _checks

T = TypeVar("T")


def broadcast(link: Link, tensor: Tensor, root: int, async_op: bool) -> Work[Tensor] | Tensor:
    name = "broadcast"
    if _staging.is_ready(link, tensor):
        _checks.index("root", root, link.size)
        return link.run(name, tensor, async_op, c10d.broadcast, tensor, root)
    _vet(link, name, tensor, f"root={root}")
    _checks.index("root", root, link.size)
    device = _staging.carrier(link, tensor)
    if link.rank == root:
        source = flat(_staging.staged(tensor, device))
        return link.run(name, tensor, async_op, c10d.broadcast, source, root)
    _staging.check_writable("tensor", tensor)
    data = _staging.stand_in(tensor, device)
    handle = link.call(name, c10d.broadcast, flat(data), root, async_op)
    return link.then(name, handle, async_op, lambda: _staging.store(tensor, data))


def _vet(link: Link, name: str, tensor: Tensor, *arguments: str, any_length: bool = False) -> None:
    _staging.readable("tensor", tensor)
    if link.check:
        agree(link, name, describe(link, tensor, any_length=any_length), *arguments)


def all_gather(
    link: Link, tensor: Tensor, out: Tensor | None, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "all_gather"
    if _staging.is_ready(link, tensor) and _staging.fits(link, out, tensor):
        result = _whole(link, tensor, out)
        return link.run(name, result, async_op, c10d.all_gather, line(result), line(tensor))
    _vet(link, name, tensor)
    result, device = (
        _whole(link, tensor, _staging.output(out, tensor)),
        _staging.carrier(link, tensor),
    )
    whole, part = _staging.stand_in(result, device), _staging.staged(tensor, device)
    handle = link.call(name, c10d.all_gather, flat(whole), flat(part), async_op)
    return link.then(name, handle, async_op, lambda: _staging.store(result, whole))


def _whole(link: Link, tensor: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return tensor.new_empty((link.size, *tensor.shape))
    _checks.parts("out", out, "tensor", tensor, link.size)
    return out


def all_to_all(
    link: Link, tensor: Tensor, splits: Sequence[int] | None, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "all_to_all"
    if splits is None and _staging.is_ready(link, tensor):
        _staging.rows_per_rank(link, tensor)
        result = torch.empty_like(tensor)
        return link.run(name, result, async_op, c10d.all_to_all, result, tensor, (), ())
    _vet(link, name, tensor, any_length=splits is not None)
    if splits is None:
        sent = received = [_staging.rows_per_rank(link, tensor)] * link.size
    else:
        sent = _checked_splits(link, splits, tensor)
        received = _exchange_splits(link, sent)
    result = tensor.new_empty((sum(received), *tensor.shape[1:]))
    device = _staging.carrier(link, tensor)
    incoming, data = _staging.stand_in(result, device), flat(_staging.staged(tensor, device))
    row = math.prod(tensor.shape[1:]) * tensor.element_size() // data.element_size()
    # Equal parts take another route through the backend, which every rank has to take.
    into, out_of = ([] if splits is None else [n * row for n in rows] for rows in (received, sent))
    handle = link.call(name, c10d.all_to_all, flat(incoming), data, into, out_of, async_op)
    return link.then(name, handle, async_op, lambda: _staging.store(result, incoming))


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
    theirs = torch.empty(link.size, dtype=torch.int64, device=link.control)
    link.call("all_to_all", c10d.all_to_all, theirs, mine, (), (), False)
    return [int(count) for count in theirs.cpu().numpy()]


def send(link: Link, tensor: Tensor, dst: int, tag: int, async_op: bool) -> Work[None] | None:
    _check_address(link, "dst", dst, tag)
    if _staging.is_ready(link, tensor):
        return link.run("send", None, async_op, c10d.send, tensor, dst, tag)
    data = _staging.staged(_staging.readable("tensor", tensor), _staging.carrier(link, tensor))
    work = _message(link, link.rank, dst, tag, data, lambda: None)
    return work if async_op else work.wait()


def recv(link: Link, tensor: Tensor, src: int, tag: int, async_op: bool) -> Work[Tensor] | Tensor:
    _check_address(link, "src", src, tag)
    if _staging.is_ready(link, tensor):
        return link.run("recv", tensor, async_op, c10d.recv, tensor, src, tag)
    _staging.check_writable("tensor", _staging.readable("tensor", tensor))
    data = _staging.stand_in(tensor, _staging.carrier(link, tensor))
    work = _message(link, src, link.rank, tag, data, lambda: _staging.store(tensor, data))
    return work if async_op else work.wait()


def _check_address(link: Link, name: str, peer: int, tag: int) -> None:
    _checks.index(name, peer, link.size)
    _checks.index("tag", tag, USER_TAGS)
    if peer == link.rank:
        raise ValueError(f"{name} is this rank, {peer}: a rank cannot send to itself")


def _message(
    link: Link, src: int, dst: int, tag: int, data: Tensor, finish: Callable[[], T]
) -> Work[T]:
    name, post, peer = ("send", c10d.send, dst) if src == link.rank else ("recv", c10d.recv, src)
    compare = None
    # The two ends' notes cross each other, which would deadlock NCCL.
    if link.check and link.control == CPU:
        tag, compare = agree_on_message(link, src, dst, tag, data)
    handle = link.call(name, post, flat(data), peer, tag, True)

    def wait() -> T:
        if compare is not None:
            compare()
        link.wait(name, handle)
        return finish()

    return link.track(wait)


def barrier(link: Link) -> None:
    if link.check:
        agree(link, "barrier")
    if link.device.type == "cuda":
        torch.cuda.current_stream(link.device).synchronize()
    # torch's own barrier has to guess a device, and warns about it.
    token = torch.zeros(1, dtype=torch.uint8, device=link.control)
    link.call("barrier", c10d.all_reduce, token, "MAX", False)
    token.item()  # on NCCL, this is what makes the host wait
