"""Finds our loaders in one of Lightning's loops, and reads how far that has come."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, cast

from typedmp._loader import LoaderCore

Loader: TypeAlias = LoaderCore[object, object]

# Any, throughout: Lightning's loop is private, and a state is plain data of mixed types.


def ours(loop: Any) -> list[Loader]:
    loaders: list[object] = getattr(loop._combined_loader, "flattened", [])
    return [cast("Loader", each) for each in loaders if isinstance(each, LoaderCore)]


def ours_with_states(loop: Any, states: list[Any]) -> list[tuple[Loader, dict[str, Any]]]:
    """Lightning lists a state for each loader that has both methods."""
    methods, ids = ("state_dict", "load_state_dict"), set(map(id, ours(loop)))
    loaders = loop._combined_loader.flattened
    stateful = [each for each in loaders if all(hasattr(each, name) for name in methods)]
    if len(stateful) != len(states):
        return []
    return [pair for pair in zip(stateful, states, strict=True) if id(pair[0]) in ids]


def once_before(loop: Any, method: str, action: Callable[[], object]) -> None:
    """For the moments at which Lightning has no hook. The action added last comes first."""
    setattr(loop, method, _ActsFirst(loop, method, action))


class _ActsFirst:
    """Stands in for a method until it is called."""

    def __init__(self, loop: Any, method: str, action: Callable[[], object]) -> None:
        self._loop, self._method, self._action = loop, method, action
        self._waiting = loop.__dict__.get(method)

    def __call__(self, *arguments: object) -> None:
        delattr(self._loop, self._method)
        if self._waiting is not None:
            setattr(self._loop, self._method, self._waiting)
        self._action()
        getattr(self._loop, self._method)(*arguments)

    def __reduce__(self) -> tuple[object, ...]:
        """Only the method. A spawned worker gets the whole Trainer with a module's `collate_fn`."""
        return partial, (getattr(self._loop.__class__, self._method), self._loop)


def drop_waiting_actions(loop: Any) -> None:
    """Or they would wait for the next `fit`."""
    loop.epoch_progress.__dict__.pop("increment_ready", None)
    for method in ("on_advance_start", "on_advance_end"):
        loop.__dict__.pop(method, None)
    loop.epoch_loop.__dict__.pop("on_run_start", None)


def told_by_lightning(loader: Any) -> tuple[object, object]:
    """The samplers whose `set_epoch` it calls, if they have one."""
    return loader.sampler, getattr(loader.batch_sampler, "sampler", None)


def unfinished_steps(loop: Any) -> int:
    """1 in the middle of a step, as when an exception has ended it. A resume does that again."""
    steps = loop.epoch_loop.batch_progress.current
    return int(steps.ready > steps.processed)
