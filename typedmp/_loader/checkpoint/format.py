"""The saved state's format, which docs/formats.md describes: writing it and reading it."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, cast

import msgspec

from typedmp._errors import StateError
from typedmp._loader.checkpoint import format_1
from typedmp._loader.checkpoint.position import Position, Progress

FORMAT = 3

Signature: TypeAlias = dict[str, bool | int | str | None]
"""What must be the same in the loader that loads a state."""


class Saved(NamedTuple):
    """One rank's state."""

    signature: Signature
    position: Position


_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=vars).encode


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
        "position": {"epoch": saved.position.epoch, "running": saved.position.running},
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


def _to_text(saved: Saved) -> str:
    position = {k: v for k, v in vars(saved.position).items() if v not in (None, (), {})}
    text = _to_json({"loader": saved.signature, "position": position})
    return f"{zlib.crc32(text.encode()):08x}{text}"


def _from_text(text: str) -> Saved:
    if text[:8] != f"{zlib.crc32(text[8:].encode()):08x}":
        raise StateError("this state is damaged: it does not match its checksum")
    parts = json.loads(text[8:])
    return Saved(parts["loader"], msgspec.convert(parts["position"], Position))


def _read_one(state: object) -> list[Saved]:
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
            return [_from_older(Saved(*format_1.migrate(parts)))]
        if version not in (2, FORMAT):
            raise ValueError(f"its format is {version!r}")
        texts = [parts["state"], *filter(None, parts.get("ranks", {}).values())]
        found = map(_from_text, dict.fromkeys(texts))
        return list(found if version == FORMAT else map(_from_older, found))
    except StateError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise StateError(f"this state is damaged: a part is missing or odd ({error})") from None


def _from_older(saved: Saved) -> Saved:
    """Formats 1 and 2 did not count steps and samples, so those are worked out."""
    signature, position = _with_its_seed(saved)
    if not position.running:
        return Saved(signature, position)
    size = int(signature.get("batch size") or 1)
    if (order := position.order) is not None:
        units = order.origin + sum(end - start for start, end in order.delivered)
        samples = -(-units // (position.ranks if signature.get("distributed") else 1))
        steps = -(-samples // size)
    else:
        steps = sum(each.batches for each in position.shards or () if each and not each.over)
        samples = steps * size
    progress = Progress(position.epoch, steps - 1, samples) if steps else None
    return Saved(signature, replace(position, steps=steps, samples=samples, progress=progress))


def _with_its_seed(saved: Saved) -> Saved:
    """Where ranks split the data and a state of 0.2.0 holds no seed at all, its run used 0."""
    signature, position = saved
    seeds = signature.get("seed"), position.shared_seed, position.drawn_seed
    if signature.get("distributed") and seeds == (None, None, None) and position.base_seed:
        return Saved(signature, replace(position, drawn_seed=0))
    return saved
