"""Keeps `batch_at` from code that remembers earlier items, whose batch it cannot know.

Loading again may change the variables that a running loop's code uses. If they decide nothing, as
those of a cache, that does no harm. If they do, they are put back.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count, cycle
from typing import NamedTuple

from typedmp._data import differ
from typedmp._ipc import GENERATORS
from typedmp._loader.addresses.stand_in import CannotBeKnown, cannot_be_known
from typedmp._loader.addresses.visits import Visit
from typedmp._loader.checkpoint.holdings import remembered_by_functions
from typedmp._loader.options import Options, loadable
from typedmp._loader.plan import plan
from typedmp._loader.variables.search import Variables
from typedmp._loader.variables.trial import DependsOnEarlierCalls
from typedmp._loader.variables.watch import variables_of_loading
from typedmp._random import KeptGenerator, kept_generators, remember_states, state_digest


class _Outcome(NamedTuple):
    batch: object = None
    error: Exception | None = None

    @classmethod
    def of(cls, read: Callable[[], object]) -> "_Outcome":
        try:
            return cls(read())
        except Exception as error:
            return cls(error=error)

    def result(self) -> object:
        if self.error is not None:
            raise self.error
        return self.batch


def load_undisturbed(load: Callable[[], object], options: Options, visit: Visit) -> object:
    """`load` gives a map-style dataset's batch, and tries its code as a resume does."""
    variables = variables_of_loading(options.kind, options.dataset, options.collate_fn)
    _refuse_before_reading(variables, visit)
    before, marks = variables.values(), variables.marks()
    try:
        batch = load()
        for name in set(variables.changed_since(marks)).intersection(variables.vocabularies()):
            raise DependsOnEarlierCalls.through(name)
    except DependsOnEarlierCalls as error:
        before.put_back()
        raise _may_have_differed(error.name) from None
    return batch


def read_undisturbed(
    read: Callable[[Sequence[str]], object], options: Options, visit: Visit
) -> object:
    """`read` gives a stream's batch. If that changes variables, it has to give the same again.

    It takes the names of those whose functions it is to try, as a resume does.
    """
    is_pipe, is_new = options.kind == "pipe", _starts_as_now(options, visit)
    streams = loadable(options.dataset).wrapped() if is_pipe else [options.dataset]
    of_functions = variables_of_loading(options.kind, options.dataset, options.collate_fn)
    variables = Variables([*of_functions.roots, *((type(s).__name__, s) for s in streams)])
    held = remembered_by_functions(loadable(options.dataset)) if is_pipe else {}
    generators = [KeptGenerator(k, v) for k, v in held.items() if isinstance(v, GENERATORS)]
    digests = [(each, state_digest(each)) for each in generators]
    put_generators_back = remember_states(generators)
    rewind_streams = remember_states(kept_generators(streams, ""))
    _refuse_before_reading(of_functions, visit)
    before, marks = variables.values(), variables.marks()
    first = _Outcome.of(partial(read, ()))
    rewind_streams()
    changed, is_refused = variables.changed_since(marks), isinstance(first.error, CannotBeKnown)
    deciding = [each.path for each, digest in digests if state_digest(each) != digest]
    deciding += changed if is_refused else _records_among(changed, variables)
    if changed and not deciding and differ(first, second := _Outcome.of(partial(read, changed))):
        error = second.error
        deciding = [error.name] if isinstance(error, DependsOnEarlierCalls) else changed
    rewind_streams()
    if not deciding and first.error is None:
        return first.batch
    before.put_back()
    put_generators_back()
    if is_refused or not deciding or (is_new and before.were_empty(changed)):
        return first.result()
    raise _may_have_differed(deciding[0])


def _refuse_before_reading(variables: Variables, visit: Visit) -> None:
    """For what could not be put back, and what the loop has filled."""
    counting = (n for n, v in variables.by_name.items() if type(v.get()) in (count, cycle))
    for name in (*counting, *_records_among(visit.changed, variables)):
        raise _may_have_differed(name)


def _records_among(names: Iterable[str], variables: Variables) -> list[str]:
    """Sets of items and vocabularies. Once they have an item, each call on it gives the same."""
    records = {*variables.sets_of_items(), *variables.vocabularies()}
    return [name for name in names if name in records]


def _starts_as_now(options: Options, visit: Visit) -> bool:
    """Whether one copy of a stream's functions read that epoch, and had read nothing before."""
    position = visit.start.position
    planned = plan(options, position)
    if position.running:
        return False
    return len(planned.shards) == 1 and (visit.is_first or planned.has_new_workers)


def _may_have_differed(name: str) -> ValueError:
    return cannot_be_known(
        f"it depends on {name}, which changes as items are loaded, and may have had another value"
        " then. If it is only a cache, ask a new loader with a new dataset. If the first call"
        " fills it, make such a call first. Otherwise work it out beforehand, or iterate from the"
        " start of the run"
    )
