"""What reaches torch's NCCL binding, shown with fake CUDA tensors and no GPU.

A CPU build records the calls. A CUDA build without a device also hands them to the real binding,
whose own checks run before it looks for a GPU; `make matrix` runs that.
"""

import contextlib
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch._subclasses.fake_tensor import FakeTensorMode

from typedmp import nccl
from typedmp._torch import nccl as binding

real_binding = pytest.mark.skipif(
    not binding.is_built() or torch.cuda.is_available(),
    reason="needs a CUDA build of torch and no GPU",
)


@pytest.fixture
def on_gpus():
    """Makes one fake tensor of a shape on each of three GPUs."""
    if torch.cuda.is_available():
        pytest.skip("tests/gpu uses the real devices")
    with FakeTensorMode():
        yield lambda *shape, dtype=torch.float32: [
            torch.empty(shape, dtype=dtype, device=f"cuda:{index}") for index in range(3)
        ]


@pytest.fixture
def calls(monkeypatch):
    """Records the binding's calls, and copies between devices, with tensors as their device."""
    recorded = []

    def plain(value):
        if isinstance(value, list):
            return [plain(item) for item in value]
        assert not isinstance(value, nccl.ReduceOp)
        return value.device.index if isinstance(value, torch.Tensor) else value

    def record(*arguments):
        recorded.append(plain(list(arguments)))

    monkeypatch.setattr(binding, "call", record)
    monkeypatch.setattr(torch.Tensor, "copy_", lambda *pair, **_: record("copy", *pair))
    return recorded


GPUS = [0, 1, 2]


def test_arguments_arrive_in_the_bindings_order_with_its_codes(on_gpus, calls):
    nccl.all_reduce(on_gpus(2), op=dist.ReduceOp.AVG)
    nccl.reduce(on_gpus(2), root=2, op=dist.ReduceOp.MAX, streams=[None] * 3)
    nccl.broadcast(on_gpus(2))
    nccl.all_gather(on_gpus(2), on_gpus(6))
    nccl.reduce_scatter(on_gpus(6), on_gpus(2), dist.ReduceOp.PRODUCT)
    nccl.all_reduce(on_gpus(2, dtype=torch.bool))
    assert calls == [
        ["all_reduce", GPUS, GPUS, 4, None, None],
        ["reduce", GPUS, 2, 2, 2, [None] * 3, None],
        ["broadcast", GPUS, 0, None, None],
        ["all_gather", GPUS, GPUS, None, None],
        ["reduce_scatter", GPUS, GPUS, 1, None, None],
        ["all_reduce", GPUS, GPUS, 2, None, None],
    ]


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.9.0+cu128", [["copy", 0, 2], ["broadcast", GPUS, 0, None, None]]),
        ("2.13.0", [["copy", 0, 2], ["broadcast", GPUS, 0, None, None]]),
        ("2.14.1+cu130", [["broadcast", GPUS, 2, None, None]]),
    ],
)
def test_broadcast_honours_root_where_torch_does_not(
    on_gpus, calls, monkeypatch, version, expected
):
    tensors = on_gpus(2)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    nccl.broadcast(tensors, 2)
    assert calls == expected


def test_devices_are_checked(on_gpus, calls):
    a, b, c = on_gpus(2)
    with pytest.raises(ValueError, match=r"inputs\[2\] and inputs\[0\] are both on cuda:0"):
        nccl.all_reduce([a, b, a])
    with pytest.raises(ValueError, match=r"inputs\[1\] is on cpu and inputs\[0\] on cuda:0"):
        nccl.all_reduce([a, torch.empty(2)])
    with pytest.raises(ValueError, match=r"outputs\[1\] is on cuda:2, but inputs\[1\] is on"):
        nccl.all_reduce([a, b], [a, c])
    with pytest.raises(ValueError, match=r"output is on cuda:0, but inputs\[1\] is on cuda:1"):
        nccl.reduce([a, b], a, root=1)
    assert calls == []
    assert nccl.is_available([a, b]) == binding.is_built()
    assert not nccl.is_available([a, a])


