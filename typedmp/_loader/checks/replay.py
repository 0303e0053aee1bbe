"""Checks that a sampler or stream does the same thing again, where a resume has to rely on that."""

import contextlib
from collections.abc import Iterable, Sequence

from typedmp._data import FIRST_ITEMS, digest, is_known_stream
from typedmp._errors import StateError
from typedmp._loader.checkpoint import draws
from typedmp._loader.checkpoint.draws import Generators, GeneratorStates


class ReplayDiffers(StateError):
    """A refusal that is known only once the resumed epoch starts."""

    @property
    def cause(self) -> str:
        """Its first sentence, without the ways out."""
        return str(self).partition(". ")[0]


def cannot_resume(name: str, cause: str) -> ReplayDiffers:
    return ReplayDiffers(
        f"{name} cannot be put back in its place: {cause}. Give it state_dict and"
        " load_state_dict, or have its items follow from seed= alone, by drawing only from the"
        " global generators or typedmp.rng(). With strict_resume=False, the loader starts the next"
        " epoch instead"
    )


def add_digests(start: list[int | None], items: Iterable[object]) -> None:
    """Note the items, as far as they are among the first few."""
    for _, item in zip(range(len(start), FIRST_ITEMS), items, strict=False):
        start.append(None)
        with contextlib.suppress(Exception):  # from a mapping of the user's, say
            start[-1] = digest(item)


def check_start(source: object, saved: Sequence[int | None], now: Sequence[int | None]) -> None:
    if tuple(now[: len(saved)]) != tuple(saved):
        cause = "read again, it starts with other items than in the saved run"
        if is_known_stream(source):
            cause += ". In typedmp.pipes.IterableWrapper(stream), its shuffles follow the seed"
        raise cannot_resume(type(source).__name__, cause)


def check_draws(
    source: object, generators: Generators, before: GeneratorStates, saved: GeneratorStates
) -> None:
    """A generator that a replay has moved since `before` must now be where the saved run left it.

    If not, the program drew from it in between, and so the replay has had other numbers.
    """
    for name, state in draws.save(generators).items():
        if state not in (before[name], saved.get(name)):
            raise cannot_resume(
                type(source).__name__,
                f"all through the epoch it draws from a generator ({name}) that the program uses"
                " too, so it cannot be read again in the same way",
            )
