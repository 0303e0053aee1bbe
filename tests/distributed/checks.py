"""What every rank asserts about the collectives, on whichever device its group computes.

Each check gets a world of its own, so that one failure does not spoil the rest.
"""

import math
import threading
import time
from dataclasses import dataclass

import pytest
import torch
import torch.distributed as dist

from tests.distributed.launch import attempt
from typedmp.distributed import MismatchError, ReduceOp, init

VALUE_CHECKS = {}
MISMATCH_CHECKS = {}


def values(function):
    """Registers a check that holds with and without `check=True`, for any number of ranks."""
    VALUE_CHECKS[function.__name__] = function
    return function


def mismatches(function):
    """Registers a check that needs `check=True` and several ranks."""
    MISMATCH_CHECKS[function.__name__] = function
    return function


def run_one(name, check, device):
    with init(timeout=60, check=check, device=device) as world:
        (VALUE_CHECKS | MISMATCH_CHECKS)[name](world)
        world.barrier()


def run_all(device):
    return {case: attempt(run_one, *case, device) for case in CASES}


def data(group, rank=None, *, shape=(6, 2), dtype=torch.float32):
    """Small whole numbers that differ by rank and by position."""
    rank = group.rank if rank is None else rank
    numbers = (torch.arange(math.prod(shape)) * (rank + 1) + rank) % 5
    if dtype.is_complex:
        numbers = torch.complex(numbers.float(), numbers.float() + 1)
    return numbers.to(dtype).view(shape).to(group.device)


def everyone(group, **options):
    return torch.stack([data(group, rank, **options) for rank in range(group.size)])


def same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    wide = torch.complex128
    torch.testing.assert_close(actual.detach().cpu().to(wide), expected.cpu().to(wide))


def ring(group):
    return (group.rank + 1) % group.size, (group.rank - 1) % group.size


def pass_on(group, tensor, into):
    """Sends to the next rank and receives from the one before, with calls that block."""
    after, before = ring(group)
    if group.rank == 0:
        group.send(tensor, after)
    received = group.recv(into, before)
    if group.rank != 0:
        group.send(tensor, after)
    return received


def exercise(group, make, expected):
    """Runs every call on `make()`, whose values on all ranks are `expected`."""
    last, mine, total = group.size - 1, expected[group.rank], expected.sum(0)
    for asynchronous in (False, True):

        def call(method, *args, asynchronous=asynchronous, **options):
            result = method(*args, **options, async_op=asynchronous)
            return result.wait() if asynchronous else result

        tensor = make()
        assert call(group.all_reduce, tensor) is tensor
        same(tensor, total)
        tensor = make()
        assert call(group.reduce, tensor, last) is (tensor if group.rank == last else None)
        same(tensor, total if group.rank == last else mine)
        tensor = make()
        assert call(group.broadcast, tensor, last) is tensor
        same(tensor, expected[last])
        tensor = make()
        same(call(group.all_gather, tensor), expected)
        if tensor.dim():
            same(call(group.reduce_scatter, tensor), total.tensor_split(group.size)[group.rank])
            parts = expected.tensor_split(group.size, dim=1)[group.rank]
            same(call(group.all_to_all, tensor), parts.flatten(0, 1))
        same(tensor, mine)
        after, before = ring(group)
        into = make()
        (got,) = call(group.exchange, recvs=[(into, before)], sends=[(tensor, after)])
        assert got is into
        same(into, expected[before])
    if group.size > 1:
        same(pass_on(group, make(), make()), expected[ring(group)[1]])


@values
def identity(world):
    assert (world.rank, world.size) == (dist.get_rank(), dist.get_world_size())
    assert world.local_rank == world.rank
    assert world.ranks == tuple(range(world.size))
    assert world.process_group is dist.group.WORLD
    assert repr(world) == f"<World: rank {world.rank} of {world.size} on {world.device}>"


@values
def shapes(world):
    for shape in [(6, 2), (6,), (), (0,), (6, 0), (6, 1, 3), (60_000,)]:
        exercise(world, lambda shape=shape: data(world, shape=shape), everyone(world, shape=shape))


@values
def cpu_tensors(world):
    exercise(world, lambda: data(world).cpu(), everyone(world))


