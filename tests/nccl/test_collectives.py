"""The collectives on CPU tensors, and the checks that all backends share."""

import pytest
import torch
import torch.distributed as dist

from tests.nccl.arithmetic import MOST_RANKS, Arithmetic
from typedmp import nccl


class TestCpu(Arithmetic):
    devices = ["cpu"] * MOST_RANKS


def pair():
    return [torch.tensor([2.0, 8.0]), torch.tensor([6.0, 4.0])]


RESULTS = {"SUM": [8, 12], "PRODUCT": [12, 32], "MAX": [6, 8], "MIN": [2, 4], "AVG": [4, 6]}


@pytest.mark.parametrize(("code", "name"), list(enumerate(RESULTS)))
def test_every_spelling_of_an_op_means_the_same(code, name):
    theirs = getattr(dist.ReduceOp, name)
    assert nccl.ReduceOp[name] == code
    for op in (nccl.ReduceOp[name], code, theirs, dist.ReduceOp(theirs)):
        tensors = pair()
        nccl.all_reduce(tensors, op=op)
        assert tensors[1].tolist() == RESULTS[name]


@pytest.mark.parametrize("keyword", ["output", "outputs"])
def test_a_list_of_outputs_still_runs_and_warns_at_the_caller(keyword):
    outputs = [torch.zeros(2), torch.zeros(2)]
    with pytest.warns(FutureWarning, match="one tensor as `output`") as caught:
        nccl.reduce(pair(), root=1, **{keyword: outputs})
    assert caught[0].filename == __file__
    assert [tensor.tolist() for tensor in outputs] == [[0, 0], [8, 12]]


def test_parameters_and_inference_tensors_are_written_outside_autograd():
    with torch.inference_mode():
        frozen = torch.ones(2)
    weight = torch.nn.Parameter(torch.ones(2))
    nccl.all_reduce([weight, frozen])
    nccl.broadcast([frozen, weight], 1)
    assert weight.tolist() == frozen.tolist() == [2, 2]
    assert weight.is_leaf


def test_inputs_may_be_slices_of_the_outputs():
    outputs = [torch.tensor([1, 0]), torch.tensor([0, 2])]
    nccl.all_gather([outputs[0][:1], outputs[1][1:]], outputs)
    assert [tensor.tolist() for tensor in outputs] == [[1, 2], [1, 2]]


def test_an_average_of_halves_does_not_overflow():
    tensors = [torch.tensor([60000.0], dtype=torch.half) for _ in range(2)]
    nccl.all_reduce(tensors, op=nccl.ReduceOp.AVG)
    assert tensors[0].item() == 60000


def test_float8_is_moved_but_not_reduced():
    tensors = [tensor.to(torch.float8_e4m3fn) for tensor in pair()]
    outputs = [torch.empty(4, dtype=torch.float8_e4m3fn) for _ in tensors]
    nccl.all_gather(tensors, outputs)
    assert outputs[1].float().tolist() == [2, 8, 6, 4]
    nccl.broadcast(tensors, 1)
    assert tensors[0].float().tolist() == [6, 4]
    for reduction in (nccl.all_reduce, nccl.reduce, lambda t: nccl.reduce_scatter(outputs, t)):
        with pytest.raises(TypeError, match="float8_e4m3fn tensors cannot be reduced"):
            reduction(tensors)


def zeros(*shape, **options):
    return [torch.zeros(shape, **options) for _ in range(2)]


def with_second(tensor):
    return lambda t: nccl.all_reduce([t[0], tensor])


