"""A loader's arguments as they stand at `iter()`, and the checks on those that torch lacks."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, fields
from multiprocessing.context import BaseContext
from typing import Any, Literal, Self, TypeAlias, get_args

import torch
from torch.utils.data import DistributedSampler, IterableDataset

from typedmp._devices import check_device
from typedmp._engine.streams import LoadablePipe
from typedmp._loader.own_state import keeps_state
from typedmp._torch.loader import is_torch_pipe, reported_length

WorkerMethod: TypeAlias = Literal["multiprocessing", "thread"]
Uneven: TypeAlias = Literal["pad", "drop", "keep"]
Kind: TypeAlias = Literal["map", "iterable", "pipe"]
Placement: TypeAlias = Literal["inline", "thread", "process"]


@dataclass(frozen=True)
class Options:
    dataset: Any  # Any: it is indexed or iterated, according to `kind`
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
    distributed: bool
    uneven: Uneven
    _: KW_ONLY  # the rest are not public attributes of the loader
    pipe_shuffle: bool | None
    reported_length: int | None

    @classmethod
    def of(cls, loader: object) -> Self:
        values = {
            field.name: getattr(loader, field.name) for field in fields(cls) if not field.kw_only
        }
        for name in ("seed", "skip_errors", "worker_restarts"):
            if name != "seed" or values[name] is not None:
                values[name] = _count(name, values[name])
        shuffle = vars(loader)["_shuffle"]
        return cls(**values, pipe_shuffle=shuffle, reported_length=reported_length(loader))

    @property
    def kind(self) -> Kind:
        if is_pipe(self.dataset):
            return "pipe"
        return "iterable" if isinstance(self.dataset, IterableDataset) else "map"

    @property
    def placement(self) -> Placement:
        if not self.num_workers:
            return "inline"
        return "thread" if self.worker_method == "thread" else "process"

    def samplers(self) -> list[Any]:
        """The source of the indices and the samplers that it wraps, outermost first."""
        chain: list[Any] = []
        link: object = self.sampler if self.batch_sampler is None else self.batch_sampler
        while link is not None and not any(link is seen for seen in chain):
            chain.append(link)
            inner = getattr(link, "batch_sampler", None)
            link = getattr(link, "sampler", None) if inner is None else inner
        return chain

    def check(self) -> None:
        _choose("worker_method", self.worker_method, get_args(WorkerMethod))
        _choose("uneven", self.uneven, get_args(Uneven))
        _choose("distributed", self.distributed, (True, False))
        check_device(self.device)
        if self.seed is not None and self.generator is not None:
            raise ValueError("seed and generator both say where randomness comes from: pass one")
        if self.skip_errors and self.kind != "map":
            raise ValueError(
                "skip_errors needs a map-style dataset: an iterator that has raised cannot go on"
            )
        if self.distributed:
            self._check_distributed()
        if self.placement == "thread":
            self._check_threads()

    def check_runnable(self) -> None:
        """What torch refuses only at `iter()`, and with this type of error."""
        if not self.num_workers and self.timeout:
            raise AssertionError("num_workers=0 requires timeout == 0: only a worker can be timed")
        if self.num_workers and not self.prefetch_factor:
            raise AssertionError("prefetch_factor must be greater than 0 with num_workers > 0")

    def _check_distributed(self) -> None:
        if self.kind == "iterable" or is_torch_pipe(self.dataset):
            raise ValueError(
                "distributed=True splits a map-style dataset or a typedmp pipe, and cannot tell"
                f" whether a {type(self.dataset).__name__} already splits itself by rank. If it"
                " does not, wrap it in typedmp.pipes.IterableWrapper."
            )
        if any(isinstance(sampler, DistributedSampler) for sampler in self.samplers()):
            raise ValueError(
                "distributed=True with a DistributedSampler would split the data twice: use one."
                " Under Lightning, pass Trainer(use_distributed_sampler=False)."
            )

    def _check_threads(self) -> None:
        refused = {
            "an IterableDataset, whose replicas find their share through get_worker_info(), which"
            " is one value for the whole process": self.kind == "iterable",
            "torch's DataPipes, which are sharded in place": is_torch_pipe(self.dataset),
            "a dataset with a state_dict, since all threads would change that one state": (
                self.kind == "map" and keeps_state(self.dataset)
            ),
            "worker_init_fn, which would act on the training process and its dataset": (
                self.worker_init_fn is not None
            ),
            "multiprocessing_context, which starts processes": (
                self.multiprocessing_context is not None
            ),
            "worker_restarts, since a thread cannot be killed": self.worker_restarts > 0,
        }
        for what, given in refused.items():
            if given:
                raise ValueError(f'worker_method="thread" cannot be used with {what}')
        if self.kind == "pipe":
            stream_of(self.dataset).check_threads()


def is_pipe(dataset: object) -> bool:
    return hasattr(type(dataset), "__typedmp_stream__")


def stream_of(pipe: Any) -> LoadablePipe:  # Any: whatever `is_pipe` accepts
    stream: LoadablePipe = pipe.__typedmp_stream__()
    return stream


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < 0:
        raise ValueError(f"{name} must not be negative, but is {value}")
    return operator.index(value)


def _choose(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
