"""The source for each kind of dataset."""

from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.options import Kind, Options
from typedmp._loader.sources.base import Source
from typedmp._loader.sources.indexed import IndexedSource
from typedmp._loader.sources.iterable import IterableSource
from typedmp._loader.sources.pipe import PipeSource

_SOURCES: dict[Kind, type[Source]] = {
    "map": IndexedSource,
    "iterable": IterableSource,
    "pipe": PipeSource,
}


def source_class(options: Options) -> type[Source]:
    return _SOURCES[options.kind]


def check(options: Options) -> None:
    options.check()
    source_class(options).check(options)


def signature(options: Options) -> Signature:
    return {
        "kind of dataset": options.kind,
        **source_class(options).describe_data(options),
        "seed": options.seed,
        "distributed": bool(options.distributed),
    }
