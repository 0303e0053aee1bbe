"""The monitor and the tuner, steering a simulated machine on a simulated clock."""

import heapq
import random
from dataclasses import dataclass

import pytest

from typedmp._engine import Meter, Monitor, Ranks, Reply, find_budget
from typedmp._engine.tuning import budget as budget_module
from typedmp._engine.tuning.tuner import Budget

GIB = 1 << 30


@dataclass
class Run:
    """`busy` is the share of time in steps, after the first quarter of the run."""

    busy: float
    history: list

    def workers(self, start=0, end=float("inf")):
        return [workers for at, workers, _ in self.history if start <= at < end]

    def changes(self, start=0, end=float("inf")):
        counts = self.workers(start, end)
        return sum(map(int.__ne__, counts, counts[1:]))


def simulate(cost, step, cores, seconds=40, memory=64 * GIB, nbytes=1 << 20, worker_bytes=0):
    """`cost(now, rng)` gives a batch's seconds of computing and of waiting."""
    rng, meter = random.Random(0), Meter()
    monitor = Monitor(Budget(cores, memory, min(int(32 * cores), 256)), meter)
    monitor.worker_bytes = worker_bytes
    now = next_decision = in_steps = 0.0
    issued = delivered = 0
    running, done, history = [], set(), []
    while now < seconds:
        while running and running[0][0] <= now:
            _, number, _, reply = heapq.heappop(running)
            monitor.record(reply, now)
            done.add(number)
        if now >= next_decision:
            longest = max((now - started for _, _, started, _ in running), default=0)
            monitor.update(now, monitor.decision.workers, longest)
            history.append((now, monitor.decision.workers, monitor.decision.read_ahead))
            next_decision = now + 0.1
        chosen = monitor.decision
        while len(running) < chosen.workers and issued - delivered < chosen.read_ahead:
            cpu, waiting = cost(now, rng)
            crowding = max(chosen.workers * cpu / (cpu + waiting) / cores, 1)
            took = cpu * crowding + waiting
            reply = Reply("batch", fetch_seconds=took, cpu_seconds=cpu, nbytes=nbytes)
            reply.core_wait_seconds = cpu * (crowding - 1)
            heapq.heappush(running, (now + took, issued, now, reply))
            issued += 1
        if delivered in done:
            delivered, now = delivered + 1, now + step
            in_steps += step * (now > seconds / 4)
            meter.totals.steps += 1
            meter.totals.consume_seconds += step
        else:
            now = max(min(running[0][0], next_decision), now + 1e-6)
    return Run(in_steps / (now - seconds / 4), history)


def steady(cpu, waiting):
    return lambda now, rng: (cpu * rng.uniform(0.9, 1.1), waiting * rng.uniform(0.9, 1.1))


@pytest.mark.parametrize("cores", [1, 2, 16, 128])
def test_workers_that_wait_go_past_the_cores_and_then_settle(cores):
    run = simulate(steady(0.005, 0.5), 0.025, cores)
    assert run.busy > 0.97
    assert 20 < run.workers()[-1] <= 32
    assert run.changes(start=10) == 0


@pytest.mark.parametrize("cores", [0.5, 1, 2, 16, 128])
def test_workers_that_compute_stay_within_the_cores(cores):
    run = simulate(steady(2.0, 0.02), 0.01, cores)
    assert max(run.workers()) == run.workers()[-1] == max(cores, 1)


def test_a_large_machine_uses_only_the_cores_that_the_loop_needs():
    run = simulate(steady(0.2, 0), 0.05, 128)
    assert run.busy > 0.97
    assert run.workers()[-1] <= 8


@pytest.mark.parametrize("cores", [2, 128])
def test_cheap_batches_get_two_workers(cores):
    assert set(simulate(steady(0.0005, 0), 0.004, cores, seconds=10).workers()) == {2}


