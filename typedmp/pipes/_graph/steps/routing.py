"""The step of `demux` that says which branch each item goes to."""

from collections.abc import Callable
from functools import partial
from typing import Any

from typedmp._data import FIRST_ITEMS
from typedmp._errors import Refusal
from typedmp._random import KeptGenerator, state_digest, used_generators
from typedmp.pipes._graph.core.shared_draws import SharedDraws
from typedmp.pipes._graph.steps.elementwise import Map

_REPEATS = 128
_SEARCHES = 2
"""Searching a model for generators is slow. A second search finds one that the first call made."""


class Route(Map):
    """Gives `(branch, item)`."""

    def forbid_draws(self) -> None:
        """For a loader that reads only some branches. Another one would draw again for the rest."""
        self._fn = _without_draws(self._fn)


def _without_draws(classify: Callable[[Any], Any]) -> Callable[[Any], object]:
    trials, kept = FIRST_ITEMS, list[KeptGenerator]()

    def checked(item: Any) -> object:
        nonlocal trials, kept
        if trials <= 0:
            return classify(item)
        if not kept and FIRST_ITEMS - trials < _SEARCHES:
            kept = used_generators(classify, "")
        draws, before = SharedDraws(trials), list(map(state_digest, kept))
        with draws.swapped_in():
            routed = classify(item)
        if draws.used or list(map(state_digest, kept)) != before:
            # Another thread may have drawn, or the classifier may seed itself by the item.
            with draws.swapped_in():
                _refuse_other_branch(partial(classify, item), routed[0], kept)
        trials -= 1
        return routed

    return checked


def _refuse_other_branch(route: Callable[[], Any], branch: int, kept: list[KeptGenerator]) -> None:
    states = [each.get_state() for each in kept]
    try:
        if any(route()[0] != branch for _ in range(_REPEATS)):
            raise Refusal(
                "demux: the classifier draws random numbers, and this loader reads only some of "
                "the branches, so the others would share items with them. Use random_split, or "
                "filter for a random sample."
            )
    finally:
        for each, state in zip(kept, states, strict=True):
            each.set_state(state)
