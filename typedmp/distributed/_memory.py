"""Registers CUDA memory pools with an NCCL communicator."""

import contextlib
from collections.abc import Generator

import torch

from typedmp._torch import c10d
from typedmp.distributed._state import GroupState


def supports_pools(state: GroupState) -> bool:
    backend = c10d.nccl_backend(state.process_group)
    device = c10d.bound_device(state.process_group)
    return backend is not None and device is not None and backend.supports_tensor_alloc(device)


@contextlib.contextmanager
def registered_pool(
    state: GroupState, pool: torch.cuda.MemPool | None, symmetric: bool
) -> Generator[torch.cuda.MemPool]:
    backend = c10d.nccl_backend(state.process_group)
    # Without a bound device the communicator does not exist before the first collective.
    if backend is None or c10d.bound_device(state.process_group) is None:
        raise RuntimeError(
            "memory pools need an NCCL group that is bound to its device, as init() makes on "
            f"CUDA; this group has {state.backends}. Test group.supports_memory_pools first"
        )
    if pool is None:
        if not supports_pools(state):
            raise RuntimeError(
                "torch offers NCCL's allocator only on a GPU with multicast support. Test "
                "group.supports_memory_pools first, or pass a pool of your own"
            )
        pool = torch.cuda.MemPool(backend.mem_allocator)
    backend.register_mem_pool(pool, symm=symmetric)
    try:
        yield pool
    finally:
        # An aborted communicator has dropped its registrations, and a failed one soon will.
        if state.usable:
            backend.deregister_mem_pool(pool)
