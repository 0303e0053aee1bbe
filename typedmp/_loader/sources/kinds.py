"""The one place that tells the kinds of dataset apart."""

from typing import Any, TypeAlias

from torch.utils.data import IterableDataset

from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.options import Options
from typedmp._loader.sources.base import LoaderSource
from typedmp._loader.sources.indexed import IndexedSource
from typedmp._loader.sources.iterable import IterableSource
from typedmp._loader.sources.pipe import PipeSource, is_pipe

AnySource: TypeAlias = LoaderSource[Any]  # Any: each kind has work of its own type


def source_class(options: Options) -> type[AnySource]:
    if is_pipe(options.dataset):
        return PipeSource
    return IterableSource if isinstance(options.dataset, IterableDataset) else IndexedSource


def check(options: Options) -> None:
    options.check()
    source_class(options).check(options)


def signature(options: Options) -> Signature:
    kind = source_class(options)
    return {
        "kind of dataset": kind.kind,
        **kind.describe_data(options),
        "seed": options.seed,
        "distributed": bool(options.distributed),
    }


def batch_count(options: Options, shards: int | None) -> int:
    """The number of batches in an epoch, on this rank."""
    return source_class(options).length(options, shards)
