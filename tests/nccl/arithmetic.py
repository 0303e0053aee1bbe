"""One property suite for every backend: each collective against plain Python arithmetic.

A subclass of `Arithmetic` says which devices to use. Values are small whole numbers, so that every
dtype holds every result exactly, in whatever order a backend adds.
"""

import math

import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from typedmp import nccl

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.int32, torch.int64]
EXPECTED = {
    nccl.ReduceOp.SUM: sum,
    nccl.ReduceOp.PRODUCT: math.prod,
    nccl.ReduceOp.MAX: max,
    nccl.ReduceOp.MIN: min,
    nccl.ReduceOp.AVG: lambda column: sum(column) / len(column),
}
MOST_RANKS = 4


class Case:
    """Random inputs, one on each of the first few `devices`."""

    def __init__(self, data, devices, *, scattered=False):
        self.count = data.draw(st.integers(1, min(len(devices), MOST_RANKS)), "ranks")
        self.devices = devices[: self.count]
        self.root = data.draw(st.integers(0, self.count - 1), "root")
        dtypes = [*FLOATS, *INTEGERS, torch.uint8, torch.bool]
        if devices[0] == "mps":
            dtypes.remove(torch.float64)
        self.dtype = data.draw(st.sampled_from(dtypes), "dtype")
        ops = [op for op in EXPECTED if self.dtype in FLOATS or op is not nccl.ReduceOp.AVG]
        self.op = data.draw(st.sampled_from(ops), "op")
        self.shape = tuple(data.draw(st.lists(st.integers(0, 3), max_size=2), "shape"))
        whole = [(self.count, *self.shape), (self.count * math.prod(self.shape),)]
        if self.shape:
            whole.append((self.count * self.shape[0], *self.shape[1:]))
        self.whole = data.draw(st.sampled_from(whole), "shape of all parts")
        shape = self.whole if scattered else self.shape
        low, high = {torch.bool: (0, 1), torch.uint8: (0, 3)}.get(self.dtype, (-3, 3))
        size = math.prod(shape)
        row = st.lists(st.integers(low, high), min_size=size, max_size=size)
        self.rows = [data.draw(row, "values") for _ in self.devices]
        self.inputs = [
            torch.tensor(row, dtype=self.dtype, device=device).view(shape)
            for row, device in zip(self.rows, self.devices, strict=True)
        ]

    def outputs(self, shape):
        return [torch.ones(shape, dtype=self.dtype, device=device) for device in self.devices]

    def reduced(self):
        return [EXPECTED[self.op](column) for column in zip(*self.rows, strict=True)]

    def assert_holds(self, tensor, values):
        actual, expected = tensor.cpu().flatten(), torch.tensor(values, dtype=torch.float64)
        expected = expected.to(self.dtype)
        if self.dtype is torch.bool:
            actual, expected = actual.view(torch.uint8), expected.to(torch.uint8)
        # NCCL divides each term of an average, and so rounds more than once.
        error = 8 * torch.finfo(self.dtype).eps if self.op is nccl.ReduceOp.AVG else 0
        torch.testing.assert_close(actual, expected, rtol=0, atol=error)

    def assert_inputs_kept(self, *, but=None):
        for rank, (tensor, row) in enumerate(zip(self.inputs, self.rows, strict=True)):
            if rank != but:
                self.assert_holds(tensor, row)


def cases(test):
    # Each subclass runs the same functions.
    return settings(suppress_health_check=list(HealthCheck))(given(data=st.data())(test))


class Arithmetic:
    devices: list[str]

    @cases
    def test_all_reduce_in_place(self, data):
        case = Case(data, self.devices)
        nccl.all_reduce(case.inputs, op=case.op)
        for tensor in case.inputs:
            case.assert_holds(tensor, case.reduced())

    @cases
    def test_all_reduce_into_outputs(self, data):
        case = Case(data, self.devices)
        outputs = case.outputs(case.shape)
        nccl.all_reduce(case.inputs, outputs, case.op)
        for tensor in outputs:
            case.assert_holds(tensor, case.reduced())
        case.assert_inputs_kept()

    @cases
    def test_reduce_in_place(self, data):
        case = Case(data, self.devices)
        nccl.reduce(case.inputs, root=case.root, op=case.op)
        case.assert_holds(case.inputs[case.root], case.reduced())
        case.assert_inputs_kept(but=case.root)

    @cases
    def test_reduce_into_output(self, data):
        case = Case(data, self.devices)
        output = case.outputs(case.shape)[case.root]
        nccl.reduce(case.inputs, output, case.root, case.op)
        case.assert_holds(output, case.reduced())
        case.assert_inputs_kept()

    @cases
    def test_broadcast(self, data):
        case = Case(data, self.devices)
        nccl.broadcast(case.inputs, case.root)
        for tensor in case.inputs:
            case.assert_holds(tensor, case.rows[case.root])

    @cases
    def test_all_gather(self, data):
        case = Case(data, self.devices)
        outputs = case.outputs(case.whole)
        nccl.all_gather(case.inputs, outputs)
        for tensor in outputs:
            case.assert_holds(tensor, [value for row in case.rows for value in row])
        case.assert_inputs_kept()

    @cases
    def test_reduce_scatter(self, data):
        case = Case(data, self.devices, scattered=True)
        outputs = case.outputs(case.shape)
        nccl.reduce_scatter(case.inputs, outputs, case.op)
        size = math.prod(case.shape)
        for rank, tensor in enumerate(outputs):
            case.assert_holds(tensor, case.reduced()[rank * size : (rank + 1) * size])
        case.assert_inputs_kept()
