"""torch's own `get_worker_info`. worker_info.pyi completes its type."""

from torch.utils.data import get_worker_info

__all__ = ["get_worker_info"]
