"""A loader's arguments as they stand at one moment, and the checks on those that torch lacks."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, cast, get_args

import torch

from typedmp._devices import check_device
from typedmp._engine import Ranks
from typedmp._torch.loader import reported_length

WorkerMethod: TypeAlias = Literal["multiprocessing", "thread"]
Uneven: TypeAlias = Literal["pad", "drop", "keep"]
Placement: TypeAlias = Literal["inline", "thread", "process"]

OPTION_NAMES = (
    "seed",
    "skip_errors",
    "worker_restarts",
    "worker_method",
    "device",
    "distributed",
    "uneven",
    "concurrency",
    "retries",
    "snapshot_every_n_steps",
    "max_cores",
    "max_memory",
    "trace",
    "strict_resume",
)
"""The options that torch's loader does not have."""

_TORCH_NAMES = (
    "dataset",
    "batch_size",
    "sampler",
    "batch_sampler",
    "num_workers",
    "collate_fn",
    "pin_memory",
    "drop_last",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
    "pin_memory_device",
    "in_order",
)
_LEAST = {"skip_errors": 0, "worker_restarts": 0, "retries": 0, "concurrency": 1}
_LEAST_OR_NONE = {"seed": 0, "snapshot_every_n_steps": 0, "max_memory": 1}


class AutoWorkers(int):
    """`num_workers="auto"` as frameworks read it: a number, which survives their rebuilding."""

    __slots__ = ()


@dataclass(frozen=True, kw_only=True)
class Options:
    """What one epoch, or one saved state, needs to know of its loader."""

    dataset: Any  # Any: its source indexes or iterates it
    batch_size: int | None
    sampler: Iterable[object]
    batch_sampler: Iterable[object] | None
    num_workers: int
    collate_fn: Callable[[Any], object]
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: Callable[[int], object] | None
    multiprocessing_context: BaseContext | None
    generator: torch.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool
    seed: int | None
    skip_errors: int
    worker_restarts: int
    worker_method: WorkerMethod
    device: torch.device | str | None
    distributed: object
    uneven: Uneven
    concurrency: int
    retries: int
    snapshot_every_n_steps: int | None
    max_cores: float | None
    max_memory: int | None
    trace: str | os.PathLike[str] | None
    strict_resume: bool
    pipe_shuffle: bool | None
    default_prefetch: bool
    """Whether the program has left `prefetch_factor` to the loader."""
    reported_length: int | None
    """What an iterable dataset's `__len__` said, if the program has asked."""
    index_sampler: Iterable[object]
    """What gives each batch's indices. A subclass may put its own here when an epoch starts."""
    batched: bool

    @classmethod
    def of(cls, loader: object) -> Self:
        given: Mapping[str, object] = vars(loader)["_typedmp_options"]
        values: dict[str, Any] = {name: getattr(loader, name) for name in _TORCH_NAMES} | {**given}
        for name, least in (_LEAST | _LEAST_OR_NONE).items():
            if name in _LEAST or values[name] is not None:
                values[name] = _count(name, values[name], least)
        batched = values["batch_sampler"] is not None
        return cls(
            **values,
            reported_length=reported_length(loader),
            index_sampler=values["batch_sampler" if batched else "sampler"],
            batched=batched,
        )

    @property
    def automatic(self) -> bool:
        return isinstance(self.num_workers, AutoWorkers)

    @property
    def placement(self) -> Placement:
        if not self.num_workers:
            return "inline"
        return "thread" if self.worker_method == "thread" else "process"

    def data_ranks(self) -> Ranks:
        """The ranks among which the data is split."""
        return Ranks.of(self.distributed)

    def checkpoint_rank(self) -> Ranks:
        """Whose position a saved state is."""
        return self.data_ranks() if self.distributed else Ranks.current()

    def samplers(self) -> list[object]:
        """The source of the indices and the samplers that it wraps, outermost first."""
        chain: list[object] = []
        link: object = self.index_sampler
        while link is not None and not any(link is seen for seen in chain):
            chain.append(link)
            inner = getattr(link, "batch_sampler", None)
            link = getattr(link, "sampler", None) if inner is None else inner
        return chain

    def check(self) -> None:
        """The checks that hold for every kind of dataset."""
        _choose("worker_method", self.worker_method, get_args(WorkerMethod))
        _choose("uneven", self.uneven, get_args(Uneven))
        if not isinstance(self.distributed, bool):  # True may come before the process group
            self.data_ranks()
        check_device(self.device)
        if self.trace is not None:
            os.fspath(self.trace)
        if self.seed is not None and self.generator is not None:
            raise ValueError("seed and generator both say where randomness comes from: pass one")
        if self.max_cores is not None and not 0 < self.max_cores < math.inf:
            raise ValueError(f"max_cores must be a number above 0, not {self.max_cores!r}")
        if self.placement == "thread":
            self.refuse_on_threads(
                {
                    "worker_init_fn, which would act on the training process and its dataset": (
                        self.worker_init_fn is not None
                    ),
                    "multiprocessing_context, which starts processes": (
                        self.multiprocessing_context is not None
                    ),
                    "worker_restarts, since a thread cannot be killed": self.worker_restarts > 0,
                    'num_workers="auto", which tunes processes: use concurrency=': self.automatic,
                }
            )

    def check_runnable(self) -> None:
        """What torch refuses only at `iter()`, and with this type of error."""
        if not self.num_workers and self.timeout:
            raise AssertionError("num_workers=0 requires timeout == 0: only a worker can be timed")
        if self.num_workers and not self.prefetch_factor:
            raise AssertionError("prefetch_factor must be greater than 0 with num_workers > 0")

    def refuse_on_threads(self, reasons: Mapping[str, bool]) -> None:
        for what, applies in reasons.items():
            if applies and self.placement == "thread":
                raise ValueError(f'worker_method="thread" cannot be used with {what}')


def _count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(cast("SupportsIndex", value))  # checked just above
    if number < least:
        bound = f"must be at least {least}" if least else "must not be negative"
        raise ValueError(f"{name} {bound}, but is {value}")
    return number


def _choose(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
