"""Running a graph for our loader, which splits it into shards, and saves and restores those."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from torch.utils.data import IterableDataset

from typedmp._data import own_shards
from typedmp._engine import CursorReport, Decided, DispatcherLink, PipeEpoch, Plain, SavedCursor
from typedmp.pipes._graph.core import (
    Has,
    Journal,
    Node,
    Scope,
    Shard,
    ShardContext,
    ShardReporter,
    StepCursor,
    without_skipped,
)
from typedmp.pipes._graph.core.decisions import Ledger
from typedmp.pipes._graph.core.journal import items_given
from typedmp.pipes._graph.core.remembering import may_remember, remembered_by
from typedmp.pipes._graph.planning import Plan, Survey, survey
from typedmp.pipes._graph.planning.markers import is_reader
from typedmp.pipes._graph.planning.naming import Naming
from typedmp.pipes._graph.planning.outline import Outline
from typedmp.pipes._graph.running.digests import digest_of_files, digest_of_start
from typedmp.pipes._graph.running.dispatcher import PipeDispatcher
from typedmp.pipes._graph.running.requests import ShardRequests
from typedmp.pipes._graph.steps.caching import Cache
from typedmp.pipes._graph.steps.combining import Join
from typedmp.pipes._graph.steps.flattening import Listing
from typedmp.pipes._graph.steps.gaps import LastStep
from typedmp.pipes._graph.steps.grouping import Buckets
from typedmp.pipes._graph.steps.markers import Dispatch, FullSync, Pinned, contains
from typedmp.pipes._graph.steps.mixing import Split
from typedmp.pipes._graph.steps.mixture import Named
from typedmp.pipes._graph.steps.shuffling import DEFAULT_BUFFER, Shuffle
from typedmp.pipes._graph.steps.sources import IndexedItems, Indices
from typedmp.pipes._graph.steps.user_iterables import Apply, UserIterable, is_one_shot

_ONE_OF_TWO = Shard(0, 2).loosely()


class LoadableGraph:
    """The loader's `LoadablePipe`, whose methods are described there."""

    def __init__(self, root: Node, prepare: Callable[[PipeEpoch, int], Node] | None = None) -> None:
        """`prepare` gives the graph that a shard runs: `root`, or one that is built on it."""
        self._root = root
        self._prepare = prepare

    def fingerprint(self) -> str:
        return "".join(line.strip() for line in Naming(self._root).lines)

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

    def has_marker(self) -> bool:
        return self._root.marked

    def is_endless(self) -> bool:
        return self._root.endless

    def wrapped(self) -> Sequence[object]:
        return [node.iterable for node in self._root.walk() if isinstance(node, UserIterable)]

    def lists(self) -> Sequence[object]:
        nodes = self._root.walk(lambda node: not isinstance(node, Listing))
        return [node.data for node in nodes if isinstance(node, IndexedItems)]

    def map_pipes(self) -> Sequence[object]:
        return [node.sized for node in self._root.walk() if isinstance(node, Indices)]

    def functions(self) -> Sequence[tuple[str, object]]:
        return [(n.label, n.function) for n in self._root.walk() if n.function is not None]

    def remembered(self) -> dict[str, object]:
        return remembered_by(self._root.walk())

    def draws_from_seed(self, shuffle: bool | None) -> bool:
        streams = (own_shards(each, over_ranks=False) for each in self.wrapped())
        if shuffle or any(stream is not None and stream.shuffles for stream in streams):
            return True
        seeded = [node for node in self._root.walk(_changes_with_epoch) if Has.SEED in node.own_has]
        return any(shuffle is None or not _shuffles(node) for node in seeded)

    def shard_lengths(self, epoch: PipeEpoch, /) -> Sequence[int]:
        # No step that reads files has a length, so how they are split does not matter here.
        root = Plan(_shuffled_if_asked(self._root, epoch), epoch, Survey()).root
        shards = [_shard_of(epoch, number) for number in range(epoch.shards)]
        lengths = [root.length(shard.loosely(), shard) for shard in shards]
        if None in lengths:
            raise TypeError("this pipe has no known length: state it with set_length()")
        return [length or 0 for length in lengths]

    def useful_shards(self) -> int | None:
        root = Plan(self._root, PipeEpoch(0, shards=2), Survey()).root
        if Has.WORK in root.has and not _divides_any_work(root):
            return 1
        most = None if any(map(is_reader, root.walk())) else _most_to_split(root, sys.maxsize)
        return None if most is None else max(most, 1)

    def repeats_all_work(self) -> bool:
        root = Plan(self._root, PipeEpoch(0, shards=2), Survey()).root
        is_dealt = any(map(_runs_once, root.walk()))
        return Has.WORK in root.has and not (is_dealt or root.marked or _divides_any_work(root))

    def reopens_cheaply(self) -> bool:
        replayed = UserIterable | Apply | Cache
        return not any(isinstance(n, replayed) or may_remember(n) for n in self._root.walk())

    def begin(self, epoch: PipeEpoch, /) -> PipeEpoch:
        for node in self._root.walk():
            if isinstance(node, Cache) and contains(node, UserIterable):
                node.forget_unless_complete(epoch.shards)
            elif isinstance(node, UserIterable) and not is_one_shot(node):
                node.begun = None
        return self._surveyed(epoch)

    def _surveyed(self, epoch: PipeEpoch) -> PipeEpoch:
        found = survey(_shuffled_if_asked(self._root, epoch), epoch.all_shards, epoch.retries)
        # A named source's files are known apart, in each shard's state.
        files = None if self.has_names() else digest_of_files(self._root.walk(), found)
        return replace(epoch, survey=found, files_digest=files)

    def files_digest(self, epoch: PipeEpoch, /) -> int | None:
        return self._surveyed(epoch).files_digest

    def has_names(self) -> bool:
        return contains(self._root, Named)

    def changed_sources(self, epoch: PipeEpoch, states: Sequence[SavedCursor], /) -> str | None:
        outline = Outline(self._plan(epoch).root, digest_of_files)
        for number, state, is_counted in states:
            shard = Shard(number, epoch.all_shards)
            if state and (problem := outline.misfit(state, shard, is_counted=is_counted)):
                return problem
        return None

    def may_have_changed(self, states: Iterable[Plain], /) -> bool:
        outline = Outline(Plan(self._root, PipeEpoch(0), Survey()).root, digest_of_files)
        return any(map(outline.may_have_changed, filter(None, states)))

    def items_given(self, states: Iterable[Plain], /) -> dict[str, int]:
        given = Counter[str]()
        for state in filter(None, states):
            given.update(items_given(state))
        return dict(given)

    def first_items(self, epoch: PipeEpoch, /) -> Sequence[tuple[str, int | None]]:
        # A listing stands for its roots, which may be mounted elsewhere on each machine.
        nodes = self._plan(epoch).root.walk(lambda node: not isinstance(node, Listing))
        sources = [node for node in nodes if isinstance(node, Listing) or not node.inputs]
        # Each shard reads the whole of these for itself, so they are not split.
        whole = [
            each
            for node in nodes
            if node.marked and isinstance(node, Join | UserIterable)
            for source in node.inputs[isinstance(node, Join) :]
            if not source.marked
            for each in source.walk()
        ]
        return [(n.label, digest_of_start(n, epoch.seed)) for n in sources if n not in whole]

    def dispatcher(
        self, epoch: PipeEpoch, states: Sequence[Plain] = (), decisions: Sequence[Decided] = (), /
    ) -> PipeDispatcher | None:
        plan = self._plan(epoch)
        is_needed = _has_dispatcher(plan, epoch)
        return PipeDispatcher(plan, epoch, states, decisions) if is_needed else None

    def open(
        self,
        epoch: PipeEpoch,
        number: int,
        link: DispatcherLink,
        state: Plain,
        decisions: Sequence[Decided] = (),
        /,
    ) -> "ShardCursor":
        plan, shard = self._plan(epoch), _shard_of(epoch, number)
        root = plan.extended(self._prepare(epoch, number)) if self._prepare else plan.root
        reporter = ShardReporter(root, epoch.skip_limit)
        has_dispatcher = _has_dispatcher(plan, epoch)
        journal: Journal | None = None
        if plan.naming.has_names:
            journal = Outline(plan.root, digest_of_files).journal(state)
            root = LastStep(root)
        # The items of a source that was removed cannot be judged again.
        is_checked = epoch.split_rule > 1 and not (journal and journal.has_gaps)
        context = ShardContext(
            shard,
            managed=True,
            replicated=epoch.shards > 1,
            reseed=epoch.reseed,
            first_reseed=epoch.first_reseed,
            dispatch=ShardRequests(plan.root, shard, link, reporter) if has_dispatcher else None,
            retries=epoch.retries,
            skips_errors=epoch.skips_errors,
            is_first=shard.index == 0,
            resumable=epoch.split_rule > 1,
            snapshot_every=epoch.snapshot_every,
            planned=plan.copies,
            losses=epoch.losses,
            journal=journal,
            ledger=Ledger(root.walk() if is_checked else (), decisions),
            reporter=reporter,
        )
        scope = Scope(context, epoch.seed, shuffle=epoch.shuffle is not False)
        may_warn = state is None and epoch.warns_of_idle_shards
        return ShardCursor(root, scope, state, reporter, warns_if_empty=may_warn)

    def _plan(self, epoch: PipeEpoch) -> Plan:
        found = epoch.survey or self._surveyed(epoch).survey
        assert isinstance(found, Survey)
        return Plan(_shuffled_if_asked(self._root, epoch), epoch, found)