def test_communicators_are_checked_and_unwrapped(on_gpus, calls):
    comms = [nccl.Communicator(3, rank, f"capsule {rank}") for rank in range(3)]
    with pytest.raises(ValueError, match=r"comms\[0\] is rank 2"):
        nccl.broadcast(on_gpus(2), comms=comms[::-1])
    with pytest.raises(TypeError, match=r"comms\[0\] must come from"):
        nccl.broadcast(on_gpus(2), comms=[None] * 3)
    one = on_gpus(2)[:1]
    for collective in (nccl.all_gather, nccl.reduce_scatter):
        with pytest.raises(ValueError, match="needs the tensors of all 3 ranks"):
            collective(one, one, comms=comms[1:2])
    nccl.all_reduce(one, comms=comms[1:2])
    assert calls == [["all_reduce", [0], [0], 0, None, ["capsule 1"]]]


def test_init_rank_says_what_to_use_where_torch_cannot_run_it(monkeypatch):
    def broken(*_):
        raise SystemError("PY_SSIZE_T_CLEAN macro must be defined for '#' formats")

    monkeypatch.setattr(binding, "call", broken)
    with pytest.raises(RuntimeError, match=r"version of Python.* typedmp\.distributed\.init"):
        nccl.init_rank(1, bytes(128), 0)


@contextlib.contextmanager
def passes_the_checks():
    """The binding asks for a communicator, and so for a GPU, only after all of its checks."""
    with pytest.raises(RuntimeError, match=r"NCCL Error|NVIDIA driver|CUDA (driver|error)"):
        yield


@real_binding
@pytest.mark.parametrize(
    "dtype", ["half", "bfloat16", "float", "double", "int8", "uint8", "int32", "int64", "bool"]
)
def test_the_real_binding_accepts_our_calls(on_gpus, dtype):
    def make(*shape):
        return on_gpus(*shape, dtype=getattr(torch, dtype))

    for call in (
        lambda: nccl.all_reduce(make(2, 2)),
        lambda: nccl.all_reduce(make(2), make(2), dist.ReduceOp.MAX, [None] * 3),
        lambda: nccl.reduce(make(2), make(2)[1], 1, nccl.ReduceOp.MIN),
        lambda: nccl.broadcast(make(2)),
        lambda: nccl.broadcast(make(2), 2, [None] * 3),
        lambda: nccl.all_gather(make(2), make(3, 2)),
        lambda: nccl.reduce_scatter(make(6, 2), make(2, 2)),
    ):
        with passes_the_checks():
            call()


@real_binding
@pytest.mark.parametrize(
    "spoil",
    [
        lambda make: [],
        lambda make: make(2)[:1] * 2,
        lambda make: [make(2)[0], make(3)[1]],
        lambda make: [make(2)[0], make(2, dtype=torch.half)[1]],
        lambda make: [make(2)[0], torch.empty(2)],
        lambda make: [tensor.t() for tensor in make(2, 2)],
    ],
)
def test_what_the_real_binding_refuses_we_refuse_first(on_gpus, spoil):
    inputs = spoil(on_gpus)
    with pytest.raises(RuntimeError) as theirs:
        torch.cuda.nccl.all_reduce(inputs)
    # This also shows that `passes_the_checks` can tell the two kinds of error apart.
    with pytest.raises(AssertionError), passes_the_checks():
        raise theirs.value
    with pytest.raises((TypeError, ValueError), match="inputs"):
        nccl.all_reduce(inputs)


@real_binding
def test_the_version_that_honours_root_matches_the_header():
    header = (Path(torch.__file__).parent / "include/torch/csrc/cuda/nccl.h").read_text()
    parameters = header.partition("void broadcast(")[2].partition(")")[0]
    assert ("root" in parameters) == binding.broadcast_honours_root()


@real_binding
def test_version_and_identifiers_come_from_the_real_binding(monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    assert nccl.version() == torch.cuda.nccl.version()
    uid = nccl.unique_id()
    assert len(uid) == 128
    with pytest.raises(RuntimeError, match=r"use typedmp\.distributed\.init"):
        nccl.init_rank(1, uid, 0)
