"""Notices that a sample drew random numbers, which a cache would repeat in every epoch."""

import threading
from collections.abc import Sequence

from typedmp._random import GLOBALS, KeptGenerator, Saveable, rng, state_digest

_GLOBAL_NAMES = {
    "torch": "torch's global generator",
    "numpy": "numpy.random",
    "random": "the random module",
}


class DrawCheck:
    """Made before a sample is loaded, and asked afterwards."""

    def __init__(self, dataset_generators: Sequence[KeptGenerator]) -> None:
        kept = KeptGenerator("typedmp.rng()", rng()), *dataset_generators
        self._generators: dict[str, Saveable] = {each.path: each for each in kept}
        # On any other thread, a change in these may be the work of the threads beside it.
        if threading.current_thread() is threading.main_thread():
            self._generators |= {_GLOBAL_NAMES[name]: each for name, each in GLOBALS.items()}
        self._states = {name: each.get_state() for name, each in self._generators.items()}
        self._digests = {name: state_digest(each) for name, each in self._generators.items()}

    def used(self) -> list[str]:
        """Name the generators that have been drawn from since."""
        generators = self._generators.items()
        return [name for name, each in generators if state_digest(each) != self._digests[name]]

    def put_back(self) -> None:
        """Undo those draws."""
        for name in self.used():
            self._generators[name].set_state(self._states[name])
