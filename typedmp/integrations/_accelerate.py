"""`prepare_loader`, and what it tells the accelerator about skipping, saving and batch sizes."""

import copy
import functools
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import torch
from torch.utils.data import BatchSampler

from typedmp._errors import StateError
from typedmp._loader import DataLoader, LoaderCore, Options, set_options
from typedmp.integrations._gathering import gather_real_samples
from typedmp.integrations._prepared import PreparedLoader
from typedmp.integrations._wrapped import WrappedLoader

S = TypeVar("S")
B = TypeVar("B")

_MICRO_BATCH_SIZE = "train_micro_batch_size_per_gpu"

# Any, throughout: Accelerate has no types.


class _Accelerator(Protocol):
    """The part of `accelerate.Accelerator` by which a checker tells it from other arguments."""

    def prepare_data_loader(self, data_loader: Any, /) -> object: ...


def prepare_loader(accelerator: _Accelerator, loader: DataLoader[S, B]) -> PreparedLoader[B]:
    """Do what `accelerator.prepare(loader)` does, but keep typedmp's loader and its options.

    Accelerate gives each process its share, unless the loader has `distributed=`. Without
    `dispatch_batches`, the loader splits a pipe itself.
    `accelerator.skip_first_batches` works on the result. If the accelerator has
    `use_stateful_dataloader=True`, its `save_state` and `load_state` include the loader's position.
    Under DeepSpeed, call this before preparing the model, which needs the batch size.

    Args:
        accelerator: An `accelerate.Accelerator`.
        loader: A typedmp loader that has not been prepared. A copy of it runs.

    Raises:
        TypeError: If `loader` is anything else, or if Accelerate makes a kind of loader that
            typedmp cannot run inside, as it does for XLA.

    Example:
        >>> import typedmp
        >>> from accelerate import Accelerator
        >>> from typedmp.integrations import prepare_loader
        >>> loader = prepare_loader(Accelerator(cpu=True), typedmp.DataLoader(range(4), 2))
        >>> list(loader)
        [tensor([0, 1]), tensor([2, 3])]
    """
    _check_is_ours(loader)
    host: Any = accelerator
    prepared = run_inside(host, loader, split=not loader.distributed)
    cut_our_padding(host)
    host.skip_first_batches = skipping_ours_too(host.skip_first_batches)
    host.prepare_data_loader = _with_handler(_prepare_once, host.prepare_data_loader)
    _tell_deepspeed(host, loader)
    if host.use_stateful_dataloader:
        _include_in_checkpoints(host, prepared)
    return prepared


def run_inside(accelerator: Any, loader: DataLoader[S, B], *, split: bool) -> PreparedLoader[B]:
    """With `split`, Accelerate gives each process its share."""
    wrap = _wrap_and_split if split else _wrap_without_splitting
    accepted = copy.copy(loader)
    set_options(accepted, host_rank=0)  # so that it does not refuse to be prepared
    wrapped = WrappedLoader(wrap(accelerator, accepted), loader)
    if not (split or loader.distributed):
        set_options(wrapped.loader, host_rank=None)  # its own sampler says which share it has
    return PreparedLoader(wrapped)


def skipping_ours_too(method: Callable[[Any, int], object]) -> Callable[..., object]:
    """Wrap a method that skips batches by building torch's loader, so that ours skips by itself."""
    return _with_handler(_skip, method)


def cut_our_padding(accelerator: Any) -> None:
    method = accelerator.gather_for_metrics
    accelerator.gather_for_metrics = _with_handler(gather_real_samples, method, accelerator)


def _with_handler(
    handler: Callable[..., object], method: Callable[..., object], *first: object
) -> Callable[..., object]:
    """`method`, with `handler` in front of it once, however often this is called."""
    if getattr(method, "func", None) is handler:
        return method
    return functools.partial(handler, *first, method)


def _skip(method: Callable[[Any, int], object], dataloader: Any, num_batches: int = 0) -> object:
    if isinstance(dataloader, PreparedLoader):
        ours = cast("PreparedLoader[object]", dataloader)  # the batch type does not matter here
        return ours.skip_first_batches(num_batches)
    return method(dataloader, num_batches)


