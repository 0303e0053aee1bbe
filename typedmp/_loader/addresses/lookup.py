"""Finds the task or the batch at an address, from a plan alone."""

import contextlib
import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import cast

from typedmp._devices import make_transfer
from typedmp._engine import Loss, ShardPlace, Task, direct_links
from typedmp._loader.addresses.stand_in import (
    as_in_a_worker,
    cannot_be_known,
    stand_in,
)
from typedmp._loader.addresses.streams import stream_batch
from typedmp._loader.addresses.undisturbed import load_undisturbed, read_undisturbed
from typedmp._loader.addresses.visits import Visit, stand_in_for, with_shards
from typedmp._loader.checkpoint.own_state import has_state_now
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.trials import trial_epoch, units_in_an_epoch
from typedmp._loader.epoch_numbers import listeners
from typedmp._loader.fetchers.event_loop import EventLoop
from typedmp._loader.fetchers.gather import Rows
from typedmp._loader.options import Options
from typedmp._loader.plan import plan
from typedmp._loader.sources.indexed import IndexedSource
from typedmp._loader.sources.sampling import is_foreign
from typedmp._loader.sources.steps import Steps
from typedmp._loader.tables.rehearsal import keeping_shared_values
from typedmp._loader.variables.watch import variables_of_loading
from typedmp._loader.workers.workload import LoaderWorkload


def checked_address(options: Options, epoch: int, step: int) -> tuple[int, int]:
    epoch, step = operator.index(epoch), operator.index(step)
    if epoch < 0 or step < 0:
        raise IndexError(f"epochs and steps count from 0, so there is no step {step} of {epoch}")
    if options.seed is None:
        raise ValueError("a batch has an address only if the loader has seed=")
    return epoch, step


def samples_at(options: Options, visit: Visit, step: int) -> list[object]:
    if options.kind != "map":
        raise TypeError("a stream's samples have no indices: use batch_at")
    with keeping_shared_values(listeners(options)):
        own = stand_in_for(options, visit, loads=False)
        _, task = _find_task(own, visit.start.position, step, is_first=visit.is_first)
    return _indices(task, options)


def batch_at(options: Options, visit: Visit, step: int) -> object:
    with keeping_shared_values(listeners(options)):
        if options.kind == "map":
            return load_undisturbed(partial(_indexed_batch, options, visit, step), options, visit)
        return read_undisturbed(partial(stream_batch, options, visit, step), options, visit)


def _indexed_batch(options: Options, visit: Visit, step: int) -> object:
    if has_state_now(options.dataset):
        raise cannot_be_known(
            f"{type(options.dataset).__name__} has a state_dict, so its samples may depend on those"
            " before them. Load a state from before this step, and iterate"
        )
    workers = max(options.num_workers, 1)
    own = stand_in_for(options, visit, loads=True)
    source, task = _find_task(
        own, with_shards(visit.start.position, options), step, is_first=visit.is_first
    )
    names = variables_of_loading(own.kind, own.dataset, own.collate_fn).by_name
    losses: dict[str, Loss] = dict.fromkeys(names, "earlier epoch")
    orders = source.orders._replace(plan=replace(source.plan, losses=losses))
    shard = step % len(source.states)
    place = ShardPlace(shard, ShardState(), shard, direct_links(None)(shard), 0)
    with contextlib.closing(EventLoop()) as loop, as_in_a_worker(own):
        fetcher = LoaderWorkload(own, loop, most_workers=workers, shares=True).open(orders, place)
        try:
            fetcher.prepare(task.work)
            reply = fetcher.fetch(task.work, None)
        finally:
            fetcher.close(0)
    if reply.error is not None:
        raise reply.error
    if reply.batch is None:
        raise cannot_be_known("all its samples fail, so this rank had no batch of its own there")
    transfer = make_transfer(
        pin_memory=own.pin_memory, pin_memory_device=own.pin_memory_device, device=own.device
    )
    if transfer is None:
        return reply.batch()
    with contextlib.closing(transfer):
        return transfer.apply(reply.batch())


def _find_task(
    own: Options, began: Position, step: int, *, is_first: bool
) -> tuple[IndexedSource, Task]:
    steps, place = Steps.of(own), _place_of(step, own, began)
    is_checked = is_foreign(steps.sampler)
    # Before the first epoch nothing can have been left in it, so it is compared with a new copy.
    again = stand_in(own, (), copies_dataset=False) if is_checked and is_first else own

    def find(own: Options) -> tuple[IndexedSource, Task]:
        source = IndexedSource(own, plan(own, began.afresh(began.epoch)))
        source.begin(source.plan, ())
        if (task := source.task_at(place, 0)) is None:
            raise IndexError(f"epoch {began.epoch} ends before step {step}")
        return source, task

    source, task = find(own)
    if is_checked:
        first = source.start_of_order(), repr(_indices(task, own))
        if again is own:
            trial_epoch(steps.sampler, units_in_an_epoch(steps.sampler, own.dataset))
        other, other_task = find(again)
        if (other.start_of_order(), repr(_indices(other_task, own))) != first:
            raise cannot_be_known(
                f"{type(steps.sampler).__name__} gives another order each time that it is read."
                " Draw it from the global generators, or from the number that set_epoch is given"
            )
    return source, task


def _place_of(step: int, own: Options, began: Position) -> int:
    """How many of the sampler's units came before that step."""
    width, order = Steps.of(own).size * own.data_ranks().size, began.order
    if order is None or not began.running:
        return step * width
    if order.delivered:  # it was saved with in_order=False
        is_aligned = not any(edge % width for edge in (order.origin, order.delivered[0][0]))
    else:
        is_over = order.exhausted and -(-order.origin // width) == began.steps
        is_aligned = is_over or order.origin == began.steps * width
    if is_aligned:
        return step * width
    if step < began.steps or order.delivered:
        raise cannot_be_known(
            "this epoch began with another batch size or number of ranks. Ask a loader that has"
            " those"
        )
    return order.origin + (step - began.steps) * width


def _indices(task: Task, options: Options) -> list[object]:
    indices: object = task.work.indices
    if not options.batched:
        return [indices]
    return list(indices[:] if isinstance(indices, Rows) else cast("Iterable[object]", indices))
