"""The saved state's format, described in docs/checkpoints.md, and the checks on loading one."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, TypeAlias, TypedDict, cast

from typedmp._engine.streams import Plain
from typedmp._errors import StateError
from typedmp._loader.draws import GeneratorStates

FORMAT = 1

Signature: TypeAlias = dict[str, bool | int | str | None]
"""What must be the same in the loader that loads a state."""


class OwnOrderState(TypedDict):
    state: Plain
    taken: int
    indices: Plain


class OrderState(TypedDict):
    origin: int
    ahead: int
    delivered: list[int]
    exhausted: bool
    opening: list[GeneratorStates]
    own: OwnOrderState | None


class SavedLane(TypedDict):
    batches: int
    behind: int
    over: bool
    own: Plain
    opening: list[GeneratorStates]
    cursor: Plain


class Position(TypedDict):
    epoch: int
    running: bool
    rank: int
    ranks: int
    rank_bound: bool
    base_seed: int | None
    shared_seed: int | None
    pipe_seed: int | None
    set_epochs: list[int | None]
    generators: GeneratorStates
    skipped: int
    order: OrderState | None
    next_lane: int
    lanes: list[SavedLane | None] | None


_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def _checksum(part: object, so_far: int = 0) -> int:
    return zlib.crc32(_canonical(part).encode(), so_far)


def standing_checksum(signature: Signature, position: Position) -> int:
    """The checksum of all but the counters, which alone change from most batches to the next."""
    order = position["order"] and {**position["order"], "origin": 0, "ahead": 0}
    return _checksum({**position, "next_lane": 0, "order": order}, _checksum(signature))


def write(signature: Signature, position: Position, standing: int | None = None) -> dict[str, Any]:
    if standing is None:
        standing = standing_checksum(signature, position)
    order = position["order"]
    origin, ahead = (order["origin"], order["ahead"]) if order else (0, 0)
    return {
        "typedmp_format": FORMAT,
        "loader": signature.copy(),
        "position": position,
        "checksum": zlib.crc32(b"%d,%d,%d" % (origin, ahead, position["next_lane"]), standing),
    }


def read(state: object, signature: Signature) -> Position:
    """A private copy of the position in `state`, if it fits a loader of this signature."""
    if not isinstance(state, Mapping) or "typedmp_format" not in state:
        raise StateError("this is not a typedmp loader's state: it has no 'typedmp_format'")
    saved = cast("Mapping[str, Any]", state)  # each part is checked below
    version = saved["typedmp_format"]
    if type(version) is int and version > FORMAT:
        raise StateError(
            f"this state has format {version}, from a newer typedmp; this one reads up to {FORMAT}"
        )
    try:
        whole = saved["checksum"] == write(saved["loader"], saved["position"])["checksum"]
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise StateError(f"this state is damaged: a part is missing or odd ({error})") from None
    if not whole or version != FORMAT:
        raise StateError("this state is damaged: it does not match its checksum")
    for name, ours in signature.items():
        if (theirs := saved["loader"].get(name)) != ours:
            raise StateError(
                f"this state is from a loader whose {name} is {theirs!r}, but here it is {ours!r}"
            )
    return copy_position(saved["position"])


def copy_position(position: Position) -> Position:
    copied: Position = json.loads(json.dumps(position))
    return copied
