"""Reads a loader's position, and decides whether another rank may go on from it."""

from collections.abc import Sequence

from typedmp._engine.ranks import Ranks
from typedmp._errors import StateError
from typedmp._loader import draws
from typedmp._loader.checkpoint import OrderState, Position, SavedLane, Signature
from typedmp._loader.feeds import IndexFeed, Steps, length_or_none
from typedmp._loader.lanes import LaneState
from typedmp._loader.launch import History, Launch, generators_of, make_feed, sampler_listeners
from typedmp._loader.options import Options, stream_of


def signature(options: Options) -> Signature:
    described: Signature = {"kind of dataset": options.kind}
    if options.kind == "pipe":
        described["pipe"] = stream_of(options.dataset).fingerprint()
        described["shuffle"] = options.pipe_shuffle
    else:
        described["dataset length"] = length_or_none(options.dataset)
    described["batch size"] = options.batch_size
    described["drop_last"] = bool(options.drop_last)
    if options.kind == "map":
        steps = Steps.of(options, Ranks())
        if steps.groups:
            described.update({"batch size": steps.size, "drop_last": steps.drop_last})
        described["sampler"] = type(steps.source).__name__
        described["sampler length"] = length_or_none(steps.source)
    described["seed"] = options.seed
    described["distributed"] = bool(options.distributed)
    return described


def during(launch: Launch, history: History) -> Position:
    """The position after the last batch delivered."""
    options, scheduler = launch.options, launch.epoch.scheduler
    lanes = _saved(lane_states(launch)) if launch.tracks_lanes else None
    differs_by_rank = options.distributed if options.kind == "pipe" else lanes is not None
    return {
        "epoch": launch.number,
        "running": True,
        "rank": launch.ranks.rank,
        "ranks": launch.ranks.size,
        "rank_bound": not options.in_order or (differs_by_rank and options.kind != "iterable"),
        "base_seed": launch.base_seed,
        "shared_seed": history.shared_seed,
        "pipe_seed": launch.pipe_seed,
        "set_epochs": launch.set_epochs.copy(),
        "generators": draws.save(generators_of(options, launch.feed)),
        "skipped": launch.epoch.skipped,
        "order": _order(launch),
        "next_lane": scheduler.next_lane(),
        "lanes": lanes,
    }


def between(options: Options, last: Launch | None, history: History) -> Position:
    """The position at the start of the next epoch."""
    keyed = options.seed is not None or options.distributed
    feed = last.feed if last else make_feed(options, 0 if keyed else None)
    order = _order(last) if last else None
    lanes: Sequence[LaneState | None] = [None] * (history.lanes or 0)
    if last is not None and last.tracks_lanes:
        lanes = left_over(last)
    ranks = Ranks.current()
    return {
        "epoch": history.epoch,
        "running": False,
        "rank": ranks.rank,
        "ranks": ranks.size,
        "rank_bound": False,
        "base_seed": last.base_seed if last and options.persistent_workers else None,
        "shared_seed": history.shared_seed,
        "pipe_seed": None,
        "set_epochs": [],
        "generators": draws.save(generators_of(options, feed)),
        "skipped": 0,
        "order": order if order and order["own"] else None,
        "next_lane": 0,
        "lanes": _saved(lanes) or None,
    }


def at_start_of(epoch: int, position: Position) -> Position:
    """A saved position moved to the start of another epoch."""
    moved = position.copy()
    moved["epoch"], moved["set_epochs"] = epoch, []
    if position["running"]:
        lanes: list[SavedLane | None] = [None for _ in position["lanes"] or ()]
        moved.update({"running": False, "rank_bound": False, "base_seed": None, "order": None})
        moved.update({"skipped": 0, "lanes": lanes or None})
    return moved


def after_the_epoch(position: Position, options: Options) -> Position:
    """What would have been saved, had this position's epoch been dropped for the next."""
    moved = at_start_of(position["epoch"] + 1, position)
    if options.persistent_workers:
        moved["base_seed"] = position["base_seed"]
    if position["order"] and position["order"]["own"]:
        moved["order"] = position["order"]
    # Lightning tells samplers of the new epoch only after `iter()`, when workers have read ahead.
    samplers = len(sampler_listeners(options))
    moved["set_epochs"] = [n if n is None else n + 1 for n in position["set_epochs"][:samplers]]
    return moved


def left_over(launch: Launch) -> list[LaneState | None]:
    """What an epoch leaves in datasets that keep state, where the same objects serve the next.

    A stream that was left before its end counts for nothing: its state would start the next epoch
    in the middle.
    """
    is_map = launch.options.kind == "map"
    lasting = launch.options.persistent_workers or launch.options.placement == "inline"
    return [
        state._replace(over=True)
        if lasting and state and state.own and (is_map or state.behind)
        else None
        for state in lane_states(launch)
    ]


def lane_states(launch: Launch) -> list[LaneState | None]:
    states = launch.epoch.scheduler.lane_states()
    return [state if isinstance(state, LaneState) else None for state in states]


def check_rank(position: Position) -> None:
    here, saver = Ranks.current(), Ranks(position["rank"], position["ranks"])
    if position["rank_bound"] and here != saver:
        raise StateError(
            f"this state is the position of rank {saver.rank} of {saver.size}, and this is rank"
            f" {here.rank} of {here.size}. With a split pipe, a dataset that keeps state or"
            " in_order=False, each rank must save and load its own."
        )


def _order(launch: Launch) -> OrderState | None:
    if not isinstance(launch.feed, IndexFeed):
        return None
    return launch.feed.state([(t.number, t.work) for t in launch.epoch.scheduler.undelivered()])


def _saved(states: Sequence[LaneState | None]) -> list[SavedLane | None]:
    return [None if state is None else state.save() for state in states]