@values
def strided_views(world):
    bases = []

    def every_other_column():
        bases.append(torch.full((7, 4), -1.0, device=world.device))
        return bases[-1][1:, ::2].copy_(data(world))

    exercise(world, every_other_column, everyone(world))
    assert all((base[:, 1::2] == -1).all() and (base[0] == -1).all() for base in bases)
    # One rank's memory is in another order than the others'.
    exercise(
        world, lambda: data(world) if world.rank else data(world).T.contiguous().T, everyone(world)
    )
    exercise(world, lambda: torch.cat([data(world)] * 2)[6:], everyone(world))
    # Contiguous, although a dimension of size one has a stride of its own.
    odd = everyone(world, shape=(1, 6)).mT
    exercise(world, lambda: data(world, shape=(1, 6)).T, odd)


@values
def conjugate_and_negative_views(world):
    options = {"dtype": torch.complex64}
    exercise(world, lambda: data(world, **options), everyone(world, **options))
    exercise(world, lambda: data(world, **options).conj(), everyone(world, **options).conj())
    options["shape"] = ()
    exercise(world, lambda: data(world, **options).conj().imag, -everyone(world, **options).imag)


@values
def parameters_and_inference_tensors(world):
    exercise(world, lambda: torch.nn.Parameter(data(world)), everyone(world))
    exercise(world, lambda: data(world).T.contiguous().requires_grad_().T, everyone(world))
    exercise(world, torch.inference_mode()(lambda: data(world)), everyone(world))
    with torch.inference_mode():
        exercise(world, lambda: data(world), everyone(world))
        out = torch.empty(world.size, 6, 2, device=world.device)
        same(world.all_gather(data(world), out=out), everyone(world))
        assert world.all_gather_object(world.rank) == list(range(world.size))
    with pytest.raises(ValueError, match="out is an inference tensor"):
        world.all_gather(data(world), out=out)


@values
def reductions(world):
    floats = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
    for dtype in [*floats, torch.uint8, torch.int8, torch.int32, torch.int64, torch.bool]:
        exact = everyone(world, dtype=dtype).double()
        results = {
            "SUM": exact.sum(0),
            "PRODUCT": exact.prod(0),
            "MAX": exact.amax(0),
            "MIN": exact.amin(0),
        }
        for name, result in results.items():
            for op in (ReduceOp[name], getattr(dist.ReduceOp, name)):
                reduced = world.all_reduce(data(world, dtype=dtype), op)
                assert torch.equal(reduced.view(torch.uint8), result.to(dtype).view(torch.uint8))
    for dtype in [*floats, torch.complex64]:
        mean = everyone(world, dtype=dtype).mean(0)
        tolerance = {"rtol": 4 * torch.finfo(dtype).eps, "atol": 0}
        average = world.all_reduce(data(world, dtype=dtype), dist.ReduceOp.AVG)
        torch.testing.assert_close(average, mean, **tolerance)
        part = world.reduce_scatter(data(world, dtype=dtype), ReduceOp.AVG)
        torch.testing.assert_close(part, mean.chunk(world.size)[world.rank], **tolerance)
        if (at_root := world.reduce(data(world, dtype=dtype), op=ReduceOp.AVG)) is not None:
            torch.testing.assert_close(at_root, mean, **tolerance)
    large = torch.tensor(49152.0, dtype=torch.half, device=world.device)
    assert world.all_reduce(large, ReduceOp.AVG).item() == pytest.approx(49152, rel=0.01)


@values
def any_dtype_moves(world):
    for dtype in (torch.int16, torch.uint16, torch.uint64, torch.float8_e5m2, torch.bool):
        rows = [data(world, rank, dtype=dtype) for rank in range(world.size)]
        expected, mine = torch.stack([row.float() for row in rows]), rows[world.rank]
        same(world.all_gather(mine).float(), expected)
        same(world.all_gather(mine[:1, 1]).float(), expected[:, :1, 1])
        assert world.all_gather(mine[:0]).shape == (world.size, 0, 2)
        same(world.broadcast(mine.clone()).float(), expected[0])
        parts = expected.chunk(world.size, dim=1)[world.rank]
        same(world.all_to_all(mine).float(), parts.flatten(0, 1))
        if world.size > 1:
            same(pass_on(world, mine, mine.clone()).float(), expected[ring(world)[1]])


