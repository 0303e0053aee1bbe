"""Handles can be matched exhaustively, and containers and transports keep their types."""

from typing import Literal, Self, assert_never, assert_type

import torch
from torch import Tensor

from typedmp.sharing import (
    CpuHandle,
    CpuTransport,
    CudaHandle,
    CudaTransport,
    CustomHandle,
    Handle,
    MpsHandle,
    MpsTransport,
    Shareable,
    Shared,
    Transport,
    open_shared,
    register_transport,
    release,
    share,
)


class Replay:
    def __init__(self, frames: Tensor) -> None:
        self.frames = frames

    def shared_state(self) -> Tensor:
        return self.frames

    @classmethod
    def from_shared_state(cls, state: Tensor) -> Self:
        return cls(state)


class ByShape:
    device_type = "meta"

    def share(self, tensor: Tensor) -> list[int]:
        return list(tensor.shape)

    def open(self, handle: list[int]) -> Tensor:
        return torch.empty(handle, device="meta")

    def release(self, handle: list[int]) -> None:
        handle.clear()


def by_class(handle: Handle) -> str:
    match handle:
        case CpuHandle():
            assert_type(handle.kind, Literal["cpu"])
            return "host"
        case CudaHandle() | MpsHandle() | CustomHandle():
            return "device"
        case _:
            assert_never(handle)


def by_kind(handle: Handle) -> str:
    match handle.kind:
        case "cpu":
            assert_type(handle, CpuHandle)
            return "host"
        case "cuda" | "mps" | "custom":
            return "device"
        case _:
            assert_never(handle)


def test_a_tensor_has_a_handle() -> None:
    handle = share(torch.ones(2))
    assert_type(handle, Handle)
    assert_type(open_shared(handle), Tensor)
    assert by_class(handle) == by_kind(handle) == "host"
    release(handle)


def test_a_container_keeps_its_type() -> None:
    replay: Shareable[Tensor] = Replay(torch.ones(2))
    assert replay.shared_state().numel() == 2
    handle = share(Replay(torch.ones(2)))
    assert_type(handle, Shared[Replay])
    assert isinstance(assert_type(open_shared(handle), Replay), Replay)


def test_transports_fit_the_protocol() -> None:
    cpu: Transport[CpuHandle] = CpuTransport()
    cuda: Transport[CudaHandle] = CudaTransport()
    mps: Transport[MpsHandle] = MpsTransport()
    assert [cuda.device_type, mps.device_type] == ["cuda", "mps"]
    assert_type(cpu.share(torch.ones(1)), CpuHandle)
    undo = register_transport(ByShape())
    undo()
