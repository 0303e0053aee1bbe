"""A loader's options: where ours are declared, and all of them as they stand at one moment."""

import functools
import importlib
import math
import operator
import os
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Annotated, Any, Literal, NoReturn, Self, SupportsIndex, TypeAlias, cast

import torch
from torch.utils.data import IterableDataset

from typedmp._data import is_known_stream, own_shards
from typedmp._devices import check_device
from typedmp._engine import LoadablePipe, Ranks, check_ray_options
from typedmp._torch.loader import reported_length

Kind: TypeAlias = Literal["map", "iterable", "pipe"]
Placement: TypeAlias = Literal["inline", "thread", "process"]
Uneven: TypeAlias = Literal["pad", "drop", "keep"]


@dataclass(frozen=True)
class AtLeast:
    """Marks an option as an integer, with its least value."""

    least: int


class AddedOptions:
    """The options that torch's loader lacks. To add one, add a line here.

    Each becomes a keyword of the constructor, an attribute of the loader and a field of `Options`.
    One that is a `Literal`, or is marked with `AtLeast`, is checked.
    """

    seed: Annotated[int | None, AtLeast(0)] = None
    skip_errors: Annotated[int, AtLeast(0)] = 0
    worker_restarts: Annotated[int, AtLeast(0)] = 0
    worker_method: Literal["multiprocessing", "thread", "ray"] = "multiprocessing"
    ray_options: Mapping[str, object] | None = None
    device: torch.device | str | None = None
    distributed: object = None
    uneven: Literal["pad", "drop", "keep"] = "pad"
    shards: Annotated[int | None, AtLeast(1)] = None
    concurrency: Annotated[int, AtLeast(1)] = 1
    retries: Annotated[int, AtLeast(0)] = 0
    snapshot_every_n_steps: Annotated[int | None, AtLeast(0)] = 1
    max_cores: float | None = None
    max_memory: Annotated[int | None, AtLeast(1)] = None
    trace: str | os.PathLike[str] | None = None
    strict_resume: bool = True


ADDED: Mapping[str, object] = typing.get_type_hints(AddedOptions, include_extras=True)
"""Each of those by its name, with its annotation."""


class TorchOptions:
    """torch's options, which its constructor has checked."""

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


_TORCH_NAMES = tuple(TorchOptions.__annotations__)


class AutoWorkers(int):
    """`num_workers="auto"` as frameworks read it: a number, which survives their rebuilding."""

    __slots__ = ()


class Options(AddedOptions, TorchOptions):
    """A loader's options at one moment, such as an `iter()`. It cannot be changed."""

    kind: Kind
    pipe_shuffle: bool | None
    """The `shuffle` argument, which torch's constructor refuses for a pipe."""
    host_rank: int | None
    """Which share of the data this is, where a framework has split it and has said so."""
    reads_stream_whole: bool
    """Set by a loaded state in which a stream of Hugging Face or webdataset was not a pipe."""
    loop_thread: int
    """The thread that made the loader."""
    reported_length: int | None
    """What an iterable dataset's `__len__` said, if the program has asked."""
    index_sampler: Iterable[object]
    """What gives each batch's indices. A subclass may put its own here when an epoch starts."""
    batched: bool
    stands_in_for_workers: bool = False
    """Whether this process is to load what worker processes did, and so to act as they do."""

    @classmethod
    def of(cls, loader: object, **replaced: object) -> Self:
        options = cls()
        values = vars(options)
        values.update({name: getattr(loader, name) for name in _TORCH_NAMES})
        values.update(vars(loader)["_typedmp_options"])
        for name, check in _checks().items():
            values[name] = check(values[name])
        batched = options.batch_sampler is not None
        values.update(
            dataset=(dataset := _as_loaded(loader, options)),
            kind=kind_of(dataset),
            reported_length=reported_length(loader),
            index_sampler=options.batch_sampler if batched else options.sampler,
            batched=batched,
        )
        if options.placement == "thread" and seeds_a_process(options.worker_init_fn):
            values["worker_init_fn"] = None  # a thread has no global generators of its own
        values.update(replaced)
        return options

    def replace(self, **values: object) -> Self:
        changed = type(self)()
        vars(changed).update(vars(self), **values)
        return changed

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a loader's options are read once for each epoch, and then fixed")

    @property
    def automatic(self) -> bool:
        return isinstance(self.num_workers, AutoWorkers)

    @property
    def placement(self) -> Placement:
        if not self.num_workers:
            return "inline"
        return "thread" if self.worker_method == "thread" else "process"

    @property
    def on_cluster(self) -> bool:
        """Whether the worker processes are Ray's actors."""
        return self.num_workers > 0 and self.worker_method == "ray"

    @property
    def keeps_workers(self) -> bool:
        return self.num_workers > 0 and self.persistent_workers

    def plain_options(self) -> AddedOptions:
        """Those of our options that are numbers or words, and so can go to any worker."""
        plain = AddedOptions()
        given = ((name, getattr(self, name)) for name in ADDED)
        vars(plain).update(
            {k: v for k, v in given if v is None or isinstance(v, int | float | str)}
        )
        return plain

    def data_ranks(self) -> Ranks:
        """The ranks among which the loader splits the data."""
        return Ranks.of(self.distributed) if self.distributed else Ranks()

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
        if not isinstance(self.distributed, bool):  # True may come before the process group
            self.data_ranks()
        if self.shards is not None and self.kind == "map":
            raise ValueError(
                "shards is for a pipe or an IterableDataset. With seed=, a map-style dataset gives"
                " the same batches on any number of workers already."
            )
        check_device(self.device)
        if self.trace is not None:
            os.fspath(self.trace)
        if self.seed is not None and self.generator is not None:
            raise ValueError("seed and generator both say where randomness comes from: pass one")
        if self.max_cores is not None and not 0 < self.max_cores < math.inf:
            raise ValueError(f"max_cores must be a number above 0, not {self.max_cores!r}")
        if self.ray_options is not None:
            check_ray_options(self.ray_options)
            if self.worker_method != "ray":
                raise ValueError('ray_options is only for worker_method="ray"')
        if self.on_cluster and self.multiprocessing_context is not None:
            raise ValueError('worker_method="ray" cannot be used with multiprocessing_context')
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


