"""`prepare_loader`, and what it tells the accelerator about skipping and saving."""

import functools
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import torch

from typedmp._errors import StateError
from typedmp._loader.core import LoaderCore
from typedmp._loader.loader import DataLoader
from typedmp.integrations._mount import Mount
from typedmp.integrations._prepared import PreparedLoader

S = TypeVar("S")
B = TypeVar("B")

# Any, throughout: Accelerate has no types.


class _Accelerator(Protocol):
    def prepare_data_loader(self, data_loader: Any, /) -> object: ...


def prepare_loader(accelerator: _Accelerator, loader: DataLoader[S, B]) -> PreparedLoader[B]:
    """Do what `accelerator.prepare(loader)` does, but keep typedmp's engine and options.

    Accelerate gives each process its share, unless the loader has `distributed=True`.
    `accelerator.skip_first_batches` works on the result. If the accelerator has
    `use_stateful_dataloader=True`, its `save_state` and `load_state` include the loader's position.
    """
    _check(loader)
    host: Any = accelerator
    shell = _whole_shell(host, loader) if loader.distributed else _split_shell(host, loader)
    prepared = PreparedLoader(Mount(shell, loader))
    host.skip_first_batches = skipping(host.skip_first_batches)
    if host.use_stateful_dataloader:
        _save_with(host, prepared)
    return prepared


def skipping(stock: Callable[[Any, int], object]) -> Callable[..., object]:
    """Wrap a method that skips batches by building a stock loader, so that it passes ours by."""
    if getattr(stock, "func", None) is _skip:
        return stock
    return functools.partial(_skip, stock)


def _skip(stock: Callable[[Any, int], object], dataloader: Any, num_batches: int = 0) -> object:
    if isinstance(dataloader, PreparedLoader):
        ours = cast("PreparedLoader[object]", dataloader)  # the batch type does not matter here
        return ours.skip_first_batches(num_batches)
    return stock(dataloader, num_batches)


def _check(loader: object) -> None:
    if not isinstance(loader, LoaderCore):
        kind = type(loader)
        raise TypeError(
            "prepare_loader takes a typedmp.DataLoader that has not been prepared, not a"
            f" {kind.__module__}.{kind.__qualname__}"
        )


def _split_shell(accelerator: Any, loader: object) -> object:
    # Otherwise it builds torchdata's loader, which need not be installed, and starts its workers.
    config = accelerator.dataloader_config
    stateful, config.use_stateful_dataloader = config.use_stateful_dataloader, False
    try:
        return accelerator.prepare_data_loader(loader)
    finally:
        config.use_stateful_dataloader = stateful


def _whole_shell(accelerator: Any, loader: object) -> object:
    """A shell that passes on every batch of a loader that splits the data itself."""
    shell = importlib.import_module("accelerate.data_loader").prepare_data_loader(
        loader,
        accelerator.device,
        num_processes=1,
        process_index=0,
        put_on_device=accelerator.device_placement,
        dispatch_batches=False,
        non_blocking=accelerator.non_blocking,
    )
    # Or `gather_for_metrics` would cut the last batch to the remainder of Accelerate's own split.
    vars(shell)["_drop_last"] = True
    return shell


def _save_with(accelerator: Any, loader: PreparedLoader[object]) -> None:
    """Each process has a file of its own, where Accelerate would have them all write to one."""
    number = getattr(accelerator, "_typedmp_loaders", 0)
    accelerator._typedmp_loaders = number + 1
    files = _StateFiles(loader, number, accelerator.process_index)
    accelerator.register_save_state_pre_hook(files.save)
    accelerator.register_load_state_pre_hook(files.load)


class _StateFiles:
    def __init__(self, loader: PreparedLoader[object], number: int, process: int) -> None:
        self._loader = loader
        self._own, self._first = (f"typedmp_loader_{number}_{each}.pt" for each in (process, 0))

    def save(self, models: object, weights: object, folder: str | os.PathLike[str]) -> None:
        torch.save(self._loader.state_dict(), Path(folder, self._own))

    def load(self, models: object, folder: str | os.PathLike[str]) -> None:
        # Many programs save on the first process only. A state that is not for this one is refused.
        for file in (Path(folder, self._own), Path(folder, self._first)):
            if file.exists():
                return self._loader.load_state_dict(torch.load(file, weights_only=True))
        raise StateError(
            f"{folder} has no {self._first}, so it does not say where the loader was. To load the"
            " rest of it, turn use_stateful_dataloader off."
        )
