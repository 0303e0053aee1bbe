"""The pipes that a chain starts from."""

import contextlib
import copy
import os
from collections.abc import ItemsView, Iterable, KeysView, Mapping, Sequence, ValuesView
from typing import Any, BinaryIO, TextIO, TypeVar, Unpack, overload

import numpy as np
from torch import Tensor

from typedmp.pipes import _arguments as check
from typedmp.pipes._formats import BinaryMode, ListOptions, StrPath, TextMode
from typedmp.pipes._graph import Node
from typedmp.pipes._graph.steps.mixing import WeightedMix
from typedmp.pipes._graph.steps.sources import Indexed
from typedmp.pipes._graph.steps.user_iterables import UserIterable
from typedmp.pipes._map_pipe import BuiltMap, MapDataPipe
from typedmp.pipes._methods.base import node_of
from typedmp.pipes._pipe import Built, IterDataPipe

T_co = TypeVar("T_co", covariant=True)
Stream_co = TypeVar("Stream_co", covariant=True)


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
    return Indexed(text, data, deepcopy=deepcopy)


class SequenceWrapper(BuiltMap[T_co]):
    """A map-style pipe of a sequence's items or a mapping's values.

    Args:
        sequence: The data.
        deepcopy: Keep a copy, so that a step that changes items leaves `sequence` alone.

    Raises:
        TypeError: `sequence` has no length or cannot be indexed.

    Example:
        >>> from typedmp.pipes import SequenceWrapper
        >>> SequenceWrapper({"a": 1, "b": 2}).map(str)["b"]
        '2'
    """

    # Any: a mapping's keys may be of any type.
    def __init__(
        self, sequence: Sequence[T_co] | Mapping[Any, T_co], deepcopy: bool = True
    ) -> None:
        if not hasattr(sequence, "__len__") or not hasattr(sequence, "__getitem__"):
            raise TypeError(f"SequenceWrapper needs a sequence or a mapping, not {sequence!r}")
        if deepcopy:
            with contextlib.suppress(TypeError):  # It holds a lock or an open file, say.
                sequence = copy.deepcopy(sequence)
        super().__init__(sequence, check.label("SequenceWrapper", check.summary(sequence)))


def _paths(paths: Any) -> IterDataPipe[StrPath]:
    if issubclass(paths.__class__, IterDataPipe):
        return Built(node_of(paths))
    is_one = issubclass(paths.__class__, str) or hasattr(paths, "__fspath__")
    return IterableWrapper([os.fsdecode(path) for path in ([paths] if is_one else paths)])


def _sized(pipe: IterDataPipe[object], length: int) -> Node:
    return node_of(pipe if length == -1 else pipe.set_length(length))


class FileLister(Built[str]):
    """The sorted paths under one or more folders or fsspec URLs.

    Args:
        root: A path or URL, several, or a pipe of them.
        masks: Patterns such as `"*.csv"`, of which a file's name must match one.
        length: What `len()` gives, if it is known.
    """

    def __init__(
        self,
        root: StrPath | Iterable[StrPath] = ".",
        masks: str | Sequence[str] = "",
        *,
        length: int = -1,
        **options: Unpack[ListOptions],
    ) -> None:
        super().__init__(_sized(_paths(root).list_files(masks, **options), length))


class FileOpener(Built[tuple[str, Stream_co]]):
    """`(path, stream)` for each path or fsspec URL. A stream opens when it is first read.

    Args:
        datapipe: The paths.
        mode: `"r"` for text, or `"b"` for bytes.
        encoding: Of text. By default a byte-order mark decides, and else it is UTF-8.
        length: What `len()` gives, if the paths do not tell.
    """

    @overload
    def __init__(
        self: "FileOpener[TextIO]",
        datapipe: Iterable[StrPath],
        mode: TextMode = "r",
        encoding: str | None = None,
        length: int = -1,
    ) -> None: ...
    @overload
    def __init__(
        self: "FileOpener[BinaryIO]",
        datapipe: Iterable[StrPath],
        mode: BinaryMode,
        encoding: None = None,
        length: int = -1,
    ) -> None: ...
    def __init__(
        self,
        datapipe: Iterable[StrPath],
        mode: Any = "r",  # Any: the overloads have told the modes apart
        encoding: str | None = None,
        length: int = -1,
    ) -> None:
        super().__init__(_sized(_paths(datapipe).open_files(mode, encoding), length))


class SampleMultiplexer(Built[T_co]):
    """Draws each item from one of several pipes, by weight, until all have ended.

    A pipe that has ended is no longer drawn, so `cycle()` the pipes to keep the weights for good.
    If a worker or rank gets nothing of one pipe, the weights cannot hold, and the loader warns.

    Args:
        pipes_to_weights_dict: Each pipe with its weight, which must be above zero.
        seed: Gives the same draws in every epoch.

    Raises:
        ValueError: A weight is zero, negative or not finite.

    Example:
        >>> from typedmp.pipes import IterableWrapper, SampleMultiplexer
        >>> web, wiki = IterableWrapper(["web"]).cycle(), IterableWrapper(["wiki"]).cycle()
        >>> drawn = list(SampleMultiplexer({web: 0.8, wiki: 0.2}, seed=0).header(1000))
        >>> 750 < drawn.count("web") < 850
        True
    """

    def __init__(
        self, pipes_to_weights_dict: Mapping[IterDataPipe[T_co], float], seed: int | None = None
    ) -> None:
        weights = check.weights("SampleMultiplexer", pipes_to_weights_dict.values())
        if not all(weights):
            raise ValueError("SampleMultiplexer would never read a pipe whose weight is 0")
        seed = check.optional_count("seed", seed, 0)
        text = check.label("SampleMultiplexer", weights=weights, seed=seed)
        nodes = [node_of(pipe) for pipe in pipes_to_weights_dict]
        super().__init__(WeightedMix(text, nodes, weights, seed))
