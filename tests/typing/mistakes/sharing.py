"""Mistakes with handles and transports that every checker must reject."""

from typing import assert_never

from torch import Tensor

from typedmp.sharing import (
    CpuHandle,
    CpuTransport,
    CudaHandle,
    Handle,
    Shared,
    open_shared,
    register_transport,
    share,
)


class CannotRelease:
    device_type = "xpu"

    def share(self, tensor: Tensor) -> int:
        return 0

    def open(self, handle: int) -> Tensor:
        raise NotImplementedError


def forgets_a_kind(handle: Handle) -> None:
    match handle:
        case CpuHandle() | CudaHandle():
            pass
        case _:
            assert_never(handle)  # error


def shares_a_plain_list(tensors: list[Tensor]) -> None:
    share(tensors)  # error


def opens_a_tensor(tensor: Tensor) -> None:
    open_shared(tensor)  # error


def takes_a_container_for_a_tensor(handle: Shared[CannotRelease]) -> Tensor:
    return open_shared(handle)  # error


def uses_the_wrong_transport(handle: CudaHandle) -> None:
    CpuTransport().open(handle)  # error


def registers_an_incomplete_transport() -> None:
    register_transport(CannotRelease())  # error
