"""The state that a dataset, a sampler or their iterator keeps, as for StatefulDataLoader."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any

import torch

from typedmp._engine.streams import Plain
from typedmp._loader.plain import from_plain, to_plain


def keeps_state(source: object) -> bool:
    """A module's `state_dict` holds its weights, and not a position."""
    methods = (getattr(type(source), name, None) for name in ("state_dict", "load_state_dict"))
    return all(map(callable, methods)) and not isinstance(source, torch.nn.Module)


def snapshot(source: Any, iterator: Any = None) -> bytes | None:  # Any: see `keeps_state`
    """None if they keep no state, or fail to give it, which must not stop a run."""
    try:
        states = [part.state_dict() if keeps_state(part) else None for part in (source, iterator)]
        return None if all(state is None for state in states) else pickle.dumps(states)
    except Exception:
        return None


def restore(source: Any, saved: bytes) -> Callable[[], None]:
    """Load the source's state. Call the result when the pass that resumes from it is over.

    Some sources, Hugging Face's among them, would start every later pass from it too.
    """
    state = pickle.loads(saved)[0]
    if state is None:
        return lambda: None
    attributes: dict[str, object] = getattr(source, "__dict__", {})
    unset = [name for name, value in attributes.items() if value is None]
    source.load_state_dict(state)
    starts = [name for name in unset if attributes.get(name) is state]

    def forget() -> None:
        attributes.update({name: None for name in starts if attributes.get(name) is state})

    return forget


def restore_iterator(iterator: Iterator[object], saved: bytes) -> None:
    state = pickle.loads(saved)[1]
    if state is not None:
        stateful: Any = iterator
        stateful.load_state_dict(state)


def snapshot_to_plain(saved: bytes | None) -> Plain:
    """None if it holds anything but data."""
    try:
        return None if saved is None else to_plain(pickle.loads(saved))
    except TypeError:
        return None


def snapshot_from_plain(saved: Plain) -> bytes | None:
    return None if saved is None else pickle.dumps(from_plain(saved))
