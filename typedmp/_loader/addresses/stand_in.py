"""A loader's options for reading some epoch again in this process, beside whatever is running."""

import contextlib
import copy
from collections.abc import Generator, Sequence
from typing import TypeVar

import torch

from typedmp._loader import epoch_numbers
from typedmp._loader.checks.trials import deep_copy
from typedmp._loader.options import Options
from typedmp._loader.sources.sampling import is_foreign
from typedmp._loader.sources.steps import Steps
from typedmp._loader.tables.reshuffles import orders_in, reshuffles
from typedmp._loader.workers.wrappers import attributes, datasets_in
from typedmp._random import borrowed_globals

T = TypeVar("T")


class CannotBeKnown(ValueError):
    """Tells a refusal of the loader's from an error of the user's code."""


def cannot_be_known(cause: str) -> ValueError:
    return CannotBeKnown(f"this batch cannot be known: {cause}")


def stand_in(options: Options, numbers: Sequence[int | None], *, copies_dataset: bool) -> Options:
    """Options with no workers, no other ranks to talk to, and samplers of their own.

    Args:
        options: The loader's.
        numbers: What to tell each sampler and dataset that has `set_epoch`, or None for nothing.
        copies_dataset: Whether reading may change the dataset, or it needs another number.
    """
    dataset, sampler = options.dataset, Steps.of(options).sampler
    copies: dict[int, object] = {id(each): each for each in datasets_in(dataset).values()}
    if copies_dataset:
        dataset = private_copy(dataset, copies := {})
    elif not is_foreign(sampler):  # it may hold a long list, which reading leaves as it is
        copies[id(sampler)] = copy.copy(sampler)
    ranks = options.data_ranks()
    own = options.replace(
        dataset=dataset,
        index_sampler=private_copy(options.index_sampler, copies),
        num_workers=0,
        stands_in_for_workers=options.placement == "process",
        distributed=(ranks.rank, ranks.size) if options.distributed else options.distributed,
        in_order=True,
        timeout=0,
    )
    count = len(numbers) if copies_dataset else len(epoch_numbers.sampler_listeners(own))
    with borrowed_globals():  # `set_epoch` may seed them
        for listener, number in zip(epoch_numbers.listeners(own)[:count], numbers, strict=False):
            if number is not None:
                _tell_once_for_all(listener, number, own)
    return own


def _tell_once_for_all(listener: object, number: int, own: Options) -> None:
    """`set_epoch` on a copy, unless its earlier calls would have counted too."""
    before = orders_in(listener, own)
    epoch_numbers.tell([listener], number)
    changed = [path for path, each in orders_in(listener, own).items() if before.get(path) != each]
    if changed and reshuffles(listener, own, number, changed, restores_generators=False):
        raise cannot_be_known(
            f"{type(listener).__name__} makes each epoch's order from the last one's. Have it"
            " shuffle a copy of its first order, by the number that set_epoch is given"
        )


def private_copy(value: T, copies: dict[int, object]) -> T:
    try:
        return deep_copy(value, copies)
    except Exception as error:
        raise cannot_be_known(
            f"{type(value).__name__} has to be copied, so that the loader's own stays as it is, and"
            f" that failed ({error}). Let it be pickled or, if it has set_epoch, call"
            " loader.set_epoch with this epoch first"
        ) from error


@contextlib.contextmanager
def as_in_a_worker(options: Options) -> Generator[None]:
    """Load on one of torch's threads, and drop what the dataset opens, which a fork would share."""
    tables = [
        (table, table.copy()) for table in map(attributes, datasets_in(options.dataset).values())
    ]
    threads = torch.get_num_threads()
    if options.stands_in_for_workers:
        torch.set_num_threads(1)  # a sum's rounding depends on their number
    try:
        yield
    finally:
        if options.stands_in_for_workers:
            torch.set_num_threads(threads)
        for table, before in tables if options.stands_in_for_workers else ():
            table.clear()
            table.update(before)
