"""Whatever interrupts a seeded run, it gives the batches and weights of an undisturbed one."""

import functools
import multiprocessing
import signal
import subprocess
import sys
import warnings

import pytest
import torch
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import typedmp
from tests import warm
from tests.effort import examples
from tests.loader.datasets import Augmented, Rewinding, draws, listed
from typedmp.pipes import IterableWrapper

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and SIGKILL"),
]

SOURCES = {
    "map": lambda: {"dataset": Augmented(), "shuffle": True},
    "iterable": lambda: {"dataset": Rewinding()},
    "pipe": lambda: {
        "dataset": IterableWrapper(range(30)).map(lambda n: (n, draws())).shuffle(buffer_size=4)
    },
}


def build(source, workers):
    context = "fork" if workers else None
    return typedmp.DataLoader(
        **SOURCES[source](),
        batch_size=3,
        seed=11,
        num_workers=workers,
        multiprocessing_context=context,
        collate_fn=listed,
        worker_restarts=20,
    )


@functools.cache
def undisturbed(source, workers):
    loader = build(source, workers)
    return [event for _ in range(3) for event in [*loader, "end"]]


class Interrupted(RuleBasedStateMachine):
    loader = batches = saved = None

    @initialize(source=st.sampled_from(list(SOURCES)), workers=st.integers(1, 3))
    def start(self, source, workers):
        self.source = source
        # Each worker has a copy of a dataset that keeps state, so none moves to the consumer.
        self.fewest_workers = int(source == "iterable")
        self.expected = undisturbed(source, workers)
        self.loader, self.done, self.killed = build(source, workers), 0, False

    @rule(steps=st.integers(1, 4))
    def iterate(self, steps):
        for expected in self.expected[self.done : self.done + steps]:
            self.batches = self.batches or iter(self.loader)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Restarting a worker")
                assert next(self.batches, "end") == expected
            self.done += 1
            if expected == "end":
                self.batches, self.killed = None, False

    @precondition(lambda self: self.done)
    @rule()
    def save(self):
        self.saved = self.done, self.loader.state_dict()

    # A second death on the same batch is an error by design, so kill once in an epoch.
    @precondition(lambda self: self.batches and not self.killed)
    @rule(which=st.integers(0, 2))
    def kill_a_worker(self, which):
        children = multiprocessing.active_children()
        workers = sorted((c for c in children if "typedmp-worker" in c.name), key=lambda c: c.name)
        if workers:
            workers[which % len(workers)].kill()
            self.killed = True

    @precondition(lambda self: self.saved)
    @rule(workers=st.integers(0, 3))
    def reload(self, workers):
        self.loader.close()
        self.loader = build(self.source, max(workers, self.fewest_workers))
        self.done, state = self.saved
        self.loader.load_state_dict(state)
        self.batches, self.killed = None, False

    def teardown(self):
        if self.loader is not None:
            self.loader.close()


@pytest.mark.filterwarnings("ignore:This state splits its data")
def test_any_sequence_of_saves_kills_and_reloads():
    run_state_machine_as_test(Interrupted, settings=examples(6, stateful_step_count=14))


TRAIN = """
import os, random, signal, sys
import numpy as np, torch, typedmp

folder, workers, die_at = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])

class Noisy:
    def __len__(self):
        return 50

    def __getitem__(self, index):
        noise = random.random() + np.random.random() + typedmp.rng().random()
        return torch.randn(4) + noise, torch.tensor([index / 50])

torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Linear(4, 1)
loader = typedmp.DataLoader(
    Noisy(), 8, shuffle=True, seed=5, num_workers=workers, multiprocessing_context="fork"
)
path, first, step = f"{folder}/checkpoint.pt", 0, 0
if os.path.exists(path):
    saved = torch.load(path, weights_only=True)
    model.load_state_dict(saved["model"])
    loader.load_state_dict(saved["loader"])
    first, step = saved["epoch"], saved["step"]
for epoch in range(first, 3):
    for x, y in loader:
        loss = (model(x) - y).square().mean()
        with torch.no_grad():
            weights = list(model.parameters())
            for weight, slope in zip(weights, torch.autograd.grad(loss, weights)):
                weight -= 0.01 * slope
        step += 1
        if step % 3 == 0:
            state = {"model": model.state_dict(), "loader": loader.state_dict()}
            torch.save(state | {"epoch": epoch, "step": step}, path)
        if step == die_at:
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_training_run_resumes_to_identical_weights(tmp_path):
    def train(folder, workers, die_at=0):
        (tmp_path / folder).mkdir(exist_ok=True)
        arguments = [tmp_path / folder, str(workers), str(die_at)]
        status = subprocess.run([warm.python(), "-c", TRAIN, *arguments], timeout=200).returncode
        return status, torch.load(tmp_path / folder / "checkpoint.pt", weights_only=True)

    status, whole = train("whole", 2)
    assert (status, whole["step"]) == (0, 21)
    status, partial = train("killed", 2, die_at=11)
    assert (status, partial["step"]) == (-signal.SIGKILL, 9)
    status, resumed = train("killed", 1)
    assert (status, resumed["step"]) == (0, 21)
    assert all(torch.equal(resumed["model"][name], whole["model"][name]) for name in whole["model"])
