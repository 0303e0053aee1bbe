"""Leaves a generator alone on a resume, if the loop has seeded it for the epoch that comes next.

A state is loaded before the loop, and its generators are restored at `iter()`. In between, a loop
may call `torch.manual_seed(epoch)`, or a `set_epoch` that seeds or draws from the sampler's own.
A generator is *fresh* if nothing has drawn from it since it was seeded.
"""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from typedmp._loader.checkpoint import draws
from typedmp._loader.checkpoint.draws import KEPT, Generators, GeneratorStates
from typedmp._loader.checkpoint.position import Position
from typedmp._random import GLOBALS, TORCH_GLOBAL, KeptGenerator, Saveable, state_digest

_UNUSED = 624
"""The place among its words at which a Mersenne Twister stands once it has been seeded."""


_moments = itertools.count()
"""Puts this process's loads and restorations in order."""


class _Restored(NamedTuple):
    state: object
    last_seed: int | None
    loaded_at: int
    restored_at: int


_last_restored: dict[str, _Restored] = {}
"""By the name of a global generator."""


class AtLoad(NamedTuple):
    """A position's generators, as they were when it was loaded."""

    digests: Mapping[str, int]
    are_used_by_set_epoch: bool
    """If not, a change to a sampler's own is some other draw, as for its length."""
    are_late: bool
    """Whether `set_epoch` finds them as they were, since the position is in mid-epoch."""
    moment: int

    @classmethod
    def now(cls, generators: Generators, *, are_used_by_set_epoch: bool, are_late: bool) -> Self:
        return cls(digests(generators), are_used_by_set_epoch, are_late, next(_moments))


class Seeding(NamedTuple):
    """How the generators stood when an epoch began."""

    fresh: dict[str, int]
    follows_another: bool
    of_torch: dict[str, int]
    """The seeds of those that remember theirs."""


def digests(generators: Generators) -> dict[str, int]:
    return {name: _mark(each) for name, each in generators.items()}


def fresh_among(generators: Generators) -> dict[str, int]:
    return digests({name: each for name, each in generators.items() if _is_fresh(each)})


def at_start(
    generators: Generators, position: Position, last: Seeding | None, *, loaded: bool
) -> Seeding:
    """One of torch's also counts as fresh if it has another seed than in the `last` epoch."""
    seeds = digests({k: v for k, v in generators.items() if _of_torch(v) is not None})
    if position.running:
        return Seeding(position.fresh, position.fresh_again, seeds)
    reseeded = {k: v for k, v in seeds.items() if last and last.of_torch.get(k, v) != v}
    return Seeding(reseeded | fresh_among(generators), last is not None or loaded, seeds)


def to_restore(saved: Position, at_load: AtLoad, generators: Generators) -> GeneratorStates:
    """Between epochs: the states of those that the loop has not seeded for the next."""
    names = (name for name in saved.generators if name in generators)
    seeded = {name for name in names if _is_seeded(name, generators[name], saved, at_load)}
    return {name: state for name, state in saved.generators.items() if name not in seeded}


def left_to_restore(states: GeneratorStates, saved: Position, at_load: AtLoad) -> GeneratorStates:
    """Without the global ones that another loader of the same checkpoint has restored since.

    The saved run's second loader drew after its first, and not the same numbers again.
    """

    def is_done(name: str) -> bool:
        if (last := _last_restored.get(name)) is None or last.loaded_at == at_load.moment:
            return False
        if saved.last_seed is not None and saved.last_seed == last.last_seed:
            return False  # One loader's state has been loaded into two.
        return last.restored_at > at_load.moment and last.state == states[name]

    return {name: state for name, state in states.items() if not is_done(name)}


def note_restored(states: GeneratorStates, saved: Position, at_load: AtLoad) -> None:
    for name in states.keys() & GLOBALS.keys():
        _last_restored[name] = _Restored(
            states[name], saved.last_seed, at_load.moment, next(_moments)
        )


def _is_seeded(name: str, generator: Saveable, saved: Position, at_load: AtLoad) -> bool:
    """And not only drawn from, as to make a model, or seeded once as the program starts."""
    mark, was_fresh = _mark(generator), name in saved.fresh
    if was_fresh and saved.fresh_again and _is_fresh(generator):
        return True
    if mark == at_load.digests.get(name):
        return False
    by_set_epoch = at_load.are_used_by_set_epoch or name not in at_load.digests
    if (own := _of_torch(generator)) is not None:
        draws.load({name: (then := torch.Generator(own.device))}, saved.generators)
        return mark != then.initial_seed() and (was_fresh or name not in TORCH_GLOBAL)
    is_new_seed = was_fresh and _is_fresh(generator) and mark != saved.fresh[name]
    return is_new_seed or (name.startswith(KEPT) and by_set_epoch)


def _of_torch(generator: Saveable) -> torch.Generator | None:
    inner: object = generator.generator if isinstance(generator, KeptGenerator) else generator
    return inner if isinstance(inner, torch.Generator) else None


def _mark(generator: Saveable) -> int:
    """Of torch's, the seed, which it remembers."""
    return state_digest(generator) if (own := _of_torch(generator)) is None else own.initial_seed()


def _is_fresh(generator: Saveable) -> bool:
    if (own := _of_torch(generator)) is not None:
        new = torch.Generator(own.device).manual_seed(own.initial_seed())
        return torch.equal(own.get_state(), new.get_state())
    state: Any = generator.get_state()  # Any: each kind has its own
    if generator is GLOBALS["random"]:
        return bool(np.frombuffer(state[1], np.uint32)[-1] == _UNUSED)
    if not hasattr(state, "keys"):
        return bool(state[1][-1] == _UNUSED)
    bits: Any = getattr(
        getattr(generator, "generator", None), "bit_generator", None
    )  # Any: NumPy's
    if "pos" in state["state"] or bits is None:
        return bool(state["state"].get("pos") == _UNUSED)
    return bool(repr(bits.__class__(bits.seed_seq).state) == repr(state))
