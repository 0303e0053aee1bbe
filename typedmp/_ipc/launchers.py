"""What torchrun, mpirun and Slurm's srun tell a process about the other ranks."""

import os
import re

# The innermost launcher comes first: a task of srun may run mpirun or torchrun.
# SLURM_NTASKS is left out, since a batch script that runs one process has it too.
_SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_LOCAL_SIZE_VARIABLES = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_NTASKS_PER_NODE",
)


def other_ranks() -> str | None:
    """The setting by which a launcher says that it has started others, such as `WORLD_SIZE=8`."""
    name = next((name for name in _SIZE_VARIABLES if _count(name)), None)
    return f"{name}={_count(name)}" if name and _count(name) > 1 else None


def local_ranks() -> int | None:
    """How many ranks run on this machine, if the launcher says."""
    counts = [_count(name) for name in _LOCAL_SIZE_VARIABLES if _count(name)]
    return counts[0] if counts else _tasks_of_this_node()


def slurm_cores_on_this_machine() -> int:
    """The cores that Slurm has given to all the ranks here. It is 0 where that says nothing."""
    if "TORCHELASTIC_RUN_ID" in os.environ:  # the task is torchrun, whose ranks share its cores
        return 0
    tasks = _count("SLURM_NTASKS_PER_NODE") or _tasks_of_this_node() or 1
    return _count("SLURM_CPUS_ON_NODE") or _count("SLURM_CPUS_PER_TASK") * tasks


def _tasks_of_this_node() -> int | None:
    """None for a single task, which may have started ranks of its own."""
    # "8(x2),4" means eight tasks on each of the first two nodes, and four on the third.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    node = _count("SLURM_NODEID")
    for tasks, nodes in runs:
        if (node := node - int(nodes or 1)) < 0:
            return int(tasks) if int(tasks) > 1 else None
    return None


def _count(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0
