"""How long a loader waits for its worker processes, which on a loaded machine is too short."""

from typedmp._engine.workers import processes

AMPLE = 30


def set_patience(seconds):
    """For this process and its forks."""
    processes.FINISH_SECONDS = seconds
