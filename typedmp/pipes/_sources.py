"""The pipes that a chain starts from."""

import contextlib
import copy
from collections.abc import Callable, ItemsView, Iterable, KeysView, Mapping, ValuesView
from typing import Any, TypeAlias, TypeVar

import numpy as np
from torch import Tensor

from typedmp._data import DeclaredMap, Indexed
from typedmp.pipes import _arguments as check
from typedmp.pipes._graph import Node
from typedmp.pipes._graph.steps.copying import copy_if_possible
from typedmp.pipes._graph.steps.mixture import WeightedMix
from typedmp.pipes._graph.steps.sources import IndexedItems
from typedmp.pipes._graph.steps.user_iterables import UserIterable
from typedmp.pipes._lookups import Mapped
from typedmp.pipes._map_pipe import BuiltMap, MapDataPipe
from typedmp.pipes._methods.base import node_of
from typedmp.pipes._pipe import Built, IterDataPipe

T_co = TypeVar("T_co", covariant=True)
# Any: a mapping's keys may be of any type.
Indexable: TypeAlias = Mapping[Any, T_co] | DeclaredMap[T_co] | Indexed[T_co]


class IterableWrapper(Built[T_co]):
    """A pipe of any iterable's items.

    Args:
        iterable: A sequence, an array or a set is split and resumed by index. Anything else
            resumes by its own `state_dict`, or else by replay. A generator can be read only once.
        deepcopy: Give copies, so that a step that changes items leaves `iterable` alone.

    Raises:
        TypeError: `iterable` cannot be iterated.

    Example:
        >>> from typedmp.pipes import IterableWrapper
        >>> list(IterableWrapper(range(5)).map(str).batch(2))
        [['0', '1'], ['2', '3'], ['4']]
    """

    def __init__(self, iterable: Iterable[T_co], deepcopy: bool = True) -> None:
        super().__init__(_node_for(iterable, deepcopy))


def _node_for(data: Any, deepcopy: bool) -> Node:
    kind: type = data.__class__
    if issubclass(kind, IterDataPipe):
        return node_of(data)
    if issubclass(kind, MapDataPipe):
        return node_of(data.to_iter_datapipe())
    if not hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
        raise TypeError(f"IterableWrapper needs an iterable, not {data!r}")
    text = check.label("IterableWrapper", check.summary(data))
    if kind in (set, frozenset):
        # The order of a set of strings differs from process to process.
        try:
            data = sorted(data)
        except TypeError:
            data = sorted(data, key=repr)
    elif issubclass(kind, dict | KeysView | ValuesView | ItemsView):
        data = list(data)
    elif not issubclass(kind, list | tuple | range | str | bytes | np.ndarray | Tensor):
        return UserIterable(text, data, deepcopy=deepcopy)
    return IndexedItems(text, data, deepcopy=deepcopy)


class SequenceWrapper(BuiltMap[T_co]):
    """A map-style pipe of a sequence's or a dataset's items, or a mapping's values.

    Args:
        sequence: The data.
        deepcopy: Give copies, so that a step that changes items leaves `sequence` alone.

    Raises:
        TypeError: `sequence` has no length or cannot be indexed.

    Example:
        >>> from typedmp.pipes import SequenceWrapper
        >>> SequenceWrapper({"a": 1, "b": 2}).map(str)["b"]
        '2'
    """

    def __init__(self, sequence: Indexable[T_co], deepcopy: bool = True) -> None:
        if not hasattr(sequence, "__len__") or not hasattr(sequence, "__getitem__"):
            raise TypeError(f"SequenceWrapper needs a sequence or a mapping, not {sequence!r}")
        if deepcopy:
            with contextlib.suppress(TypeError):  # It holds a lock or an open file, say.
                sequence = copy.deepcopy(sequence)
        sized: Any = sequence  # Any: a `Dataset` does not declare its length
        if deepcopy and issubclass(sized.__class__, list | tuple | dict | np.ndarray | Tensor):
            sized = Mapped(sized, copy_if_possible)  # Each epoch gets the same items again.
        super().__init__(sized, check.label("SequenceWrapper", check.summary(sequence)))


class SampleMultiplexer(Built[T_co]):
    """Draws each item from one of several pipes, by weight, until all that have one have ended.

    A pipe that has ended is no longer drawn, so `cycle()` the pipes to keep the weights for good.
    If a worker or rank gets nothing of one pipe, the weights cannot hold, and the loader raises.
    Give the pipes names, with `named`, to change them or their weights on a resume.

    Args:
        pipes_to_weights_dict: Each pipe with its weight. That is a number, which may be 0, or a
            function of how much the mixture has given in this epoch, over all workers and ranks.
            With n pipes, where n is above 16, the functions are called once in n / 4 items.
        seed: Gives the same draws in every epoch.
        size: Measures an item, as `len` counts its tokens. The weights are then shares of that
            measure, and their functions are given it in place of a number of items.

    Raises:
        ValueError: A weight is negative or not finite, all are 0, or two pipes have one name.
            On iteration, if all the weights of an endless mixture come to 0.

    Example:
        >>> from typedmp.pipes import IterableWrapper, SampleMultiplexer
        >>> web, wiki = IterableWrapper(["web"]).cycle(), IterableWrapper(["wiki"]).cycle()
        >>> drawn = list(SampleMultiplexer({web: 0.8, wiki: 0.2}, seed=0).header(1000))
        >>> 750 < drawn.count("web") < 850
        True
        >>> staged = SampleMultiplexer({web: lambda n: n < 2, wiki: lambda n: n >= 2})
        >>> list(staged.header(4))
        ['web', 'web', 'wiki', 'wiki']
    """

    def __init__(
        self,
        pipes_to_weights_dict: Mapping[IterDataPipe[T_co], float | Callable[[int], float]],
        seed: int | None = None,
        *,
        size: Callable[[T_co], float] | None = None,
    ) -> None:
        weights = [w if callable(w) else float(w) for w in pipes_to_weights_dict.values()]
        check.weights("SampleMultiplexer", (1 if callable(w) else w for w in weights))
        seed = check.optional_count("seed", seed, 0)
        shown = ", ".join(check.name_of(w) if callable(w) else repr(w) for w in weights)
        measure = "" if size is None else f", size={check.name_of(size)}"
        text = check.label("SampleMultiplexer", f"weights=[{shown}]{measure}", seed=seed)
        nodes = [node_of(pipe) for pipe in pipes_to_weights_dict]
        super().__init__(WeightedMix(text, nodes, weights, seed, size))