@values
def outputs_of_each_shape(world):
    size, expected = world.size, everyone(world)
    transposed = torch.empty(2, 6 * size).T
    for out in (torch.empty(size, 6, 2), torch.empty(size * 12), transposed):
        out = out.to(world.device)
        assert world.all_gather(data(world), out=out) is out
        same(out.reshape(expected.shape), expected)
        part = torch.empty(2, 6, device=world.device).T
        assert world.reduce_scatter(out, out=part) is part
        same(part, data(world) * size)
    whole = torch.zeros_like(expected)
    same(world.all_gather(whole[world.rank].copy_(data(world)), out=whole), expected)


@values
def uneven_all_to_all(world):
    def rows(src, dst):
        return torch.full(((2 * src + dst) % 3, 2), 10 * src + dst, dtype=torch.int16)

    sent = [rows(world.rank, dst) for dst in range(world.size)]
    received = world.all_to_all(torch.cat(sent).to(world.device), [len(part) for part in sent])
    same(received, torch.cat([rows(src, world.rank) for src in range(world.size)]))


@values
def work_in_any_order(world):
    first = world.all_reduce(data(world).T, async_op=True)
    second = world.all_gather(data(world), async_op=True)
    same(second.wait(), everyone(world))
    same(first.wait(), everyone(world).sum(0).T)
    average = world.all_reduce(torch.ones(1, device=world.device), ReduceOp.AVG, async_op=True)
    assert average.wait() is average.wait()
    assert average.wait().item() == pytest.approx(1)


@values
def reductions_to_a_root_overlap(world):
    whole = everyone(world)
    expected = {
        ReduceOp.SUM: whole.sum(0),
        ReduceOp.PRODUCT: whole.prod(0),
        ReduceOp.MAX: whole.amax(0),
        ReduceOp.MIN: whole.amin(0),
        ReduceOp.AVG: whole.mean(0),
    }
    calls = [(op, root, data(world)) for op in expected for root in range(world.size)]
    works = [world.reduce(tensor, root, op, async_op=True) for op, root, tensor in calls]
    for work in works if world.rank else reversed(works):
        work.wait()
    for op, root, tensor in calls:
        same(tensor, expected[op] if world.rank == root else data(world))
    flags = torch.tensor([True, world.rank == world.size - 1, False], device=world.device)
    if (anyone := world.reduce(flags)) is not None:
        assert anyone.view(torch.uint8).tolist() == [1, 1, 0]


@values
def messages_cross_and_keep_their_tags(world):
    if world.size == 1:
        with pytest.raises(ValueError, match="cannot send to itself"):
            world.send(data(world), 0)
        return
    after, before = ring(world)
    sends = [
        world.send(torch.full((tag + 1,), world.rank + number), after, tag=tag, async_op=True)
        for number, tag in enumerate([1, 0, 1])
    ]
    assert world.recv(torch.tensor([0]), before).tolist() == [before + 1]
    assert world.recv(torch.tensor([0, 0]), before, tag=1).tolist() == [before] * 2
    assert world.recv(torch.tensor([0, 0]), before, tag=1).tolist() == [before + 2] * 2
    assert [work.wait() for work in sends] == [None] * 3
    incoming = world.recv(torch.tensor(-1), before, async_op=True)
    world.send(torch.tensor(world.rank), after)
    assert incoming.wait() == before


@dataclass
class Report:
    rank: int
    text: str


@values
def a_ring_may_begin_with_either_call(world):
    after, before = ring(world)
    large = {"shape": (2**20,)}  # too large for any buffer on the way
    if world.size > 1:
        incoming = world.recv(data(world, **large), before, async_op=True)
        world.send(data(world, **large), after)
        same(incoming.wait(), data(world, before, **large))
        outgoing = world.send(data(world, **large), after, async_op=True)
        same(world.recv(data(world, **large), before), data(world, before, **large))
        outgoing.wait()


