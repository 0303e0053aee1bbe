"""The saved state's format, which docs/checkpoints.md describes: writing it and reading it."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypedDict, cast

from typedmp._engine import Plain
from typedmp._errors import StateError
from typedmp._loader.checkpoint.draws import GeneratorStates

FORMAT = 2

Signature: TypeAlias = dict[str, bool | int | str | None]
"""What must be the same in the loader that loads a state."""


class OwnOrder(TypedDict):
    """A sampler's own state, and what it had given before that and is still undelivered."""

    state: Plain
    taken: int
    units: Plain
    head: Plain
    one_rank: bool
    """Whether `units` has only the saving rank's share."""


class SavedOrder(TypedDict):
    """A place in a sampler's output, counted in units: indices, or a batch sampler's batches."""

    origin: int
    taken: int
    delivered: list[list[int]]
    exhausted: bool
    first_draws: list[GeneratorStates]
    own: OwnOrder | None


class SavedShard(TypedDict):
    """A `ShardState`, as plain data."""

    batches: int
    behind: int
    over: bool
    own: Plain
    first_draws: list[GeneratorStates]
    cursor: Plain
    redo: Plain
    current: Plain
    home: list[int] | None


class CurrentState(TypedDict):
    """The state that a sampler or dataset of the training process has outside an epoch."""

    state: Plain
    iterated: bool


class Position(TypedDict):
    """Where one rank's loader is."""

    epoch: int
    running: bool
    follows_an_epoch: bool
    """Whether an earlier epoch may have left something in the sampler or the dataset."""
    next_epoch: int | None
    rank: int
    ranks: int
    rank_bound: bool
    base_seed: int | None
    shared_seed: int | None
    drawn_seed: int | None
    pipe_seed: int | None
    set_epochs: list[int | None]
    later_set_epochs: list[int | None]
    generators: GeneratorStates
    skipped: int
    order: SavedOrder | None
    sampler: CurrentState | None
    dataset: CurrentState | None
    next_shard: int
    shards: list[SavedShard | None] | None
    inexact: list[str]


class Saved(NamedTuple):
    """One rank's state."""

    signature: Signature
    position: Position


def start_of(epoch: int, rank: int, ranks: int) -> Position:
    """The position before an epoch, of a loader that carries nothing over."""
    return {
        "epoch": epoch,
        "running": False,
        "follows_an_epoch": epoch > 0,
        "next_epoch": None,
        "rank": rank,
        "ranks": ranks,
        "rank_bound": False,
        "base_seed": None,
        "shared_seed": None,
        "drawn_seed": None,
        "pipe_seed": None,
        "set_epochs": [],
        "later_set_epochs": [],
        "generators": {},
        "skipped": 0,
        "order": None,
        "sampler": None,
        "dataset": None,
        "next_shard": 0,
        "shards": None,
        "inexact": [],
    }


_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def _to_text(saved: Saved) -> str:
    text = _to_json({"loader": saved.signature, "position": saved.position})
    return f"{zlib.crc32(text.encode()):08x}{text}"


def _from_text(text: str) -> Saved:
    if text[:8] != f"{zlib.crc32(text[8:].encode()):08x}":
        raise StateError("this state is damaged: it does not match its checksum")
    parts = json.loads(text[8:])
    return Saved(parts["loader"], parts["position"])


def write(
    saved: Saved, rank_keys: Iterable[int], by_rank: Mapping[int, Saved]
) -> dict[str, object]:
    """`rank_keys` are the keys of `ranks`. Those that `by_rank` lacks hold None.

    torch.distributed.checkpoint loads only the keys that a new loader's state has, and keeps one
    rank's value for each key. So all that varies is in strings, and each rank has its own keys.
    """
    text = _to_text(saved)
    state: dict[str, object] = {
        "typedmp_format": FORMAT,
        "state": text,
        "loader": saved.signature.copy(),
        "position": {"epoch": saved.position["epoch"], "running": saved.position["running"]},
    }
    if ranks := dict[str, str | None].fromkeys(map(str, rank_keys)):
        for rank, each in by_rank.items():
            if str(rank) in ranks:
                ranks[str(rank)] = text if each is saved else _to_text(each)
        state["ranks"] = ranks
    return state


def read(states: object) -> list[Saved]:
    """Every rank's state in one state or in a list of them. The first is the default."""
    is_list = type(states) in (list, tuple) and states
    given = cast("Sequence[object]", states) if is_list else [states]  # checked just above
    return [each for state in given for each in _read_one(state)]


def _read_one(state: object) -> list[Saved]:
    from typedmp._loader.checkpoint import format_1  # it imports this module

    if not isinstance(state, Mapping) or "typedmp_format" not in state:
        raise StateError("this is not a typedmp loader's state: it has no 'typedmp_format'")
    parts = cast("Mapping[str, Any]", state)  # the checksums vouch for what is used
    version = parts["typedmp_format"]
    if type(version) is int and version > FORMAT:
        raise StateError(
            f"this state has format {version}, from a newer typedmp; this one reads up to {FORMAT}"
        )
    try:
        if version == 1:
            return [format_1.migrate(parts)]
        if version != FORMAT:
            raise ValueError(f"its format is {version!r}")
        texts = [parts["state"], *filter(None, parts.get("ranks", {}).values())]
        return list(map(_from_text, dict.fromkeys(texts)))
    except StateError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise StateError(f"this state is damaged: a part is missing or odd ({error})") from None