def kind_of(dataset: object) -> Kind:
    if hasattr(type(dataset), "__typedmp_stream__"):
        return "pipe"
    return "iterable" if isinstance(dataset, IterableDataset) else "map"


def seeds_a_process(worker_init_fn: object) -> bool:
    """Whether this is what Lightning or the Trainer adds to seed a worker's global generators."""
    function = getattr(worker_init_fn, "func", worker_init_fn)
    return getattr(function, "__module__", None) in (
        "lightning.fabric.utilities.seed",
        "lightning_fabric.utilities.seed",
        "transformers.trainer_utils",
    )


def _as_loaded(loader: object, options: Options) -> object:
    """The dataset. A stream that has shards of its own is a pipe, where we choose the split."""
    dataset: object = options.dataset
    is_split_by_us = options.distributed or options.automatic or options.shards
    if options.reads_stream_whole or not (is_split_by_us and is_known_stream(dataset)):
        return dataset
    if (
        not (options.distributed or options.shards)
        and own_shards(dataset, over_ranks=False) is None
    ):
        return dataset
    # Persistent workers are kept only for the same object.
    kept: tuple[object, object] = vars(loader).get("_typedmp_pipe", (None, None))
    if kept[0] is not dataset:
        pipes: Any = importlib.import_module("typedmp.pipes")  # Any: it is a higher layer
        kept = vars(loader)["_typedmp_pipe"] = dataset, pipes.IterableWrapper(dataset)
    return kept[1]


def loadable(pipe: Any) -> LoadablePipe:  # Any: a dataset whose kind is "pipe"
    found: LoadablePipe = pipe.__typedmp_stream__()
    return found


@functools.cache
def _checks() -> dict[str, Callable[[object], object]]:
    """For each option whose annotation limits it, a function that returns the value or raises."""
    checks: dict[str, Callable[[object], object]] = {}
    for name, annotation in ADDED.items():
        parts = typing.get_args(annotation)
        if typing.get_origin(annotation) is Literal:
            checks[name] = functools.partial(_choice, name, parts)
        elif typing.get_origin(annotation) is Annotated:
            checks[name] = functools.partial(_count, name, parts[1].least, parts[0] is not int)
    return checks


def _count(name: str, least: int, may_be_none: bool, value: object) -> int | None:
    if value is None and may_be_none:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(cast("SupportsIndex", value))  # checked just above
    if number < least:
        bound = f"must be at least {least}" if least else "must not be negative"
        raise ValueError(f"{name} {bound}, but is {value}")
    return number


def _choice(name: str, choices: tuple[object, ...], value: object) -> object:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