@values
def an_exchange_pairs_messages_in_order(world):
    after, before = ring(world)
    mine = data(world)
    halves = world.exchange(
        sends=[(mine, after), (-mine, before)],
        recvs=[(torch.empty(6, 2), before), (torch.empty_like(mine), after)],
    )
    same(halves[0], data(world, before))
    same(halves[1], -data(world, after))
    large = data(world, shape=(2**20,))
    world.exchange(sends=[(large, after)], recvs=[(large, before)])
    same(large, data(world, before, shape=(2**20,)))
    assert world.exchange() == []
    if world.rank < 2 <= world.size:  # the other ranks make no call
        direction = "recvs" if world.rank else "sends"
        world.exchange(**{direction: [(mine, 1 - world.rank)]})
        same(mine, data(world, 0))


@values
def objects(world):
    reports = [Report(rank, "x" * 1000 * rank) for rank in range(world.size)]
    last = world.size - 1
    assert world.all_gather_object(reports[world.rank]) == reports
    assert world.broadcast_object(reports[world.rank], last) == reports[last]
    unpicklable = threading.Lock()
    assert world.broadcast_object(None if world.rank == 0 else unpicklable) is None
    for call in (world.all_gather_object, lambda obj: world.broadcast_object(obj, last)):
        with pytest.raises(TypeError, match=f"object of rank {last} cannot be pickled.*lock"):
            call(unpicklable if world.rank == last else 1)


@values
def barrier_waits_for_the_last_rank(world):
    if world.rank == world.size - 1:
        time.sleep(0.2)
    arrived = time.time()
    world.barrier()
    left = time.time()
    assert left >= max(world.all_gather_object(arrived))


