"""Loaders give the release's batches, and go on exactly from the states that it saved."""

import copy
import re

import pytest
import torch.distributed as dist

from tests.forked_ranks import on_ranks
from tests.release import runs
from tests.release.loaders import LOADERS, ON_TWO_RANKS
from tests.release.steps import PIPE_LOADERS, write_files

# Workers now share few files by record, and get other items in each epoch of a shuffled pipe.
SPLIT_ANEW = [
    f"{step} step, persistent"
    for step in (
        *("SampleMultiplexer", "flatmap", "decompress", "read_from_stream in chunks", "readlines"),
        *("parse_csv", "parse_jsonl", "load_from_tar", "load_from_zip", "webdataset"),
    )
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("files"))
        write_files()
        yield


def check(name, build, recorded):
    events = recorded["events"]
    assert recorded["states"]
    assert runs.fresh_run(name, build) == events, name
    for point, state in recorded["states"].items():
        done = int(point)
        resumed = runs.resumed_run(name, build, copy.deepcopy(state), events[:done])
        assert resumed == events[done:], f"{name}, resumed after {done} events"


@pytest.mark.parametrize("name", LOADERS)
def test_loader(name):
    check(name, LOADERS[name], runs.recorded_runs()[name])


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", [name for name in PIPE_LOADERS if name not in SPLIT_ANEW])
def test_pipe(name):
    check(name, PIPE_LOADERS[name], runs.recorded_runs()[name])


def words(events):
    return sorted(re.findall(r"\w+", " ".join(filter(None, events))))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", [name for name in SPLIT_ANEW if not name.startswith("flatmap")])
def test_a_pipe_that_is_split_anew_gives_the_same_items(name):
    assert words(runs.fresh_run(name, PIPE_LOADERS[name])) == words(
        runs.recorded_runs()[name]["events"]
    )


def check_this_rank():
    for name, build in ON_TWO_RANKS.items():
        check(name, build, runs.recorded_runs()[f"{name} on {dist.get_rank()}"])
    return len(ON_TWO_RANKS)


def test_loaders_on_two_ranks():
    assert on_ranks(check_this_rank, 2) == [10, 10]
