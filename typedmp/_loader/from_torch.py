"""Builds one of our loaders from the arguments of a loader that torch or a library made."""

import inspect
from typing import Any, TypeVar

import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

Loader = TypeVar("Loader")

_TORCH_LOADER: Any = DataLoader  # Any: torch leaves its methods partly untyped

# A subclass that replaces one of these decides for itself which batches there are.
_ITERATION = ("__iter__", "_get_iterator", "_index_sampler", "_auto_collation")
_ORDER = ("shuffle", "sampler")
_BATCHING = ("batch_size", "drop_last", "batch_sampler")
_NEED_WORKERS = ("prefetch_factor", "persistent_workers", "multiprocessing_context", "timeout")

# Any, throughout: the arguments are read by name, and the constructor checks them.


def from_torch(loader_class: type[Loader], loader: Any, **options: Any) -> Loader:
    """A `loader_class` that gives the batches of `loader`, but for the changes in `options`."""
    _check_iterates_as_torch_does(loader)
    kept = _other_arguments(loader) | _index_arguments(loader)
    for name in _displaced_by(options, kept):
        kept.pop(name, None)
    return loader_class(**kept | options)


def _check_iterates_as_torch_does(loader: Any) -> None:
    kind: type = loader.__class__  # Accelerate's wrapper says that it is torch's loader
    if not issubclass(kind, _TORCH_LOADER):
        raise TypeError(f"from_torch takes a torch.utils.data.DataLoader, not a {_name(kind)}")
    for method in _ITERATION:
        if (definer := _definer(loader, method)) is not None:
            raise TypeError(
                f"from_torch cannot rebuild this loader, because {definer} has its own {method},"
                " and without that the batches could differ. Use the loader as it is, or pass its"
                " dataset, sampler and collate_fn to typedmp.DataLoader."
            )
    definer = _definer(loader, "__len__")
    if definer is not None and (says := len(loader)) != (gives := _TORCH_LOADER.__len__(loader)):
        raise TypeError(
            f"from_torch cannot rebuild this loader, because {definer} has its own __len__, which"
            f" says {says} where its sampler or dataset gives {gives} batches"
        )


def _definer(loader: object, method: str) -> str | None:
    """What replaces torch's `method`, or ours, in this loader."""
    if method in vars(loader):
        return "the object"
    found = next((each for each in type(loader).__mro__ if method in vars(each)), DataLoader)
    return None if found is DataLoader or _is_ours(found) else _name(found)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("typedmp._loader.")


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _other_arguments(loader: object) -> dict[str, Any]:
    """Every argument that is kept as an attribute, apart from those that choose the indices."""
    base: Any = next(filter(_is_ours, type(loader).__mro__), _TORCH_LOADER)
    parameters = list(inspect.signature(base.__init__).parameters)[1:]
    names = [name for name in parameters if name not in _ORDER + _BATCHING]
    arguments = {name: getattr(loader, name) for name in names if hasattr(loader, name)}
    given: dict[str, object] = getattr(loader, "_typedmp_options", {})
    return arguments | {name: given[name] for name in names if name in given}


def _index_arguments(loader: Any) -> dict[str, Any]:
    """The arguments from which torch made the samplers, or else the samplers themselves."""
    batching = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    if issubclass(type(dataset := loader.dataset), IterableDataset):
        ours: dict[str, object] = getattr(loader, "_typedmp_options", {})
        return batching | {"shuffle": ours.get("pipe_shuffle")}
    sampler, batches = loader.sampler, loader.batch_sampler
    if batches is not None and not _has(batches, BatchSampler, sampler=sampler, **batching):
        return {"batch_sampler": batches}
    if _has(sampler, SequentialSampler, data_source=dataset):
        return batching
    usual = {"replacement": False, "_num_samples": None, "generator": loader.generator}
    if _has(sampler, RandomSampler, data_source=dataset, **usual):
        return batching | {"shuffle": True}
    return batching | {"sampler": sampler}


def _has(sampler: object, kind: type, /, **attributes: object) -> bool:
    """Whether it is exactly a `kind` with these attributes, and so can be made again."""
    if type(sampler) is not kind or vars(sampler).keys() != attributes.keys():
        return False
    return all(vars(sampler)[name] is value for name, value in attributes.items())


def _displaced_by(options: dict[str, Any], kept: dict[str, Any]) -> list[str]:
    """The loader's arguments that the constructor would refuse beside `options`."""
    names: list[str] = []
    if options.get("batch_sampler") is not None:
        names += _ORDER + _BATCHING
    if options.keys() & set(_ORDER):
        names += _ORDER
    if options.get("seed") is not None:
        names.append("generator")
    if (kept | options)["num_workers"] == 0:
        names += _NEED_WORKERS
    was_batched = "batch_sampler" in kept or kept["batch_size"] is not None
    default = getattr(torch.utils.data, "default_collate" if was_batched else "default_convert")
    if kept["collate_fn"] is default:
        names.append("collate_fn")  # nobody chose it, so it follows a change of batch_size
    return names
