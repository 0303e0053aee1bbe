"""The transport for CUDA tensors: IPC handles, each released exactly once.

Every pickle of a tensor is one export and one loan. If the receiver opens it, torch lowers the
export's counter when the receiver's storage dies. In every other case the lender does: when it is
dropped unopened, never loaded, loaded by its own process, or held by a process that exits.
"""

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, UntypedStorage

from typedmp._devices import present_device
from typedmp._ipc import Claim, DescriptorSink, Lendable, LoanKey, lender
from typedmp._torch import cuda
from typedmp._torch.cuda import Export
from typedmp._torch.storages import revive
from typedmp.sharing._handles import CudaHandle, content_of, require_device
from typedmp.sharing._value import Geometry, Part, SharedValue

_CLAIM = "_typedmp_claim"

_imported: weakref.WeakValueDictionary[object, UntypedStorage] = weakref.WeakValueDictionary()
"""This process's one storage for each piece of other processes' device memory."""


class CudaTransport:
    """Shares a CUDA tensor in place. The sender must outlive the receiver's use of it.

    Example:
        >>> import torch
        >>> from typedmp.sharing import CudaTransport
        >>> transport = CudaTransport()
        >>> handle = transport.share(torch.ones(2, device="cuda"))  # doctest: +SKIP
        >>> transport.open(handle).device.type  # doctest: +SKIP
        'cuda'
    """

    device_type: str = "cuda"

    def share(self, tensor: Tensor, /) -> CudaHandle:
        """A handle whose receivers wait for the work now queued on the current stream."""
        require_device(tensor, "cuda")
        return CudaHandle(tensor.device, tensor.dtype, SharedValue.pack(tensor, "cuda", _export))

    def open(self, handle: CudaHandle, /) -> Tensor:
        """A tensor on the same device memory, safe to use on the current stream."""
        return content_of(handle).open()

    def release(self, handle: CudaHandle, /) -> None:
        """Release the handle's unopened exports. Tensors that are open stay valid."""
        content_of(handle).release()


def _export(tensor: Tensor) -> Part:
    storage = tensor.untyped_storage()
    if storage.nbytes() == 0:
        return _EmptyPart(tensor.device, Geometry.of(tensor))
    if _CLAIM in vars(storage):
        raise _cannot_forward()
    return _OwnPart(storage, Geometry.of(tensor), tensor.device.index)


def _cannot_forward() -> RuntimeError:
    return RuntimeError(
        "CUDA memory that came from another process cannot be sent on: send a clone() of the tensor"
    )


@dataclass(frozen=True)
class _EmptyPart:
    """A tensor with no memory to share."""

    device: torch.device
    geometry: Geometry

    def open(self) -> Tensor:
        dtype, _, shape, stride = self.geometry
        return torch.empty_strided(shape, stride, dtype=dtype, device=present_device(self.device))

    def release(self) -> None:
        pass


class _OwnPart(Lendable):
    """A tensor in this process's device memory."""

    def __init__(self, storage: UntypedStorage, geometry: Geometry, index: int) -> None:
        super().__init__()
        self._storage = storage
        self._geometry = geometry
        self._index = index
        self._written = cuda.current_stream(index).record_event()

    def open(self) -> Tensor:
        self._order_after_writes()
        return self._geometry.on(self._storage)

    def reduce(self, sink: DescriptorSink | None) -> tuple[Callable[..., Part], tuple[object, ...]]:
        loan_scope = None if sink is None else sink.loan_scope()
        self._order_after_writes()
        export = cuda.export_storage(self._storage)
        release = functools.partial(_release, export)
        try:
            loan_key = lender.lend(self, release, loan_scope)
        except BaseException:
            release()
            raise
        return _load, (self.remember(loan_key), export, self._geometry)

    def _order_after_writes(self) -> None:
        # A standard queue pickles in a thread whose current stream is not the writer's.
        cuda.current_stream(self._index).wait_event(self._written)


def _release(export: Export) -> None:
    cuda.lower_counter(export)
    cuda.collect_exports()


def _load(loan_key: LoanKey, export: Export, geometry: Geometry) -> Part:
    if not lender.is_own(loan_key):
        return _ClaimedPart(loan_key, export, geometry)
    # CUDA cannot open a handle in the process that made it.
    part = lender.revoke(loan_key)
    if not isinstance(part, _OwnPart):
        raise lender.already_taken()
    return part


class _ClaimedPart:
    """A tensor in another process's device memory."""

    def __init__(self, loan_key: LoanKey, export: Export, geometry: Geometry) -> None:
        self._source: Claim | UntypedStorage = Claim(loan_key)
        self._memory = loan_key.address, export.memory_handle, export.offset, export.size
        self._export = export
        self._geometry = geometry

    def open(self) -> Tensor:
        storage = self._import(self._source) if isinstance(self._source, Claim) else self._source
        return self._geometry.on(storage)

    def _import(self, claim: Claim) -> UntypedStorage:
        present_device(torch.device("cuda", self._export.device))
        storage = cuda.import_storage(self._export)
        claim.used = True
        # The claim now dies just before the storage lowers the counter.
        vars(storage)[_CLAIM] = claim
        # Views of one storage stay one. A second import has served to wait for the sender's writes.
        self._source = revive(_imported.setdefault(self._memory, storage))
        return self._source

    def release(self) -> None:
        pass  # its handle drops it, and the claim with it

    def __reduce__(self) -> str:
        raise _cannot_forward()
