"""Random keys from a seed and a position, and the generators that they seed."""

from typedmp._random.keys import borrowed_globals, locate, mix, own_globals, reseed, rng

__all__ = ["borrowed_globals", "locate", "mix", "own_globals", "reseed", "rng"]
