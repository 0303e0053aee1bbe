"""Random keys from a seed and a position, and the generators that they seed."""

from typedmp._random.generators import (
    GLOBALS,
    TORCH_GLOBAL,
    PrivateGenerators,
    Saveable,
    borrowed_globals,
    own_globals,
    owns_globals,
    remember_draws,
    reseed,
    state_digest,
)
from typedmp._random.kept import (
    KeptGenerator,
    KeyedGenerators,
    kept_generators,
    remember_states,
    used_generators,
)
from typedmp._random.keys import SampleRng, current_key, current_rng, locate, mix, rng

__all__ = [
    "GLOBALS",
    "TORCH_GLOBAL",
    "KeptGenerator",
    "KeyedGenerators",
    "PrivateGenerators",
    "SampleRng",
    "Saveable",
    "borrowed_globals",
    "current_key",
    "current_rng",
    "kept_generators",
    "locate",
    "mix",
    "own_globals",
    "owns_globals",
    "remember_draws",
    "remember_states",
    "reseed",
    "rng",
    "state_digest",
    "used_generators",
]
