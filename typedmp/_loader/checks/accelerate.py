"""Refuses `accelerator.prepare`, which builds torch's loader, where that changes the data."""

from typedmp._data import ComputedSampler
from typedmp._engine import Ranks
from typedmp._loader.options import ADDED, AddedOptions, Options
from typedmp._loader.sources import kinds


def check_torchs_loader_will_do(options: Options) -> None:
    if options.host_rank is None and (effect := _drops(options) or _splits_wrongly(options)):
        raise TypeError(
            f"accelerator.prepare would replace this loader with torch's, and so {effect}. Call"
            " typedmp.integrations.prepare_loader(accelerator, loader) for it, and prepare the"
            " rest as before."
        )


def _drops(options: Options) -> str | None:
    lost = [name for name in ADDED if getattr(options, name) != getattr(AddedOptions, name)]
    lost = [name for name in lost if name != "distributed" or options.distributed]
    lost += ['num_workers="auto"'] * options.automatic
    if options.kind == "pipe" and options.pipe_shuffle is not None:
        shuffles = _has_random_order(options.replace(pipe_shuffle=None))
        lost += ["shuffle"] * (shuffles != options.pipe_shuffle)
    return f"drop its {', '.join(lost)}" if lost else None


def _splits_wrongly(options: Options) -> str | None:
    """Each process may keep a part of an order of its own, and each worker read a whole pipe."""
    if Ranks.current().size == 1:
        return None
    if options.kind == "pipe":
        is_wrong = options.num_workers > 1 or _has_random_order(options)
    else:
        is_wrong = any(ComputedSampler in type(each).__mro__ for each in options.samplers())
    return "could repeat and lose samples among the processes" if is_wrong else None


def _has_random_order(options: Options) -> bool:
    return kinds.source_class(options).has_random_order(options)