def test_rare_slow_batches_are_covered_by_reading_ahead():
    run = simulate(lambda _, rng: (0.002, 0.03 + 0.5 * (rng.random() < 0.15)), 0.025, 2, 80)
    assert run.busy > 0.95
    assert max(run.workers(start=10)) <= 16
    assert run.changes(start=20) <= 3


def test_it_follows_a_cost_that_rises_and_falls():
    run = simulate(lambda now, _: (0.002, 0.6 if 20 < now < 50 else 0.02), 0.025, 4, 80)
    assert set(run.workers(10, 20)) == set(run.workers(70)) == {2}
    assert min(run.workers(30, 50)) >= 25
    assert run.changes(30, 50) == 0


def test_it_gives_up_workers_when_waiting_turns_into_computing():
    run = simulate(lambda now, _: (0.002, 0.6) if now < 10 else (0.1, 0), 0.025, 2, 60)
    assert run.workers(5, 10)[-1] >= 25
    assert set(run.workers(45)) == {2}


def test_workers_and_batches_in_hand_fit_the_memory():
    size, worker = 40 << 20, 100 << 20
    run = simulate(steady(0.005, 1), 0.01, 16, memory=2 * GIB, nbytes=size, worker_bytes=worker)
    assert all(workers * worker + ahead * size <= 2 * GIB for _, workers, ahead in run.history)
    assert run.workers()[-1] == 11


@pytest.mark.parametrize(
    ("any_worker", "step", "nbytes", "ahead"),
    [
        pytest.param(False, 0.001, 1 << 10, 32, id="the loop waits for workers that hold shards"),
        pytest.param(False, 0.001, 8 << 20, 8, id="larger batches"),
        pytest.param(False, 0.001, GIB, 4, id="huge batches"),
        pytest.param(False, 0.1, 1 << 10, 4, id="the loop does not wait"),
        pytest.param(True, 0.001, 1 << 10, 4, id="a free worker takes any batch"),
    ],
)
def test_a_worker_with_shards_of_its_own_may_get_ahead(any_worker, step, nbytes, ahead):
    meter = Meter()
    monitor = Monitor(Budget(2, 64 * GIB, 64), meter)
    monitor.any_worker = any_worker
    meter.totals.steps, meter.totals.consume_seconds = 1, step
    monitor.record(Reply("batch", fetch_seconds=1 / 64, cpu_seconds=1 / 64, nbytes=nbytes), 1.0)
    monitor.update(1.0, 2, 0.0)
    assert (monitor.decision.workers, monitor.decision.read_ahead) == (2, ahead)


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(budget_module, "usable_cores", lambda: 128)
    monkeypatch.setattr(budget_module, "usable_memory", lambda: 512 * GIB)
    monkeypatch.setattr(budget_module, "descriptor_limit", lambda: 1 << 20)
    monkeypatch.delenv("LOCAL_WORLD_SIZE", raising=False)
    return monkeypatch


@pytest.mark.parametrize("ranks", [1, 2, 8])
def test_the_ranks_of_a_machine_share_it(machine, ranks):
    machine.setenv("LOCAL_WORLD_SIZE", str(ranks))
    budget = find_budget(None, None)
    assert (budget.cores * ranks, budget.memory * ranks) == (128, 256 * GIB)
    assert max(simulate(steady(2.0, 0), 0.01, budget.cores).workers()) * ranks == 128


def test_ranks_whose_launcher_does_not_say_how_many_are_local(machine):
    machine.setattr(Ranks, "current", lambda: Ranks(0, 64))
    machine.setattr("torch.cuda.device_count", lambda: 8)
    assert find_budget(None, None).cores == 16


def test_the_users_budget_and_the_descriptor_limit_hold(machine):
    assert find_budget(1.5, GIB) == Budget(1.5, GIB, 48)
    machine.setattr(budget_module, "descriptor_limit", lambda: 256)
    assert find_budget(None, None).most_workers == 18
