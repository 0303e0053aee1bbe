"""Running a graph for our loader, which splits it into shards, and saves and restores those."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from torch.utils.data import IterableDataset

from typedmp._engine import CursorReport, DispatcherLink, PipeEpoch, Plain
from typedmp.pipes._graph.core import (
    Has,
    Node,
    Scope,
    Shard,
    ShardContext,
    ShardReporter,
    StepCursor,
    without_skipped,
)
from typedmp.pipes._graph.running.dispatcher import PipeDispatcher
from typedmp.pipes._graph.running.requests import ShardRequests, dispatchable_nodes
from typedmp.pipes._graph.steps.caching import Cache
from typedmp.pipes._graph.steps.grouping import Buckets
from typedmp.pipes._graph.steps.markers import Dispatch, FullSync, Pinned, contains
from typedmp.pipes._graph.steps.shuffling import DEFAULT_BUFFER, Shuffle
from typedmp.pipes._graph.steps.sources import Indices
from typedmp.pipes._graph.steps.user_iterables import Apply, UserIterable, is_one_shot

_ONE_OF_TWO = Shard(0, 2).loosely()


class LoadableGraph:
    """The loader's `LoadablePipe`, whose methods are described there."""

    def __init__(self, root: Node, prepare: Callable[[PipeEpoch, int], Node] | None = None) -> None:
        """`prepare` gives the graph that a shard runs: `root`, or one that is built on it."""
        self._root = root
        self._prepare = prepare

    def fingerprint(self) -> str:
        return "".join(line.strip() for line in self._root.lines())

    def stops_with_shortest_rank(self) -> bool:
        return contains(self._root, FullSync)

    def pins_memory(self) -> bool:
        return contains(self._root, Pinned)

    def check_threads(self) -> None:
        for node in self._root.walk(lambda each: not _runs_once(each)):
            if (
                isinstance(node, UserIterable)
                and not _runs_once(node)
                and isinstance(node.iterable, IterableDataset)
                and not hasattr(node.iterable, "__typedmp_stream__")
            ):
                raise ValueError(
                    f"{node.label} may depend on process-wide state, so threads cannot each run "
                    "it. Follow it with .sharding_round_robin_dispatch(), or use processes."
                )

    def shard_lengths(self, epoch: PipeEpoch, /) -> Sequence[int]:
        root = _shuffled_if_asked(self._root, epoch)
        shards = [_shard_of(epoch, number) for number in range(epoch.shards)]
        lengths = [root.length(shard.loosely(), shard) for shard in shards]
        if None in lengths:
            raise TypeError("this pipe has no known length: state it with set_length()")
        return [length or 0 for length in lengths]

    def useful_shards(self) -> int | None:
        own = self._root.walk(lambda each: not _runs_once(each))
        if any(is_one_shot(node) and not _runs_once(node) for node in own):
            return 1
        try:
            if Has.WORK in self._root.has and not _divides_any_work(self._root):
                return 1
            most = _most_to_split(self._root, sys.maxsize)
        except (OSError, ValueError):  # A folder cannot be listed, as running the pipe will say.
            return None
        return None if most is None else max(most, 1)

    def reopens_cheaply(self) -> bool:
        return not any(isinstance(node, UserIterable | Apply | Cache) for node in self._root.walk())

    def dispatcher(self, epoch: PipeEpoch, /) -> PipeDispatcher | None:
        return PipeDispatcher(self._root, epoch) if dispatchable_nodes(self._root) else None

    def open(
        self, epoch: PipeEpoch, number: int, link: DispatcherLink, state: Plain, /
    ) -> "ShardCursor":
        root = self._prepare(epoch, number) if self._prepare else self._root
        root = _shuffled_if_asked(root, epoch)
        reporter = ShardReporter(root, epoch.skip_limit)
        context = ShardContext(
            _shard_of(epoch, number),
            managed=True,
            replicated=epoch.shards > 1,
            reseed=epoch.reseed,
            dispatch=ShardRequests(self._root, link, reporter),
            retries=epoch.retries,
            skips_errors=epoch.skips_errors,
            is_first=number == epoch.rank == 0,
            reporter=reporter,
        )
        scope = Scope(context, epoch.seed, shuffle=epoch.shuffle is not False)
        return ShardCursor(root, scope, state, reporter)


class ShardCursor(StepCursor):
    """The loader's `Cursor`: the cursor on a pipe's last step."""

    def __init__(self, root: Node, scope: Scope, saved: Plain, reporter: ShardReporter) -> None:
        super().__init__(without_skipped(root, scope), scope, scope.context.shard.loosely(), saved)
        self._root = root
        self._is_resumed = saved is not None
        self._reporter = reporter
        self._has_ended = False

    def __iter__(self) -> Iterator[object]:
        return chain.from_iterable(self._first_and_rest())

    def report(self) -> CursorReport:
        return self._reporter.take(is_last=self._has_ended)

    def _first_and_rest(self) -> Iterator[Iterable[object]]:
        """The items in two runs, so that an empty shard and the end cost nothing to notice."""
        first = list(islice(self.items, 1))
        if not first and not self._is_resumed:
            self._warn_of_empty_shard()
        yield first
        del first
        yield self.items
        self._has_ended = True

    def _warn_of_empty_shard(self) -> None:
        count = self.scope.context.shard.count
        most = _most_to_split(self._root, count) if count > 1 else count
        if most is None or 0 < most < count:
            self._reporter.warn(
                f"a worker or rank gets no data: the pipe is split into {count} shards, but has "
                f"{'too few' if most is None else f'only {most}'} files or items where it is "
                "split. Use more files or fewer workers, or put sharding_filter() after the step "
                "that reads the records."
            )


def _shard_of(epoch: PipeEpoch, number: int) -> Shard:
    return Shard(number * epoch.ranks + epoch.rank, epoch.shards * epoch.ranks, ranks=epoch.ranks)


def _runs_once(node: Node) -> bool:
    return isinstance(node, Dispatch) or (node.runs_user_iterable and not node.replicable)


def _shuffled_if_asked(root: Node, epoch: PipeEpoch) -> Node:
    def shuffles(node: Node) -> bool:
        return isinstance(node, Shuffle | Buckets) or (isinstance(node, Indices) and node.shuffled)

    if epoch.shuffle and not any(map(shuffles, root.walk())):
        return Shuffle("", root, DEFAULT_BUFFER, None)
    return root


def _divides_any_work(root: Node) -> bool:
    """False if all the work runs once, or is repeated by every shard. Errs towards True."""

    def is_divided(node: Node) -> bool:
        return not _runs_once(node) and (node.marked or node.divides(_ONE_OF_TWO))

    return any(node.works and is_divided(node) for node in root.walk(is_divided))


def _most_to_split(node: Node, enough: int) -> int | None:
    """An upper bound on the items at the place where the pipe is split, as for `Node.at_most`."""
    if not node.marked or isinstance(node, Dispatch):
        return node.at_most(enough)
    counts = [_most_to_split(source, enough) for source in node.inputs]
    return None if None in counts else max(count or 0 for count in counts)
