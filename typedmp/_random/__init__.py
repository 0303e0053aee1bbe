"""Random keys from a seed and a position, and the generators that they seed."""

from typedmp._random.generators import (
    GLOBALS,
    TORCH_GLOBAL,
    PrivateGenerators,
    Saveable,
    borrowed_globals,
    own_globals,
    remember_draws,
    reseed,
)
from typedmp._random.keys import SampleRng, current_rng, locate, mix, rng

__all__ = [
    "GLOBALS",
    "TORCH_GLOBAL",
    "PrivateGenerators",
    "SampleRng",
    "Saveable",
    "borrowed_globals",
    "current_rng",
    "locate",
    "mix",
    "own_globals",
    "remember_draws",
    "reseed",
    "rng",
]
