"""The epoch numbers that a loader's samplers and datasets keep, through their `set_epoch`."""

from collections.abc import Sequence
from typing import TypeAlias

from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.options import Options
from typedmp._loader.workers.wrappers import attributes, datasets_in, has_set_epoch, takes_an_epoch

Marks: TypeAlias = dict[str, object]


def sampler_listeners(options: Options) -> list[object]:
    return [each for each in options.samplers() if callable(getattr(each, "set_epoch", None))]


def listeners(options: Options) -> list[object]:
    """The samplers, then the outermost datasets, that have `set_epoch`. States keep this order."""
    datasets = datasets_in(options.dataset, down_to_set_epoch=True).values()
    return [*sampler_listeners(options), *filter(has_set_epoch, datasets)]


def tell(told: Sequence[object], epoch: int) -> None:
    for listener in told:
        if takes_an_epoch(listener):
            listener.set_epoch(epoch)


def read(options: Options) -> tuple[int | None, ...]:
    return tuple(map(_epoch_of, listeners(options)))


def marks(options: Options) -> list[Marks]:
    """The numbers and words among the attributes of each."""
    tables = map(attributes, listeners(options))
    return [{k: v for k, v in table.items() if type(v) in (bool, int, str)} for table in tables]


def put_back(options: Options, epochs: Sequence[int | None]) -> None:
    for listener, epoch in zip(listeners(options), epochs, strict=False):
        if epoch is None or _epoch_of(listener) == epoch:
            continue
        tell([listener], epoch)
        if _epoch_of(listener) != epoch:
            raise ReplayDiffers(
                f"{type(listener).__name__}.epoch was {epoch} when this state was saved, and"
                f" set_epoch({epoch}) does not bring it there. Call its set_epoch yourself, as the"
                " saved run had, before you iterate"
            )


def _epoch_of(listener: object) -> int | None:
    epoch = getattr(listener, "epoch", None)
    return epoch if type(epoch) is int else None