class ShardCursor(StepCursor):
    """The loader's `Cursor`: the cursor on a pipe's last step."""

    def __init__(
        self,
        root: Node,
        scope: Scope,
        saved: Plain,
        reporter: ShardReporter,
        *,
        warns_if_empty: bool,
    ) -> None:
        self._journal, shard = scope.context.journal, scope.context.shard.loosely()
        self._place = Journal.place_in(saved) if self._journal else saved
        super().__init__(without_skipped(root, scope), scope, shard, self._place)
        self._root = root
        self._warns_if_empty = warns_if_empty
        self._reporter = reporter
        self._has_ended = False

    def __iter__(self) -> Iterator[object]:
        return chain.from_iterable(self._first_and_rest())

    def state(self) -> Plain:
        self._place = super().state()
        return self.last_state()

    def last_state(self) -> Plain:
        state: Plain = self._journal.save(self._place) if self._journal else self._place
        return state

    def decisions(self) -> Sequence[Decided]:
        context = self.scope.context
        return [*context.ledger.save(), *(context.dispatch.decisions if context.dispatch else ())]

    def report(self) -> CursorReport:
        return self._reporter.take(is_last=self._has_ended)

    def _first_and_rest(self) -> Iterator[Iterable[object]]:
        """The items in two runs, so that an empty shard and the end cost nothing to notice."""
        first = list(islice(self.items, 1))
        self.scope.context.ledger.check_arrival()
        if not first and self._warns_if_empty:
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
    ranks = epoch.ranks if epoch.split_rule == 1 else 1
    return Shard(epoch.number_of(number), epoch.all_shards, ranks=ranks)


