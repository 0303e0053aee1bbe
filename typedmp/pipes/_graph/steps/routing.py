"""The step of `demux` that says which branch each item goes to."""

from collections.abc import Callable
from typing import Any

from typedmp._data import FIRST_ITEMS
from typedmp._errors import Refusal
from typedmp.pipes._graph.core.shared_draws import SharedDraws
from typedmp.pipes._graph.steps.elementwise import Map

_REPEATS = 128


class Route(Map):
    """Gives `(branch, item)`."""

    def forbid_draws(self) -> None:
        """For a loader that reads only some branches. Another one would draw again for the rest."""
        self._fn = _without_draws(self._fn)


def _without_draws(classify: Callable[[Any], Any]) -> Callable[[Any], object]:
    trials = FIRST_ITEMS

    def checked(item: Any) -> object:
        nonlocal trials
        if trials <= 0:
            return classify(item)
        draws = SharedDraws(trials)
        with draws.swapped_in():
            routed = classify(item)
        with draws.swapped_in():
            # Another thread may have drawn, or the classifier may seed itself by the item.
            again = (classify(item)[0] for _ in range(_REPEATS if draws.used else 0))
            varies = any(branch != routed[0] for branch in again)
        if varies:
            raise Refusal(
                "demux: the classifier draws random numbers, and this loader reads only some of "
                "the branches, so the others would share items with them. Use random_split, or "
                "filter for a random sample."
            )
        trials -= 1
        return routed

    return checked
