"""Notes which variables of the user's code change as it loads, so that a resume can try that code.

A state holds their names and marks, never their values. Most are logs, counts and caches, which
decide nothing and are the program's own.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Loss, Notice, Reply
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.options import Kind, Options, loadable
from typedmp._loader.plan import saved_by_this_rank
from typedmp._loader.variables.search import Variables
from typedmp._loader.variables.trial import Trial
from typedmp._loader.variables.values import Marks, is_unfilled
from typedmp._loader.workers.wrappers import datasets_in

COLLATION = "collate_fn"
_VOCABULARY = "vocabulary: "
"""Before the name of one, which is listed a second time. Calling again would not show it."""
_FILLED = "filled: "
"""In its place, before the name and the digest of one that a single batch has filled from empty."""
_MOST_DATASETS = 8
"""The parts of a long `ConcatDataset` are mostly of one class."""


def variables_of_loading(kind: Kind, dataset: object, collate_fn: object) -> Variables:
    """Not those of a stream, or of a dataset that has a state, which are saved in other ways."""
    roots = [(COLLATION, collate_fn)]
    if kind == "pipe":
        return Variables([*loadable(dataset).functions(), *roots], loadable(dataset).wrapped())
    if kind == "iterable" or keeps_state(dataset):
        return Variables(roots, [dataset])
    parts = islice(datasets_in(dataset).values(), _MOST_DATASETS)
    return Variables([*((type(each).__name__, each) for each in parts), *roots])


def trial_of(variables: Variables, losses: Mapping[str, Loss]) -> Trial | None:
    """None if nothing has changed among these."""
    names = [name for name in variables.by_name if name in losses]
    vocabularies: dict[str, int | None] = {}
    for name in (each for each in names if losses[each] != "restored"):
        prefix = f"{_FILLED}{name} "
        digests = [each.removeprefix(prefix) for each in losses if each.startswith(prefix)]
        if _VOCABULARY + name in losses or len(digests) > 1:
            vocabularies[name] = None
        elif digests:
            vocabularies[name] = int(digests[0]) if digests[0].isdecimal() else None
    return Trial(variables, names, vocabularies) if names else None


def _changes(variables: Variables, marks: Marks) -> list[str]:
    changed = variables.changed_since(marks)
    vocabularies = (
        f"{_FILLED}{n} {variables.words_of(n)}" if is_unfilled(marks[n]) else _VOCABULARY + n
        for n in variables.vocabularies()
        if n in changed
    )
    return [*changed, *variables.iterators(), *vocabularies]


class ReportsChanges(FetcherWrapper):
    """Looks around batches 1, 2, 4, 8 and so on, so that the loop's own changes do not count."""

    def __init__(self, inner: Fetcher, variables: Variables) -> None:
        super().__init__(inner)
        self._variables, self._batches = variables, 0
        self._reported: set[str] = set()

    def fetch(self, work: Any, before_sample: BeforeSample | None, /) -> Reply:  # Any: the inner's
        self._batches += 1
        if self._batches & (self._batches - 1):
            return self.inner.fetch(work, before_sample)
        variables = self._variables
        marks = variables.marks()
        reply = self.inner.fetch(work, before_sample)
        names = set(_changes(variables, marks)) - self._reported
        self._reported |= names
        reply.add_notices([Notice("changed variable", name) for name in sorted(names)])
        return reply


class ChangedVariables:
    """What the training process knows of them in one epoch."""

    def __init__(self, options: Options) -> None:
        self.names: set[str] = set()
        """Those that have changed in this epoch, in any process, since it began or was resumed."""
        self.losses: dict[str, Loss] = {}
        self._options = options
        self._copies_last = options.placement != "process" or options.keeps_workers
        self._at_start: Marks = {}
        """Of those that earlier epochs have changed."""
        self._before_dispatch: Marks = {}
        self._before_resume: set[str] = set()
        self._resumed: Position | None = None

    @cached_property
    def _variables(self) -> Variables:
        options = self._options
        return variables_of_loading(options.kind, options.dataset, options.collate_fn)

    def watch_dispatcher(self) -> None:
        """It runs some steps in this process, where no fetcher sees them."""
        self._before_dispatch = self._variables.marks()

    def ids_of(self, names: Collection[str]) -> set[int]:
        """Of the values that those variables have in this process."""
        found = self._variables.by_name if names else {}
        return {id(found[name].get()) for name in names if name in found}

    def lasting(self) -> Marks:
        """Those that the next epoch finds changed."""
        return self._marks(self.names | self._before_resume if self._copies_last else ())

    def follow(self, last: "ChangedVariables", *, has_loaded: bool) -> None:
        """Unless the `last` epoch `has_loaded` a batch, nothing has been tried since a resume."""
        if last._resumed is not None and not has_loaded:
            # What has changed without a batch, a replay has built up again.
            lost = {k: v for k, v in last._resumed.changed.items() if k not in last.names}
            self.restore(replace(last._resumed, running=False, changed=lost))
            self._at_start = last.lasting() | self._at_start
        elif last._options.dataset is self._options.dataset:
            self._at_start = last.lasting()

    def restore(self, saved: Position) -> None:
        earlier, latest, self._resumed = saved.changed_earlier, saved.changed, saved
        is_ours = latest and saved_by_this_rank(self._options, saved)
        now = self._variables.marks(latest) if is_ours else dict.fromkeys(latest)
        for name, mark in now.items():
            is_restored = mark is not None and mark == latest[name]
            was_reset = mark is not None and mark == earlier.get(name)
            lasts = self._copies_last or latest[name] is not None
            is_from_earlier = name in earlier if saved.running else lasts
            if is_from_earlier and not (is_restored or was_reset):
                self.losses[name] = "earlier epoch"
            elif saved.running:
                self.losses[name] = "restored" if is_restored else "this epoch"
            elif lasts:
                self._at_start[name] = mark
        if saved.running:
            self._before_resume, self._at_start = set(latest), dict(earlier)
        else:
            self._at_start |= dict.fromkeys(self.losses)

    def capture(self, position: Position, *, is_rewound: bool) -> Position:
        names = self.names | self._before_resume
        marks = self._marks(names) if position.running else self.lasting()
        if not (marks or position.changed or position.changed_earlier):
            return position  # The usual case, where `replace` would add a fifth to a save.
        marks = dict.fromkeys(marks) if is_rewound else marks
        return replace(position, changed_earlier=self._at_start, changed=marks)

    def _marks(self, names: Iterable[str]) -> Marks:
        """Of these and all earlier ones. None for each that a worker has changed in its copy."""
        marks: Marks = dict.fromkeys(sorted({*names, *self._at_start}))
        here = [name for name, mark in self._at_start.items() if mark is not None]
        if self._before_dispatch:
            here += _changes(self._variables, self._before_dispatch)
        if self._options.placement != "process":
            here += marks
        return marks | (self._variables.marks(here) if here else {})