@values
def subgroups(world):
    members = sorted({world.size - 1, world.size // 2})
    group = world.subgroup(reversed(members))
    if world.rank in members:
        assert group.ranks == tuple(members)
        assert group.rank == members.index(world.rank)
        exercise(group, lambda: data(group), everyone(group))
        assert group.broadcast_object(world.rank) == members[0]
    else:
        assert group is None
    half = world.split(world.rank % 2)
    assert half.all_gather_object(world.rank) == list(range(world.rank % 2, world.size, 2))
    theirs = dist.new_group([0])
    if world.rank == 0:
        assert world.adopt(theirs).ranks == (0,)
    else:
        with pytest.raises(TypeError, match="ProcessGroup that holds this rank"):
            world.adopt(theirs)


@values
def mistakes_are_named_and_leave_the_group_usable(world):
    tensor, size = data(world), world.size
    for call, error, message in [
        (lambda: world.all_reduce([tensor]), TypeError, "tensor must be a tensor, not a list"),
        (lambda: world.all_reduce(tensor.to_sparse()), TypeError, "must be dense"),
        (lambda: world.all_reduce(tensor.to("meta")), ValueError, "has no data"),
        (lambda: world.all_reduce(tensor, 1), TypeError, "op must be a ReduceOp"),
        (lambda: world.all_reduce(tensor, dist.ReduceOp.BOR), ValueError, "not BOR"),
        (lambda: world.all_reduce(tensor.int(), ReduceOp.AVG), TypeError, "AVG would round"),
        (lambda: world.all_reduce(tensor.short()), TypeError, "int16 tensors cannot be reduced"),
        (lambda: world.all_reduce(tensor.to(torch.float8_e5m2)), TypeError, "cannot be reduced"),
        (lambda: world.all_reduce(tensor.cfloat(), ReduceOp.MAX), TypeError, "not by MAX"),
        (lambda: world.all_reduce(tensor[0].expand(2, 2)), ValueError, "expanded view"),
        (lambda: world.reduce(tensor, ReduceOp.SUM), TypeError, "root must be an int"),
        (lambda: world.broadcast(tensor, size), ValueError, f"root must be from 0 to {size - 1}"),
        (lambda: world.broadcast_object(1, -1), ValueError, "root must be from 0"),
        (lambda: world.all_gather(tensor, out=tensor[0]), ValueError, r"out has shape \(2,\)"),
        (lambda: world.all_gather(tensor, out=tensor.int()), TypeError, "out is torch.int32"),
        (lambda: world.reduce_scatter(tensor[0, 0]), ValueError, "cannot be split evenly"),
        (lambda: world.all_to_all(tensor, [1] * size), ValueError, "splits must be"),
        (lambda: world.send(tensor, world.rank), ValueError, "cannot send to itself"),
        (lambda: world.recv(tensor, size), ValueError, "src must be from 0"),
        (lambda: world.recv(tensor, 0, tag=-1), ValueError, "tag must be from 0"),
        (lambda: world.exchange(sends=(tensor, 0)), TypeError, "sends must hold .* pairs"),
        (lambda: world.exchange(recvs=[(tensor, size)]), ValueError, r"rank of recvs\[0\] must"),
        (lambda: world.exchange(sends=[(tensor, world.rank)]), ValueError, "sends to itself"),
        (lambda: world.subgroup([0, 0]), ValueError, "ranks must be distinct"),
        (lambda: world.subgroup([size]), ValueError, "ranks must be distinct"),
        (lambda: world.subgroup([]), ValueError, "ranks must be distinct"),
    ]:
        with pytest.raises(error, match=message):
            call()
    same(world.all_reduce(tensor), everyone(world).sum(0))


@mismatches
def one_error_on_every_rank(world):
    odd = world.rank == world.size - 1
    with pytest.raises(MismatchError) as caught:
        world.all_reduce(data(world, dtype=torch.int32 if odd else torch.float32))
    others = ", ".join(map(str, range(world.size - 1)))
    assert str(caught.value).splitlines() == [
        "the ranks are making different calls:",
        f"  rank{'s' * (world.size > 2)} {others}: "
        f"all_reduce(float32[6, 2] on {world.device.type}, SUM)",
        f"  rank {world.size - 1}: all_reduce(int32[6, 2] on {world.device.type}, SUM)",
    ]


@mismatches
def every_call_is_compared(world):
    odd = world.rank == 1
    tensor = data(world)
    collectives = [world.all_reduce, world.reduce, world.broadcast, world.all_gather]
    for collective in [*collectives, world.reduce_scatter, world.all_to_all]:
        for other in (data(world, shape=(12, 2)), tensor.view(12), tensor.double()):
            with pytest.raises(MismatchError, match=collective.__name__):
                collective(other if odd else tensor, async_op=True)
    many_dimensions = [1] * 100
    for call, message in [
        (lambda: world.all_reduce(tensor, ReduceOp.MAX if odd else ReduceOp.SUM), "MAX"),
        (lambda: world.all_reduce(tensor.int() if odd else tensor, ReduceOp.AVG), "int32"),
        (lambda: world.broadcast(tensor, int(odd)), "root=1"),
        (lambda: world.broadcast_object(0, int(odd)), "root=1"),
        (lambda: world.barrier() if odd else world.all_gather_object(0), "barrier"),
        (lambda: world.subgroup([int(odd)]), r"subgroup\(\[1\]\)"),
        (lambda: world.all_gather(torch.ones(*many_dimensions, 1 + odd)), r"\.\.\. #"),
    ]:
        with pytest.raises(MismatchError, match=message):
            call()
    same(world.all_reduce(tensor), everyone(world).sum(0))


@mismatches
def both_ends_of_a_message_are_told(world):
    if world.rank > 1:
        return
    call = world.recv if world.rank else world.send
    tensor = torch.full((2 if world.rank else 100,), float(world.rank))
    with pytest.raises(MismatchError, match=r"send\(float32\[100\].*\n.*recv\(float32\[2\]"):
        call(tensor, 1 - world.rank)
    assert (tensor == world.rank).all()
    # The refused message must not be taken for the next one.
    tensor = torch.full((100,), 7.0 + world.rank)
    call(tensor, 1 - world.rank)
    assert (tensor == 7).all()


@mismatches
def both_ends_of_an_exchange_are_told(world):
    if world.rank < 2:
        pairs = [(torch.ones(2 + world.rank), 1 - world.rank)]
        # On NCCL a refused transfer has already begun, so this one stays on the CPU.
        if world.device.type == "cpu":
            with pytest.raises(MismatchError, match=r"send\(float32\[2\].*\n.*recv\(float32\[3"):
                world.exchange(**{"recvs" if world.rank else "sends": pairs})


VALUE_CASES = [(name, check) for name in VALUE_CHECKS for check in (False, True)]
CASES = VALUE_CASES + [(name, True) for name in MISMATCH_CHECKS]
