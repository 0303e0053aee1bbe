"""Finds a sampler or dataset that makes each epoch's order from the last one's.

A new one that is told only the next number would give another order, so it cannot be resumed.
"""

import contextlib
import itertools
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias, cast

from typedmp._data import digest
from typedmp._ipc import GENERATORS
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint.marks import type_of
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.position import SavedTable
from typedmp._loader.checks.replay import ReplayDiffers, add_digests
from typedmp._loader.checks.trials import units_in_an_epoch
from typedmp._loader.options import Options
from typedmp._loader.sources.sampling import is_foreign
from typedmp._loader.tables import entries
from typedmp._loader.tables.detached import detached_copy
from typedmp._loader.tables.rehearsal import rehearsing
from typedmp._loader.tables.search import DICTS, as_table, digest_of_entry, parts_of, spread
from typedmp._loader.workers.wrappers import takes_an_epoch
from typedmp._random import KeptGenerator, kept_generators, remember_states, reseed, state_digest

Orders: TypeAlias = dict[str, int]
"""By path, a digest of each table's order and of each generator's state."""

_COMPARED = 16
_MOST_TABLES = 16


def orders_of(options: Options) -> tuple[Orders, ...]:
    """One for each object that has `set_epoch`, or none if all are empty."""
    found = tuple(orders_in(each, options) for each in epoch_numbers.listeners(options))
    return found if any(found) else ()


def with_samplers_now(at_start: tuple[Orders, ...], options: Options) -> tuple[Orders, ...]:
    """Reading may reshuffle a sampler. What it changes in a stream is saved."""
    now = [orders_in(each, options) for each in epoch_numbers.sampler_listeners(options)]
    return (*now, *at_start[len(now) :]) if any(now) else at_start


def not_as_saved(
    options: Options, saved: Sequence[Orders], numbers: Sequence[int | None] = ()
) -> list[set[str]]:
    """For each object that has `set_epoch`, the paths of what differs.

    None of one that its number in `numbers`, which a resume puts back, brings to the saved order.
    """
    found: list[set[str]] = []
    listeners, now = epoch_numbers.listeners(options), epoch_numbers.read(options)
    for at, (listener, orders) in enumerate(zip(listeners, saved, strict=False)):
        found.append(_differing(listener, orders, options))
        if found[-1] and at < len(numbers) and (number := numbers[at]) not in (None, now[at]):
            with rehearsing([listener]):
                epoch_numbers.tell([trial := detached_copy(listener, found[-1])], number or 0)
                found[-1] &= _differing(trial, orders, options)
    return found


def _differing(listener: object, saved: Orders, options: Options) -> set[str]:
    now = orders_in(listener, options) if saved else {}
    return {path for path in saved if now.get(path) != saved[path]}


def check_next_order(
    options: Options, changed: Sequence[set[str]], epoch: int, *, restores_generators: bool = True
) -> None:
    """Refuse an object whose order in that epoch depends on what `not_as_saved` has found."""
    for listener, paths in zip(epoch_numbers.listeners(options), changed, strict=False):
        lost = paths
        if paths and restores_generators and _is_a_sampler(listener, options):
            lost = paths - {each.path for each in kept_generators(listener, "", options.dataset)}
        if lost and reshuffles(
            listener, options, epoch, lost, restores_generators=restores_generators
        ):
            raise _cannot_go_on(type(listener).__name__)


def _cannot_go_on(name: str) -> ReplayDiffers:
    return ReplayDiffers(
        f"{name} makes each epoch's order from what the last one has left in it, so a new one gives"
        " another. Have it shuffle a copy of its first order by the number that set_epoch is given,"
        " give it state_dict and load_state_dict, or make the earlier calls of set_epoch before you"
        " load the state. With strict_resume=False, the loader starts the next epoch all the same"
    )


def reshuffles(
    listener: object,
    options: Options,
    epoch: int,
    changed: Collection[str],
    *,
    restores_generators: bool = True,
) -> bool:
    """Whether a copy gives another order in that epoch, if it has been through one before.

    `changed` are the paths of its tables that are known to change.
    """
    is_sampler = _is_a_sampler(listener, options)

    def order_after(*earlier: int) -> dict[str, SavedTable]:
        trial = detached_copy(listener, changed)
        put_back = remember_states(kept_generators(trial, "", options.dataset))
        units = cast("Iterable[object]", trial) if is_sampler else ()
        for number in earlier:
            epoch_numbers.tell([trial], number)
            most = units_in_an_epoch(trial, options.dataset) + 1
            deque(itertools.islice(units, most), maxlen=0)
        if is_sampler and restores_generators:
            put_back()
        reseed(0)
        epoch_numbers.tell([trial], epoch)
        add_digests(start := list[int | None](), units)
        return (
            {"": SavedTable(0, entries=tuple(start))} if is_sampler else entries.describe([trial])
        )

    with rehearsing([listener]):
        first, later = order_after(), order_after(max(epoch - 1, 0))
        # One that has grown is a log.
        same_size = (k for k in first if k in later and first[k].length == later[k].length)
        # If two new copies differ too, its order is left to chance.
        return any(first[path] != later[path] for path in same_size) and first == order_after()
    return False


def orders_in(listener: object, options: Options) -> Orders:
    """None of torch's samplers, or of an object that has a state."""
    is_ours = _is_a_sampler(listener, options) and not is_foreign(listener)
    if is_ours or keeps_state(listener) or not takes_an_epoch(listener):
        return {}
    parts = list(parts_of(listener, "", in_datasets=True))
    held = ((path, _buckets_in(each) if not searched else each) for path, each, searched in parts)
    tables = ((path, each) for path, each in held if as_table(each) is not None)
    found = {
        path: digest(list(map(digest_of_entry, spread(each, _COMPARED)))) or 0
        for path, each in itertools.islice(tables, _MOST_TABLES)
    }
    for path, each, _ in parts:
        with contextlib.suppress(NotImplementedError):  # `SystemRandom` has no state.
            if issubclass(type(each), GENERATORS):
                found[path] = state_digest(KeptGenerator(path, each))
    return found


def _buckets_in(value: Any) -> object:  # Any: the user's
    """A dictionary's first values, and anything else as it is."""
    values: Iterable[object] | None = value.values() if type_of(value) in DICTS else None
    return value if values is None else list(itertools.islice(values, _COMPARED))


def _is_a_sampler(listener: object, options: Options) -> bool:
    return any(each is listener for each in options.samplers())
