"""The methods that make several pipes of one."""

from __future__ import annotations

import copy as copying
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

from typing_extensions import TypeVar

from typedmp.pipes import _arguments as check
from typedmp.pipes._arguments import label, name_of
from typedmp.pipes._functions import calls
from typedmp.pipes._graph import Has, Map, Node
from typedmp.pipes._graph.steps import (
    grouping,
    mixing,
)
from typedmp.pipes._graph.steps.copying import deep_copy
from typedmp.pipes._graph.steps.forking import Branch, Fork
from typedmp.pipes._graph.steps.routing import Route
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")
W = TypeVar("W")
K = TypeVar("K", bound=Hashable)


class SplitMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` that split it."""

    def fork(
        self: SplitMethods[T],
        num_instances: int,
        buffer_size: int = 1000,
        copy: Literal["shallow", "deep"] | None = None,
    ) -> list[IterDataPipe[T]]:
        """Make pipes that each give every item, from one reading where they run together.

        One may lead another by `buffer_size` items (-1 for any number) before a BufferError.
        """
        copiers = {None: None, "shallow": copying.copy, "deep": deep_copy}
        if copy not in copiers:
            raise ValueError(f"copy must be None, 'shallow' or 'deep', not {copy!r}")
        return _branches(
            self, "fork", node_of(self), num_instances, buffer_size, copy=copiers[copy]
        )

    def demux(
        self: SplitMethods[T],
        num_instances: int,
        classifier_fn: Callable[[T], int | None],
        drop_none: bool = False,
        buffer_size: int = 1000,
    ) -> list[IterDataPipe[T]]:
        """Send each item to the pipe that `classifier_fn` numbers. It buffers like `fork`."""
        route = partial(calls.classified, classifier_fn, num_instances, drop_none)
        source = Route("", node_of(self), route)
        return _branches(
            self, "demux", source, num_instances, buffer_size, by=name_of(classifier_fn)
        )

    def round_robin_demux(
        self: SplitMethods[T], num_instances: int, buffer_size: int = 1000
    ) -> list[IterDataPipe[T]]:
        """Deal the items to `num_instances` pipes in turn. It buffers like `fork`.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> [list(pipe) for pipe in IterableWrapper(range(5)).round_robin_demux(2)]
            [[0, 2, 4], [1, 3]]
        """
        count, size = (
            check.count("num_instances", num_instances),
            check.count("buffer_size", buffer_size, -1),
        )
        rounds = grouping.Rounds("", node_of(self), count)
        fork, text = (
            Fork("round_robin_demux", rounds, count, size),
            label("round_robin_demux", count),
        )
        return [
            pipe_after(
                self, grouping.Turn(f"{text}[{index}]", Branch("", fork, index), rounds, index)
            )
            for index in range(count)
        ]

    @overload
    def unzip(
        self: SplitMethods[tuple[U, V]], sequence_length: Literal[2], buffer_size: int = 1000
    ) -> tuple[IterDataPipe[U], IterDataPipe[V]]: ...
    @overload
    def unzip(
        self: SplitMethods[tuple[U, V, W]], sequence_length: Literal[3], buffer_size: int = 1000
    ) -> tuple[IterDataPipe[U], IterDataPipe[V], IterDataPipe[W]]: ...
    @overload
    def unzip(
        self: SplitMethods[Sequence[U]],
        sequence_length: int,
        buffer_size: int = 1000,
        columns_to_skip: Sequence[int] | None = None,
    ) -> tuple[IterDataPipe[U], ...]: ...
    def unzip(
        self,
        sequence_length: int,
        buffer_size: int = 1000,
        columns_to_skip: Sequence[int] | None = None,
    ) -> tuple[IterDataPipe[Any], ...]:
        """Make one pipe of each column. It buffers like `fork`."""
        width = check.count("sequence_length", sequence_length)
        columns = [column for column in range(width) if column not in (columns_to_skip or ())]
        size = check.count("buffer_size", buffer_size, -1)
        fork = Fork(
            "unzip", node_of(self), check.count("the number of columns", len(columns)), size
        )
        return tuple(
            pipe_after(
                self,
                Map(
                    f"unzip({width})[{column}]",
                    Branch("", fork, index),
                    partial(calls.column_of, column, width),
                    Has.NOTHING,
                ),
            )
            for index, column in enumerate(columns)
        )

    @overload
    def random_split(
        self: SplitMethods[T],
        weights: Mapping[K, float],
        seed: int,
        total_length: int | None = None,
    ) -> list[IterDataPipe[T]]: ...
    @overload
    def random_split(
        self, weights: Mapping[K, float], seed: int, total_length: int | None = None, *, target: K
    ) -> IterDataPipe[T_co]: ...
    @overload
    def random_split(
        self, weights: Mapping[K, float], seed: int, total_length: int | None, target: K
    ) -> IterDataPipe[T_co]: ...
    def random_split(
        self,
        weights: Mapping[K, float],
        seed: int,
        total_length: int | None = None,
        target: K | None = None,
    ) -> list[IterDataPipe[Any]] | IterDataPipe[Any]:
        """Split the items into parts in proportion to `weights`, or give only the part `target`.

        The parts are the same in every epoch, so a shuffle before the split keeps one order.
        """
        source, seed = node_of(self), check.count("seed", seed, 0)
        if source.marked:
            raise ValueError(
                "random_split after a sharding marker would give other parts for another number "
                "of workers: split first"
            )
        total = source.length() if total_length is None else total_length
        if total is None:
            raise TypeError("random_split needs total_length, since this pipe has no length")
        if target is not None and target not in weights:
            raise KeyError(f"target {target!r} is not among the weights' keys {list(weights)}")
        fractions = check.weights("random_split", weights.values())
        sizes = mixing.apportion(check.count("total_length", total, 0), fractions)
        text = label("random_split", sizes, seed=seed)
        parts: list[IterDataPipe[Any]] = [
            pipe_after(self, mixing.Split(f"{text}[{index}]", source, sizes, index, seed))
            for index in range(len(sizes))
        ]
        return parts if target is None else parts[list(weights).index(target)]


def _branches(
    pipe: PipeBase[object],
    name: str,
    source: Node,
    count: int,
    buffer_size: int,
    *,
    by: str | None = None,
    copy: Callable[[Any], Any] | None = None,
) -> list[IterDataPipe[Any]]:
    count, size = check.count("num_instances", count), check.count("buffer_size", buffer_size, -1)
    fork = Fork(name, source, count, size, routed=by is not None, copy=copy)
    text = label(name, count, by) if by else label(name, count)
    return [pipe_after(pipe, Branch(f"{text}[{index}]", fork, index)) for index in range(count)]