def _runs_once(node: Node) -> bool:
    has_parts = isinstance(node, UserIterable) and node.parts is not None
    is_dealt = node.runs_user_iterable and node.runs_once and not has_parts
    return isinstance(node, Dispatch) or is_dealt


def _has_dispatcher(plan: Plan, epoch: PipeEpoch) -> bool:
    """Whether any step runs in the training process, or may have a question for it."""
    nodes = plan.root.walk()
    if any(isinstance(node, Dispatch) or node.runs_once for node in nodes):
        return True
    asks = any(
        isinstance(node, Cache)
        or (isinstance(node, Listing) and epoch.shards > 1 and Has.CALLBACK in plan.root.has)
        for node in nodes
    )
    return asks and epoch.split_rule > 1


def _shuffles(node: Node) -> bool:
    return isinstance(node, Shuffle | Buckets) or (isinstance(node, Indices) and node.shuffled)


def _changes_with_epoch(node: Node) -> bool:
    """False if the shuffles before it keep one order."""
    return not isinstance(node, Cache | Split)


def _shuffled_if_asked(root: Node, epoch: PipeEpoch) -> Node:
    if not epoch.shuffle:
        return root
    nodes = root.walk() if epoch.split_rule == 1 else root.walk(_changes_with_epoch)
    return root if any(map(_shuffles, nodes)) else Shuffle("", root, DEFAULT_BUFFER, None)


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
