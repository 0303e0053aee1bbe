"""The scheduler, the assignment and recovery alone, on an executor that follows a script."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.scripted import Numbers, ScriptedExecutor, rest, start
from typedmp import LoaderWarning, WorkerDied
from typedmp._engine import Rules, Task
from typedmp._engine.assignment import Assignment
from typedmp._engine.workers import messages


def undelivered(epoch):
    return [task.work for task in epoch.scheduler.undelivered().tasks]


def test_shards_take_turns_and_each_has_its_prefetch():
    _, source, executor = start(range(1, 20))
    assert (executor.held(), source.asks) == ({0: [1, 3], 1: [2, 4]}, 4)


def test_a_worker_may_hold_several_shards():
    epoch, _, executor = start(range(1, 20), shards=3, prefetch=1)
    assert executor.held() == {0: [1, 3], 1: [2]}
    assert rest(epoch) == list(range(1, 20))


@given(st.data(), st.integers(1, 4), st.integers(1, 3), st.booleans())
def test_whoever_answers_first_every_batch_comes_once(data, workers, prefetch, in_order):
    epoch, _, executor = start(range(1, 15), workers, workers, prefetch=prefetch, in_order=in_order)
    busy = lambda: [worker for worker, box in executor.inboxes.items() if box]  # noqa: E731  # short
    executor.script = lambda: executor.answer(data.draw(st.sampled_from(busy())))
    got = []
    for batch in iter(epoch.next, None):
        got.append(batch)
        asked = min(len(got) + workers * prefetch, 14)
        assert sorted(got + undelivered(epoch)) == list(range(1, asked + 1))
    assert (got if in_order else sorted(got)) == list(range(1, 15))


def test_a_position_moves_with_deliveries_and_not_with_answers():
    epoch, _, executor = start(range(1, 20))
    for worker in (1, 1, 0, 0):
        executor.answer(worker)
    assert epoch.next() == 1
    assert (epoch.scheduler.undelivered().states, undelivered(epoch)) == ([1, None], [2, 3, 4, 5])


def test_the_source_is_asked_once_for_each_batch_even_after_its_end():
    epoch, source, _ = start([1, 2, 3])
    assert (rest(epoch), source.asks) == ([1, 2, 3], 4 + 3)


def test_an_error_from_the_source_is_raised_in_its_place():
    epoch, _, _ = start([1, OSError(), 2])
    assert epoch.next() == 1
    with pytest.raises(OSError):  # noqa: PT011  # it has no message
        epoch.next()
    assert rest(epoch) == [2]


def test_a_shard_that_ends_gets_no_more_turns():
    epoch, _, executor = start(range(1, 10))
    executor.answer(1, "end")
    assert [epoch.next() for _ in range(4)] == [1, 3, 5, 6]
    assert executor.held()[1] == []


def test_a_replacement_gets_the_last_answered_state_and_the_unanswered_tasks():
    epoch, _, executor = start(range(1, 10), restarts=1)
    executor.answer(1)
    executor.kill(1)
    with pytest.warns(LoaderWarning, match="scripted away while loading number 4"):
        assert rest(epoch) == list(range(1, 10))
    begun = [c.states for _, c in executor.commands if isinstance(c, messages.BeginEpoch)]
    assert begun == [{0: None}, {1: None}, {1: 2}]


def test_a_death_without_restarts_closes_the_executor():
    epoch, _, executor = start(range(1, 10))
    executor.kill(0)
    with pytest.raises(WorkerDied, match="worker 0"):
        epoch.next()
    assert not executor.is_open


def table(source, workers, **rules):
    executor = ScriptedExecutor()
    assignment = Assignment(executor, tuning=True)
    assignment.begin(source, Rules(**rules), workers)
    return assignment, executor


def make_ready(assignment):
    for worker in assignment.workers.values():
        worker.ready = True


def test_a_shard_moves_to_a_new_worker_with_its_state_and_tasks():
    assignment, executor = table(Numbers((), 2), 1)
    tasks = [Task(shard, work) for shard, work in ((0, 10), (1, 11), (0, 12))]
    for task in tasks:
        assignment.submit(task)
    executor.answer(0)
    assignment.answer(assignment.workers[0], 0, executor.events[-1][1].reply)
    assignment.add_worker()
    make_ready(assignment)
    assignment.spread_shards()
    (opened,) = [(n, c.shard, c.state) for n, c in executor.commands if hasattr(c, "state")]
    assert (opened, executor.held()[1]) == ((1, 0, 10), [12])
    assert list(assignment.workers[0].tasks.values()) == [tasks[1]]


def test_work_goes_to_free_workers_and_is_taken_back_from_behind_a_slow_task():
    assignment, executor = table(Numbers((), 1), 1, any_worker=True)
    assignment.depth = 2
    for work in (1, 2, 3):
        assignment.submit(Task(0, work))
    assignment.hand_out()
    assert executor.held() == {0: [1, 2]}
    assignment.add_worker()
    make_ready(assignment)
    assignment.relieve(slow_since=float("inf"))
    assignment.hand_out()
    assert executor.held()[1] == [2, 3]
    assert (0, messages.CancelTasks([1])) in executor.commands
