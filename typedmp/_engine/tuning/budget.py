"""How much of this machine one rank's loader may use."""

import math

import torch

from typedmp._engine.ranks import Ranks
from typedmp._engine.tuning.tuner import MOST_READ_AHEAD, Budget
from typedmp._ipc import (
    descriptor_limit,
    local_ranks,
    slurm_cores_on_this_machine,
    usable_cores,
    usable_memory,
)

_WORKERS_PER_CORE = 32
_CORES_OF_A_CLUSTER = 1 << 16
_DESCRIPTORS_PER_WORKER = 14
"""Twice what one takes, so that half of the process's descriptors stay free."""


def find_budget(
    max_cores: float | None, max_memory: int | None, on_cluster: bool = False
) -> Budget:
    """The user's figures, or else this rank's share of the cores and of half the free memory."""
    ranks = _ranks_on_this_machine()
    cores = _share_of_cores(ranks) if max_cores is None else max_cores
    memory = usable_memory() // (2 * ranks) if max_memory is None else max_memory
    if on_cluster:  # the autopilot asks the cluster for its room as it goes
        return Budget(max_cores or _CORES_OF_A_CLUSTER, memory, MOST_READ_AHEAD)
    most = min(
        math.ceil(cores * _WORKERS_PER_CORE),
        descriptor_limit() // _DESCRIPTORS_PER_WORKER,
        MOST_READ_AHEAD,
    )
    return Budget(cores, memory, max(most, 1))


def _share_of_cores(ranks: int) -> float:
    cores = usable_cores()
    # Slurm may have bound this rank to cores of its own, which must not be divided again.
    return min(cores, max(cores, slurm_cores_on_this_machine()) / ranks)


def _ranks_on_this_machine() -> int:
    if ranks := local_ranks():
        return ranks
    # Some launchers do not say. They start one rank for each GPU.
    size = Ranks.current().size
    return 1 if size == 1 else min(size, torch.cuda.device_count() or size)
