"""However users' objects behave, we call them when torch does, and give what torch gives.

Each generated program runs on both loaders. The training process's calls are compared in order
with the steps of the training loop, and each worker's calls by themselves.
"""

import dataclasses
import gc
import inspect
import sys
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import data

import typedmp
from tests.effort import examples
from tests.parity import behaviours as made
from tests.parity.compare import describe

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the trace needs forked workers")

MOST_STEPS = 14  # some of these sources never end
LONG = 300
"""Samples and steps in a long run, in which any path that depends on speed would be reached."""


@dataclasses.dataclass
class Program:
    dataset: str
    steps: int
    length: int
    order: str
    form: str
    container: str
    source_fails_at: int | None
    sample_fails_at: int | None
    counts: bool
    collate: str
    subclass: object
    options: dict
    first_epoch_steps: int
    between_steps: dict


@st.composite
def programs(draw, workers, long=False):
    def one_of(*choices):
        return draw(st.sampled_from(choices))

    options = {"num_workers": draw(workers), "batch_size": one_of(2, 1, 3, None)}
    if options["batch_size"]:
        options["drop_last"] = draw(st.booleans())
    alone = not options["num_workers"]
    if not alone:
        options["prefetch_factor"] = one_of(None, 1, 3)
        options["persistent_workers"] = draw(st.booleans())
        options["multiprocessing_context"] = "fork"
    dataset = one_of("rows", "bulk", "bulk turned off", "subset", "stream")
    place = st.none() | st.integers(0, 5)
    # With workers torch is no oracle for two things. When a sampler raises it loses a batch, and a
    # list that is refilled races with the thread that sends it.
    containers = [*made.CONTAINERS, "one list"] if alone else made.CONTAINERS
    changes = st.sampled_from(["len", "draw", "grow", "shrink", "refill", "batch size"])
    steps = LONG if long else MOST_STEPS
    return Program(
        dataset=dataset,
        steps=steps,
        length=draw(st.integers(LONG - 9, LONG) if long else st.integers(1, 9)),
        order=one_of("sequential", "shuffle", "list", "sampler", "batch sampler", "subclassed"),
        form=one_of(*made.FORMS),
        container=one_of(*containers),
        source_fails_at=draw(place) if alone or dataset == "stream" else None,
        sample_fails_at=draw(place),
        counts=draw(st.booleans()),
        collate=one_of("default", "logs", "fails", "draws", "gives None"),
        subclass=one_of(made.unchanged, *made.SUBCLASSES),
        options=options,
        first_epoch_steps=one_of(steps, steps, 0, 2),
        between_steps=draw(st.dictionaries(st.integers(0, 90 if long else 3), changes, max_size=2)),
    )


def make_dataset(program, trace):
    values = range(program.length)
    if program.dataset == "stream":
        return made.Stream(trace, "stream", values, program.form, program.source_fails_at)
    kind = {"rows": made.Rows, "bulk turned off": made.BulkTurnedOff}.get(program.dataset)
    rows = (kind or made.BulkRows)(trace, program.length, program.sample_fails_at, program.counts)
    return (
        data.Subset(rows, range(max(99, program.length))) if program.dataset == "subset" else rows
    )


