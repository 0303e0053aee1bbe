"""Ending a generator that a step has left early, so that its files close at once."""

from collections.abc import Iterator
from types import GeneratorType


def close_generator(items: Iterator[object]) -> None:
    """Any other iterator, such as a file that the user has opened, is not ours to close."""
    if isinstance(items, GeneratorType):
        items.close()
