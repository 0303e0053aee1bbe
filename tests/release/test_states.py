"""Loaders give the release's batches, and go on exactly from the states that it saved."""

import copy
import itertools
import re
import zlib

import pytest
import torch.distributed as dist

from tests.effort import some
from tests.forked_ranks import on_ranks
from tests.release import runs
from tests.release.loaders import LOADERS, ON_TWO_RANKS
from tests.release.steps import PIPE_LOADERS, write_files
from typedmp._loader import read_state


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("files"))
        write_files()
        yield


def with_workers(name):
    return "no workers" not in name


def check(name, build, recorded):
    events = recorded["events"]
    assert recorded["states"]
    # A pipe with several shards is now split and batched in another way, from the next epoch on.
    is_split_anew = any(map(has_several_pipe_shards, recorded["states"].values()))
    view = items_of if is_split_anew else list
    assert view(runs.fresh_run(name, build)) == view(events), name
    states = recorded["states"].items()
    if with_workers(name):  # they are dear, so the runs take the points in turns
        states = some(states, len(states), start=zlib.crc32(name.encode()))
    for point, state in states:
        done = int(point)
        resumed = runs.resumed_run(name, build, copy.deepcopy(state), events[:done])
        assert view(resumed) == view(events[done:]), f"{name}, resumed after {done} events"
        if done and events[done - 1] is not None:
            rest = events[done : events.index(None, done) + 1]
            assert resumed[: len(rest)] == rest, f"{name}, in the epoch of event {done}"


def has_several_pipe_shards(state):
    signature, position = read_state(state)[0]
    return signature["kind of dataset"] == "pipe" and len(position.shards or ()) > 1


def items_of(events):
    """Each epoch's words and numbers, without the random draws that `with_draws` has added."""
    text = " ".join("end" if batch is None else batch for batch in events)
    text = re.sub(r"\((\d+)(, \d+){4}\)", r"\1", text)
    epochs = [sorted(re.findall(r"\w+", epoch)) for epoch in text.split("end")]
    if not dist.is_initialized():
        return epochs
    dist.all_gather_object(ranks := [None] * 2, epochs)
    return [
        {*first, *second} for first, second in zip(*ranks, strict=True)
    ]  # Padding repeats some.


@pytest.mark.parametrize("name", LOADERS)
def test_loader(name):
    check(name, LOADERS[name], runs.recorded_runs()[name])


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", PIPE_LOADERS)
def test_pipe(name):
    check(name, PIPE_LOADERS[name], runs.recorded_runs()[name])


IN_FORMAT_3 = [
    *itertools.filterfalse(with_workers, LOADERS | PIPE_LOADERS),
    *some(filter(with_workers, LOADERS | PIPE_LOADERS), 3),
]


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", IN_FORMAT_3)
def test_a_state_in_format_3(name):
    recorded = runs.recorded_runs("format-3")[name]
    state, events = recorded["states"]["3"], recorded["events"]
    assert runs.resumed_run(name, (LOADERS | PIPE_LOADERS)[name], state, events[:3]) == events[3:]


def check_this_rank():
    for name, build in ON_TWO_RANKS.items():
        check(name, build, runs.recorded_runs()[f"{name} on {dist.get_rank()}"])
    return len(ON_TWO_RANKS)


def test_loaders_on_two_ranks():
    assert on_ranks(check_this_rank, 2) == [10, 10]