def make_order(program, trace, dataset):
    """The arguments that choose the indices, and the list that the training loop may change."""
    values, behaviour = range(program.length), (program.form, program.source_fails_at)
    if program.dataset == "stream":
        return {}, dataset.values
    if program.order in ("sequential", "shuffle"):
        return {"shuffle": program.order == "shuffle"}, []
    if program.order == "list":
        return {"sampler": (indices := list(values))}, indices
    if program.order == "sampler":
        return {"sampler": (each := made.Source(trace, "sampler", values, *behaviour))}, each.values
    if program.order == "batch sampler":
        batches = made.BatchSource(trace, values, *behaviour, program.container)
        return {"batch_sampler": batches, "batch_size": 1, "drop_last": False}, batches.values

    class Backwards(data.RandomSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    return {"sampler": Backwards(dataset)}, []


def change(what, loader, values, trace):
    rows = loader.dataset
    if what == "len":
        trace("len is", len(loader))
    elif what == "draw":
        trace("the model drew", torch.randint(99, ()))
    elif what == "batch size" and isinstance(loader.batch_sampler, data.BatchSampler):
        loader.batch_sampler.batch_size += 1
    elif what == "refill":
        values.reverse()
    elif what in ("grow", "shrink"):
        values[-1:] = [7, 8, 7] if what == "grow" else []
        if isinstance(rows, made.Rows):
            rows.length = rows.length + 2 if what == "grow" else max(rows.length - 1, 1)


def run_epoch(loader, steps, between_steps, values, trace):
    """Whether it ran to its end."""
    trace("loop: iter")
    batches = iter(loader)
    for step in range(steps):
        trace("loop: next")
        try:
            trace("loop: got", describe(next(batches)))
        except StopIteration:
            return True
        except (made.Failure, TypeError, IndexError) as error:
            trace("loop: caught", type(error).__name__)
            if inspect.isgenerator(batches):  # the error has ended it, and the epoch with it
                return False
        change(between_steps.get(step), loader, values, trace)
    return False


def run(base, program):
    torch.manual_seed(0)
    options, finished = program.options, True
    with made.Trace() as trace, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        dataset = make_dataset(program, trace)
        order, values = make_order(program, trace, dataset)
        collate = made.collate_function(trace, program.collate)
        loader = None
        try:
            loader = program.subclass(base, trace)(dataset, collate_fn=collate, **options | order)
            for steps in (program.first_epoch_steps, program.steps):
                finished &= run_epoch(loader, steps, program.between_steps, values, trace)
                if not finished and options.get("persistent_workers") and remembers(program):
                    break  # how far the workers had read ahead would show in the next epoch
        except TypeError:  # torch refuses an iterator without __iter__ in some places
            trace("refused")
            finished = False
        trace("next draw", torch.randint(99, ()))
        calls = trace.by_process()
        if options["num_workers"]:
            end_workers()  # before the trace is closed
        del loader
    if not finished or program.subclass is made.keeps_one_iterator:
        return {made.TRAINING_PROCESS: calls[made.TRAINING_PROCESS]}
    return calls


def end_workers():
    """Not by a collection, in which torch's iterator waits five seconds for each worker."""
    for each in gc.get_objects():
        if data.dataloader._BaseDataLoaderIter in type(each).__mro__:
            getattr(each, "_shutdown_workers", bool)()


def remembers(program):
    if program.dataset == "stream":
        return program.form == "itself, used up" or program.collate == "draws"
    return program.counts or program.collate == "draws"


def check(program):
    if program.options["num_workers"] and program.form == "only next":
        program.form = "only next" if program.dataset == "stream" else "iterator"  # it would raise
    theirs, ours = run(data.DataLoader, program), run(typedmp.DataLoader, program)
    for process in theirs.keys() | ours.keys():
        assert ours.get(process) == theirs.get(process), process


@examples(150)
@given(programs(st.just(0)))
def test_without_workers(program):
    check(program)


@pytest.mark.slow
@examples(12)
@given(programs(st.integers(1, 2)))
def test_with_workers(program):
    check(program)


@pytest.mark.slow
@examples(4)
@given(programs(st.integers(0, 2), long=True))
def test_long_runs(program):
    check(program)


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_a_new_batch_size_takes_effect_at_torchs_step_however_quick_the_batches(workers):
    def sizes(base):
        loader = base(range(600), num_workers=workers)
        for step, batch in enumerate(loader):
            loader.batch_sampler.batch_size = 1 + (step >= 200)
            yield len(batch)

    assert list(sizes(typedmp.DataLoader)) == list(sizes(data.DataLoader))
