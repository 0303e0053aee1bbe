"""Only the program decides a batch: delays, cores and deaths say only when it arrives."""

import contextlib
import dataclasses
import os
import random
import signal
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import typedmp
from tests.effort import examples
from tests.loader.datasets import draws
from typedmp.pipes import IterableWrapper

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and kills workers")

LENGTH = 40


@dataclasses.dataclass
class Schedule:
    """How a run happens to go."""

    cores: float = 1
    sample_seconds: float = 0
    step_seconds: float = 0
    slow: frozenset = frozenset()
    fatal: frozenset = frozenset()
    """Each kills the first worker that loads it."""
    folder: str = ""

    def __call__(self, index):
        time.sleep(0.06 if index in self.slow else self.sample_seconds)
        if index in self.fatal and len(os.listdir(self.folder)) == sorted(self.fatal).index(index):
            with contextlib.suppress(FileExistsError):
                Path(self.folder, str(index)).touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return index


schedules = st.builds(
    Schedule,
    cores=st.sampled_from([0.03, 1, 5]),
    sample_seconds=st.sampled_from([0, 0.004]),
    step_seconds=st.sampled_from([0, 0.005]),
    slow=st.frozensets(st.integers(0, LENGTH), max_size=2),
    fatal=st.frozensets(st.integers(0, LENGTH), max_size=1),
)


class Rows:
    def __init__(self, schedule):
        self.schedule, self.source, self.stage = schedule, np.random.default_rng(), 0

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        if self.schedule(index) == 17:
            raise OSError("damaged")
        return index, self.stage, self.source.random(), *draws()


class Bulk(Rows):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class Counts(Rows):
    loads = 0

    def __getitem__(self, index):
        self.loads += 1
        return self.loads, super().__getitem__(index)

    def state_dict(self):
        return {"loads": self.loads}

    def load_state_dict(self, state):
        self.loads = state["loads"]


class Stream(typedmp.IterableDataset):
    def __init__(self, schedule):
        self.schedule, self.stage = schedule, 0

    def __iter__(self):
        worker = typedmp.get_worker_info()
        share = list(range(worker.id, LENGTH, worker.num_workers))
        random.shuffle(share)
        return ((self.schedule(index), self.stage, *draws()) for index in share)


def pipe(schedule):
    return IterableWrapper(range(LENGTH)).shuffle().map(lambda n: (schedule(n), *draws()))


@st.composite
def programs(draw):
    def one_of(*choices):
        return draw(st.sampled_from(choices))

    make, workers = one_of(Rows, Rows, Bulk, Counts, Stream, pipe), one_of("auto", "auto", 2)
    options = {"num_workers": workers, "batch_size": one_of(4, 7, None), "drop_last": False}
    # With a number of workers and no seed, the draws are torch's, which a new worker cannot repeat.
    options["seed"] = one_of(None, 5) if workers == "auto" else 5
    options["persistent_workers"] = draw(st.booleans())
    if make not in (Stream, pipe):
        options |= {"shuffle": draw(st.booleans()), "skip_errors": 1}
    return make, options, {"resize at": one_of(None, 2), "change at": one_of(None, 1)}


def run(program, schedule):
    make, options, plot = program
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Restarting a worker")
        dataset, seen = make(dataclasses.replace(schedule, folder=folder)), []
        how = {"multiprocessing_context": "fork", "worker_restarts": 1, "max_cores": schedule.cores}
        with typedmp.DataLoader(
            dataset, collate_fn=lambda s: (s, draws()), **options, **how
        ) as loader:
            for _ in range(2):
                for step, batch in enumerate(loader):
                    seen.append(batch)
                    time.sleep(schedule.step_seconds)
                    if step == plot["change at"] and make is not pipe:
                        dataset.stage += 1
                    if step == plot["resize at"] and options["batch_size"] and "shuffle" in options:
                        loader.batch_sampler.batch_size += 1
    return seen


@pytest.mark.slow
@examples(5)
@given(programs(), st.lists(schedules, min_size=2, max_size=2))
def test_every_schedule_gives_the_same_batches(program, others):
    expected = run(program, Schedule())
    assert len(expected) >= 10
    for schedule in others:
        assert run(program, schedule) == expected
