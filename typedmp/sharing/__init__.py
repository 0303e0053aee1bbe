"""Tensors across processes, as picklable handles."""

from typedmp.sharing._api import open_shared, register_transport, release, share
from typedmp.sharing._cpu import CpuTransport
from typedmp.sharing._cuda import CudaTransport
from typedmp.sharing._handles import CpuHandle, CudaHandle, CustomHandle, Handle, MpsHandle, Shared
from typedmp.sharing._mps import MpsTransport
from typedmp.sharing._protocols import Shareable, Transport

__all__ = [
    "CpuHandle",
    "CpuTransport",
    "CudaHandle",
    "CudaTransport",
    "CustomHandle",
    "Handle",
    "MpsHandle",
    "MpsTransport",
    "Shareable",
    "Shared",
    "Transport",
    "open_shared",
    "register_transport",
    "release",
    "share",
]
