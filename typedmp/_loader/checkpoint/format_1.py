"""Reads format 1, which counted a sampler's output in batches, as today's format."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import msgspec

from typedmp._errors import StateError
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._loader.checkpoint.position import Position

_Old: TypeAlias = Mapping[str, Any]  # Any: JSON, which its checksum vouches for


def migrate(state: _Old) -> tuple[dict[str, Any], Position]:
    """The loader's signature, and its position."""
    _verify(state)
    signature, old = json.loads(json.dumps([state["loader"], state["position"]]))
    ranks = old["ranks"] if signature["distributed"] else 1
    new = old | {
        "follows_an_epoch": old["epoch"] > 0,
        "order": old["order"] and _order(old["order"], signature["batch size"], ranks),
        "next_shard": old["next_lane"],
        "shards": old["lanes"] and [lane and _renamed(lane) for lane in old["lanes"]],
    }
    return signature, msgspec.convert(new, Position)


def _verify(state: _Old) -> None:
    position = state["position"]
    order = position["order"]
    fixed = {**position, "next_lane": 0, "order": order and {**order, "origin": 0, "ahead": 0}}
    counters = *((order["origin"], order["ahead"]) if order else (0, 0)), position["next_lane"]
    parts = (json.dumps(p, sort_keys=True, separators=(",", ":")) for p in (state["loader"], fixed))
    if zlib.crc32("".join(parts).encode() + b"%d,%d,%d" % counters) != state["checksum"]:
        raise StateError("this state is damaged: it does not match its checksum")


def _order(old: _Old, batch_size: int | None, ranks: int) -> _Old:
    origin, width = old["origin"], (batch_size or 1) * ranks
    taken, own = origin + old["ahead"] * width, None
    if old["own"] is not None:
        waiting, head = from_plain(old["own"]["indices"])
        units = _units(waiting, origin, batch_size, ranks)
        if not old["exhausted"] or old["delivered"][-1:] == [old["ahead"] - 1]:
            units += [None] * (taken - origin - len(units))
        taken = origin + len(units)
        own = {
            **old["own"],
            "units": to_plain(units),
            "head": to_plain(head),
            "one_rank": ranks > 1,
        }
    delivered = [[origin + n * width, origin + (n + 1) * width] for n in old["delivered"]]
    return {**_renamed(old), "taken": taken, "delivered": delivered, "own": own}


def _units(waiting: list[Any], origin: int, batch_size: int | None, ranks: int) -> list[object]:
    """The sampler's output from `origin` on, with None for what the state does not hold."""
    known: dict[int, object] = {}
    for number, (position, stride, indices) in waiting:
        if batch_size is not None:
            known.update({position - origin + n * stride: each for n, each in enumerate(indices)})
        else:  # one unit a rank, and the same unit stands for all of that step's
            step = number - waiting[0][0]
            known.update(dict.fromkeys(range(step * ranks, (step + 1) * ranks), indices))
    length = -(-(max(known, default=-1) + 1) // ranks) * ranks
    return [known.get(offset) for offset in range(length)]


def _renamed(old: _Old) -> _Old:
    return {**old, "first_draws": old["opening"]}