MISTAKES = [
    (lambda t: nccl.all_reduce(t[0]), TypeError, "inputs must be a sequence"),
    (lambda t: nccl.all_reduce(iter(t)), TypeError, "inputs must be a sequence"),
    (lambda t: nccl.all_reduce(t, t[0]), TypeError, "outputs must be a sequence"),
    (lambda t: nccl.all_reduce([]), ValueError, "inputs is empty"),
    (lambda t: nccl.all_reduce(t, t[:1]), ValueError, "outputs has 1 items, but inputs has 2"),
    (with_second(3.0), TypeError, r"inputs\[1\] must be a tensor, not a float"),
    (with_second(torch.ones(2, 1)), ValueError, r"inputs\[1\] has shape \(2, 1\), but inputs\[0\]"),
    (with_second(torch.ones(2).double()), TypeError, r"inputs\[1\] is torch.float64, but inputs"),
    (with_second(torch.ones(2).short()), TypeError, r"inputs\[1\] is torch.int16, which NCCL"),
    (with_second(torch.ones(4)[::2]), ValueError, r"inputs\[1\] is not contiguous"),
    (with_second(torch.ones(2).to_sparse()), TypeError, r"inputs\[1\] must be dense"),
    (with_second(torch.ones(2, device="meta")), ValueError, r"inputs\[1\] is on meta"),
    (with_second(torch.tensor(1j).conj().imag), ValueError, r"inputs\[1\] is a lazily negated"),
    (lambda t: nccl.all_reduce(t, zeros(3)), ValueError, r"outputs\[0\] has shape \(3,\)"),
    (lambda t: nccl.all_reduce(t, [t[0], t[1].int()]), TypeError, r"outputs\[1\] is torch.int32"),
    (lambda t: nccl.all_gather(t, zeros(3)), ValueError, r"outputs\[0\] .* not 2 times"),
    (lambda t: nccl.all_gather(t, zeros(1, 4)), ValueError, r"outputs\[0\] .* not 2 times"),
    (lambda t: nccl.reduce_scatter(t, zeros(2)), ValueError, r"inputs\[0\] .* not 2 times"),
    (lambda t: nccl.reduce_scatter(t, [torch.zeros(1)] * 2), ValueError, "the same tensor"),
    (lambda t: nccl.broadcast(t, 2), ValueError, "root must be from 0 to 1, not 2"),
    (lambda t: nccl.reduce(t, root=-1), ValueError, "root must be from 0 to 1, not -1"),
    (lambda t: nccl.reduce(t, root=1.0), TypeError, "root must be an int"),
    (lambda t: nccl.reduce(t, None, nccl.ReduceOp.PRODUCT), TypeError, "root must be an int"),
    (lambda t: nccl.reduce(t, torch.zeros(3)), ValueError, r"output has shape \(3,\)"),
    (lambda t: nccl.reduce(t, t[0], outputs=t), ValueError, "pass `output` alone"),
    (lambda t: nccl.all_reduce(t, op=5), ValueError, "5 is not a valid ReduceOp"),
    (lambda t: nccl.all_reduce(t, op="sum"), TypeError, "op must be a ReduceOp"),
    (lambda t: nccl.all_reduce(t, op=dist.ReduceOp.BXOR), ValueError, "not BXOR"),
    (lambda t: nccl.all_reduce(zeros(2, dtype=torch.long), op=4), TypeError, "AVG would round"),
    (lambda t: nccl.all_reduce(t, streams=[None]), ValueError, "streams has 1 items"),
    (lambda t: nccl.all_reduce(t, streams=[None, 0]), TypeError, r"streams\[1\] must be"),
    (lambda t: nccl.all_reduce(t, comms=[]), ValueError, "comms is for CUDA tensors"),
    (lambda t: nccl.is_available(t[0]), TypeError, "tensors must be a sequence"),
    (lambda t: nccl.init_rank(2, bytes(128), 2), ValueError, "rank must be from 0"),
    (lambda t: nccl.init_rank(1, b"id", 0), ValueError, "128 bytes from unique_id"),
    (lambda t: nccl.init_rank(1, "id", 0), TypeError, "bytes from unique_id"),
]


@pytest.mark.parametrize(("call", "error", "message"), MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(call, error, message):
    tensors = pair()
    with pytest.raises(error, match=message):
        call(tensors)
    assert [tensor.tolist() for tensor in tensors] == [[2, 8], [6, 4]]


def test_is_available_says_whether_the_inputs_are_accepted():
    assert nccl.is_available(pair())
    assert not nccl.is_available([])
    assert not nccl.is_available([torch.ones(4)[::2]])


@pytest.mark.skipif(dist.is_nccl_available(), reason="needs a torch built without NCCL")
def test_a_build_without_nccl_says_so():
    with pytest.raises(RuntimeError, match="built without NCCL"):
        nccl.version()
    for call in (nccl.unique_id, lambda: nccl.init_rank(1, bytes(128), 0)):
        with pytest.raises(RuntimeError, match=r"use typedmp\.distributed\.init"):
            call()
