"""The generators that an order may be drawn from, and a way to draw it again."""

import contextlib
from collections.abc import Generator, Iterable, Mapping
from typing import TypeAlias

from typedmp._engine import Plain
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._random import Saveable

Generators: TypeAlias = Mapping[str, Saveable]
GeneratorStates: TypeAlias = dict[str, Plain]

KEPT = "kept: "
"""Before the name of a generator that a sampler keeps, and may draw from at any time."""


def save(generators: Generators) -> GeneratorStates:
    return {name: to_plain(generator.get_state()) for name, generator in generators.items()}


def load(generators: Generators, states: GeneratorStates) -> None:
    for name, state in states.items():
        if name in generators:
            generators[name].set_state(from_plain(state))


class FirstDraws:
    """Records where the generators stood before an iterable's first two steps.

    An iterable draws its order in `__iter__` or for its first item. Given an earlier record,
    this puts the generators back before each of those steps, so that they draw it again.
    """

    def __init__(self, generators: Generators, record: Iterable[GeneratorStates] = ()) -> None:
        self.record = list(record)
        """For each step, the earlier states of the generators that it drew from."""
        self.generators = generators
        self._steps = 0

    @contextlib.contextmanager
    def step(self) -> Generator[None]:
        self._steps += 1
        if self._steps <= len(self.record):
            load(self.generators, self.record[self._steps - 1])
            yield
            return
        before = save(self.generators)
        try:
            yield
        finally:
            after = save(self.generators)
            drawn = {
                name: state
                for name, state in before.items()
                if state != after[name] or (self._steps == 1 and name.startswith(KEPT))
            }
            self.record = [*self.record, drawn]

    @contextlib.contextmanager
    def late_step(self) -> Generator[None]:
        """A step in an epoch that is already under way, whose generators have moved on."""
        now = save(self.generators) if self._steps < len(self.record) else {}
        try:
            with self.step():
                yield
        finally:
            load(self.generators, now)

    def depends_on(self) -> Generators:
        """The generators that the order comes from, or might until its first draw shows which."""
        if len(self.record) < 2:
            return self.generators
        drawn = self.record[0].keys() | self.record[1].keys()
        return {name: each for name, each in self.generators.items() if name in drawn}
