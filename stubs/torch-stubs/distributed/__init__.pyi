# Everything comes from torch's own files, except for the calls in `_calls`. Those are imported both
# before and after torch's: mypy keeps the first definition of a name, and the others the last.
# ruff: noqa: F403, I001
# Some private names are in only some of the supported releases.
# mypy: disable-error-code="assignment, no-redef, attr-defined"
# pyright: reportAttributeAccessIssue=false, reportUnknownVariableType=false
from contextlib import AbstractContextManager
from logging import Logger as _Logger
from typing import Any, TypeAlias

import torch
from torch.distributed._calls import *
from torch.distributed.distributed_c10d import *
from torch.distributed._calls import *

from torch._C._distributed_c10d import (
    _DEFAULT_FIRST_BUCKET_BYTES as _DEFAULT_FIRST_BUCKET_BYTES,
    Backend as _CBackend,
    BuiltinCommHookType as BuiltinCommHookType,
    DebugLevel as DebugLevel,
    FileStore as FileStore,
    GradBucket as GradBucket,
    HashStore as HashStore,
    Logger as Logger,
    PrefixStore as PrefixStore,
    ProcessGroup as ProcessGroup,
    Reducer as Reducer,
    Store as Store,
    TCPStore as TCPStore,
    Work as _CWork,
    _broadcast_coalesced as _broadcast_coalesced,
    _compute_bucket_assignment_by_size as _compute_bucket_assignment_by_size,
    _ControlCollectives as _ControlCollectives,
    _make_nccl_premul_sum as _make_nccl_premul_sum,
    _register_builtin_comm_hook as _register_builtin_comm_hook,
    _register_comm_hook as _register_comm_hook,
    _StoreCollectives as _StoreCollectives,
    _test_python_store as _test_python_store,
    _verify_params_across_processes as _verify_params_across_processes,
    get_debug_level as get_debug_level,
    set_debug_level as set_debug_level,
    set_debug_level_from_env as set_debug_level_from_env,
)
from torch.distributed import device_mesh as device_mesh, distributed_c10d as distributed_c10d
from torch.distributed.device_mesh import (
    DeviceMesh as DeviceMesh,
    init_device_mesh as init_device_mesh,
)
from torch.distributed.distributed_c10d import (
    _all_gather_base as _all_gather_base,
    _coalescing_manager as _coalescing_manager,
    _CoalescingManager as _CoalescingManager,
    _create_process_group_wrapper as _create_process_group_wrapper,
    _get_process_group_name as _get_process_group_name,
    _get_reconfigure_handle as _get_reconfigure_handle,
    _new_window as _new_window,
    _rank_not_in_group as _rank_not_in_group,
    _reconfigure as _reconfigure,
    _reduce_scatter_base as _reduce_scatter_base,
    _supports_reconfigure as _supports_reconfigure,
    _supports_window as _supports_window,
    _time_estimator as _time_estimator,
    get_node_local_rank as get_node_local_rank,
)
from torch.distributed.remote_device import _remote_device as _remote_device
from torch.distributed.rendezvous import (
    _create_store_from_options as _create_store_from_options,
    register_rendezvous_handler as register_rendezvous_handler,
    rendezvous as rendezvous,
)

RankType: TypeAlias = int | torch.SymInt
BackendBase = _CBackend
_Backend = _CBackend
_Work = _CWork
DistError = torch._C._DistError
DistBackendError = torch._C._DistBackendError
DistNetworkError = torch._C._DistNetworkError
DistStoreError = torch._C._DistStoreError
QueueEmptyError = torch._C._DistQueueEmptyError

log: _Logger
_breakpoint_cache: dict[int, Any]

def is_available() -> bool:
    """Whether this build of torch has the rest of this package."""

def breakpoint(rank: int = 0, skip: int = 0, timeout_s: float | None = 3600) -> None:
    """Stop `rank` in the debugger, while the other ranks wait."""

def _is_spmd_types_available() -> bool: ...
def _spmd_no_typecheck() -> AbstractContextManager[None]: ...
def _make_distributed_pdb() -> Any: ...
