"""The states of one running epoch, cheaply enough to take one after every batch."""

from typing import Any

import torch

from typedmp._loader import checkpoint, positions
from typedmp._loader.checkpoint import Position
from typedmp._loader.feeds import IndexFeed
from typedmp._loader.launch import History, Launch, generators_of


class Recorder:
    """For map-style data in order, a state is usually the last one with other counters."""

    def __init__(self, launch: Launch, history: History) -> None:
        self._launch, self._history = launch, history
        self._signature = positions.signature(launch.options)
        self._last: Position | None = None
        self._standing = 0
        self._generators: list[tuple[torch.Generator, torch.Tensor]] = []

    def state(self) -> dict[str, Any]:
        position = self._advanced() or self._anew()
        return checkpoint.write(self._signature, position, self._standing)

    def _anew(self) -> Position:
        launch = self._launch
        position = positions.during(launch, self._history)
        self._standing = checkpoint.standing_checksum(self._signature, position)
        generators = generators_of(launch.options, launch.feed).values()
        order = position["order"]
        steady = (
            order is not None
            and len(order["opening"]) == 2
            and not order["delivered"]
            and launch.options.in_order
            and not launch.tracks_lanes
            and all(isinstance(each, torch.Generator) for each in generators)
        )
        self._last = _copy(position) if steady else None
        self._generators = [(each, each.get_state()) for each in generators] if steady else []
        return position

    def _advanced(self) -> Position | None:
        epoch, feed = self._launch.epoch, self._launch.feed
        if self._last is None or epoch.skipped != self._last["skipped"]:
            return None
        for generator, before in self._generators:
            if not generator.get_state().equal(before):
                return None
        undelivered = epoch.scheduler.undelivered()
        first = undelivered[0].number if undelivered else None
        counters = feed.counters(first) if isinstance(feed, IndexFeed) else None
        position = _copy(self._last)
        if counters is None or (order := position["order"]) is None:
            return None
        order["origin"], order["ahead"] = counters
        position["next_lane"] = epoch.scheduler.next_lane()
        return position


def _copy(position: Position) -> Position:
    copy = position.copy()
    copy["set_epochs"], copy["generators"] = [*copy["set_epochs"]], {**copy["generators"]}
    if (order := position["order"]) is not None:
        first, second = order["opening"]
        copy["order"] = order = order.copy()
        order["delivered"], order["opening"] = [], [{**first}, {**second}]
    return copy
