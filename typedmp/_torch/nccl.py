"""torch's binding to NCCL, which CPU builds lack. Arguments go through unchecked."""

from collections.abc import Callable
from typing import Literal

import torch

Function = Literal[
    "all_gather",
    "all_reduce",
    "broadcast",
    "init_rank",
    "reduce",
    "reduce_scatter",
    "unique_id",
    "version",
    "version_suffix",
]


def is_built() -> bool:
    """Whether this build of torch has the binding."""
    return hasattr(_extension(), "_nccl_all_reduce")


def broadcast_honours_root() -> bool:
    """Whether the binding reads `root`. Earlier releases always send the first tensor."""
    return torch.__version__ >= "2.14.1"


def call(name: Function, *arguments: object) -> object:
    """Call one of the binding's functions."""
    function: Callable[..., object] | None = getattr(_extension(), f"_nccl_{name}", None)
    if function is None:
        raise RuntimeError(f"torch {torch.__version__} was built without NCCL")
    return function(*arguments)


def _extension() -> object:
    return torch._C  # pyright: ignore[reportPrivateUsage]  # the binding has no public name
