# ruff: noqa: PYI021  (editors show these docstrings)
"""A complete type for torch's `get_worker_info`."""

from typing import Any, Protocol, type_check_only

__all__ = ["get_worker_info"]

@type_check_only
class WorkerInfo(Protocol):
    """What a worker knows of itself."""

    @property
    def id(self) -> int:
        """This worker's number, from 0 to `num_workers - 1`."""
    @property
    def num_workers(self) -> int:
        """How many workers the loader has."""
    @property
    def seed(self) -> int:
        """The seed of this worker's random generators."""
    @property
    def dataset(self) -> Any:
        """This worker's copy of the dataset. `Any`, since the call cannot tell which loader."""

def get_worker_info() -> WorkerInfo | None:
    """Describe the current worker, or return None outside one.

    An iterable dataset calls this to pick its shard of the data, and a `worker_init_fn` to reach
    its worker's copy of the dataset.

    Example:
        >>> from typedmp import get_worker_info
        >>> get_worker_info() is None
        True
    """