def _prepare_once(
    method: Callable[..., object], data_loader: object, *args: object, **kwargs: object
) -> object:
    """The accelerator already lists our loader's wrapper, and would list the same loader twice."""
    is_prepared = PreparedLoader in type(data_loader).__mro__
    return data_loader if is_prepared else method(data_loader, *args, **kwargs)


def _check_is_ours(loader: object) -> None:
    if not isinstance(loader, LoaderCore):
        kind = type(loader)
        raise TypeError(
            "prepare_loader takes a typedmp.DataLoader that has not been prepared, not a"
            f" {kind.__module__}.{kind.__qualname__}"
        )


def _wrap_and_split(accelerator: Any, loader: DataLoader[Any, object]) -> object:
    deals_indices = accelerator.num_processes > 1 and not accelerator.dispatch_batches
    has_batches = loader.batch_sampler is not None or isinstance(loader.sampler, BatchSampler)
    if deals_indices and Options.of(loader).kind == "map" and not has_batches:
        raise ValueError(
            "Accelerate cannot split a map-style dataset that has batch_size=None. Give the loader"
            " distributed=True, so that it splits the data itself."
        )
    # Otherwise it builds torchdata's loader, which need not be installed, and starts its workers.
    config = accelerator.dataloader_config
    stateful, config.use_stateful_dataloader = config.use_stateful_dataloader, False
    try:
        return accelerator.prepare_data_loader(loader)
    finally:
        config.use_stateful_dataloader = stateful


def _wrap_without_splitting(accelerator: Any, loader: object) -> object:
    """A wrapper that passes on every batch of a loader that splits the data itself."""
    return importlib.import_module("accelerate.data_loader").prepare_data_loader(
        loader,
        accelerator.device,
        num_processes=1,
        process_index=0,
        put_on_device=accelerator.device_placement,
        dispatch_batches=False,
        non_blocking=accelerator.non_blocking,
    )


def _tell_deepspeed(accelerator: Any, loader: DataLoader[Any, object]) -> None:
    """Fill in a batch size of "auto", as `prepare` does when a loader comes with the model."""
    plugin, size = getattr(accelerator, "deepspeed_plugin", None), loader.batch_size
    if plugin is None or size is None:
        return
    if accelerator.split_batches and not loader.distributed:
        size //= accelerator.num_processes
    config = plugin.deepspeed_config
    earlier = getattr(plugin, "_typedmp_batch_size", None)
    if earlier is not None and config.get(_MICRO_BATCH_SIZE) == earlier:
        size = min(size, earlier) if plugin.is_train_batch_min else max(size, earlier)
    elif config.get(_MICRO_BATCH_SIZE) != "auto":
        return
    config[_MICRO_BATCH_SIZE] = plugin._typedmp_batch_size = size


def _include_in_checkpoints(accelerator: Any, loader: PreparedLoader[object]) -> None:
    number = getattr(accelerator, "_typedmp_loaders", 0)
    accelerator._typedmp_loaders = number + 1
    files = StateFiles(number, accelerator.process_index)

    def save(models: object, weights: object, folder: str | os.PathLike[str]) -> None:
        files.write(folder, loader.state_dict())

    def load(models: object, folder: str | os.PathLike[str]) -> None:
        if (state := files.read(folder)) is None:
            raise StateError(
                f"{folder} has no {files.first}, so it does not say where the loader was. To load"
                " the rest of it, turn use_stateful_dataloader off."
            )
        loader.load_state_dict(state)

    accelerator.register_save_state_pre_hook(save)
    accelerator.register_load_state_pre_hook(load)


class StateFiles:
    """A loader's state in a file for each process. Accelerate's would all write to one."""

    def __init__(self, number: int, process: int) -> None:
        self._own, self.first = (f"typedmp_loader_{number}_{each}.pt" for each in (process, 0))

    def write(self, folder: str | os.PathLike[str], state: dict[str, Any]) -> None:
        torch.save(state, Path(folder, self._own))

    def read(self, folder: str | os.PathLike[str]) -> dict[str, Any] | None:
        # Many programs save on the first process only. The loader refuses that process's state if
        # it does not hold for this one.
        for file in (Path(folder, self._own), Path(folder, self.first)):
            if file.exists():
                state: dict[str, Any] = torch.load(file, weights_only=True)
                return state
        return None
