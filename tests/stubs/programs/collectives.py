"""torch.distributed, and the streams and events of CUDA and MPS."""

from typing import assert_type

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ProcessGroup, ReduceOp, Work, all_reduce


def collectives(x: Tensor, many: list[Tensor], group: ProcessGroup, later: bool) -> None:
    assert_type(all_reduce(x), None)
    assert_type(dist.all_reduce(x, ReduceOp.MAX, group, async_op=True), Work)
    assert_type(dist.all_reduce(x, op=ReduceOp.SUM, async_op=later), Work | None)
    assert_type(dist.broadcast(x, 0), None)
    assert_type(dist.broadcast(x, src=0, async_op=True), Work)
    assert_type(dist.reduce(x, 0, async_op=True), Work)
    assert_type(dist.all_gather(many, x, group=dist.group.WORLD), None)
    assert_type(dist.all_gather(many, x, async_op=True), Work)
    assert_type(dist.gather(x, many, dst=0, async_op=True), Work)
    assert_type(dist.scatter(x, many, src=0, async_op=True), Work)
    assert_type(dist.barrier(), None)
    assert_type(dist.barrier(async_op=True), Work)


def objects() -> None:
    unfilled = [None] * dist.get_world_size()
    names: list[str | None] = [None]
    dist.all_gather_object(unfilled, {"loss": 0.5})
    dist.all_gather_object(names, "rank")
    dist.gather_object("rank", names if dist.get_rank() == 0 else None, dst=0)
    dist.scatter_object_list(names, ["first"], src=0)
    assert_type(dist.broadcast_object_list(names, src=0), None)
    assert_type(names[0], str | None)


def lists_that_differ_by_rank(config: dict[str, int]) -> None:
    first, size = dist.get_rank() == 0, dist.get_world_size()
    either = [config] if first else [None]
    dist.broadcast_object_list(either, src=0)
    dist.broadcast_object_list([config, "text", None], 0, device="cpu")
    dist.all_gather_object(either, config)
    dist.all_gather_object([None for _ in range(size)], config)
    dist.gather_object(config, either, dst=0)
    dist.gather_object(config, [None] * size if first else None, dst=0)
    dist.scatter_object_list([None], either, src=0)
    dist.scatter_object_list([None], [config] * size if first else None, src=0)
    x, sizes = torch.ones(2), np.array([2])
    dist.all_to_all_single(torch.empty(2), x, sizes, sizes)
    dist.gather(x, [torch.empty(2)] if first else [], dst=0)
    dist.new_group(range(size))


def test_on_one_rank() -> None:
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        group = dist.new_group([0])
        assert_type(group, ProcessGroup)
        assert_type(dist.new_subgroups(1), tuple[ProcessGroup, list[ProcessGroup]])
        collectives(torch.ones(2), [torch.ones(2)], group, later=True)
        objects()
        lists_that_differ_by_rank({"size": 1})
    finally:
        dist.destroy_process_group()


def between_two_ranks(x: Tensor, many: list[Tensor]) -> None:
    assert_type(dist.isend(x, 1), Work)
    assert_type(dist.irecv(x, src=1), Work)
    assert_type(dist.recv(x), int)
    assert_type(dist.recv_object_list([None], src=1), int)
    assert_type(dist.reduce_scatter(x, many, async_op=True), Work)
    assert_type(dist.all_to_all_single(x, x, [1, 1], [1, 1], async_op=True), Work)


def streams() -> None:
    stream = torch.cuda.Stream("cuda:0", priority=-1)
    start, end = torch.cuda.Event(enable_timing=True), stream.record_event()
    assert_type(end, torch.cuda.Event)
    start.record(stream)
    stream.wait_stream(torch.cuda.current_stream())
    assert_type(start.elapsed_time(end), float)
    assert_type(start.query(), bool)
    with torch.cuda.stream(stream):
        torch.zeros(1).record_stream(stream)
    torch.mps.set_per_process_memory_fraction(0.5)
    assert_type(torch.mps.compile_shader("").fill(torch.zeros(1), threads=1), None)


def mistakes(x: Tensor, names: list[str], event: torch.cuda.Event) -> None:
    dist.all_reduce(x).wait()  # error
    dist.all_reduce(0.5)  # error
    dist.all_reduce(x, op="sum")  # error
    dist.all_gather(x, x)  # error
    dist.all_gather_object(names, 1)  # error
    dist.broadcast_object_list("name")  # error
    dist.new_group(2)  # error
    dist.all_reduse(x)  # error
    torch.cuda.Event(timing=True)  # error
    event.elapsed_time(event).seconds  # noqa: B018  # error
    torch.mps.set_per_process_memory_fraction("half")  # error
