"""Puts together the fetcher for one shard: its kind's own, and the wrappers that the plan needs."""

import contextlib
from functools import partial

from typedmp._engine import Fetcher, ShardPlace
from typedmp._loader.checkpoint.carried import FindRemembered, ReportsCarried, StreamWatch
from typedmp._loader.checkpoint.holdings import remembered_by_functions
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.putting_back import put_back
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.fetchers.concurrent import ConcurrentFetcher
from typedmp._loader.fetchers.draws import (
    BorrowsGenerators,
    FindsLateGenerators,
    RefusesSharedDraws,
)
from typedmp._loader.fetchers.indices import IndexFetcher, WithOwnState
from typedmp._loader.fetchers.iterable import open_iterable
from typedmp._loader.fetchers.pipe import PipeFetcher
from typedmp._loader.options import loadable
from typedmp._loader.variables.watch import ReportsChanges, variables_of_loading
from typedmp._loader.workers.replica import Orders, Replica
from typedmp._random import borrowed_globals


def open_fetcher(replica: Replica, orders: Orders, place: ShardPlace) -> Fetcher:
    fetcher, plan = _open_with_draws(replica, orders, place), orders.plan
    if replica.is_shared or (plan.kind != "pipe" and plan.options.seed is None):
        return fetcher  # Without a seed, only the order of the samples is repeated.
    variables = variables_of_loading(plan.kind, replica.dataset, replica.collate_fn)
    return ReportsChanges(fetcher, variables) if variables.by_name else fetcher


def _open_with_draws(replica: Replica, orders: Orders, place: ShardPlace) -> Fetcher:
    plan, placement = orders.plan, replica.placement
    # Only a seed that the program gave is a promise to repeat the draws.
    checks = plan.options.seed is not None and place.shard == plan.first_shard
    if plan.options.concurrency > 1:
        replica.reseed_after_resume(plan, place)
        replica.catch_up(orders, place)
        return ConcurrentFetcher(IndexFetcher(replica, plan), replica, plan, checks)
    borrows = plan.seed is not None and placement == "inline"
    fetcher: Fetcher
    with borrowed_globals() if borrows else contextlib.nullcontext():
        fetcher = (_open_indices if plan.kind == "map" else _open_stream)(replica, orders, place)
    if borrows:
        return BorrowsGenerators(fetcher, replica, plan.loop_thread, checks)
    if placement == "thread" and checks:
        return RefusesSharedDraws(fetcher, replica.dataset if plan.kind == "map" else None)
    return fetcher


def _open_stream(replica: Replica, orders: Orders, place: ShardPlace) -> Fetcher:
    plan, dataset = orders.plan, replica.dataset
    is_pipe = plan.kind == "pipe"
    opener = PipeFetcher if is_pipe else open_iterable
    state: ShardState = place.state
    if not (replica.is_persistent or state.carried):
        return opener(replica, orders, place)
    streams = loadable(dataset).wrapped() if is_pipe else [dataset]
    remembered: FindRemembered = (
        partial(remembered_by_functions, loadable(dataset)) if is_pipe else dict
    )
    if state.carried and not replica.has_served:
        put_back(streams, remembered, state.carried)
    if not keeps_state(dataset):  # First, so that the program's own changes do not count.
        replica.catch_up(orders, place)
    watch = StreamWatch(streams, remembered, state.carried or {})
    # A worker's shards share one pipe, and on a resume a named source may have another place.
    is_shared = is_pipe and (len(plan.shards) > 1 or loadable(dataset).has_names())
    return ReportsCarried(opener(replica, orders, place), watch, with_values=not is_shared)


def _open_indices(replica: Replica, orders: Orders, place: ShardPlace) -> Fetcher:
    plan = orders.plan
    state: ShardState = place.state
    is_stateful = keeps_state(replica.dataset)
    # A copy that keeps state, and has delivered nothing, starts just as it did in the saved run.
    if not is_stateful or state != ShardState():
        replica.reseed_after_resume(plan, place)
    if not is_stateful:
        replica.catch_up(orders, place)
        plain = IndexFetcher(replica, plan)
        return plain if plan.seed is None else FindsLateGenerators(plain, replica)
    every = plan.options.snapshot_every_n_steps
    fetcher = WithOwnState(IndexFetcher(replica, plan), replica.dataset, every)
    # The dataset's own state may hold its generators, and comes last unless a new epoch begins.
    if not state.from_earlier_epoch:
        replica.catch_up(orders, place)
    if plan.resume_key or place.reopened or not state.from_earlier_epoch:
        fetcher.go_to(state)
    if state.from_earlier_epoch:
        replica.catch_up(orders, place)
    return fetcher
